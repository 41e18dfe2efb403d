"""The instruction sets, and the one routine that depends on them: an integer matrix product.

All of them compute the same exact sums, so the choice changes speed alone.
"""

import platform
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from llvmlite import binding

from generator.engines.arithmetic import LANE_STEPS
from generator.engines.kernels.language import (
    I8,
    I16,
    I32,
    I64,
    LANES,
    POINTER,
    VOID,
    Code,
    Pointer,
    Value,
    Variable,
    vector,
)

Cell = Literal["bytes", "words"]  # four uint8 times four int8, or two int16 times two int16


@dataclass(frozen=True, slots=True)
class InstructionSet:
    name: str
    features: tuple[str, ...]
    lanes: int  # cells in a register
    has_dot: bool  # VNNI
    tile_rows: int  # a tile's sums must fit in the registers
    tile_strips: int


_AVX512 = ("avx512f", "avx512bw", "avx512dq", "avx512vl")
INSTRUCTION_SETS = (  # fastest first
    InstructionSet("avx512-vnni", (*_AVX512, "avx512vnni"), 16, True, 6, 4),
    InstructionSet("avx512", _AVX512, 16, False, 6, 4),
    InstructionSet("avx2", ("avx2",), 8, False, 4, 1),
    InstructionSet("sse4", ("sse4.1", "ssse3"), 4, False, 2, 1),
)


def supported_instruction_sets() -> list[InstructionSet]:
    if platform.machine() != "x86_64":
        return []
    host = binding.get_host_cpu_features()
    return [isa for isa in INSTRUCTION_SETS if all(host.get(feature) for feature in isa.features)]


class Operands(NamedTuple):
    """sums[row, strip, lane] = the sum over steps of dot(left[row, step], right[strip, step, lane]).

    A strip is LANES columns. Strides count cells. Bytes come in whole runs of LANE_STEPS steps.
    """

    left: Pointer
    right: Pointer
    sums: Pointer
    rows: Any
    strips: Any
    steps: Any
    left_stride: Any
    strip_stride: Any
    step_stride: Any
    sums_stride: Any


def multiply(cell: Cell, operands: Operands) -> None:
    operands.left.code.call(f"multiply_{cell}", VOID, *operands)


def write_multiply(module: Any, isa: InstructionSet, cell: Cell) -> None:
    code = Code(module, f"multiply_{cell}", *[POINTER] * 3, *[I64] * 7)
    code.function.attributes.add("noinline")
    whole = Operands(*code.arguments)
    in_wide_tiles = whole.strips - whole.strips % isa.tile_strips
    spans = [(0, in_wide_tiles, isa.tile_strips), (in_wide_tiles, whole.strips, 1)]
    for start, stop, strips in spans if isa.tile_strips > 1 else spans[:1]:
        with code.loop(stop, strips, start) as strip, code.loop(whole.rows, isa.tile_rows) as row:
            corner = whole._replace(
                left=whole.left + row * whole.left_stride,
                right=whole.right + strip * whole.strip_stride,
                sums=whole.sums + row * whole.sums_stride + strip * LANES,
            )
            for rows in range(1, isa.tile_rows + 1):
                with code.when((whole.rows - row).at_most(isa.tile_rows).equals(rows)):
                    _tile(isa, cell, corner._replace(rows=rows, strips=strips))
    code.finish()


def _tile(isa: InstructionSet, cell: Cell, tile: Operands) -> None:
    code, register = tile.left.code, vector(I32, isa.lanes)
    columns = range(0, tile.strips * LANES, isa.lanes)
    sums = {(row, at): Variable(code.constant(0, register)) for row in range(tile.rows) for at in columns}

    def operands(step: Value, later: int = 0) -> Iterator[tuple[tuple[int, int], Value, Value]]:
        for row in range(tile.rows):
            left = tile.left.load(I32, tile.left_stride * row + step + later).broadcast(isa.lanes)
            for at in columns:  # LLVM loads each only once for all rows
                at_step = tile.right + (step + later) * tile.step_stride
                yield (row, at), left, at_step.load(register, tile.strip_stride * (at // LANES) + at % LANES)

    if cell == "words" or isa.has_dot:
        with code.loop(tile.steps) as step:
            for place, left, right in operands(step):
                sums[place].value = _add_dot(isa, cell, sums[place].value, left, right)
    else:
        with code.loop(tile.steps, LANE_STEPS) as step:
            lanes = {place: _byte_pairs(isa, left, right) for place, left, right in operands(step)}
            for later in range(1, LANE_STEPS):
                for place, left, right in operands(step, later):
                    lanes[place] += _byte_pairs(isa, left, right)
                    if later == LANE_STEPS - 1:
                        sums[place].value += _word_pairs(isa, lanes[place], lanes[place].like(1))
    for (row, at), total in sums.items():
        tile.sums[tile.sums_stride * row + at] = total.value


def _add_dot(isa: InstructionSet, cell: Cell, total: Value, left: Value, right: Value) -> Value:
    if not isa.has_dot:
        return total + _word_pairs(isa, left, right)
    instruction = "vpdpbusd" if cell == "bytes" else "vpdpwssd"
    return total.code.call(
        f"llvm.x86.avx512.{instruction}.{isa.lanes * 32}", total.ir.type, total, left, right
    )


def _byte_pairs(isa: InstructionSet, left: Value, right: Value) -> Value:
    name = {16: "avx512.pmaddubs.w.512", 8: "avx2.pmadd.ub.sw", 4: "ssse3.pmadd.ub.sw.128"}[isa.lanes]
    as_bytes, as_words = vector(I8, isa.lanes * 4), vector(I16, isa.lanes * 2)
    return left.code.call(f"llvm.x86.{name}", as_words, left.view(as_bytes), right.view(as_bytes))


def _word_pairs(isa: InstructionSet, left: Value, right: Value) -> Value:
    name = {16: "avx512.pmaddw.d.512", 8: "avx2.pmadd.wd", 4: "sse2.pmadd.wd"}[isa.lanes]
    as_words = vector(I16, isa.lanes * 2)
    return left.code.call(
        f"llvm.x86.{name}", vector(I32, isa.lanes), left.view(as_words), right.view(as_words)
    )
