"""Runs a reranker's graph on ONNX Runtime: one pair a call and one thread a pair, as `engine.py` explains."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from rag_generator.engines.interface import Pair
from rag_generator.engines.onnx import files
from rag_generator.engines.onnx.engine import Tensors, open_session
from rag_generator.errors import EngineError


class GraphReranker:
    def __init__(self, folder: Path, threads: int) -> None:
        self._session = open_session(folder / files.SCORER)
        self._names = [output.name for output in self._session.get_outputs()]
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="reranker")

    def score(self, pairs: Sequence[Pair]) -> list[float]:
        return [float(outputs["score"].item()) for outputs in self.run(pairs)]

    def run(self, pairs: Sequence[Pair]) -> list[Tensors]:
        """All outputs of the graph, by name, for each pair."""
        return list(self._pool.map(self._run, pairs))

    def close(self) -> None:
        self._pool.shutdown()
        self._session = None

    def _run(self, pair: Pair) -> Tensors:
        token_ids = np.asarray(pair.token_ids, np.int32)[None]
        segments = (np.arange(len(pair.token_ids), dtype=np.int32) >= pair.question_length).astype(np.int32)
        try:
            outputs = self._session.run(self._names, {"token_ids": token_ids, "segments": segments[None]})
        except Exception as error:  # ONNX Runtime's errors share no narrower base class
            raise EngineError(f"ONNX Runtime failed on a pair for the reranker: {error}") from None
        return dict(zip(self._names, outputs, strict=True))
