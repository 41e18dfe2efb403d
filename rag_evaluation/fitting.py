"""Fits the confidence's weights: a logistic regression of whether an answer is right on its features.

The weights enter a bundle's id, so every sum is rounded exactly, and no library that varies by CPU is used.
"""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from rag_generator.answering.confidence import logistic

_QUANTILE_STEPS = 20
_DECIMALS = 3
_NEWTON_STEPS, _SETTLED = 50, 1e-5
_PRIOR_STRENGTH = 4.0  # a normal prior on each weight, with a standard deviation of 0.5


@dataclass(frozen=True, slots=True)
class Fit:
    weights: list[float]
    right_quantiles: list[float]  # of the right answers' confidence, at each 5% from the least to the most

    @classmethod
    def of(cls, features: Sequence[Sequence[float]], right: Sequence[bool], prior: Sequence[float]) -> Self:
        """With few answers, the weights stay near `prior`. The first, the bias, is left free."""
        columns, found = list(zip(*features, strict=True)), [0.0] * len(prior)
        strength = [1e-3, *[_PRIOR_STRENGTH] * (len(prior) - 1)]
        for _ in range(_NEWTON_STEPS):
            sure = [logistic(found, row) for row in features]
            errors = [p - is_right for p, is_right in zip(sure, right, strict=True)]
            system = []  # the curvature, and beside it the gradient
            for at, column in enumerate(columns):
                weighted = [x * p * (1 - p) for x, p in zip(column, sure, strict=True)]
                system.append([*(_dot(weighted, other) for other in columns), _dot(column, errors)])
                system[at][at] += strength[at]
                system[at][-1] += strength[at] * (found[at] - prior[at])
            step = _solve(system)
            longest = max(map(abs, step))  # a full step overshoots on separable answers
            found = [weight - part / max(1.0, longest) for weight, part in zip(found, step, strict=True)]
            if longest < _SETTLED:
                break
        return cls.with_weights(found, features, right)

    @classmethod
    def with_weights(
        cls, found: Sequence[float], features: Sequence[Sequence[float]], right: Sequence[bool]
    ) -> Self:
        weights = [round(weight, _DECIMALS) + 0.0 for weight in found]
        sure = [logistic(weights, row) for row, is_right in zip(features, right, strict=True) if is_right]
        return cls(weights, [_quantile(sure, step / _QUANTILE_STEPS) for step in range(_QUANTILE_STEPS + 1)])

    def threshold(self, keep_right: float) -> float:
        """The `min_confidence` that kept this share of the right answers."""
        if keep_right >= 1:
            return 0.0
        return _quantile(self.right_quantiles, 1 - keep_right)


def _quantile(values: Sequence[float], share: float) -> float:
    ordered, place = sorted(values), share * (len(values) - 1)
    below, above = ordered[math.floor(place)], ordered[math.ceil(place)]
    return round(below + (above - below) * (place % 1), _DECIMALS)


def _dot(left: Sequence[float], right: Sequence[float]) -> float:
    return math.fsum(map(operator.mul, left, right))


def _solve(rows: list[list[float]]) -> list[float]:
    """Gauss-Jordan on [A | b]. A is positive definite, so it needs no pivoting."""
    for at in range(len(rows)):
        pivot = [value / rows[at][at] for value in rows[at]]
        rows = [[a - row[at] * b for a, b in zip(row, pivot, strict=True)] for row in rows]
        rows[at] = pivot
    return [row[-1] for row in rows]
