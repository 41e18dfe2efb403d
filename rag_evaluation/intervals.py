"""95% intervals that stay honest on few questions. The same values always give the same interval."""

import math
from collections.abc import Sequence

import numpy as np

Interval = tuple[float, float]

_Z = 1.959964
_DRAWS = 10_000


def share_interval(count: int, total: int) -> Interval:
    """Wilson's score interval for `count` of `total`."""
    centre = count + _Z**2 / 2
    spread = _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4)
    return max(0.0, (centre - spread) / (total + _Z**2)), min(1.0, (centre + spread) / (total + _Z**2))


def mean_interval(values: Sequence[float], possible: Interval, copies: int = 1) -> Interval:
    """A Bayesian bootstrap of the mean of `values`, which lie within `possible`.

    A plain bootstrap of five equal values is sure of their mean. So each end also weighs half a value at
    its own extreme, which for zeros and ones is close to Jeffreys' interval. `copies` gives the interval
    that so many times the values would have.
    """
    distinct, counts = np.unique(np.asarray(values, float), return_counts=True)  # so order cannot matter
    random = np.random.default_rng(0)
    weights = random.standard_gamma(copies * counts, (_DRAWS, len(distinct)))
    unseen = random.standard_gamma(0.5, _DRAWS)
    sums, totals = (weights * distinct).sum(axis=1), weights.sum(axis=1) + unseen
    low, high = ((sums + unseen * extreme) / totals for extreme in possible)
    return float(np.quantile(low, 0.025)), float(np.quantile(high, 0.975))
