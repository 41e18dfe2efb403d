"""The client's errors, as OpenAI's."""

import re

from rag_generator.errors import BadInputError, PipelineError, UnavailableError
from rag_pipeline.client import Options
from rag_pipeline.front.openai.requests import ApiRequest
from rag_pipeline.front.refusal import RefusalError


def as_refusal(error: PipelineError, asked: ApiRequest | None, private_url: str) -> RefusalError:
    """In the names of the caller's own fields."""
    message = str(error).replace(private_url, "the model server")
    message = message[:1].upper() + message[1:] if message.startswith("the model server") else message
    if isinstance(error, UnavailableError):
        message = message.replace("allow a longer timeout", "try again")  # that one is ours, not the caller's
        return RefusalError(503, message if "try again" in message.lower() else f"{message} Try again.")
    if not (asked and isinstance(error, BadInputError)):
        return RefusalError(500, message)
    fields = {name: name for name in Options.__annotations__}
    fields |= {"text_input": asked.question_field, "context": asked.passage_field, "stop_words": "stop"}
    tensor_name = re.compile(rf"(?<![.\w])({'|'.join(fields)})\b")
    first = tensor_name.search(message)
    message = tensor_name.sub(lambda name: fields[name[0]], message)
    is_too_long = "limits.max_input_tokens" in message
    if is_too_long and any(row.context is None for row in asked.rows):
        message += " The question could not be told from the passages; send the passages in documents."
    return RefusalError(
        400, message, first and fields[first[0]], "context_length_exceeded" if is_too_long else None
    )
