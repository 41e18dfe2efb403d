"""The build target. Its gate and golden results come from the plans themselves, on a staged tritonserver."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from build_engines.tensorrt import compiler
from build_engines.tensorrt.configs import plan_model_files
from rag_generator.bundle.contract import BundleContract
from rag_generator.engines.interface import Engine, ModelShape
from rag_generator.engines.tensorrt.device import ABSENT, GPU_EXTRA, device_facts, has_gpu_extra
from rag_generator.engines.tensorrt.engine import PlanCall, PlanEngine
from rag_generator.engines.tensorrt.layout import read_layout
from rag_generator.errors import BadInputError, PipelineError

if TYPE_CHECKING:
    from build_engines.calibration.t5 import Statistics
    from build_engines.checkpoint.t5 import Checkpoint


class Stage(Protocol):
    """A tritonserver with the TensorRT backend."""

    def missing(self) -> list[str]:
        """What this machine lacks for it, in words."""

    def serve(self, repository: Path) -> AbstractContextManager[PlanCall]: ...


class TensorRtTarget:
    name = "tensorrt"

    def __init__(self, stage: Stage) -> None:
        self._stage = stage

    def preflight(self, precision: str, timing_cache: Path | None) -> None:
        _read_timing_cache(timing_cache)
        if missing := [*self.missing(), *self._stage.missing()]:
            raise PipelineError(
                f"The tensorrt target needs what this machine lacks: {'; '.join(missing)}. Build in the GPU "
                "image, with `docker run --gpus all` (docs/deploying.md), or use --target cpu."
            )

    def missing(self) -> list[str]:
        trt = compiler.import_tensorrt()
        missing = missing_parts(trt and trt.__version__, device_facts())
        return missing if has_gpu_extra() else [f"{GPU_EXTRA}, without which no GPU is seen", *missing]

    def compile(
        self, graph: Path, shapes: compiler.Profile, timing_cache: bytes, replay: bool
    ) -> compiler.Compiled:
        return compiler.compile_plan(compiler.import_tensorrt(), graph, shapes, timing_cache, replay)

    def recipe(self, precision: str) -> dict[str, Any]:
        from build_engines.tensorrt.graphs import RECIPE

        return dict(RECIPE)

    def write_engines(
        self,
        checkpoint: "Checkpoint",
        folder: Path,
        precision: str,
        statistics: "Statistics | None",
        contract: BundleContract,
        timing_cache: Path | None,
    ) -> dict[str, Any]:
        from build_engines.tensorrt.plans import write_plans

        scales = statistics if precision == "int8" else None
        return write_plans(
            self.compile, checkpoint, folder, scales, contract, _read_timing_cache(timing_cache)
        )

    @contextmanager
    def open_engine(self, folder: Path, shape: ModelShape) -> Iterator[Engine]:
        with tempfile.TemporaryDirectory(prefix="plans-", dir=folder.parent) as repository:
            _write_plan_models(folder, Path(repository))
            with (
                self._stage.serve(Path(repository)) as call,
                closing(PlanEngine(call, read_layout(folder), shape)) as engine,
            ):
                yield engine


def missing_parts(module_version: str | None, device: Mapping[str, str]) -> list[str]:
    """`module_version` is that of the `tensorrt` module, or None where it does not import."""
    missing = ["an NVIDIA GPU and its driver"] if device["gpu"] == ABSENT else []
    wanted = f"TensorRT {'.'.join(map(str, compiler.OLDEST_VERSION))} or later"
    if module_version is None:
        missing.append(f"{wanted}, with its Python module")
    elif tuple(map(int, module_version.split(".")[:2])) < compiler.OLDEST_VERSION:
        missing.append(f"{wanted} (it has {module_version})")
    elif module_version.split(".")[:3] != device["tensorrt"].split(".")[:3]:
        missing.append(
            f"one version of TensorRT (its Python module is {module_version}, "
            f"its libnvinfer {device['tensorrt']})"
        )
    return missing


def _read_timing_cache(path: Path | None) -> bytes | None:
    if path is None:
        return None
    try:
        data = path.read_bytes()
    except OSError as error:
        raise BadInputError(f"Cannot read {path} ({error.strerror}); name a bundle's timing.cache.") from None
    if not data:
        raise BadInputError(f"{path} is empty; name a bundle's timing.cache, or leave out --timing-cache.")
    return data


def _write_plan_models(bundle_folder: Path, repository: Path) -> None:
    for name, content in plan_model_files(bundle_folder).items():
        path = repository / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            path.write_bytes(content)
            continue
        try:
            os.link(content, path)
        except OSError:
            shutil.copyfile(content, path)
