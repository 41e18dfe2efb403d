"""The instruction sets that the kernels are compiled for."""

import platform

from rag_generator.engines.kernels.arm import ArmDot
from rag_generator.engines.kernels.multiply import InstructionSet
from rag_generator.engines.kernels.x86 import X86, Vnni
from rag_generator.platform import machine

_AVX512 = ("avx512f", "avx512bw", "avx512dq", "avx512vl")
INSTRUCTION_SETS: tuple[InstructionSet, ...] = (  # fastest first
    Vnni("avx512-vnni", (*_AVX512, "avx512vnni"), lanes=16, tile_rows=6, tile_strips=4),
    X86("avx512", _AVX512, lanes=16, tile_rows=6, tile_strips=4),
    X86("avx2", ("avx2",), lanes=8, tile_rows=4, tile_strips=1),
    X86("sse4", ("sse4.1", "ssse3"), lanes=4, tile_rows=2, tile_strips=1),
    ArmDot("neon-dot", ("neon", "dotprod"), lanes=4, tile_rows=6, tile_strips=1),
)


def supported_instruction_sets() -> list[InstructionSet]:
    if platform.system() == "Windows":  # the kernels call POSIX's usleep and pread
        return []
    return [isa for isa in INSTRUCTION_SETS if isa.machine == machine() and isa.is_on_this_cpu()]
