"""Fits the confidence's weights: a logistic regression of whether an answer is right on its features.

The weights enter a bundle's id, so every sum is rounded exactly, and no library that varies by CPU is used.
"""

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from rag_generator.answering.confidence import logistic
from rag_generator.bundle.contract import FEATURES

LEAST_OF_A_KIND = 5  # of right answers, and of wrong ones
_SENSES = {
    "relevance": 1,
    "refusal_odds": -1,
    "log_probability": 1,
    "support": 1,
    "odds": 1,
    "misses_point": -1,
}
_QUANTILE_STEPS = 20
_DECIMALS = 3
_NEWTON_STEPS, _SETTLED = 50, 1e-5
_PRIOR_STRENGTH = 4.0  # a normal prior on each weight, with a standard deviation of 0.5


class Sample(NamedTuple):
    """One answer that was given."""

    answer_type: str
    features: Sequence[float]
    is_right: bool
    emphasis: float = 1.0  # how many answers it counts for


@dataclass(frozen=True, slots=True)
class Fit:
    weights: dict[str, list[float]]  # by type of answer; "phrase" stands in for any other
    right_quantiles: list[float]  # of the right answers' confidence, at each 5% from the least to the most

    @classmethod
    def of(cls, samples: Sequence[Sample], priors: Mapping[str, Sequence[float]]) -> Self:
        """A type with too few answers of its own is fitted on all of them."""
        weights = {}
        for name, prior in priors.items():
            own = [sample for sample in samples if sample.answer_type == name]
            weights[name] = regression(own if has_both_kinds(own) else samples, prior)
        sure = [
            logistic(weights.get(one.answer_type) or weights["phrase"], one.features)
            for one in samples
            if one.is_right
        ]
        return cls(weights, [_quantile(sure, step / _QUANTILE_STEPS) for step in range(_QUANTILE_STEPS + 1)])

    def threshold(self, keep_right: float) -> float:
        """The `min_confidence` that kept this share of the right answers."""
        if keep_right >= 1:
            return 0.0
        return _quantile(self.right_quantiles, 1 - keep_right)


def has_both_kinds(samples: Sequence[Sample]) -> bool:
    right = sum(sample.is_right for sample in samples)
    return min(right, len(samples) - right) >= LEAST_OF_A_KIND


def regression(samples: Sequence[Sample], prior: Sequence[float]) -> list[float]:
    """A weight that comes out against its feature's sense is held at 0.

    On few answers it may, and then a text that is far less likely than any of them would look the surest.
    """
    held: set[int] = set()
    while True:
        weights = _newton(samples, prior, held)
        against = {at for at, weight in enumerate(weights) if weight * _SENSES.get(FEATURES[at], 0) < 0}
        if not against:
            return weights
        held |= against


def _newton(samples: Sequence[Sample], prior: Sequence[float], held: set[int]) -> list[float]:
    """With few answers, the weights stay near `prior`. The first, the bias, is left free."""
    rows = ([0.0 if at in held else value for at, value in enumerate(one.features)] for one in samples)
    columns, found = list(zip(*rows, strict=True)), [0.0] * len(prior)
    prior = [0.0 if at in held else weight for at, weight in enumerate(prior)]
    strength = [1e-3, *[_PRIOR_STRENGTH] * (len(prior) - 1)]
    for _ in range(_NEWTON_STEPS):
        sure = [(logistic(found, one.features), one) for one in samples]
        errors = [one.emphasis * (p - one.is_right) for p, one in sure]
        spreads = [one.emphasis * p * (1 - p) for p, one in sure]
        system = []  # the curvature, and beside it the gradient
        for at, column in enumerate(columns):
            weighted = list(map(operator.mul, column, spreads))
            system.append([*(_dot(weighted, other) for other in columns), _dot(column, errors)])
            system[at][at] += strength[at]
            system[at][-1] += strength[at] * (found[at] - prior[at])
        step = _solve(system)
        longest = max(map(abs, step))  # a full step overshoots on separable answers
        found = [weight - part / max(1.0, longest) for weight, part in zip(found, step, strict=True)]
        if longest < _SETTLED:
            break
    return [round(weight, _DECIMALS) + 0.0 for weight in found]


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
