"""The T5 of the `cpu` target, and the reranker of every target.

The graphs in the bundle define every result. An INT8 bundle gives the same bits on ONNX Runtime and on the
compiled kernels, so it runs on the kernels wherever they can run it, and never imports ONNX Runtime there.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rag_generator.engines import arithmetic
from rag_generator.engines.interface import (
    Decoded,
    Engine,
    ModelShape,
    Pair,
    Reranker,
    RerankerShape,
    Step,
    TokenIds,
)
from rag_generator.engines.kernels.engine import KernelEngine
from rag_generator.engines.kernels.isa import supported_instruction_sets
from rag_generator.engines.kernels.layers import fits_kernels
from rag_generator.engines.kernels.reranker import KernelReranker
from rag_generator.engines.onnx.files import EngineFiles, open_engine_files
from rag_generator.errors import EngineError


class CpuEngine:
    """`runs_on` says what runs the model: `kernels (INSTRUCTION SET)`, or `onnxruntime (REASON)`."""

    def __init__(self, folder: Path, shape: ModelShape, threads: int) -> None:
        self.shape, files = shape, open_engine_files(folder)
        self._engine: Engine
        if reason := _obstacle(files, shape):
            from rag_generator.engines.onnx.engine import GraphEngine

            self._engine, self.runs_on = GraphEngine(folder, shape, threads), f"onnxruntime ({reason})"
        else:
            isa = supported_instruction_sets()[0]
            self._engine, self.runs_on = KernelEngine(files, shape, threads, isa), f"kernels ({isa.name})"

    def encode(self, prompts: Sequence[TokenIds]) -> list[Any | EngineError]:
        return self._engine.encode(prompts)

    def step(self, steps: Sequence[Step]) -> list[Decoded | EngineError]:
        return self._engine.step(steps)

    def close(self) -> None:
        self._engine.close()


class CpuReranker:
    """`runs_on` is as for `CpuEngine`."""

    def __init__(self, folder: Path, shape: RerankerShape, threads: int) -> None:
        self.shape, files = shape, open_engine_files(folder)
        self._engine: Reranker
        if reason := _obstacle(files, shape):
            from rag_generator.engines.onnx.reranker import GraphReranker

            self._engine, self.runs_on = GraphReranker(folder, threads), f"onnxruntime ({reason})"
        else:
            isa = supported_instruction_sets()[0]
            self._engine, self.runs_on = KernelReranker(files, shape, threads, isa), f"kernels ({isa.name})"

    def score(self, pairs: Sequence[Pair]) -> list[float]:
        for pair in pairs:
            self._check(pair.token_ids)
        scores = self._engine.score(pairs)
        if not all(map(math.isfinite, scores)):
            raise EngineError(
                "The reranker gave a score that is not a number, so no passage can be chosen. Its weights "
                "overflow on this input: try the bundle with --precision fp32."
            )
        return scores

    def close(self) -> None:
        self._engine.close()

    def _check(self, token_ids: TokenIds) -> None:
        """The kernels check no bounds."""
        if not 0 < len(token_ids) <= self.shape.max_tokens:
            raise EngineError(
                f"A pair has {len(token_ids)} tokens; the reranker takes 1 to {self.shape.max_tokens}."
            )
        if token_ids.min() < 0 or token_ids.max() >= self.shape.vocab_size:
            raise EngineError(
                f"A pair has token ids from {token_ids.min()} to {token_ids.max()}, outside the reranker's "
                f"0 to {self.shape.vocab_size - 1}; build with the checkpoint's own tokenizer."
            )


def _obstacle(files: EngineFiles, shape: ModelShape | RerankerShape) -> str | None:
    """Why the kernels cannot run these files, if they cannot."""
    obstacles = {
        "not an int8 bundle": files.precision != "int8",
        "built for another release's kernels": files.arithmetic_version != arithmetic.VERSION,
        "the kernels need Linux or macOS, and SSE4.1 or Arm's dot products": not supported_instruction_sets(),
        "the kernels need widths that are multiples of 64": not fits_kernels(files, shape),
    }
    return next((reason for reason, applies in obstacles.items() if applies), None)
