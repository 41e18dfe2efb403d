"""The `cpu` INT8 recipe. These graphs define its bits; rag_generator/engines/kernels reproduces them.

Scales belong to one token, and no float is ever summed along an axis, unless it holds a small enough integer.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from build_engines.checkpoint.t5 import Checkpoint
from build_engines.graphs.floats import FloatLowering, FloatOps
from build_engines.graphs.quantize import Floats, quantize_matrix
from build_engines.graphs.t5 import Product
from build_engines.graphs.writer import Graph, Value
from rag_generator.engines import arithmetic
from rag_generator.engines.arithmetic import EXP2_RANGE, WIDE_LEVELS
from rag_generator.errors import BadInputError


class IntegerOps(FloatOps):
    statistics: Mapping[str, Floats]

    def integer_product(self, hidden: Value, name: str, matrix: Floats, norm: Floats | None = None) -> Value:
        """`hidden` times `matrix`, which is overwritten. `norm` is the gain of an RMS norm to pass first."""
        graph, op = self.graph, self.graph.op
        peaks = self.statistics.get(name)
        if peaks is None or peaks.shape != matrix.shape[:1]:
            raise BadInputError(f"The calibration has no {len(matrix)} values for {name}; calibrate again.")
        weight = quantize_matrix(name, matrix, peaks, arithmetic.WEIGHT_LEVELS, fit_lanes=True)
        gain = (np.float32(1) if norm is None else norm) / weight.smoothing
        smoothed = op("Mul", hidden, graph.weight(f"{name}.gain", gain))
        levels, scale = self._quantize(smoothed, arithmetic.ACTIVATION_LEVELS)
        if norm is not None:  # a norm only scales its row, so it need not touch the integers
            scale = op("Div", scale, self._root_mean_square(hidden))
        sums = op(
            "MatMulInteger",
            graph.cast(op("Add", levels, arithmetic.ACTIVATION_ZERO), np.uint8),
            graph.weight(f"{name}.weight", weight.integers),
            graph.constant(arithmetic.ACTIVATION_ZERO, np.uint8),
        )
        scaled = op("Mul", graph.cast(sums, np.float32), scale)
        return op("Mul", scaled, graph.weight(f"{name}.scales", weight.scales))

    def attend(self, queries: Value, keys: Value, values: Value, bias: Value | None) -> Value:
        op = self.graph.op
        score_levels = arithmetic.score_levels(self.config.shape.head_size)
        queries, query_scales = self._quantize(queries, score_levels)
        keys, key_scales = self._quantize(keys, score_levels)
        values, value_scales = self._quantize(values, WIDE_LEVELS)
        scores = op("Mul", self._exact_product(queries, self._transpose(keys)), query_scales)
        scores = op("Mul", scores, self._transpose(key_scales))
        scores = op("Add", scores, bias) if bias else scores
        exponents = op("Mul", op("Sub", scores, self._reduce("Max", scores)), arithmetic.LOG2_E)
        terms = op("Round", self._exp2(exponents, arithmetic.SOFTMAX_BITS))
        # Each value's scale goes into its probability, relative to the largest scale.
        value_scales = self._transpose(value_scales)
        largest = self._reduce("Max", value_scales)
        total = self.graph.cast(self._reduce("Sum", self.graph.cast(terms, np.float64)), np.float32)
        to_levels = op("Div", WIDE_LEVELS, op("Mul", total, largest))
        weights = op("Round", op("Mul", op("Mul", terms, value_scales), to_levels))
        scale = self._spoil(self._spoil(op("Mul", largest, 1 / WIDE_LEVELS), value_scales), scores)
        return self.join_heads(op("Mul", self._exact_product(weights, values), scale))

    def activation(self, x: Value, name: str) -> Value:
        op = self.graph.op
        if name == "relu":
            return self._spoil(op("Relu", x), x)
        exponent = op("Mul", x, self._polynomial(op("Mul", x, x), arithmetic.GATE_POLYNOMIALS[name]))
        return op("Div", x, op("Add", self._exp2(exponent), 1.0))

    def _quantize(self, x: Value, levels: int) -> tuple[Value, Value]:
        """Whole numbers within `levels` (still as floats), and the scale of each row."""
        op = self.graph.op
        peak = op("Max", self._reduce("Max", op("Abs", x)), arithmetic.LEAST_PEAK)
        whole = op("Round", op("Mul", x, op("Div", levels, peak)))
        return whole, self._spoil(op("Mul", peak, 1 / levels), x)

    def _spoil(self, result: Value, source: Value) -> Value:
        """`result`, or NaN where the row of `source` is not finite. Rounding to integers would hide that."""
        return self.graph.op("Add", result, self._reduce("Sum", self.graph.op("Sub", source, source)))

    def _root_mean_square(self, x: Value) -> Value:
        op = self.graph.op
        whole, unit = self._quantize(x, WIDE_LEVELS)
        squares = self._sum_of_squares(whole)
        mean = op("Mul", op("Mul", squares, 1 / self.config.shape.model_size), op("Mul", unit, unit))
        return op("Sqrt", op("Add", mean, self.config.layer_norm_epsilon))

    def _sum_of_squares(self, whole: Value) -> Value:
        return self.graph.cast(self._reduce("SumSquare", self.graph.cast(whole, np.float64)), np.float32)

    def _exp2(self, x: Value, shift: int = 0) -> Value:
        """2 ** (x + shift)."""
        graph, op, reach = self.graph, self.graph.op, int(EXP2_RANGE)
        x = op("Clip", x, -EXP2_RANGE, EXP2_RANGE)
        whole = op("Round", x)
        index = graph.cast(op("Add", whole, EXP2_RANGE), np.int32)
        # Clipped again, because a NaN becomes any integer at all.
        index = op("Clip", index, graph.constant(0, np.int32), graph.constant(2 * reach, np.int32))
        powers = graph.constant(np.ldexp(1.0, np.arange(-reach, reach + 1) + shift)[None])
        flat = op("GatherElements", powers, op("Reshape", index, graph.integers(1, -1)), axis=1)
        fraction = self._polynomial(op("Sub", x, whole), arithmetic.EXP2_POLYNOMIAL)
        return op("Mul", fraction, op("Reshape", flat, op("Shape", x)))

    def _polynomial(self, x: Value, coefficients: Sequence[float]) -> Value:
        result = self.graph.constant(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            result = self.graph.op("Add", self.graph.op("Mul", result, x), coefficient)
        return result

    def _exact_product(self, left: Value, right: Value) -> Value:
        """ONNX has no 16-bit integer product, but doubles hold these sums exactly."""
        cast = self.graph.cast
        return cast(self.graph.op("MatMul", cast(left, np.float64), cast(right, np.float64)), np.float32)

    def _reduce(self, kind: str, x: Value) -> Value:
        return self.graph.op(f"Reduce{kind}", x, self.graph.integers(-1))

    def _transpose(self, x: Value) -> Value:
        return self.graph.op("Transpose", x, perm=[0, 1, 3, 2])


class IntegerLowering(IntegerOps, FloatLowering):
    def __init__(self, graph: Graph, checkpoint: Checkpoint, statistics: Mapping[str, Floats]) -> None:
        super().__init__(graph, checkpoint)
        self.statistics = statistics

    def product(self, hidden: Value, product: Product) -> list[Value]:
        norm = self.gain(product) if product.norm else None
        return self.split(self.integer_product(hidden, product.name, self.matrix(product), norm), product)
