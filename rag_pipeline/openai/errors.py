"""OpenAI's error objects and statuses."""

import re
from typing import Any

from rag_generator.errors import BadInputError, PipelineError, UnavailableError
from rag_pipeline.client import Options


class ApiError(Exception):
    def __init__(self, status: int, message: str, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        kind = "invalid_request_error" if status < 500 else "server_error"
        self.body: dict[str, Any] = {
            "error": {"message": message, "type": kind, "param": param, "code": code}
        }


def api_error(error: PipelineError, question_field: str, private_url: str) -> ApiError:
    """The client's error, in the names of the caller's own fields."""
    message = str(error).replace(private_url, "the model server")
    message = message[:1].upper() + message[1:] if message.startswith("the model server") else message
    if not isinstance(error, BadInputError):
        return ApiError(503 if isinstance(error, UnavailableError) else 500, message)
    fields = {name: name for name in Options.__annotations__}
    fields |= {"text_input": question_field, "context": "documents", "stop_words": "stop"}
    tensor_name = re.compile(rf"(?<![.\w])({'|'.join(fields)})\b")
    first = tensor_name.search(message)
    return ApiError(
        400,
        tensor_name.sub(lambda name: fields[name[0]], message),
        fields[first[0]] if first else None,
        "context_length_exceeded" if "limits.max_input_tokens" in message else None,
    )
