"""Calibration: the largest value that each channel of each product's input takes.

It runs the graphs of graphs/exact.py, so the statistics have the same bits on every CPU.
"""

import tempfile
import threading
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from build_engines.checkpoint.t5 import Checkpoint
from build_engines.graphs.cpu import write_graphs
from build_engines.graphs.exact import ExactLowering
from build_engines.graphs.t5 import Product
from build_engines.graphs.writer import Graph, Value
from rag_generator.engines.interface import ModelShape, Step, TokenIds
from rag_generator.engines.onnx.engine import GraphEngine, Tensors
from rag_generator.errors import BadInputError, EngineError

Statistics = dict[str, NDArray[np.float32]]  # by `Product.name`; taken after any norm and its gain

_PEAKS = "peaks:"
Result = TypeVar("Result")


def calibrate(
    checkpoint: Checkpoint, prompts: Iterable[TokenIds], max_tokens: int, threads: int = 1
) -> Statistics:
    """Answer each prompt greedily. A maximum is exact, so the order of the prompts does not matter."""
    with tempfile.TemporaryDirectory(prefix="rag-pipeline-calibration-") as scratch:
        write_graphs(checkpoint, Path(scratch), "fp32", _ObservedLowering)
        with (
            closing(_Observer(Path(scratch), checkpoint.config.shape)) as observer,
            ThreadPoolExecutor(threads) as pool,
        ):
            running: deque[Future[None]] = deque()
            for prompt in prompts:  # taken as threads come free, since the caller counts them as progress
                running.append(pool.submit(observer.answer, prompt, max_tokens))
                if len(running) > threads:
                    running.popleft().result()
            for future in running:
                future.result()
    if not observer.statistics:
        raise BadInputError("There are no questions to calibrate on; give at least one.")
    return dict(sorted(observer.statistics.items()))


def observe(graph: Graph, hidden: Value, name: str) -> None:
    """Add an output with the peaks of `hidden`, which is the input of the product `name`."""
    peaks = graph.op("ReduceMax", graph.op("Abs", hidden), graph.integers(0, 1), keepdims=0)
    graph.output(_PEAKS + name, peaks, np.float32, [f"{name}.inputs"])


def keep_peaks(statistics: Statistics, outputs: Tensors) -> None:
    for output, peaks in outputs.items():
        if (name := output.removeprefix(_PEAKS)) != output:
            statistics[name] = np.maximum(peaks, statistics.get(name, peaks))


class _ObservedLowering(ExactLowering):
    def multiply(self, hidden: Value, product: Product) -> Value:
        observe(self.graph, hidden, product.name)
        return super().multiply(hidden, product)


class _Observer(GraphEngine):
    def __init__(self, folder: Path, shape: ModelShape) -> None:
        super().__init__(folder, shape, threads=1)
        self.statistics: Statistics = {}
        self._lock = threading.Lock()

    def run(self, graph: str, inputs: Tensors) -> Tensors:
        outputs = super().run(graph, inputs)
        with self._lock:
            keep_peaks(self.statistics, outputs)
        return outputs

    def answer(self, prompt: TokenIds, max_tokens: int) -> None:
        encoded = _only(self.encode([prompt]))
        token, cache = self.shape.start_token_id, None
        for _ in range(max_tokens):
            step = Step(encoded, cache, np.array([token], np.int32), np.zeros(1, np.int32))
            decoded = _only(self.step([step]))
            if not np.isfinite(decoded.logits).all():
                raise BadInputError("The checkpoint gives NaN or infinite logits in FP32; export it again.")
            token, cache = int(decoded.logits.argmax()), decoded.cache
            if token == self.shape.end_token_id:
                return


def _only(results: list[Result | EngineError]) -> Result:
    if isinstance(result := results[0], EngineError):
        raise result
    return result
