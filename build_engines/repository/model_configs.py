"""A config.pbtxt in two parts: the model that it declares, and the settings that an operator may tune."""

import re
from typing import Any

from rag_generator.hashing import hash_json

# What an operator may set without changing what the model takes and gives.
_SETTINGS = ("parameters", "instance_group", "response_cache")


def parse_config(text: bytes) -> Any:
    """Triton's ModelConfig message, or None if Triton could not read the text either."""
    from google.protobuf import text_format
    from tritonclient.grpc import model_config_pb2  # slow to import, and seldom needed

    try:
        return text_format.Parse(text, model_config_pb2.ModelConfig())
    except (text_format.ParseError, UnicodeDecodeError):
        return None


def model_digest(text: bytes) -> str | None:
    """The same for configs that differ only in layout, comments and settings."""
    from google.protobuf.json_format import MessageToDict

    if (config := parse_config(text)) is None:
        return None
    for name in _SETTINGS:
        config.ClearField(name)
    return hash_json(MessageToDict(config))


def with_settings_of(found: bytes, template: bytes) -> bytes:
    """`template`, with each setting that `found` gives another value. A template has a line for each."""
    from google.protobuf.text_format import MessageToString

    theirs, ours = parse_config(found), parse_config(template)
    if theirs is None or theirs.name != ours.name:
        return template
    standard, text = _settings(ours), template.decode()
    for start, setting in _settings(theirs).items():
        if setting != standard.get(start):
            line = MessageToString(setting, as_one_line=True)
            place = re.search(rf"(?m)^{re.escape(start)}.*[]}}](?=\s*(#.*)?$)", text)
            text = f"{text[: place.start()]}{line}{text[place.end() :]}" if place else f"{text}{line}\n"
    return text.encode()


def _settings(config: Any) -> dict[str, Any]:
    """Each setting as a config of its own, by the start of its line."""
    alone = type(config)
    settings = {
        f'parameters {{ key: "{key}"': alone(parameters={key: value})
        for key, value in sorted(config.parameters.items())
    }
    return settings | {
        field.name: alone(**{field.name: value})
        for field, value in config.ListFields()
        if field.name in _SETTINGS and field.name != "parameters"
    }
