"""The fields of OpenAI's request bodies. Their types are checked here, and their values by the server."""

import json
import reprlib
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from rag_pipeline.front.refusal import RefusalError

MODEL = "rag_pipeline"
_MOST_ENTRIES = 100_000  # of a list whose entries each become an object; far above any contract's limits

# They label, route or tune the serving of a request, and change no answer at OpenAI or vLLM either.
# Tools may go unused, unless `tool_choice` demands one.
_WITHOUT_EFFECT = frozenset(
    """user metadata safety_identifier prompt_cache_key prompt_cache_retention cache_salt request_id priority
    tools functions parallel_tool_calls""".split()  # noqa: SIM905
)
# Options that we lack, with the values that ask for nothing. Many programs send these by default.
_NEUTRAL: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("n", "best_of", "repetition_penalty", "repeat_penalty", "length_penalty"), (1,)),
    **dict.fromkeys(("frequency_penalty", "presence_penalty", "top_logprobs", "min_p", "min_tokens"), (0,)),
    **dict.fromkeys(("logprobs", "echo", "store", "ignore_eos", "use_beam_search"), (False,)),
    **dict.fromkeys(("tool_choice", "function_call"), ("auto", "none")),
    "include_stop_str_in_output": (False,),
    "skip_special_tokens": (True,),
    "typical_p": (1,),
    "bad_words": ([],),
    "logit_bias": ({},),
    "suffix": ("",),
    "response_format": ({"type": "text"},),
    "modalities": (["text"],),
    "reasoning_effort": ("none",),
    "service_tier": ("auto", "default"),
}

T = TypeVar("T")
Many = Annotated[list[T], Field(fail_fast=True)]
Texts = Annotated[Many[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class Document(BaseModel):
    model_config = ConfigDict(strict=True)

    text: str
    title: str | None = None


class StreamOptions(BaseModel):
    model_config = ConfigDict(strict=True, extra="allow")

    include_usage: bool | None = None


def _as_document(entry: Any) -> Any:
    return {"text": entry} if isinstance(entry, str) else entry


class Body(BaseModel):
    model_config = ConfigDict(strict=True, extra="allow")

    model: str
    documents: Many[Annotated[Document, BeforeValidator(_as_document)]] | None = Field(
        None, max_length=_MOST_ENTRIES
    )
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    stop: Texts = []
    stop_token_ids: Many[int] = []
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    beam_width: int | None = None
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    seed: int | None = None
    min_confidence: float | None = None


class ChatBody(Body):
    messages: list[Any]


class CompletionBody(Body):
    prompt: Texts = Field(min_length=1, max_length=_MOST_ENTRIES)


B = TypeVar("B", bound=Body)


def parse_body(kind: type[B], data: bytes) -> B:
    try:
        fields = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise RefusalError(400, f"The body is not valid JSON ({error}); correct it.") from None
    if not isinstance(fields, dict):
        raise RefusalError(400, f"The body is {reprlib.repr(fields)}; send a JSON object.")
    try:  # OpenAI takes a null field for an absent one
        body = kind.model_validate({name: value for name, value in fields.items() if value is not None})
    except ValidationError as error:
        raise _first_fault(error) from None
    check_model(body.model)
    for name, value in (body.model_extra or {}).items():
        if name not in _WITHOUT_EFFECT:
            _check_neutral(name, value)
    for name, value in (body.stream_options.model_extra or {}).items():
        if value:
            message = f"stream_options has {reprlib.repr(name)}; only include_usage is supported."
            raise RefusalError(400, message, "stream_options", "unsupported_parameter")
    return body


def check_model(name: str) -> None:
    if name != MODEL:
        message = f"The model {reprlib.repr(name)} does not exist; ask for {MODEL}."
        raise RefusalError(404, message, "model", "model_not_found")


def _first_fault(error: ValidationError) -> RefusalError:
    fault = error.errors(include_url=False)[0]
    steps = (f"[{step}]" if isinstance(step, int) else f".{step:.80}" for step in fault["loc"])
    name = "".join(steps).removeprefix(".") or "The body"
    if fault["type"] == "missing":
        return RefusalError(400, f"{name} is missing; send it.", name, "missing_required_parameter")
    wanted = "Input should be an object" if fault["type"] == "model_type" else fault["msg"]
    return RefusalError(400, f"{name} is {reprlib.repr(fault['input'])}. {wanted}.", name, "invalid_type")


def _check_neutral(name: str, value: Any) -> None:
    if name not in _NEUTRAL:
        name, options = name[:80], ", ".join(list(Body.model_fields)[1:])
        message = f"{name} is not supported; leave it out. The options are {options}."
        raise RefusalError(400, message, name, "unsupported_parameter")
    # Python's 0 equals False, but `logprobs: 0` asks for the chosen tokens' log-probabilities.
    if value not in _NEUTRAL[name] or (name == "logprobs" and value is not False):
        neutral = json.dumps(_NEUTRAL[name][0])
        message = f"{name} is {reprlib.repr(value)}, which is not supported; send {neutral}, or leave it out."
        raise RefusalError(400, message, name, "unsupported_value")
