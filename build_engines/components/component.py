"""What a build does with each model: calibrate it, write it, hold it to its FP32 self, and record it."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from build_engines.calibration.cache import Calibrated, check_weights
from build_engines.checkpoint.bert import RerankerCheckpoint
from build_engines.checkpoint.t5 import Checkpoint
from build_engines.inputs import BuildInputs
from build_engines.reporter import Reporter
from rag_generator.bundle.manifest import Stored


class Component(ABC):
    name: ClassVar[str]
    title: ClassVar[str]  # in messages
    place: ClassVar[str]  # its folder within the bundle
    checkpoint: Checkpoint | RerankerCheckpoint

    def __init__(self, inputs: BuildInputs, reporter: Reporter) -> None:
        self.inputs, self.reporter = inputs, reporter

    @cached_property
    def weights_sha256(self) -> str:
        return self.checkpoint.weights_sha256()

    def check(self) -> None:
        """Refuse bad weights, or a cache of other weights, before any long work."""
        _ = self.weights_sha256, self.cached

    @cached_property
    def cached(self) -> Calibrated | None:
        """What --calibration-cache holds for it."""
        int8, path = self.inputs.int8, self.inputs.options.calibration_cache
        if not (int8 and int8.cache and path):
            return None
        if (found := int8.cache.components.get(self.name)) is None:
            self.reporter.note(f"{path} holds no statistics for {self.title}, so it is calibrated now.")
            return None
        check_weights(found, self.weights_sha256, self.name, path)
        self.reporter.note(f"Skipping the calibration of {self.title}: its statistics are in {path}.")
        return found

    @cached_property
    def calibrated(self) -> Calibrated | None:
        """None in an FP32 build."""
        return (self.cached or self._calibrate()) if self.inputs.int8 else None

    @property
    def outputs_sha256(self) -> str:
        """Names all that its outputs depend on, precision and target aside."""
        return self.weights_sha256

    def origin(self) -> dict[str, Any]:
        """The fields of the manifest's `ModelOrigin`."""
        return {
            "model": self.checkpoint.source.name,
            "revision": self.checkpoint.source.revision,
            "weight_files": self.inputs.weight_files[self.name],
            "weights_sha256": self.weights_sha256,
        }

    @abstractmethod
    def _calibrate(self) -> Calibrated: ...

    @abstractmethod
    def write(self, folder: Path) -> None:
        """Its engines, as the bundle holds them."""

    @abstractmethod
    def open(self, folder: Path) -> AbstractContextManager[Any]:
        """Run what `write` wrote."""

    @abstractmethod
    def reference(self, scratch: Path) -> AbstractContextManager[Any]:
        """Run it in FP32, and keep what `measure` compares with."""

    @abstractmethod
    def exact(self, scratch: Path) -> AbstractContextManager[Any]:
        """Run it close to FP32, with the same bits on every CPU."""

    @abstractmethod
    def measure(self, engine: Any) -> Stored:
        """How far the opened engine is from `reference`. The gate judges the result."""

    @abstractmethod
    def manifest_fields(self, measured: Any) -> dict[str, Any]: ...
