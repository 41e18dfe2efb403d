"""The reranker's part of a build. It runs on the CPU, whatever the target."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from build_engines.calibration.bert import calibrate
from build_engines.calibration.cache import Calibrated
from build_engines.calibration.scale import scale_of
from build_engines.checkpoint.bert import RerankerCheckpoint
from build_engines.components.component import Component
from build_engines.gate import bert as gate
from build_engines.graphs.bert import write_graph, write_reranker
from build_engines.graphs.cpu import RECIPE
from build_engines.graphs.exact import ExactBert
from build_engines.inputs import BuildInputs, RerankerInputs
from build_engines.reporter import Reporter, counted
from build_engines.target import build_threads
from rag_generator.bundle.manifest import RERANKER, RerankerAccuracy, RerankerManifest, ScoreScale
from rag_generator.engines.cpu import CpuReranker
from rag_generator.engines.interface import Reranker
from rag_generator.hashing import hash_json


class RerankerBuild(Component):
    name, title, place = RERANKER, "the reranker", RERANKER
    checkpoint: RerankerCheckpoint

    def __init__(self, inputs: BuildInputs, reporter: Reporter, given: RerankerInputs) -> None:
        super().__init__(inputs, reporter)
        self.checkpoint, self._given = given.checkpoint, given
        self._fp32: gate.Scores = []

    @cached_property
    def _scaled(self) -> RerankerCheckpoint:
        if self.cached:
            return replace(self.checkpoint, scale=self.cached.scale)
        return replace(self.checkpoint, scale=scale_of(self.checkpoint, self.weights_sha256, self.reporter))

    @property
    def outputs_sha256(self) -> str:
        scale = self._scaled.scale
        return self.weights_sha256 if scale == ScoreScale() else hash_json([self.weights_sha256, dict(scale)])

    def _calibrate(self) -> Calibrated:
        with self.reporter.bar("Calibrating the reranker", len(self._given.calibration)) as advance:
            statistics = calibrate(
                self.checkpoint, counted(self._given.calibration, advance), build_threads()
            )
        return Calibrated(self.weights_sha256, statistics, self._scaled.scale)

    def write(self, folder: Path) -> None:
        write_reranker(self._scaled, folder, self.calibrated.statistics if self.calibrated else None)

    def open(self, folder: Path) -> closing[CpuReranker]:
        return closing(CpuReranker(folder, self.checkpoint.config.shape, build_threads()))

    @contextmanager
    def reference(self, scratch: Path) -> Iterator[Reranker]:
        write_reranker(self._scaled, scratch, None)
        with self.open(scratch) as reranker:
            self._fp32 = self._scores(reranker, "FP32")
            yield reranker

    def exact(self, scratch: Path) -> closing[CpuReranker]:
        write_graph(self._scaled, scratch, "fp32", ExactBert)
        return self.open(scratch)

    def measure(self, engine: Reranker) -> RerankerAccuracy:
        return gate.measure(self._fp32, self._scores(engine, "INT8"), self.inputs.options.max_loss)

    def manifest_fields(self, measured: RerankerAccuracy | None) -> dict[str, Any]:
        record = RerankerManifest(
            **self.origin(),
            shape=self.checkpoint.config.shape,
            recipe=RECIPE if self.calibrated else {"name": RECIPE["name"]},
            statistics_sha256=self.calibrated.statistics_sha256 if self.calibrated else None,
            accuracy=measured,
            scale=self._scaled.scale,
        )
        return {RERANKER: record}

    def _scores(self, reranker: Reranker, precision: str) -> gate.Scores:
        with self.reporter.bar(f"Scoring passages in {precision}", len(self._given.evaluation)) as advance:
            return [reranker.score(pairs) for pairs in counted(self._given.evaluation, advance)]
