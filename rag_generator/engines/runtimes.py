"""All that differs between the targets once a bundle is built. Each imports its libraries only when used."""

from collections.abc import Callable, Mapping
from importlib import import_module, metadata
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from rag_generator.engines.interface import Engine, ModelShape
from rag_generator.errors import BadInputError
from rag_generator.platform import cpu_class

if TYPE_CHECKING:
    from rag_generator.engines.tensorrt.engine import PlanCall
    from rag_generator.engines.tensorrt.layout import PlanLayout

PlanServer = Callable[["PlanLayout"], "PlanCall"]  # how the caller's tritonserver runs plans


class Runtime(Protocol):
    needs_server: bool  # its engines are models of a tritonserver, which run only once all have loaded

    def platform_facts(self) -> dict[str, str]:
        """Two machines with equal facts must give equal bits."""

    def can_load(self, built_on: Mapping[str, str]) -> bool:
        """Whether engines that were built on that platform load on this one."""

    def open_engine(
        self,
        folder: Path,
        shape: ModelShape,
        built_on: Mapping[str, str],
        threads: int,
        plans: PlanServer | None,
    ) -> Engine: ...


class _Cpu:
    needs_server = False

    def platform_facts(self) -> dict[str, str]:
        libraries = ("onnxruntime", "llvmlite", "numpy")
        return {"cpu_class": cpu_class(), **{name: _version(name) for name in libraries}}

    def can_load(self, built_on: Mapping[str, str]) -> bool:
        return True

    def open_engine(
        self,
        folder: Path,
        shape: ModelShape,
        built_on: Mapping[str, str],
        threads: int,
        plans: PlanServer | None,
    ) -> Engine:
        from rag_generator.engines.cpu import CpuEngine

        return CpuEngine(folder, shape, threads)


def _version(library: str) -> str:
    """Without importing it, since ONNX Runtime alone would take 30 MB of a server that never calls it."""
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:  # installed under another name, such as onnxruntime-gpu
        return str(import_module(library).__version__)


class _TensorRt:
    needs_server = True

    def platform_facts(self) -> dict[str, str]:
        from rag_generator.engines.tensorrt.device import device_facts

        return device_facts()

    def can_load(self, built_on: Mapping[str, str]) -> bool:
        here = self.platform_facts()
        return all(built_on.get(key) == here.get(key) for key in ("tensorrt", "compute_capability"))

    def open_engine(
        self,
        folder: Path,
        shape: ModelShape,
        built_on: Mapping[str, str],
        threads: int,
        plans: PlanServer | None,
    ) -> Engine:
        from rag_generator.engines.tensorrt import device, engine, layout

        if plans is None:
            raise BadInputError(
                f"{folder} holds TensorRT plans, which only a tritonserver runs. Serve it with "
                "`rag-pipeline serve` and call its URL, or build with --target cpu."
            )
        device.refuse_other_device(built_on, self.platform_facts())
        tensors = layout.read_layout(folder)
        return engine.PlanEngine(plans(tensors), tensors, shape)


RUNTIMES: dict[str, Runtime] = {"cpu": _Cpu(), "tensorrt": _TensorRt()}  # by the manifest's `target`
