"""Answers -> OpenAI's completions and chunks."""

import dataclasses
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from rag_pipeline.client import Answer
from rag_pipeline.front.openai.bodies import MODEL
from rag_pipeline.front.openai.requests import ApiRequest
from rag_pipeline.front.wording import refusal_of

Json = dict[str, Any]


class Reply(ABC):
    """The reply to one request, whole or in chunks."""

    _whole_object: str
    _chunk_object: str

    def __init__(self, request: ApiRequest) -> None:
        self._request = request
        self._heading = {"id": request.id, "created": int(time.time()), "model": MODEL}

    def whole(self, answers: Sequence[Answer]) -> Json:
        choices = [
            {"index": index, "logprobs": None, **self._ending(index, answer), **self._message(answer)}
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
        yield chunk | {"choices": [choice | self._ending(0, item) | self._last_piece(item)]}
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

    def _ending(self, index: int, answer: Answer) -> Json:
        row, outputs = self._request.rows[index], dataclasses.asdict(answer)
        del outputs["text_output"]
        outputs["source"] = row.locate(answer.source)
        outputs["quote_source"] = answer.quote_source and row.locate(answer.quote_source)
        conversation = {
            "question": row.question,
            "source_in": "retrieved" if answer.retrieved else self._request.passage_field,
            "messages_unread": row.conversation.unread,
        }
        return {"finish_reason": answer.finish_reason, "rag": outputs, "conversation": conversation}


class ChatReply(Reply):
    _whole_object = "chat.completion"
    _chunk_object = "chat.completion.chunk"
    _has_begun = False

    def _message(self, answer: Answer) -> Json:
        refusal = refusal_of(answer)
        return {
            "message": {"role": "assistant", "content": refusal or answer.text_output, "refusal": refusal}
        }

    def _piece(self, text: str) -> Json:
        return self._delta({"content": text})

    def _last_piece(self, answer: Answer) -> Json:
        return self._delta(
            {"content": refusal, "refusal": refusal} if (refusal := refusal_of(answer)) else {}
        )

    def _delta(self, fields: Json) -> Json:
        role = {} if self._has_begun else {"role": "assistant"}
        self._has_begun = True
        return {"delta": role | fields}


class CompletionReply(Reply):
    _whole_object = _chunk_object = "text_completion"

    def _message(self, answer: Answer) -> Json:
        return self._last_piece(answer) if refusal_of(answer) else self._piece(answer.text_output)

    def _piece(self, text: str) -> Json:
        return {"text": text}

    def _last_piece(self, answer: Answer) -> Json:
        if refusal := refusal_of(answer):
            # OpenAI's completions have no `refusal`, so a stock program tells one by this finish reason.
            return {"text": refusal, "refusal": refusal, "finish_reason": "content_filter"}
        return {"text": ""}


def _usage(answers: Sequence[Answer]) -> Json:
    read = sum(answer.num_input_tokens for answer in answers)
    written = sum(answer.num_output_tokens for answer in answers)
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
