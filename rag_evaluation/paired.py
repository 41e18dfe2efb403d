"""Whether one bundle's answers are worse than another's, from their scores on the same questions."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from rag_evaluation.intervals import Interval, mean_interval

Outcome = Literal["within", "beyond", "undecided"]  # the loss, against the one allowed

_POSSIBLE = (-100.0, 100.0)
_MORE_QUESTIONS = (2, 3, 5, 10, 20, 50, 100)


@dataclass(frozen=True, slots=True)
class PairedDifference:
    """The new bundle against the old, in points out of 100."""

    questions: int
    wins: int
    losses: int
    ties: int
    difference: float
    interval: Interval
    outcome: Outcome | None  # None where no loss was named
    questions_needed: int | None  # where undecided: how many like these would decide, if any number would


def paired_difference(old: Sequence[float], new: Sequence[float], max_loss: float | None) -> PairedDifference:
    """`old` and `new` hold each question's score, from 0 to 1."""
    gains = [round(100 * (after - before), 9) for before, after in zip(old, new, strict=True)]
    wins, losses = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
    interval = mean_interval(gains, _POSSIBLE)
    outcome = needed = None
    if max_loss is not None and (outcome := _outcome(interval, max_loss)) == "undecided":
        needed = _questions_needed(gains, max_loss)
    ties = len(gains) - wins - losses
    return PairedDifference(len(gains), wins, losses, ties, fmean(gains), interval, outcome, needed)


def _outcome(interval: Interval, max_loss: float) -> Outcome:
    low, high = interval
    return "within" if low >= -max_loss else "beyond" if high < -max_loss else "undecided"


def _questions_needed(gains: Sequence[float], max_loss: float) -> int | None:
    for copies in _MORE_QUESTIONS:
        if _outcome(mean_interval(gains, _POSSIBLE, copies), max_loss) != "undecided":
            return copies * len(gains)
    return None
