"""A hub name or a folder -> a checked T5 or cross-encoder, read one tensor at a time."""
