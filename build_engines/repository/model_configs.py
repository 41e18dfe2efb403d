"""A config.pbtxt in two parts: the model that it declares, and the settings that an operator may tune."""

from typing import Any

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


def declared_model(text: bytes) -> Any:
    """Equal for configs that differ only in layout, comments and settings."""
    if (config := parse_config(text)) is not None:
        for name in _SETTINGS:
            config.ClearField(name)
    return config


def with_settings_of(found: bytes, template: bytes) -> bytes:
    """`template` itself, or, where `found` has other settings, its model with those and without comments."""
    from google.protobuf.text_format import MessageToString

    theirs, merged = parse_config(found), parse_config(template)
    if theirs is None or theirs.name != merged.name:
        return template
    settings = {field.name: value for field, value in theirs.ListFields() if field.name in _SETTINGS}
    for name in settings.keys() - {"parameters"}:  # parameters merge by key, and the others are replaced
        merged.ClearField(name)
    merged.MergeFrom(type(merged)(**settings))
    if merged == parse_config(template):
        return template
    return str(MessageToString(merged, use_short_repeated_primitives=True)).encode()
