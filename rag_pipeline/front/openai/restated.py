"""The reply to a client that asks for its question restated, to search with. No model writes it."""

import time

from rag_pipeline.front.openai.bodies import MODEL
from rag_pipeline.front.openai.replies import Json
from rag_pipeline.front.openai.requests import ApiRequest


def restated(asked: ApiRequest) -> list[Json]:
    """The whole reply, or a stream's chunks."""
    kind, choices = "text_completion", []
    for index, row in enumerate(asked.rows):
        content: Json = {"text": row.question}
        if asked.question_field == "messages":
            kind = "chat.completion.chunk" if asked.is_streamed else "chat.completion"
            content = {
                "delta" if asked.is_streamed else "message": {"role": "assistant", "content": row.question}
            }
        choices.append({"index": index, "logprobs": None, "finish_reason": "stop", **content})
    heading = {"id": asked.id, "created": int(time.time()), "model": MODEL, "object": kind}
    usage = {"usage": dict.fromkeys(("prompt_tokens", "completion_tokens", "total_tokens"), 0)}
    if not asked.is_streamed:
        return [heading | {"choices": choices} | usage]
    return [heading | {"choices": choices}, *([heading | {"choices": []} | usage] * asked.streams_usage)]
