"""`exp` and `log` from operations that IEEE 754 rounds exactly, so that every CPU gives the same bits.

NumPy and the C library choose their code by the CPU's instruction sets, and their last bits follow the
choice. Scores, the order of beams, sampling and the ranking of passages would then follow it too.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

_LN_2 = 0.6931471805599453
LOG2_E, LEAST_EXPONENT = 1 / _LN_2, -88
_EXPONENT_BIAS, _FRACTION_BITS = 127, 23  # of float32
# Taylor's series of 2 ** f, the highest power first. For |f| <= 0.5 it is within float32's own rounding.
EXP2_SERIES = tuple(np.float32(math.prod([_LN_2] * n) / math.factorial(n)) for n in range(6, -1, -1))
# Of atanh(s) / s in s * s, likewise. For |s| <= 0.172 it is within float64's rounding.
_ATANH_SERIES = tuple(1 / n for n in range(21, 0, -2))
_RUN = 8192


def exp(x: NDArray[np.float32]) -> NDArray[np.float32]:
    """For x <= 0. It is exactly 1 at 0, and exactly 0 from -88 to minus infinity."""
    fraction = np.maximum(x, np.float32(LEAST_EXPONENT))
    fraction *= np.float32(LOG2_E)
    whole = np.rint(fraction)
    fraction -= whole
    result: NDArray[np.float32] = fraction * EXP2_SERIES[0]
    for coefficient in EXP2_SERIES[1:-1]:
        result += coefficient
        result *= fraction
    result += EXP2_SERIES[-1]
    power = whole.astype(np.int32)  # becomes the bits of 2 ** whole, which are those of 0 at -127
    power += _EXPONENT_BIAS
    power <<= _FRACTION_BITS
    result *= power.view(np.float32)
    return result


def add_up(terms: NDArray[np.floating[Any]]) -> float:
    """Pairwise within each run of terms, and the runs in turn.

    That is the order of NumPy 1.26's `sum`, which stored bundles rest on. NumPy 2.4's knows no runs.
    """
    total = terms[:_RUN].sum()
    for start in range(_RUN, len(terms), _RUN):
        total += terms[start : start + _RUN].sum()
    return float(total)


def log(x: float) -> float:
    """For finite x > 0. It is exactly 0 at 1."""
    fraction, whole = math.frexp(x)
    if fraction * fraction < 0.5:
        fraction, whole = 2 * fraction, whole - 1
    ratio, series = (fraction - 1) / (fraction + 1), 0.0
    for coefficient in _ATANH_SERIES:
        series = series * ratio * ratio + coefficient
    return whole * _LN_2 + 2 * ratio * series
