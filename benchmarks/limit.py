"""The throughput that this machine's integer multipliers would allow if nothing else took any time."""

import ctypes
import math
import time
from concurrent.futures import ThreadPoolExecutor

from llvmlite import ir

from rag_generator.engines.kernels.compiler import compile_module, load
from rag_generator.engines.kernels.isa import supported_instruction_sets
from rag_generator.engines.kernels.language import I32, LANES, Code
from rag_generator.engines.kernels.multiply import Operands, multiply, write_multiply
from rag_generator.engines.onnx.files import EngineFiles

_STEPS = 128  # few enough that a tile's operands stay in the first-level cache
_CALLS = 40_000
_TRIES = 40  # the best counts, so that a busy moment does not lower the limit


def peak_rate(threads: int) -> float:
    """8-bit multiply-adds a second, on all threads at once, with operands in the nearest cache."""
    isa, module = supported_instruction_sets()[0], ir.Module()
    write_multiply(module, isa, "bytes")
    code, columns = Code(module, "repeat"), isa.tile_strips * LANES
    left, right, sums = (code.allocate(I32, columns * _STEPS) for _ in range(3))
    with code.loop(columns * _STEPS) as cell:
        left[cell] = right[cell] = (cell * 0x01020305).to(I32) & 0x0F0F0F0F
    with code.loop(_CALLS):
        tile = (isa.tile_rows, isa.tile_strips, _STEPS)
        multiply("bytes", Operands(left, right, sums, *tile, _STEPS, LANES * _STEPS, LANES, columns))
    code.finish()
    compiled = load(compile_module(module, isa), isa)
    repeat = ctypes.CFUNCTYPE(None)(compiled.get_function_address("repeat"))

    def seconds() -> float:
        start = time.perf_counter()
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda _: repeat(), range(threads)))
        return time.perf_counter() - start

    return threads * _CALLS * isa.tile_rows * columns * _STEPS * 4 / min(seconds() for _ in range(_TRIES))


def multiply_adds(files: EngineFiles, input_tokens: float, output_tokens: float) -> float:
    """Of one request's products with weights. Attention is left out, so the limit is if anything too high."""
    return sum(
        math.prod(entry["shape"]) * (input_tokens if name.startswith("encoder.") else output_tokens)
        for name, entry in files.tensors.items()
        if name.endswith(".weight")
    )
