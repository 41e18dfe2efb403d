"""Exact match and token F1, as SQuAD defines them."""

import re
import string
from collections import Counter
from collections.abc import Sequence

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")


def _words(text: str) -> list[str]:
    return _ARTICLES.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split()


def exact_match(prediction: str, answers: Sequence[str]) -> float:
    """1 or 0. With no `answers` the question is unanswerable, and only an empty prediction is right."""
    return float(any(_words(prediction) == _words(answer) for answer in answers or [""]))


def token_f1(prediction: str, answers: Sequence[str]) -> float:
    """The best F1 over `answers`, from 0 to 1."""
    return max(_f1(_words(prediction), _words(answer)) for answer in answers or [""])


def _f1(predicted: list[str], expected: list[str]) -> float:
    if not predicted or not expected:
        return float(predicted == expected)
    shared = (Counter(predicted) & Counter(expected)).total()
    return 2 * shared / (len(predicted) + len(expected))
