"""GPU 0 and the TensorRT library, asked through ctypes so that serving needs no CUDA package."""

import ctypes
import ctypes.util
import functools
from collections.abc import Mapping

from generator.errors import BundleError, EngineError

ABSENT = "none"

_COMPUTE_CAPABILITY_ATTRIBUTES = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR
_BINDING_FACTS = {"tensorrt": "TensorRT", "compute_capability": "compute capability"}


def device_facts() -> dict[str, str]:
    """`gpu`, `compute_capability`, `driver`, `cuda` (the driver's API version) and `tensorrt`."""
    return {**_gpu_facts(), "driver": _driver_version(), "tensorrt": _tensorrt_version()}


def refuse_other_device(built: Mapping[str, str], here: Mapping[str, str]) -> None:
    """A plan loads on one TensorRT version and one architecture. The golden check judges the rest."""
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
    _cuda("cuCtxPushCurrent_v2", _primary_context(device))
    try:
        _cuda("cuMemcpyDtoH_v2", ctypes.c_void_p(destination), ctypes.c_uint64(source), ctypes.c_size_t(size))
    finally:
        _cuda("cuCtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))


@functools.cache
def _primary_context(device: int) -> ctypes.c_void_p:
    """The context that the CUDA runtime, and so Triton's stub, has mapped its memory into."""
    context = ctypes.c_void_p()
    _cuda("cuDevicePrimaryCtxRetain", ctypes.byref(context), _device_handle(device))
    return context


def _device_handle(ordinal: int) -> ctypes.c_int:
    handle = ctypes.c_int()
    _cuda("cuInit", 0)
    _cuda("cuDeviceGet", ctypes.byref(handle), ordinal)
    return handle


def _gpu_facts() -> dict[str, str]:
    name = ctypes.create_string_buffer(256)
    version, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    try:
        device = _device_handle(0)
        _cuda("cuDeviceGetName", name, len(name), device)
        _cuda("cuDriverGetVersion", ctypes.byref(version))
        for part, attribute in zip((major, minor), _COMPUTE_CAPABILITY_ATTRIBUTES, strict=True):
            _cuda("cuDeviceGetAttribute", ctypes.byref(part), attribute, device)
    except EngineError:
        return dict.fromkeys(("gpu", "compute_capability", "cuda"), ABSENT)
    return {
        "gpu": name.value.decode(errors="replace"),
        "compute_capability": f"{major.value}.{minor.value}",
        "cuda": f"{version.value // 1000}.{version.value % 1000 // 10}",
    }


def _driver_version() -> str:
    nvml = _library("libnvidia-ml.so.1")
    if nvml is None or nvml.nvmlInit_v2():
        return ABSENT
    version = ctypes.create_string_buffer(80)
    failed = nvml.nvmlSystemGetDriverVersion(version, len(version))
    nvml.nvmlShutdown()
    return ABSENT if failed else version.value.decode()


def _tensorrt_version() -> str:
    # find_library reads only the loader's cache; the sonames also follow LD_LIBRARY_PATH.
    for name in ("libnvinfer.so.11", "libnvinfer.so.10", ctypes.util.find_library("nvinfer")):
        library = _library(name) if name else None
        if library is not None and hasattr(library, "getInferLibBuildVersion"):
            parts = ("Major", "Minor", "Patch", "Build")
            return ".".join(str(library[f"getInferLib{part}Version"]()) for part in parts)
    return ABSENT


def _cuda(function: str, *arguments: object) -> None:
    driver = _library("libcuda.so.1")
    if driver is None:
        raise EngineError("The NVIDIA driver (libcuda.so.1) is missing. Start the container with --gpus all.")
    if status := getattr(driver, function)(*arguments):
        raise EngineError(f"{function} failed with CUDA error {status}. Check the GPU with nvidia-smi.")


@functools.cache
def _library(name: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(name)
    except OSError:
        return None
