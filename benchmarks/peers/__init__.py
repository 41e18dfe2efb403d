"""Other engines, called directly, with no server.

A peer is handed token ids and hands back token ids: only our side pays for tokenizing and extraction. Each
module has `convert(model, folder)` and `load(setup)`. They import their libraries late and little else, since
all that a peer's process imports counts against its memory and its start.
"""
