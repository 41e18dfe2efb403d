"""Rounding, scales and exponentials, operation for operation as the INT8 graphs have them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from rag_generator.engines import arithmetic
from rag_generator.engines.kernels.language import F32, FLOATS, INTS, Value

# Adding 1.5 * 2 ** 23 rounds a float to the nearest even whole number, and leaves it in the low bits.
_ROUNDER = 12582912.0
_ROUNDER_BITS = 0x4B400000
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127


@dataclass(frozen=True, slots=True)
class Constants:
    """What the kernels are compiled for."""

    model_size: int
    heads: int
    head_size: int
    activation: str
    gated: bool
    layer_norm_epsilon: float
    activation_zero: int
    is_bert: bool = False  # its products add a bias, and its attention scores do not


def round_to_int(x: Value) -> Value:
    return (x + _ROUNDER).view(INTS) - _ROUNDER_BITS


def magnitude(x: Value) -> Value:
    """|x| as integers, which sort as the floats do, with infinity and NaN on top: a maximum keeps those."""
    return x.view(INTS) & 0x7FFFFFFF


def largest(magnitudes: Iterable[Value]) -> Value:
    return reduce(Value.at_least, magnitudes).reduce("smax").view(F32)


def quantizer(magnitudes: Iterable[Value], levels: int) -> tuple[Value, Value]:
    """The factor that takes a row to `levels`, and the scale that takes it back."""
    peak = largest(magnitudes)
    peak = (peak < arithmetic.LEAST_PEAK).choose(peak.like(arithmetic.LEAST_PEAK), peak)
    return peak.like(levels) / peak, peak * (1 / levels)


def spoil(result: Value, source: Value) -> Value:
    """`result`, or NaN where `source` is not finite."""
    return result + (source - source)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result * x + coefficient
    return result


def exp2(x: Value, shift: int = 0) -> Value:
    """2 ** (x + shift), for x within EXP2_RANGE."""
    rounded = x + _ROUNDER
    fraction = polynomial(x - (rounded - _ROUNDER), [term * 2**shift for term in arithmetic.EXP2_POLYNOMIAL])
    return (fraction.view(INTS) + (rounded.view(INTS) << _MANTISSA_BITS)).view(FLOATS)


def exp2_to_zero(x: Value, coefficients: Sequence[Any]) -> Value:
    """2 ** x by the polynomial of its fraction, for x from -127, where it is exactly 0, to 0."""
    rounded = x + _ROUNDER
    power = ((rounded.view(INTS) + _EXPONENT_BIAS) << _MANTISSA_BITS).view(FLOATS)
    return polynomial(x - (rounded - _ROUNDER), coefficients) * power


def activation(x: Value, name: str) -> Value:
    if name == "relu":
        return spoil(x.at_least(0), x)
    return x / _one_plus_exp2(x * polynomial(x * x, arithmetic.GATE_POLYNOMIALS[name]))


def tanh(x: Value) -> Value:
    return spoil(x.like(2) / _one_plus_exp2(x * (-2 * arithmetic.LOG2_E)) - 1, x)


def _one_plus_exp2(x: Value) -> Value:
    return exp2(x.at_least(-arithmetic.EXP2_RANGE).at_most(arithmetic.EXP2_RANGE)) + 1
