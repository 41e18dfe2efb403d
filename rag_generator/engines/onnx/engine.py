"""Runs the `cpu` graphs on ONNX Runtime.

Float kernels round differently as shapes and thread partitions change. So each call holds one row and runs on
one thread, and rows share the cores by running side by side.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from rag_generator.engines.interface import Decoded, ModelShape, Step, TokenIds
from rag_generator.engines.onnx import files
from rag_generator.errors import BundleError, EngineError

Tensors = dict[str, NDArray[Any]]
Row = TypeVar("Row")
Result = TypeVar("Result")


class GraphEngine:
    def __init__(self, folder: Path, shape: ModelShape, threads: int) -> None:
        self.shape = shape
        self._sessions = {name: open_session(folder / name) for name in (files.ENCODER, files.DECODER)}
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="engine")
        self._cross, self._past, self._present = (
            [name for layer in range(shape.decoder_layers) for name in files.pair_names(kind, layer)]
            for kind in ("cross", "past", "present")
        )

    def encode(self, prompts: Sequence[TokenIds]) -> list[Any | EngineError]:
        return self._each(self._encode, prompts)

    def step(self, steps: Sequence[Step]) -> list[Decoded | EngineError]:
        return self._each(self._step, steps)

    def close(self) -> None:
        self._pool.shutdown()
        self._sessions.clear()

    def run(self, graph: str, inputs: Tensors) -> Tensors:
        """All outputs of one graph, by name."""
        session = self._sessions[graph]
        names = [output.name for output in session.get_outputs()]
        return dict(zip(names, session.run(names, inputs), strict=True))

    def _each(self, work: Callable[[Row], Result], rows: Sequence[Row]) -> list[Result | EngineError]:
        def attempt(row: Row) -> Result | EngineError:
            try:
                return work(row)
            except Exception as error:  # ONNX Runtime's errors share no narrower base class
                return EngineError(f"ONNX Runtime failed on this row: {error}")

        return list(self._pool.map(attempt, rows)) if len(rows) > 1 else [attempt(row) for row in rows]

    def _encode(self, prompt: TokenIds) -> Tensors:
        outputs = self.run(files.ENCODER, {"token_ids": np.asarray(prompt, np.int32)[None]})
        return {name: outputs[name] for name in self._cross}

    def _step(self, step: Step) -> Decoded:
        if step.cache is None:
            empty = np.empty((len(step.tokens), self.shape.heads, 0, self.shape.head_size), np.float32)
            past = dict.fromkeys(self._past, empty)
        else:
            past = {name: part[step.parents] for name, part in zip(self._past, step.cache, strict=True)}
        tokens = {"token_ids": np.asarray(step.tokens, np.int32)[:, None]}
        outputs = self.run(files.DECODER, tokens | past | step.encoded)
        return Decoded(outputs["logits"][:, 0], [outputs[name] for name in self._present])


def open_session(path: Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # Fusions would change the roundings that the graphs spell out.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_mem_pattern = False  # it keeps a plan for each shape ever seen
    options.log_severity_level = 4  # errors arrive as exceptions
    try:
        return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise BundleError(f"ONNX Runtime cannot load {path}: {error}. Build or pull it again.") from None
