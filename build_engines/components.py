"""The reranker's part of a build: its inputs, its files, its gate, and what the bundle records of it."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from build_engines.calibration.bert import calibrate
from build_engines.calibration.cache import CalibrationCache, RerankerStatistics, check_reranker_weights
from build_engines.checkpoint.bert import RerankerCheckpoint
from build_engines.gate import bert as gate
from build_engines.graphs.bert import write_reranker
from build_engines.graphs.cpu import RECIPE
from build_engines.reporter import Reporter, counted
from build_engines.target import build_threads
from rag_generator.bundle.manifest import TOKENIZER, RerankerAccuracy, RerankerManifest
from rag_generator.engines.cpu import CpuReranker
from rag_generator.engines.interface import Pair, Reranker

Pairs = list[list[Pair]]  # of each question


@dataclass(frozen=True, slots=True)
class RerankerInputs:
    checkpoint: RerankerCheckpoint
    weight_files: dict[str, str]
    calibration: Pairs  # none for FP32, or when the cache holds the statistics
    evaluation: Pairs  # none for FP32


class RerankerBuild:
    """Call `calibrate` and `reference` for INT8 only, then `written`, and then read `record`."""

    def __init__(self, inputs: RerankerInputs, reporter: Reporter) -> None:
        self._inputs, self._reporter, self._checkpoint = inputs, reporter, inputs.checkpoint
        self.weights_sha256 = self._checkpoint.weights_sha256()
        self._statistics: RerankerStatistics | None = None
        self._fp32_scores: gate.Scores = []
        self._accuracy: RerankerAccuracy | None = None

    def calibrate(self, cache: CalibrationCache | None, path: Path | None) -> RerankerStatistics:
        if cache and cache.reranker and path:
            check_reranker_weights(cache.reranker, self.weights_sha256, path)
            self._statistics = cache.reranker
            return cache.reranker
        if path:
            self._reporter.note(
                f"{path} holds no statistics for a reranker, so the reranker is calibrated now."
            )
        pairs = self._inputs.calibration
        with self._reporter.bar("Calibrating the reranker", len(pairs)) as advance:
            statistics = calibrate(self._checkpoint, counted(pairs, advance), build_threads())
        self._statistics = RerankerStatistics(self.weights_sha256, statistics)
        return self._statistics

    @contextmanager
    def reference(self, scratch: Path) -> Iterator[Reranker]:
        """The FP32 reranker, whose scores the gate then compares with."""
        write_reranker(self._checkpoint, scratch, None)
        with self._open(scratch) as reranker:
            self._fp32_scores = self._scores(reranker, "Scoring passages in FP32")
            yield reranker

    @contextmanager
    def written(self, folder: Path, max_loss: float | None) -> Iterator[Reranker]:
        """The bundle's own reranker, once it has passed the gate."""
        write_reranker(self._checkpoint, folder, self._statistics.statistics if self._statistics else None)
        (folder / TOKENIZER).write_bytes(self._checkpoint.tokenizer_json.encode())
        with self._open(folder) as reranker:
            if self._statistics:
                scores = self._scores(reranker, "Scoring passages in INT8")
                self._accuracy = gate.measure(self._fp32_scores, scores, max_loss)
                self._reporter.note(gate.summary(self._accuracy))
                gate.enforce(self._accuracy)
            yield reranker

    @property
    def record(self) -> RerankerManifest:
        return RerankerManifest(
            model=self._checkpoint.source.name,
            revision=self._checkpoint.source.revision,
            weight_files=self._inputs.weight_files,
            weights_sha256=self.weights_sha256,
            shape=self._checkpoint.config.shape,
            recipe=RECIPE if self._statistics else {"name": RECIPE["name"]},
            statistics_sha256=self._statistics.statistics_sha256 if self._statistics else None,
            accuracy=self._accuracy,
        )

    def _open(self, folder: Path) -> closing[CpuReranker]:
        return closing(CpuReranker(folder, self._checkpoint.config.shape, build_threads()))

    def _scores(self, reranker: Reranker, description: str) -> Sequence[list[float]]:
        with self._reporter.bar(description, len(self._inputs.evaluation)) as advance:
            return [reranker.score(pairs) for pairs in counted(self._inputs.evaluation, advance)]
