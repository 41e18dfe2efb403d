"""JSON that Triton 2.51 must not see: deep nesting overflows its stack, and it wraps integers in silence."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

from rag_generator.request import OPTIONS
from rag_pipeline.front.refusal import RefusalError

MAX_JSON_DEPTH = 100
SLICE_BYTES = 1 << 16
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
OUR_MODELS = re.compile(r"/v2/models/(rag_pipeline|rag_t5|answer_extractor)(_stream)?/")
_LONG_NUMBER = re.compile(rb"[:,\[]\s*+-?\d{10}")
_INT32 = range(-(2**31), 2**31)
_INT32_OPTIONS = [name for name, tensor in OPTIONS.items() if tensor.dtype == "int32"]


def check_json(path: str, body: bytes) -> None:
    """`body` starts with JSON. Binary tensors may follow it."""
    if is_too_deep(body):
        raise RefusalError(400, f"The JSON is nested over {MAX_JSON_DEPTH} levels deep; flatten it.")
    if OUR_MODELS.match(path) and _LONG_NUMBER.search(body):  # few requests need to be parsed
        for name, value in _int32_inputs(body):
            for number in _integers(value):
                if number not in _INT32:
                    raise RefusalError(400, f"{name} is {number}; send a whole number that fits int32.")


def is_too_deep(body: bytes) -> bool:
    """It counts the brackets outside strings, since parsing would take many times the body's size."""
    depth, is_in_string, backslash = 0, False, b""
    for start in range(0, len(body), SLICE_BYTES):
        text = (backslash + body[start : start + SLICE_BYTES]).replace(b"\\\\", b"").replace(b'\\"', b"")
        backslash = b"\\" if text.endswith(b"\\") else b""
        pieces = text.split(b'"')
        for bracket in b"".join(pieces[is_in_string::2]).translate(None, _NOT_BRACKETS):
            depth += 1 if bracket in b"[{" else -1
            if not 0 < depth <= MAX_JSON_DEPTH:
                return depth > 0
        is_in_string ^= len(pieces) % 2 == 0
    return False


def _int32_inputs(body: bytes) -> Iterator[tuple[str, Any]]:
    """As /generate and /infer name them. What is malformed is left for Triton to refuse."""
    with contextlib.suppress(ValueError, TypeError, AttributeError):
        fields, _ = json.JSONDecoder().raw_decode(body.decode("latin-1").lstrip())
        for given in (fields, fields.get("parameters") or {}):
            yield from ((name, given[name]) for name in _INT32_OPTIONS if name in given)
        for tensor in fields.get("inputs", ()):
            if tensor.get("datatype") == "INT32":
                yield f"{tensor.get('name')!s:.80}", tensor.get("data")


def _integers(value: Any) -> Iterator[int]:
    if isinstance(value, list):
        for item in value:
            yield from _integers(item)
    elif isinstance(value, int):
        yield value
