"""Kernels for rows of hidden states: embedding, quantization, and the products with weights."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from generator.engines import arithmetic
from generator.engines.kernels import numerics
from generator.engines.kernels.isa import Operands, multiply
from generator.engines.kernels.language import (
    F32,
    FLOATS,
    I8,
    I32,
    I64,
    INTS,
    LANES,
    Pointer,
    Value,
    Variable,
    vector,
)
from generator.engines.kernels.numerics import Constants

ROWS_PER_TASK = 16
PANEL = 64  # the columns of one product task
PANEL_ROWS = 264  # and its most rows, so that their integers stay in the second-level cache
_STRIPS = PANEL // LANES
_CHUNK_ROWS = 12  # sums are finished while still in the first-level cache; whole tiles on every CPU


def pack_weights(weights: NDArray[np.int8], out: NDArray[np.int8]) -> None:
    """[inputs, outputs] to [strip, inputs / 4, lane, 4], so that a cell holds four inputs of one output."""
    inputs, outputs = weights.shape
    packed = out.reshape(outputs // LANES, inputs // 4, LANES, 4)
    for byte in range(4):
        packed[..., byte] = weights[byte::4].reshape(inputs // 4, -1, LANES).swapaxes(0, 1)


def interleave_gate(outputs: int) -> NDArray[np.intp]:
    """The order of a gated product's strips that puts each gate strip beside its linear one."""
    return np.arange(outputs // LANES).reshape(2, -1).T.ravel()


@dataclass(frozen=True)
class Embed:
    rows: Value
    token_ids: Pointer
    table: Pointer
    hidden: Pointer

    def write(self, task: Value, constants: Constants) -> None:
        code, size, first = task.code, constants.model_size, task * ROWS_PER_TASK
        with code.loop(self.rows.at_most(first + ROWS_PER_TASK), start=first) as row:
            source = self.table + self.token_ids.load(I32, row).to(I64) * size
            with code.loop(size, LANES) as at:
                self.hidden[row * size + at] = source.load(FLOATS, at)


@dataclass(frozen=True)
class Quantize:
    """Rows of floats, times `gain`, to unsigned bytes with one scale for each row."""

    rows: Value
    size: Value
    source: Pointer
    gain: Pointer
    levels: Pointer
    row_scales: Pointer

    def write(self, task: Value, constants: Constants) -> None:
        code, first = task.code, task * ROWS_PER_TASK
        with code.loop(self.rows.at_most(first + ROWS_PER_TASK), start=first) as row:
            source, levels = self.source + row * self.size, self.levels + row * self.size // 4

            def smoothed(at: Value) -> Value:
                return source.load(FLOATS, at) * self.gain.load(FLOATS, at)

            factor, scale = self._quantizer(smoothed, arithmetic.ACTIVATION_LEVELS)
            with code.loop(self.size, LANES) as at:
                whole = numerics.round_to_int(smoothed(at) * factor)
                levels[at // 4] = (whole + arithmetic.ACTIVATION_ZERO).to(I8)
            self.row_scales[row] = self._row_scale(scale, source, constants)

    def _quantizer(self, read: Callable[[Value], Value], levels: int) -> tuple[Value, Value]:
        code = self.size.code
        peaks = Variable(code.constant(0, INTS))
        with code.loop(self.size, LANES) as at:
            peaks.value = peaks.value.at_least(numerics.magnitude(read(at)))
        return numerics.quantizer([peaks.value], levels)

    def _row_scale(self, scale: Value, source: Pointer, constants: Constants) -> Value:
        return scale


class NormalizeAndQuantize(Quantize):
    def _row_scale(self, scale: Value, source: Pointer, constants: Constants) -> Value:
        code = scale.code
        factor, unit = self._quantizer(lambda at: source.load(FLOATS, at), arithmetic.WIDE_LEVELS)
        squares = Variable(code.constant(0, vector(I64)))
        with code.loop(self.size, LANES) as at:
            whole = numerics.round_to_int(source.load(FLOATS, at) * factor)
            squares.value += (whole * whole).to(I64)
        mean = squares.value.reduce("add").to(F32) * (1 / constants.model_size) * (unit * unit)
        return scale / code.call("llvm.sqrt.f32", F32, mean + constants.layer_norm_epsilon)


@dataclass(frozen=True)
class Product:
    """Quantized rows times packed weights. A task is one panel of columns, for up to PANEL_ROWS rows."""

    rows: Value
    inputs: Value
    outputs: Value
    levels: Pointer
    row_scales: Pointer
    weights: Pointer
    zero_sums: Pointer  # what a row of zeros sums to, since bytes are stored with an offset
    column_scales: Pointer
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
