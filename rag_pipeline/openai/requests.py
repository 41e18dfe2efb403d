"""An OpenAI request's body -> questions, passages and options. The server judges their values."""

import json
import reprlib
from dataclasses import dataclass
from typing import Any

from rag_pipeline.client import Options
from rag_pipeline.openai.errors import ApiError

MODEL = "rag_pipeline"
# The presets' limits.max_request_bytes, and more than any of their rows takes in JSON. No setting raises
# it, because parsing holds the GIL, and can take twenty times the body's size in memory.
MAX_BODY_BYTES = 32 * 2**20
# Each prompt becomes a row with its own copy of the rest, so a small body could ask for gigabytes.
_MAX_ROWS_SIZE = 2 * MAX_BODY_BYTES
_ENTRY_SIZE = 64  # what a list's entry counts for, so that millions of empty ones are too many

_NUMBERS = tuple(name for name in Options.__annotations__ if not name.startswith("stop_"))
_FIELDS = ("model", "documents", "stream", "stream_options", "stop", "stop_token_ids", *_NUMBERS)
# They label or route a request, and change no answer at OpenAI either.
_LABELS = ("user", "metadata", "safety_identifier", "prompt_cache_key", "parallel_tool_calls")
# Options that we lack, with the values that ask for nothing. Many programs send these by default.
_NEUTRAL: dict[str, tuple[Any, ...]] = {
    "n": (1,),
    "best_of": (1,),
    "frequency_penalty": (0,),
    "presence_penalty": (0,),
    "logit_bias": ({},),
    "logprobs": (False,),
    "top_logprobs": (0,),
    "echo": (False,),
    "suffix": ("",),
    "response_format": ({"type": "text"},),
    "modalities": (["text"],),
    "tools": ([],),
    "tool_choice": ("none", "auto"),
    "functions": ([],),
    "function_call": ("none", "auto"),
    "reasoning_effort": ("none",),
    "service_tier": ("auto", "default"),
    "store": (False,),
}


@dataclass(frozen=True, slots=True)
class Document:
    passage: str  # as the model reads it: the title, if any, and then the text
    text_start: int


@dataclass(frozen=True, slots=True)
class ApiRequest:
    questions: list[str]
    documents: list[Document] | None
    options: dict[str, Any]
    is_streamed: bool
    streams_usage: bool

    @property
    def passages(self) -> list[str] | None:
        return None if self.documents is None else [document.passage for document in self.documents]


def read_request(body: bytes, question_field: str) -> ApiRequest:
    """`question_field` is "messages" or "prompt"."""
    fields = _json_object(body)
    check_model(_required(fields, "model"))
    if "max_completion_tokens" in fields:
        most = fields.pop("max_completion_tokens")
        if fields.setdefault("max_tokens", most) != most:
            raise ApiError(400, "max_tokens and max_completion_tokens differ; send one.", "max_tokens")
    for name, value in fields.items():
        if name not in (question_field, *_FIELDS, *_LABELS):
            _check_neutral(name, value)

    asked = _required(fields, question_field)
    questions = [_last_user_message(asked)] if question_field == "messages" else _texts("prompt", asked)
    if not questions:
        raise ApiError(400, "prompt is an empty list; send a question.", "prompt")
    stops = _texts("stop", fields.get("stop", []))
    stop_ids = _checked("stop_token_ids", fields.get("stop_token_ids", []), list, "a list of token ids")
    entries = _checked("documents", fields.get("documents", []), list, "a list of texts or objects")
    _check_size(len(questions) * (1 + len(entries) + len(stops) + len(stop_ids)) * _ENTRY_SIZE)
    documents = [_document(index, entry) for index, entry in enumerate(entries)]
    _check_size(len(questions) * sum(map(len, (*stops, *(document.passage for document in documents)))))
    options = {
        name: _checked(name, fields[name], int | float, "a number") for name in _NUMBERS if name in fields
    }
    is_streamed = _checked("stream", fields.get("stream", False), bool, "true or false")
    if is_streamed and len(questions) > 1:
        raise ApiError(400, f"prompt has {len(questions)} entries, and a stream takes 1.", "prompt")
    return ApiRequest(
        questions,
        documents if "documents" in fields else None,
        options | {"stop_words": stops, "stop_token_ids": stop_ids},
        is_streamed,
        _streams_usage(fields.get("stream_options", {})),
    )


def check_model(name: object) -> None:
    if name != MODEL:
        message = f"The model {reprlib.repr(name)} does not exist; ask for {MODEL}."
        raise ApiError(404, message, "model", "model_not_found")


def _json_object(body: bytes) -> dict[str, Any]:
    """Without its null fields, which OpenAI takes for absent ones."""
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise ApiError(400, f"The body is not valid JSON ({error}); correct it.") from None
    if not isinstance(fields, dict):
        raise ApiError(400, f"The body is {reprlib.repr(fields)}; send a JSON object.")
    return {name: value for name, value in fields.items() if value is not None}


def _required(fields: dict[str, Any], name: str) -> Any:
    if name not in fields:
        raise ApiError(400, f"{name} is missing; send it.", name, "missing_required_parameter")
    return fields[name]


def _checked(name: str, value: Any, kind: Any, wanted: str) -> Any:
    if not isinstance(value, kind):
        raise ApiError(400, f"{name} is {reprlib.repr(value)}; send {wanted}.", name, "invalid_type")
    return value


def _check_neutral(name: str, value: Any) -> None:
    if name not in _NEUTRAL:
        name = name[:80]
        message = f"{name} is not supported; leave it out. The options are {', '.join(_FIELDS[1:])}."
        raise ApiError(400, message, name, "unsupported_parameter")
    # Python's 0 equals False, but `logprobs: 0` asks for the chosen tokens' log-probabilities.
    if value not in _NEUTRAL[name] or (name == "logprobs" and value is not False):
        neutral = json.dumps(_NEUTRAL[name][0])
        message = f"{name} is {reprlib.repr(value)}, which is not supported; send {neutral}, or leave it out."
        raise ApiError(400, message, name, "unsupported_value")


def _check_size(size: int) -> None:
    if size > _MAX_ROWS_SIZE:
        message = (
            f"With its documents and stops for each prompt, the request comes to {size:,} characters, and "
            f"the limit is {_MAX_ROWS_SIZE:,}; split it."
        )
        raise ApiError(413, message, code="request_too_large")


def _texts(name: str, value: Any) -> list[str]:
    texts = value if isinstance(value, list) else [value]
    if not set(map(type, texts)) <= {str}:
        message = f"{name} is {reprlib.repr(value)}; send a text or a list of texts."
        raise ApiError(400, message, name, "invalid_type")
    return texts


def _last_user_message(messages: Any) -> str:
    for message in reversed(_checked("messages", messages, list, "a list of messages")):
        if _checked("messages", message, dict, "objects with a role and content").get("role") == "user":
            content = _checked("messages", message.get("content"), str | list, "text as the user's content")
            return content if isinstance(content, str) else "\n".join(map(_text_part, content))
    raise ApiError(400, "messages has none with the role user; send the question in one.", "messages")


def _text_part(part: Any) -> str:
    if isinstance(part, dict) and part.get("type") == "text" and isinstance(text := part.get("text"), str):
        return text
    message = f"The user's content holds {reprlib.repr(part)}; the model reads only parts of the type text."
    raise ApiError(400, message, "messages", "unsupported_value")


def _document(index: int, entry: Any) -> Document:
    if isinstance(entry, str):
        return Document(entry, 0)
    fields = _checked(f"documents[{index}]", entry, dict, "a text, or an object with text")
    text = _checked(f"documents[{index}].text", fields.get("text"), str, "the passage as text")
    title = _checked(f"documents[{index}].title", fields.get("title"), str | None, "text")
    heading = f"{title}: " if title and title.strip() and text.strip() else ""
    return Document(heading + text, len(heading))


def _streams_usage(stream_options: Any) -> bool:
    for name, value in _checked("stream_options", stream_options, dict, "an object").items():
        if value and name != "include_usage":
            message = f"stream_options has {reprlib.repr(name)}; only include_usage is supported."
            raise ApiError(400, message, "stream_options", "unsupported_parameter")
    wanted: bool | None = _checked(
        "stream_options.include_usage", stream_options.get("include_usage"), bool | None, "true or false"
    )
    return bool(wanted)
