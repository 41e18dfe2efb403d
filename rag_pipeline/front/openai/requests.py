"""An OpenAI request's body -> questions, passages and options."""

import reprlib
from dataclasses import dataclass
from typing import Any

from rag_pipeline.client import Options
from rag_pipeline.front.openai.bodies import Body, ChatBody, CompletionBody, Document, parse_body
from rag_pipeline.front.refusal import RefusalError

# The presets' limits.max_request_bytes, and more than any of their rows takes in JSON. No setting raises
# it, because parsing holds the GIL, and can take twenty times the body's size in memory.
MAX_BODY_BYTES = 32 * 2**20
# Each prompt becomes a row with its own copy of the rest, so a small body could ask for gigabytes.
_MAX_ROWS_SIZE = 2 * MAX_BODY_BYTES
_ENTRY_SIZE = 64  # what a list's entry counts for, so that millions of empty ones are too many


@dataclass(frozen=True, slots=True)
class ApiRequest:
    questions: list[str]
    documents: list[Document] | None
    options: dict[str, Any]
    is_streamed: bool
    streams_usage: bool

    @property
    def passages(self) -> list[str] | None:
        return None if self.documents is None else [heading(one) + one.text for one in self.documents]


def heading(document: Document) -> str:
    title = document.title
    return f"{title}: " if title and title.strip() and document.text.strip() else ""


def read_request(data: bytes, question_field: str) -> ApiRequest:
    """`question_field` is "messages" or "prompt"."""
    body: Body
    if question_field == "messages":
        body = chat = parse_body(ChatBody, data)
        questions = [_last_user_message(chat.messages)]
    else:
        body = completion = parse_body(CompletionBody, data)
        questions = completion.prompt
    if body.stream and len(questions) > 1:
        raise RefusalError(400, f"prompt has {len(questions)} entries, and a stream takes 1.", "prompt")
    _check_size(body, len(questions))
    usage = bool(body.stream_options.include_usage)
    return ApiRequest(questions, body.documents, _options(body), body.stream, usage)


def _options(body: Body) -> dict[str, Any]:
    options = body.model_dump(include=set(Options.__annotations__)) | {"stop_words": body.stop}
    if body.max_completion_tokens is not None:
        if body.max_tokens not in (None, body.max_completion_tokens):
            raise RefusalError(400, "max_tokens and max_completion_tokens differ; send one.", "max_tokens")
        options["max_tokens"] = body.max_completion_tokens
    return options


def _check_size(body: Body, rows: int) -> None:
    texts = [*body.stop, *(document.text + (document.title or "") for document in body.documents or ())]
    size = rows * max((1 + len(texts) + len(body.stop_token_ids)) * _ENTRY_SIZE, sum(map(len, texts)))
    if size > _MAX_ROWS_SIZE:
        message = (
            f"With its documents and stops for each prompt, the request comes to {size:,} characters, and "
            f"the limit is {_MAX_ROWS_SIZE:,}; split it."
        )
        raise RefusalError(413, message, code="request_too_large")


def _last_user_message(messages: list[Any]) -> str:
    for message in reversed(messages):
        if isinstance(message, dict) and message.get("role") == "user":
            content = message.get("content")
            return content if isinstance(content, str) else "\n".join(map(_text_part, _parts(content)))
    raise RefusalError(400, "messages has none with the role user; send the question in one.", "messages")


def _parts(content: Any) -> list[Any]:
    return content if isinstance(content, list) else [content]


def _text_part(part: Any) -> str:
    if isinstance(part, dict) and part.get("type") == "text" and isinstance(text := part.get("text"), str):
        return text
    message = f"The user's content holds {reprlib.repr(part)}; the model reads only parts of the type text."
    raise RefusalError(400, message, "messages", "unsupported_value")
