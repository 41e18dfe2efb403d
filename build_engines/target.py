"""The part of a build that depends on what will run the engines."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any, Protocol

from build_engines.calibration.t5 import Statistics
from build_engines.checkpoint.t5 import Checkpoint
from build_engines.graphs.cpu import RECIPE, write_cpu_engines
from rag_generator.bundle.contract import BundleContract
from rag_generator.engines.cpu import CpuEngine
from rag_generator.engines.interface import Engine, ModelShape
from rag_generator.errors import BadInputError
from rag_generator.platform import default_threads


class Target(Protocol):
    @property
    def name(self) -> str:
        """The manifest's `target`."""

    def preflight(self, precision: str, timing_cache: Path | None) -> None:
        """Raise if this machine cannot make such a build. Nothing has been downloaded or written yet."""

    def recipe(self, precision: str) -> dict[str, Any]:
        """JSON values that say how weights become engines. A change rebuilds, and refuses older caches."""

    def write_engines(
        self,
        checkpoint: Checkpoint,
        folder: Path,
        precision: str,
        statistics: Statistics | None,
        contract: BundleContract,
        timing_cache: Path | None,
    ) -> dict[str, Any]:
        """Write into the staged bundle, and return JSON values for the manifest's `engine_facts`.

        The bundle id covers every file written here, but for timing.cache.
        """

    def open_engine(self, folder: Path, shape: ModelShape) -> AbstractContextManager[Engine]:
        """Run what `write_engines` wrote, for the gate and the golden results. There is no manifest yet."""


class CpuTarget:
    name = "cpu"

    def preflight(self, precision: str, timing_cache: Path | None) -> None:
        if timing_cache is not None:
            raise BadInputError(
                "The cpu target has no timing cache, because it times no kernels: its builds are the same "
                "bytes without one. Leave out --timing-cache, or add --target tensorrt."
            )

    def recipe(self, precision: str) -> dict[str, Any]:
        return dict(RECIPE) if precision == "int8" else {"name": self.name}

    def write_engines(
        self,
        checkpoint: Checkpoint,
        folder: Path,
        precision: str,
        statistics: Statistics | None,
        contract: BundleContract,
        timing_cache: Path | None,
    ) -> dict[str, Any]:
        write_cpu_engines(checkpoint, folder, precision, statistics, contract.limits)
        return {}

    @contextmanager
    def open_engine(self, folder: Path, shape: ModelShape) -> Iterator[Engine]:
        with closing(CpuEngine(folder, shape, build_threads())) as engine:
            yield engine


def build_threads() -> int:
    """As for a server, but for the config's parameter. No result depends on it."""
    text = os.environ.get("RAG_PIPELINE_THREADS", "").strip() or "0"
    if not text.isdecimal():
        raise BadInputError(f"RAG_PIPELINE_THREADS is {text!r}; give a whole number, or 0 for every core.")
    return int(text) or default_threads()
