"""The process in which TensorRT-RTX builds one plan, at the same addresses in every run.

The builder writes a plan's outputs and dimensions in the order of their addresses' hashes, so address space
randomization would give the decoder other bytes each time. Docker forbids turning that off (`setarch -R`).
"""

import ctypes
import importlib
import importlib.util
import json
import mmap
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from build_engines.tensorrt.compiler import build_plan
from rag_generator.errors import BundleError

# Below the lowest place at which x86-64 Linux starts its mappings, and above any program's own heap.
_LIBRARY_CEILING = 0x6800 << 32
_HEAP_CEILING = _LIBRARY_CEILING - (16 << 30)
_LARGEST_RESERVATION = 1 << 42
_STACK_BYTES = 64 << 20


def main() -> None:
    """Arguments: the graph and its profile. Writes the plan beside the graph, and the layers to stdout."""
    graph, shapes = Path(sys.argv[1]), json.loads(sys.argv[2])
    package = importlib.util.find_spec("tensorrt_rtx_libs")
    assert package and package.origin
    libraries = sorted(Path(package.origin).parent.glob("*.so*"), reverse=True)  # the parser needs the core

    _reserve_above(_LIBRARY_CEILING)
    for library in libraries:
        ctypes.CDLL(str(library))
    trt = importlib.import_module("tensorrt_rtx_bindings")
    _reserve_above(_HEAP_CEILING)
    threading.stack_size(_STACK_BYTES)
    try:
        with ThreadPoolExecutor(1) as thread:  # glibc maps a new heap for a new thread
            compiled = thread.submit(build_plan, trt, graph, shapes, b"", False).result()
    except BundleError as error:
        sys.exit(str(error))
    graph.with_suffix(".plan").write_bytes(compiled.plan)
    sys.stdout.buffer.write(compiled.inspection.encode())


def _reserve_above(ceiling: int) -> None:
    """Take every free address above `ceiling`, which costs no memory. Linux maps from the top down."""
    libc = ctypes.CDLL(None)
    libc.mmap.restype = ctypes.c_ssize_t
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    size = _LARGEST_RESERVATION
    while size >= mmap.PAGESIZE:
        address = libc.mmap(None, ctypes.c_size_t(size), 0, flags, -1, ctypes.c_long(0))
        if address == -1:
            return  # under `ulimit -v`: the plan is as good, but its bytes may vary
        if address < ceiling:
            libc.munmap(ctypes.c_void_p(address), ctypes.c_size_t(size))
            size //= 2
