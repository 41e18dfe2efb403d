"""The T5's part of a build. Its engines are the target's; what it is compared with runs on the CPU."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from build_engines.calibration.cache import Calibrated
from build_engines.calibration.t5 import calibrate
from build_engines.checkpoint.t5 import Checkpoint
from build_engines.components.component import Component
from build_engines.gate import t5 as gate
from build_engines.graphs.cpu import write_graphs
from build_engines.graphs.exact import ExactLowering
from build_engines.graphs.floats import FloatLowering
from build_engines.inputs import BuildInputs
from build_engines.reporter import Reporter, counted
from build_engines.target import CpuTarget, Target, build_threads
from rag_generator.bundle.manifest import T5, Calibration, ModelOrigin, TokenDivergence
from rag_generator.engines.interface import Engine


class T5Build(Component):
    name, title, place = T5, "the T5", ""
    checkpoint: Checkpoint

    def __init__(self, inputs: BuildInputs, reporter: Reporter, target: Target) -> None:
        super().__init__(inputs, reporter)
        self.checkpoint, self._target = inputs.checkpoint, target
        self._facts: dict[str, Any] = {}
        self._fp32: gate.Steps = {}

    def _calibrate(self) -> Calibrated:
        assert self.inputs.int8
        prompts, max_tokens = self.inputs.int8.prompts, self.inputs.int8.data.max_tokens
        with self.reporter.bar("Calibrating the T5", len(prompts)) as advance:
            arrays = counted((np.array(ids, np.int32) for ids in prompts), advance)
            return Calibrated(
                self.weights_sha256, calibrate(self.checkpoint, arrays, max_tokens, build_threads())
            )

    def write(self, folder: Path) -> None:
        options, statistics = self.inputs.options, self.calibrated.statistics if self.calibrated else None
        self._facts = self._target.write_engines(
            self.checkpoint, folder, options.precision, statistics, self.inputs.contract, options.timing_cache
        )

    def open(self, folder: Path) -> AbstractContextManager[Engine]:
        return self._target.open_engine(folder, self.checkpoint.config.shape)

    @contextmanager
    def reference(self, scratch: Path) -> Iterator[Engine]:
        with self._on_the_cpu(scratch, FloatLowering) as engine:
            yield gate.Recorder(engine, self._fp32)

    def exact(self, scratch: Path) -> AbstractContextManager[Engine]:
        return self._on_the_cpu(scratch, ExactLowering)

    def measure(self, engine: Engine) -> TokenDivergence:
        with self.reporter.bar("Comparing each token with FP32's"):
            return gate.measure(self._fp32, engine, self.inputs.options.max_loss)

    def manifest_fields(self, measured: TokenDivergence | None) -> dict[str, Any]:
        calibration = None
        if self.calibrated and (int8 := self.inputs.int8):
            calibration = Calibration(
                questions=len(int8.data.questions),
                data_sha256=int8.data.data_sha256,
                statistics_sha256=self.calibrated.statistics_sha256,
            )
        return {
            "shape": self.checkpoint.config.shape,
            "source": ModelOrigin(
                **self.origin(), stop_token_ids=list(self.checkpoint.generation.stop_token_ids)
            ),
            "recipe": self.inputs.recipe,
            "calibration": calibration,
            "divergence": measured,
            "engine_facts": self._facts,
        }

    def _on_the_cpu(self, scratch: Path, lowering: type[FloatLowering]) -> AbstractContextManager[Engine]:
        write_graphs(self.checkpoint, scratch, "fp32", lowering)
        return CpuTarget().open_engine(scratch, self.checkpoint.config.shape)
