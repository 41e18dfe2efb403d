"""An OpenAI request's body -> questions, passages and options."""

import uuid
from dataclasses import dataclass
from typing import Any

from rag_generator.errors import BadInputError
from rag_pipeline.client import Options
from rag_pipeline.conversation import Conversation, read_conversation, read_prompt
from rag_pipeline.front.openai.bodies import Body, ChatBody, CompletionBody, parse_body
from rag_pipeline.front.openai.rows import Row
from rag_pipeline.front.refusal import RefusalError

# The presets' limits.max_request_bytes, and more than any of their rows takes in JSON. No setting raises
# it, because parsing holds the GIL, and can take twenty times the body's size in memory.
MAX_BODY_BYTES = 32 * 2**20
# Each prompt becomes a row with its own copy of the rest, so a small body could ask for gigabytes.
_MAX_ROWS_SIZE = 2 * MAX_BODY_BYTES
_ENTRY_SIZE = 64  # what a list's entry counts for, so that millions of empty ones are too many


@dataclass(slots=True)
class ApiRequest:
    id: str  # the reply's, which is also Triton's id of the request
    callers_id: str
    question_field: str
    passage_field: str  # where the passages came from, if any did
    rows: list[Row]
    options: dict[str, Any]
    is_streamed: bool
    streams_usage: bool

    def write_titles_into_text(self) -> None:
        self.rows = [row.with_titles_in_text() for row in self.rows]


def read_request(data: bytes, question_field: str, callers_id: str = "") -> ApiRequest:
    """`question_field` is "messages" or "prompt"."""
    is_chat = question_field == "messages"
    body = parse_body(ChatBody, data) if is_chat else parse_body(CompletionBody, data)
    count = 1 if isinstance(body, ChatBody) else len(body.prompt)
    if body.stream and count > 1:
        raise RefusalError(400, f"prompt has {count} entries, and a stream takes 1.", "prompt")
    _check_size(body, count)
    try:
        rows = _rows(body)
    except BadInputError as error:
        raise RefusalError(400, str(error), question_field) from None
    return ApiRequest(
        ("chatcmpl-" if is_chat else "cmpl-") + uuid.uuid4().hex,
        callers_id,
        question_field,
        question_field if body.documents is None else "documents",
        rows,
        _options(body),
        body.stream,
        bool(body.stream_options.include_usage),
    )


def _rows(body: ChatBody | CompletionBody) -> list[Row]:
    if body.documents is None:
        read = (
            [read_conversation(body.messages)]
            if isinstance(body, ChatBody)
            else map(read_prompt, body.prompt)
        )
        return [Row(one, one.context, one.titles) for one in read]
    texts, titles = [one.text for one in body.documents], [one.title or "" for one in body.documents]
    if isinstance(body, ChatBody):
        headed = [f"{title}: {text}" if title else text for title, text in zip(titles, texts, strict=True)]
        return [Row(read_conversation(body.messages, headed), texts, titles)]
    return [Row(Conversation(prompt), texts, titles) for prompt in body.prompt]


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
