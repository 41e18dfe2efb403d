"""The constants of the INT8 recipe, shared by the graphs that define it and the kernels that run it.

Every sum is of integers, and every float operation is one that IEEE 754 rounds exactly, so no order of
evaluation, vector width or CPU can change a bit. Changing anything here needs a new `VERSION`.
"""

import math

VERSION = 1

WEIGHT_LEVELS = 127
# x86 without VNNI multiplies bytes in pairs, into 16-bit lanes. Of each run of 4 * LANE_STEPS inputs, a lane
# takes every other pair. Its positive weights sum to at most LANE_WEIGHT, and so do its negative ones, so it
# can neither saturate nor overflow: 255 * 128 < 2 ** 15. The kernels widen it once a run, not once a pair.
LANE_STEPS = 4
LANE_WEIGHT = 128
ACTIVATION_LEVELS = 127
ACTIVATION_ZERO = 128  # activations are stored unsigned
WIDE_LEVELS = 32767  # a norm's terms, attention's values and its probabilities
LEAST_PEAK = 1e-20  # keeps a row of zeros from dividing by zero

SOFTMAX_BITS = 17  # a softmax's largest term is 2 ** 17, so MAX_KEYS of them sum within int32
MAX_KEYS = 8192
LOG2_E = 1.4426950408889634
EXP2_RANGE = 30.0  # exponents are clamped to this, either way
EXP2_POLYNOMIAL = (1.0, 0.693121, 0.2402235, 0.055922, 0.0096664)  # 2 ** f for |f| <= 0.5, within 6e-6

# Each smooth activation is x / (1 + 2 ** (x * polynomial(x * x))).
GATE_POLYNOMIALS = {
    "silu": (-LOG2_E,),
    "gelu_new": (-2.302208198, -0.1029432396),
    "gelu": (-2.3020478, -0.1052014, 0.0003566, 0.0000918, -0.0000036),
}


def score_levels(head_size: int) -> int:
    """The range of queries and keys: the widest whose products sum within int32."""
    return min(WIDE_LEVELS, math.isqrt((2**31 - 1) // head_size))
