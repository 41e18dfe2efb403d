"""Kernels that work on one row of hidden states at a time: norms and quantization."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rag_generator.engines import arithmetic
from rag_generator.engines.kernels import numerics
from rag_generator.engines.kernels.language import (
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
from rag_generator.engines.kernels.numerics import Constants

ROWS_PER_TASK = 16

Read = Callable[[Value], Value]  # a place in a row -> the vector that starts there


@contextmanager
def each_row(task: Value, rows: Value) -> Iterator[Value]:
    first = task * ROWS_PER_TASK
    with task.code.loop(rows.at_most(first + ROWS_PER_TASK), start=first) as row:
        yield row


@dataclass(frozen=True)
class Gather:
    """The rows of `table` that `token_ids` names."""

    rows: Value
    token_ids: Pointer
    table: Pointer
    hidden: Pointer

    def write(self, task: Value, constants: Constants) -> None:
        size = constants.model_size
        with each_row(task, self.rows) as row:
            source = self.table + self.token_ids.load(I32, row).to(I64) * size
            with task.code.loop(size, LANES) as at:
                self.hidden[row * size + at] = source.load(FLOATS, at)


@dataclass(frozen=True)
class Quantize:
    """Rows of floats, times `gain`, to bytes with one scale for each row."""

    rows: Value
    size: Value
    source: Pointer
    gain: Pointer
    levels: Pointer
    row_scales: Pointer

    def write(self, task: Value, constants: Constants) -> None:
        with each_row(task, self.rows) as row:
            self.row_scales[row] = self._write_row(self.source + row * self.size, row, constants)

    def _write_row(self, source: Pointer, row: Value, constants: Constants) -> Value:
        """Gives the row's scale."""
        levels = self.levels + row * self.size // 4

        def smoothed(at: Value) -> Value:
            return source.load(FLOATS, at) * self.gain.load(FLOATS, at)

        factor, scale = self._quantizer(smoothed, arithmetic.ACTIVATION_LEVELS)
        with row.code.loop(self.size, LANES) as at:
            whole = numerics.round_to_int(smoothed(at) * factor)
            levels[at // 4] = (whole + constants.activation_zero).to(I8)
        return scale

    def _quantizer(self, read: Read, levels: int) -> tuple[Value, Value]:
        code = self.size.code
        peaks = Variable(code.constant(0, INTS))
        with code.loop(self.size, LANES) as at:
            peaks.value = peaks.value.at_least(numerics.magnitude(read(at)))
        return numerics.quantizer([peaks.value], levels)

    def _root_mean_square(self, read: Read, constants: Constants) -> Value:
        code = self.size.code
        factor, unit = self._quantizer(read, arithmetic.WIDE_LEVELS)
        squares = Variable(code.constant(0, vector(I64)))
        with code.loop(self.size, LANES) as at:
            whole = numerics.round_to_int(read(at) * factor)
            squares.value += (whole * whole).to(I64)
        mean = squares.value.reduce("add").to(F32) * (1 / constants.model_size) * (unit * unit)
        return code.call("llvm.sqrt.f32", F32, mean + constants.layer_norm_epsilon)


class NormalizeAndQuantize(Quantize):
    """T5's norm only scales its row, so it need not touch the integers."""

    def _write_row(self, source: Pointer, row: Value, constants: Constants) -> Value:
        scale = super()._write_row(source, row, constants)
        return scale / self._root_mean_square(lambda at: source.load(FLOATS, at), constants)


@dataclass(frozen=True)
class LayerNormAndQuantize(Quantize):
    """BERT's norm replaces its row in `source`, since the residual connection starts after it."""

    norm_weights: Pointer
    norm_biases: Pointer

    def _write_row(self, source: Pointer, row: Value, constants: Constants) -> Value:
        code = row.code
        factor, unit = self._quantizer(lambda at: source.load(FLOATS, at), arithmetic.WIDE_LEVELS)
        total = Variable(code.constant(0, INTS))
        with code.loop(self.size, LANES) as at:
            total.value += numerics.round_to_int(source.load(FLOATS, at) * factor)
        mean = total.value.reduce("add").to(F32) * (1 / constants.model_size) * unit

        def centred(at: Value) -> Value:
            return source.load(FLOATS, at) - mean

        inverse = mean.like(1) / self._root_mean_square(centred, constants)
        with code.loop(self.size, LANES) as at:
            scaled = centred(at) * inverse * self.norm_weights.load(FLOATS, at)
            source[at] = scaled + self.norm_biases.load(FLOATS, at)
        return super()._write_row(source, row, constants)
