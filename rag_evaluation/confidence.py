"""How well a confidence tells right answers from wrong ones, and whether it means what it says.

Each function takes one confidence, from 0 to 1, and one truth value for each answer.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_BINS = 10


@dataclass(frozen=True, slots=True)
class CalibrationBin:
    answers: int
    confidence: float  # their mean
    precision: float  # the share of them that is right


def auroc(confidence: Sequence[float], right: Sequence[bool]) -> float | None:
    """The chance that a right answer is more confident than a wrong one, a tie counting half.

    None unless there are answers of both kinds.
    """
    values, is_right = np.asarray(confidence, float), np.asarray(right, bool)
    good, bad = values[is_right], np.sort(values[~is_right])
    if not good.size or not bad.size:
        return None
    beaten = (np.searchsorted(bad, good, "left") + np.searchsorted(bad, good, "right")) / 2
    return float(beaten.mean() / bad.size)


def calibration_bins(confidence: Sequence[float], right: Sequence[bool]) -> list[CalibrationBin]:
    """Ten bins of equal width, less the empty ones."""
    values, is_right = np.asarray(confidence, float), np.asarray(right, bool)
    places = np.minimum((values * _BINS).astype(int), _BINS - 1)
    return [
        CalibrationBin(int(inside.sum()), float(values[inside].mean()), float(is_right[inside].mean()))
        for inside in (places == place for place in np.unique(places))
    ]


def expected_calibration_error(confidence: Sequence[float], right: Sequence[bool]) -> float | None:
    """The gap between confidence and precision in each bin, weighted by its answers. None with no answers."""
    bins = calibration_bins(confidence, right)
    gaps = sum(item.answers * abs(item.confidence - item.precision) for item in bins)
    return gaps / len(confidence) if bins else None
