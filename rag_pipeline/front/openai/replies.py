"""Answers -> OpenAI's completions and chunks."""

import dataclasses
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from rag_pipeline.client import Answer
from rag_pipeline.front.openai.bodies import MODEL
from rag_pipeline.front.openai.requests import ApiRequest, heading

Json = dict[str, Any]

_REFUSALS = {
    "low_confidence": "The answer was withheld, because its confidence is under min_confidence",
    "low_score": "The answer was withheld, because its score is under the contract's min_score",
    "empty_context": "There is no answer, because no document has any text",
    "unreadable_input": "There is no answer, because the model cannot read this script",
}


class Reply(ABC):
    """The reply to one request, whole or in chunks."""

    question_field: str
    _id_prefix: str
    _whole_object: str
    _chunk_object: str

    def __init__(self, request: ApiRequest) -> None:
        self._request = request
        self.id = self._id_prefix + uuid.uuid4().hex
        self._heading = {"id": self.id, "created": int(time.time()), "model": MODEL}

    def whole(self, answers: Sequence[Answer]) -> Json:
        choices = [
            {"index": index, "logprobs": None, **self._ending(answer), **self._message(answer)}
            for index, answer in enumerate(answers)
        ]
        return self._heading | {
            "object": self._whole_object,
            "system_fingerprint": answers[0].bundle_id,
            "choices": choices,
            "usage": _usage(answers),
        }

    def chunks(self, item: str | Answer) -> Iterator[Json]:
        """Those for one item of the client's stream."""
        chunk = self._heading | {"object": self._chunk_object}
        if self._request.streams_usage:
            chunk["usage"] = None
        choice = {"index": 0, "logprobs": None, "finish_reason": None}
        if isinstance(item, str):
            yield chunk | {"choices": [choice | self._piece(item)]}
            return
        chunk["system_fingerprint"] = item.bundle_id
        yield chunk | {"choices": [choice | self._ending(item) | self._last_piece(item)]}
        if self._request.streams_usage:
            # With no fingerprint, since LangChain joins the texts that two chunks have under one name.
            del chunk["system_fingerprint"]
            yield chunk | {"choices": [], "usage": _usage([item])}

    @abstractmethod
    def _message(self, answer: Answer) -> Json: ...

    @abstractmethod
    def _piece(self, text: str) -> Json: ...

    @abstractmethod
    def _last_piece(self, answer: Answer) -> Json: ...

    def _ending(self, answer: Answer) -> Json:
        outputs = dataclasses.asdict(answer)
        del outputs["text_output"]
        index, start, end = answer.source
        if index >= 0 and self._request.documents:
            # In the document's own text. A quotation that begins in the title has no place there.
            shift = len(heading(self._request.documents[index]))
            outputs["source"] = (index, start - shift, end - shift) if start >= shift else (-1, -1, -1)
        return {"finish_reason": answer.finish_reason, "rag": outputs}


class ChatReply(Reply):
    question_field = "messages"
    _id_prefix = "chatcmpl-"
    _whole_object = "chat.completion"
    _chunk_object = "chat.completion.chunk"
    _has_begun = False

    def _message(self, answer: Answer) -> Json:
        refusal = _refusal(answer)
        content = None if refusal else answer.text_output
        return {"message": {"role": "assistant", "content": content, "refusal": refusal}}

    def _piece(self, text: str) -> Json:
        return self._delta({"content": text})

    def _last_piece(self, answer: Answer) -> Json:
        return self._delta({"refusal": refusal} if (refusal := _refusal(answer)) else {})

    def _delta(self, fields: Json) -> Json:
        role = {} if self._has_begun else {"role": "assistant"}
        self._has_begun = True
        return {"delta": role | fields}


class CompletionReply(Reply):
    question_field = "prompt"
    _id_prefix = "cmpl-"
    _whole_object = _chunk_object = "text_completion"

    def _message(self, answer: Answer) -> Json:
        return self._last_piece(answer) | self._piece(answer.text_output)

    def _piece(self, text: str) -> Json:
        return {"text": text}

    def _last_piece(self, answer: Answer) -> Json:
        if refusal := _refusal(answer):
            # OpenAI's completions have no `refusal`, so a stock program sees only this finish reason.
            return {"text": "", "refusal": refusal, "finish_reason": "content_filter"}
        return {"text": ""}


def _refusal(answer: Answer) -> str | None:
    if answer.status != "no_answer":
        return None
    reason = _REFUSALS.get(answer.method.rpartition(":")[2], "The model gave no answer")
    return f"{reason} ({answer.method})."


def _usage(answers: Sequence[Answer]) -> Json:
    read = sum(answer.num_input_tokens for answer in answers)
    written = sum(answer.num_output_tokens for answer in answers)
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
