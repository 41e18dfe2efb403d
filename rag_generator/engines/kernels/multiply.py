"""The one routine that depends on the instruction set: an integer matrix product, in tiles."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rag_generator.engines.kernels.language import (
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

Cell = Literal["bytes", "words"]  # four activations times four int8, or two int16 times two int16
Place = tuple[int, int]  # of a register of sums in its tile: the row and the first column
Sums = dict[Place, Variable]
OperandsAt = Callable[[Value], Iterator[tuple[Place, Value, Value]]]  # a step -> each place's left and right

# Weights lie in the order of their use, and a step of few rows waits on memory for them. From half of
# this distance to four times it, the gain is about the same.
_PREFETCH_CELLS = 16_384


@dataclass(frozen=True)
class InstructionSet(ABC):
    """All of them compute the same exact sums, so the choice changes speed alone."""

    machine: ClassVar[str]  # as `uname -m` has it
    llvm_cpu: ClassVar[str]
    llvm_tuning: ClassVar[tuple[str, ...]] = ()
    activation_zero: ClassVar[int]  # the byte that stands for an activation of 0

    name: str
    features: tuple[str, ...]
    lanes: int  # cells in a register
    tile_rows: int  # a tile's sums must fit in the registers
    tile_strips: int

    @abstractmethod
    def is_on_this_cpu(self) -> bool: ...

    @abstractmethod
    def accumulate(self, cell: Cell, sums: Sums, steps: Value, operands: OperandsAt) -> None:
        """Write the loop that adds each step's dot products to `sums`."""

    @abstractmethod
    def pause(self, code: Code) -> None:
        """Write the hint that this thread is only waiting."""

    def pack(self, weights: NDArray[np.int8]) -> tuple[NDArray[np.int8], NDArray[np.int32]]:
        """[inputs, outputs] as the right operand, and what a row of zeros then sums to in each column.

        The layout is [strip, inputs / 4, lane, 4], so that a cell holds four inputs of one output.
        """
        inputs, outputs = weights.shape
        packed = np.empty((outputs // LANES, inputs // 4, LANES, 4), np.int8)
        for byte in range(4):
            packed[..., byte] = weights[byte::4].reshape(inputs // 4, -1, LANES).swapaxes(0, 1)
        zero_sums = weights.sum(axis=0, dtype=np.int32) * np.int32(self.activation_zero)
        return packed.reshape(outputs, inputs), zero_sums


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

    def operands(step: Value) -> Iterator[tuple[Place, Value, Value]]:
        at_step = tile.right + step * tile.step_stride
        for strip in range(tile.strips if cell == "bytes" else 0):
            (at_step + tile.strip_stride * strip + _PREFETCH_CELLS).prefetch()
        for row in range(tile.rows):
            left = tile.left.load(I32, tile.left_stride * row + step).broadcast(isa.lanes)
            for at in columns:  # LLVM loads each only once for all rows
                yield (row, at), left, at_step.load(register, tile.strip_stride * (at // LANES) + at % LANES)

    isa.accumulate(cell, sums, tile.steps, operands)
    for (row, at), total in sums.items():
        tile.sums[tile.sums_stride * row + at] = total.value
