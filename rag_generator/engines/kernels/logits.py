"""The terms of a softmax over the vocabulary, with the bits that `portable_math.exp` gives them."""

from dataclasses import dataclass

import numpy as np

from rag_generator import portable_math
from rag_generator.engines.kernels import numerics
from rag_generator.engines.kernels.language import FLOATS, I32, INTS, LANES, Pointer, Value, Variable
from rag_generator.engines.kernels.numerics import Constants


@dataclass(frozen=True)
class Exponentiate:
    """exp(logits - their largest). A task is one row, whose columns past `size` are padding."""

    size: Value
    stride: Value
    logits: Pointer
    result: Pointer

    def write(self, task: Value, constants: Constants) -> None:
        code, logits, result = task.code, self.logits + task * self.stride, self.result + task * self.stride
        peaks = Variable(code.constant(-np.inf, FLOATS))
        with code.loop(self.size, LANES) as at:
            is_token = code.constant(list(range(LANES)), INTS) < (self.size - at).to(I32)
            peaks.value = peaks.value.at_least(is_token.choose(logits.load(FLOATS, at), -np.inf))
        largest = peaks.value.reduce("fmax")
        with code.loop(self.size, LANES) as at:
            gap = (logits.load(FLOATS, at) - largest).at_least(portable_math.LEAST_EXPONENT)
            result[at] = numerics.exp2_to_zero(gap * portable_math.LOG2_E, portable_math.EXP2_SERIES[::-1])
