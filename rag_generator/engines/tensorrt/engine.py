"""The engine that drives an encoder plan and a decoder plan, through whatever can call them.

TensorRT promises no batch invariance, so a call holds one row's beams, padded to a shape that depends on
that row alone. Rows overlap through concurrent calls.
"""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from rag_generator.engines.interface import Decoded, ModelShape, Step, TokenIds
from rag_generator.engines.tensorrt.layout import DECODER, ENCODER, PlanLayout, steady_sizes
from rag_generator.errors import EngineError

CONCURRENT_CALLS = 8
MASKED = -1e9  # added to a score, it leaves a softmax weight of exactly 0

# (model, inputs) -> every output, or EngineError. Must be safe in threads. `logits` comes back as an array;
# the other outputs may stay on the device, because the engine only ever passes them back.
PlanCall = Callable[[str, Mapping[str, Any]], Mapping[str, Any]]

_Row = TypeVar("_Row")
_Result = TypeVar("_Result")


@dataclass(frozen=True, slots=True)
class _Encoded:
    cross: Any
    source_bias: NDArray[np.float32]  # [1, source]


@dataclass(frozen=True, slots=True)
class _Cache:
    tensor: Any  # newest position first, so that a position's index is also its distance
    positions: int  # how many are filled


class PlanEngine:
    def __init__(
        self, call: PlanCall, layout: PlanLayout, shape: ModelShape, concurrency: int = CONCURRENT_CALLS
    ) -> None:
        self.shape = shape
        self._call = call
        self._shapes = layout.shapes
        first_step = steady_sizes(source=0, beams=1, length=layout.shapes.cache_lengths[0])
        empty = np.zeros(layout.plans[DECODER].input("cache").shape(first_step), np.float32)
        self._empty_cache = _Cache(empty, positions=0)
        self._workers = ThreadPoolExecutor(concurrency, thread_name_prefix="plan-call")

    def encode(self, prompts: Sequence[TokenIds]) -> list[Any | EngineError]:
        return self._each(self._encode_row, prompts)

    def step(self, steps: Sequence[Step]) -> list[Decoded | EngineError]:
        return self._each(self._step_row, steps)

    def close(self) -> None:
        self._workers.shutdown()

    def _each(self, run: Callable[[_Row], _Result], rows: Sequence[_Row]) -> list[_Result | EngineError]:
        def result_or_error(row: _Row) -> _Result | EngineError:
            try:
                return run(row)
            except EngineError as error:
                return error.with_traceback(None)  # its frames would keep device memory alive

        return list((self._workers.map if len(rows) > 1 else map)(result_or_error, rows))

    def _encode_row(self, prompt: TokenIds) -> _Encoded:
        source = _padded(len(prompt), self._shapes.source_lengths, "prompt tokens", "max_input_tokens")
        input_ids = np.zeros((1, source), np.int32)
        input_ids[0, : len(prompt)] = prompt
        source_bias = _mask(len(prompt), source)
        outputs = self._call(ENCODER, {"input_ids": input_ids, "source_bias": source_bias})
        return _Encoded(outputs["cross"], source_bias)

    def _step_row(self, step: Step) -> Decoded:
        _padded(len(step.tokens), [self._shapes.max_beams], "beams", "max_beam_width")
        cache = step.cache or self._empty_cache
        positions = cache.positions + 1
        length = _padded(positions, self._shapes.cache_lengths, "output tokens", "max_output_tokens")
        # The decoder puts the new position before the cached ones, then gathers these, and so also pads.
        cache_index = np.zeros((1, length), np.int32)
        cache_index[0, :positions] = np.arange(positions)
        outputs = self._call(
            DECODER,
            {
                "tokens": np.array([step.tokens], np.int32),
                "beam_index": np.array([step.parents], np.int32),
                "cross": step.encoded.cross,
                "source_bias": step.encoded.source_bias,
                "cache": cache.tensor,
                "cache_index": cache_index,
                "cache_bias": _mask(positions, length),
            },
        )
        return Decoded(outputs["logits"][0], _Cache(outputs["next_cache"], positions))


def _padded(count: int, sizes: Sequence[int], what: str, limit: str) -> int:
    if not 1 <= count <= sizes[-1]:
        raise EngineError(
            f"The plans take 1 to {sizes[-1]} {what}, not {count}. Build with a larger limits.{limit}."
        )
    return next(size for size in sizes if size >= count)


def _mask(filled: int, length: int) -> NDArray[np.float32]:
    bias = np.zeros((1, length), np.float32)
    bias[0, filled:] = MASKED
    return bias
