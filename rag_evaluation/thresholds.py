"""What each `min_confidence` would keep, and which one reaches a wanted precision."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_FLOOR, Decimal

import numpy as np

from rag_evaluation.intervals import Interval, share_interval


@dataclass(frozen=True, slots=True)
class Threshold:
    min_confidence: float
    answered: int
    coverage: float  # the share of all questions that is answered
    precision: float  # the share of those answers that is right
    precision_interval: Interval


def is_kept(confidence: float, min_confidence: float) -> bool:
    """The server's rule, which compares in float32."""
    return bool(np.float32(confidence) >= np.float32(min_confidence))


def thresholds(confidence: Sequence[float], right: Sequence[bool], questions: int) -> list[Threshold]:
    """One for each set of answers that a threshold can keep, from 0 upward.

    `confidence` and `right` describe the answers given, and `questions` also counts those that got none.
    """
    values, is_right = np.asarray(confidence, np.float32), np.asarray(right, bool)
    levels, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    answered = np.cumsum(counts[::-1])[::-1].tolist()
    good = np.cumsum(np.bincount(places[is_right], minlength=len(levels))[::-1])[::-1].tolist()
    cuts = [0.0, *itertools.starmap(_short_cut, itertools.pairwise(levels.tolist()))]
    return [
        Threshold(cut, kept, kept / questions, hits / kept, share_interval(hits, kept))
        for cut, kept, hits in zip(cuts, answered, good, strict=False)  # with no answers, there is no cut
    ]


def lowest_reaching(candidates: Sequence[Threshold], precision: float) -> Threshold | None:
    """The threshold that answers the most while the whole interval of its precision reaches `precision`."""
    return next((item for item in candidates if item.precision_interval[0] >= precision), None)


def _short_cut(withheld: float, kept: float) -> float:
    """A number that is short to type, and parts two neighbouring confidences in float32 and float64 alike."""
    for digits in range(3, 16):
        cut = float(Decimal(kept).quantize(Decimal(10) ** -digits, ROUND_FLOOR))
        if not is_kept(withheld, cut):
            return cut
    return kept
