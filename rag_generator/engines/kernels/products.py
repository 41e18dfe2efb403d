"""The products of quantized rows with weights."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rag_generator.engines.kernels import numerics
from rag_generator.engines.kernels.language import (
    F32,
    FLOATS,
    I32,
    INTS,
    LANES,
    Pointer,
    Value,
)
from rag_generator.engines.kernels.multiply import Operands, multiply
from rag_generator.engines.kernels.numerics import Constants

PANEL = 64  # the columns of one product task
PANEL_ROWS = 264  # and its most rows, so that their integers stay in the second-level cache
_STRIPS = PANEL // LANES
_CHUNK_ROWS = 12  # sums are finished while still in the first-level cache; whole tiles on every CPU


def interleave_gate(outputs: int) -> NDArray[np.intp]:
    """The order of a gated product's strips that puts each gate strip beside its linear one."""
    return np.arange(outputs // LANES).reshape(2, -1).T.ravel()


@dataclass(frozen=True)
class Product:
    """Quantized rows times packed weights. A task is one panel of columns, for up to PANEL_ROWS rows."""

    rows: Value
    inputs: Value
    outputs: Value
    levels: Pointer
    row_scales: Pointer
    weights: Pointer
    zero_sums: Pointer  # what a row of zeros sums to, where bytes are stored with an offset
    column_scales: Pointer
    biases: Pointer
    result: Pointer

    def write(self, task: Value, constants: Constants) -> None:
        code, panels, steps = task.code, self.outputs // PANEL, self.inputs // 4
        column, first = task % panels * PANEL, task // panels * PANEL_ROWS
        stop = self.rows.at_most(first + PANEL_ROWS)
        sums = code.allocate(I32, _CHUNK_ROWS * PANEL)
        weights = self.weights + column * steps
        with code.loop(stop, _CHUNK_ROWS, first) as chunk:
            rows = (stop - chunk).at_most(_CHUNK_ROWS)
            levels = self.levels + chunk * steps
            strides = (steps, steps * LANES, LANES, PANEL)
            multiply("bytes", Operands(levels, weights, sums, rows, _STRIPS, steps, *strides))
            with code.loop(rows) as row:
                scale = self.row_scales.load(F32, chunk + row)
                strips = [
                    (sums.load(INTS, row * PANEL + at) - self.zero_sums.load(INTS, column + at)).to(F32)
                    * scale
                    * self.column_scales.load(FLOATS, column + at)
                    for at in range(0, PANEL, LANES)
                ]
                if constants.is_bert:
                    strips = [
                        x + self.biases.load(FLOATS, column + at * LANES) for at, x in enumerate(strips)
                    ]
                self._finish(strips, (chunk + row) * self.outputs + column, constants)

    def _finish(self, strips: list[Value], at: Value, constants: Constants) -> None:
        for index, strip in enumerate(strips):
            self.result[at + index * LANES] = strip


class AddProduct(Product):
    """Adds to `result`: the residual connection."""

    def _finish(self, strips: list[Value], at: Value, constants: Constants) -> None:
        added = [self.result.load(FLOATS, at + index * LANES) + strip for index, strip in enumerate(strips)]
        super()._finish(added, at, constants)


class ActivateProduct(Product):
    def _finish(self, strips: list[Value], at: Value, constants: Constants) -> None:
        if constants.gated:
            pairs = zip(strips[::2], strips[1::2], strict=True)
            gated = [numerics.activation(gate, constants.activation) * linear for gate, linear in pairs]
            super()._finish(gated, at // 2, constants)
        else:
            super()._finish([numerics.activation(x, constants.activation) for x in strips], at, constants)


class TanhProduct(Product):
    def _finish(self, strips: list[Value], at: Value, constants: Constants) -> None:
        super()._finish(list(map(numerics.tanh, strips)), at, constants)
