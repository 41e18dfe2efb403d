"""GPU 0 and the TensorRT library. NVIDIA's packages, which are the gpu extra, are imported only when used."""

import ctypes
import ctypes.util
import functools
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from rag_generator.errors import BundleError, EngineError

ABSENT = "none"
GPU_EXTRA = "the gpu extra (in a checkout: pip install '.[gpu]')"

_BINDING_FACTS = {"tensorrt": "TensorRT", "compute_capability": "compute capability"}


def has_gpu_extra() -> bool:
    try:
        import cuda.core  # noqa: F401
        import pynvml  # noqa: F401
    except ImportError:
        return False
    return True


def device_facts() -> dict[str, str]:
    """`gpu`, `compute_capability`, `cuda` (the driver's API version), `driver` and `tensorrt`."""
    facts = dict.fromkeys(("gpu", "compute_capability", "cuda", "driver"), ABSENT)
    if has_gpu_extra():
        facts |= _gpu_facts() | _driver_facts()
    return facts | {"tensorrt": _tensorrt_version()}


def refuse_other_device(built: Mapping[str, str], here: Mapping[str, str]) -> None:
    """A plan loads on one TensorRT version and one architecture. The golden check judges the rest."""
    if not has_gpu_extra():
        raise BundleError(f"This bundle holds TensorRT plans. To serve them, install {GPU_EXTRA}.")
    differences = [
        f"{label} {built.get(key, ABSENT)} (here: {here[key]})"
        for key, label in _BINDING_FACTS.items()
        if built.get(key) != here[key]
    ]
    if differences:
        raise BundleError(
            f"This bundle's plans were built for {' and '.join(differences)}. Serve it with the image that "
            f"built it, on a GPU like {built.get('gpu', ABSENT)} (docker run --gpus all), or build again "
            "here: rag-pipeline build --target tensorrt --force."
        )


def copy_to_host(destination: int, source: int, size: int, device: int) -> None:
    """Copy `size` bytes between two addresses, and return when they have arrived."""
    _cuda("cuCtxPushCurrent", _primary_context(device))
    try:
        _cuda("cuMemcpyDtoH", destination, source, size)
    finally:
        _cuda("cuCtxPopCurrent")


@functools.cache
def _primary_context(ordinal: int) -> Any:
    """The context that the CUDA runtime, and so Triton's stub, has mapped its memory into."""
    _cuda("cuInit", 0)
    return _cuda("cuDevicePrimaryCtxRetain", _cuda("cuDeviceGet", ordinal))


def _gpu_facts() -> dict[str, str]:
    from cuda.core import Device

    try:
        _cuda("cuInit", 0)
        version = _cuda("cuDriverGetVersion")
    except EngineError:
        return {}
    device = Device(0)
    return {
        "gpu": device.name,
        "compute_capability": "{}.{}".format(*device.compute_capability),
        "cuda": f"{version // 1000}.{version % 1000 // 10}",
    }


def _driver_facts() -> dict[str, str]:
    import pynvml

    try:
        pynvml.nvmlInit()
        version = pynvml.nvmlSystemGetDriverVersion()
        pynvml.nvmlShutdown()
    except pynvml.NVMLError:
        return {}
    return {"driver": version}


def _tensorrt_version() -> str:
    """Of the library itself, which Triton's backend uses, and which TensorRT's Python module must match."""
    # find_library reads only the loader's cache; the sonames also follow LD_LIBRARY_PATH.
    for name in filter(None, ("libnvinfer.so.11", "libnvinfer.so.10", ctypes.util.find_library("nvinfer"))):
        with suppress(OSError, AttributeError):
            library, parts = ctypes.CDLL(name), ("Major", "Minor", "Patch", "Build")
            return ".".join(str(library[f"getInferLib{part}Version"]()) for part in parts)
    return ABSENT


def _cuda(function: str, *arguments: object) -> Any:
    """The result of a call to the driver, if it has one."""
    from cuda.bindings import driver

    try:
        status, *results = getattr(driver, function)(*arguments)
    except RuntimeError as error:  # there is no libcuda.so.1, or it is too old to have the function
        raise EngineError(f"{function} failed: {error}. Start the container with --gpus all.") from None
    if status != driver.CUresult.CUDA_SUCCESS:
        raise EngineError(f"{function} failed with {status.name}. Check the GPU with nvidia-smi.")
    return results[0] if results else None
