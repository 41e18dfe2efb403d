"""The models to about three digits, with no calibration, in arithmetic that gives every CPU the same bits.

FP32 sums round differently on each class of CPU, so nothing that enters a bundle's id may come from them.
Here all but the products is as in the INT8 recipe. A product's rows and columns are rounded to whole numbers
with a Euclidean length of at most 2 ** 12. No partial sum can then pass 2 ** 24 (Cauchy-Schwarz), so an FP32
matrix product is exact in any order, and at full speed.
"""

import math

import numpy as np

from build_engines.graphs.bert import IntegerBertOps
from build_engines.graphs.floats import FloatLowering
from build_engines.graphs.integers import IntegerOps
from build_engines.graphs.quantize import Floats, peaks_of
from build_engines.graphs.t5 import Product
from build_engines.graphs.writer import Value
from rag_generator.engines.arithmetic import LEAST_PEAK, WIDE_LEVELS

_LONGEST = 2**12


def whole_length(size: int) -> float:
    """The length to scale a vector of `size` to. Rounding then moves each of its numbers by up to a half."""
    return _LONGEST - 1 - math.sqrt(size) / 2


def whole_columns(matrix: Floats) -> tuple[Floats, Floats]:
    """Round `matrix` in place. x @ (what it was) is about ((x * gain) @ matrix) * scales; returns those two.

    Each row's size goes into the gain, so that an input is rounded by what it adds to the result.
    """
    gain = np.maximum(peaks_of(matrix, axis=1), np.float32(LEAST_PEAK))
    matrix *= (np.float32(WIDE_LEVELS) / gain)[:, None]
    np.rint(matrix, out=matrix)
    squares = np.einsum("io,io->o", matrix, matrix, dtype=np.float64)  # whole numbers, so exact
    scales = (np.sqrt(np.maximum(squares, 1)) / whole_length(len(matrix))).astype(np.float32)
    matrix /= scales
    np.rint(matrix, out=matrix)
    return gain, scales / np.float32(WIDE_LEVELS)


class ExactOps(IntegerOps):
    def exact_product(self, hidden: Value, name: str, matrix: Floats) -> Value:
        """`hidden` times `matrix`, which is overwritten."""
        graph, op = self.graph, self.graph.op
        gain, scales = whole_columns(matrix)
        whole, unit = self._quantize(op("Mul", hidden, graph.weight(f"{name}.levelling", gain)), WIDE_LEVELS)
        step = op("Div", op("Sqrt", op("Max", self._sum_of_squares(whole), 1.0)), whole_length(len(matrix)))
        sums = op("MatMul", op("Round", op("Div", whole, step)), graph.weight(f"{name}.weight", matrix))
        return op("Mul", op("Mul", sums, op("Mul", unit, step)), graph.weight(f"{name}.scales", scales))


class ExactLowering(ExactOps, FloatLowering):
    def normalize(self, hidden: Value) -> Value:
        return self.graph.op("Div", hidden, self._root_mean_square(hidden))

    def multiply(self, hidden: Value, product: Product) -> Value:
        return self.exact_product(hidden, product.name, self.matrix(product))


class ExactBert(ExactOps, IntegerBertOps):
    def multiply(self, hidden: Value, name: str, matrix: Floats) -> Value:
        return self.exact_product(hidden, name, matrix)
