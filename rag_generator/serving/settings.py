"""Settings that cannot change an answer: config.pbtxt parameters, which RAG_PIPELINE_* variables override."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from rag_generator.decoding.admission import SchedulingPolicy
from rag_generator.engines.interface import ModelShape
from rag_generator.errors import BadInputError

_USUAL = SchedulingPolicy()
# Keys and values that a thread makes in a turn: 160 tokens' for flan-t5-base, and 480 for flan-t5-small.
# Longer turns share each decoder step among more rows, but hold more keys in memory.
_CACHED_NUMBERS_A_THREAD = 160 * 2 * 12 * 768
_TOKENS_A_THREAD = (160, 480)  # the least and the most


class Settings(BaseModel, frozen=True):
    threads: Annotated[int, Field(ge=0, le=1024)] = 0  # 0 follows CPU affinity and the cgroup quota
    max_batch_rows: Annotated[int, Field(ge=1)] = _USUAL.max_batch_rows
    max_queue_rows: Annotated[int, Field(ge=1)] = _USUAL.max_queue_rows
    max_queue_seconds: Annotated[float, Field(gt=0, allow_inf_nan=False)] = _USUAL.max_queue_seconds
    require_same_bits: bool = False
    prompt_tokens_a_turn: Annotated[int, Field(ge=0)] = 0  # 0 follows the threads and the model

    def policy(self, threads: int | None, shape: ModelShape) -> SchedulingPolicy:
        """`threads` are those that run the engine, or None for plans on a GPU."""
        least, most = _TOKENS_A_THREAD
        each = _CACHED_NUMBERS_A_THREAD // (2 * shape.decoder_layers * shape.heads * shape.head_size)
        usual = min(max(each, least), most) * threads if threads else _USUAL.prompt_tokens_a_turn
        tokens = self.prompt_tokens_a_turn or usual
        return SchedulingPolicy(self.max_batch_rows, self.max_queue_rows, self.max_queue_seconds, tokens)


def read_settings(parameters: Mapping[str, str], environment: Mapping[str, str]) -> Settings:
    # Upper-case parameters, such as EXECUTION_ENV_PATH, are the Python backend's own.
    values = {name: value for name, value in parameters.items() if not name.isupper()}
    if unknown := sorted(values.keys() - Settings.model_fields.keys()):
        raise BadInputError(
            f"rag_t5's config.pbtxt has the parameter {unknown[0]}; "
            f"choose from {', '.join(Settings.model_fields)}."
        )
    origins = {name: f"The parameter {name} in rag_t5's config.pbtxt" for name in values}
    for name in Settings.model_fields:
        if value := environment.get(variable := f"RAG_PIPELINE_{name.upper()}"):
            values[name], origins[name] = value, variable
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        raise BadInputError(
            f"{origins[str(first['loc'][0])]} is {first['input']!r}. {first['msg']}."
        ) from None
