"""Fits the confidence's weights: a logistic regression of whether an answer is right on its features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from rag_generator.answering.confidence import logistic

_QUANTILES = np.linspace(0, 1, 21)
_DECIMALS = 3  # so that the last bits of a linear solver, which vary by CPU, stay out of a bundle's id
_NEWTON_STEPS = 50
_PRIOR_STRENGTH = 4.0  # a normal prior on each weight, with a standard deviation of 0.5


@dataclass(frozen=True, slots=True)
class Fit:
    weights: list[float]
    right_quantiles: list[float]  # of the right answers' confidence, at each 5% from the least to the most

    @classmethod
    def of(cls, features: Sequence[Sequence[float]], right: Sequence[bool], prior: Sequence[float]) -> Self:
        """With few answers, the weights stay near `prior`. The first, the bias, is left free."""
        x, y, centre = np.array(features, float), np.array(right, float), np.array(prior, float)
        strength = np.array([1e-3, *[_PRIOR_STRENGTH] * (len(centre) - 1)])
        found = np.zeros_like(centre)
        for _ in range(_NEWTON_STEPS):
            p = (1 + np.tanh(x @ found / 2)) / 2
            curvature = (x.T * (p * (1 - p))) @ x + np.diag(strength)
            step = np.linalg.solve(curvature, x.T @ (p - y) + strength * (found - centre))
            found -= step / max(1.0, np.abs(step).max())  # a full step overshoots on separable answers
        return cls.with_weights(found.tolist(), features, right)

    @classmethod
    def with_weights(
        cls, found: Sequence[float], features: Sequence[Sequence[float]], right: Sequence[bool]
    ) -> Self:
        weights = (np.round(found, _DECIMALS) + 0.0).tolist()
        sure = [logistic(weights, row) for row, is_right in zip(features, right, strict=True) if is_right]
        return cls(weights, np.quantile(sure, _QUANTILES).round(_DECIMALS).tolist())

    def threshold(self, keep_right: float) -> float:
        """The `min_confidence` that kept this share of the right answers."""
        if keep_right >= 1:
            return 0.0
        return round(float(np.interp(1 - keep_right, _QUANTILES, self.right_quantiles)), _DECIMALS)
