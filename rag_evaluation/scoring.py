"""Exact match and token F1, as SQuAD defines them."""

import re
import string
from collections import Counter
from collections.abc import Sequence

RIGHT_F1 = 0.5  # an answer with at least this token F1 counts as right

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")


def _words(text: str) -> list[str]:
    return _ARTICLES.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split()


def exact_match(prediction: str, answers: Sequence[str]) -> float:
    """1 or 0. With no `answers` the question is unanswerable, and only an empty prediction is right."""
    return float(any(_words(prediction) == expected for expected in _expected(prediction, answers)))


def token_f1(prediction: str, answers: Sequence[str]) -> float:
    """The best F1 over `answers`, from 0 to 1."""
    return max(
        (_f1(_words(prediction), expected) for expected in _expected(prediction, answers)), default=0.0
    )


def holds_answer(passage: str, answers: Sequence[str]) -> bool:
    """Whether one of `answers` stands in `passage`, as whole words."""
    text = f" {' '.join(_words(passage))} "
    return any(words and f" {' '.join(words)} " in text for words in map(_words, answers))


def _expected(prediction: str, answers: Sequence[str]) -> list[list[str]]:
    """A text such as "A" or "?" has no words left, but it is an answer, and never equals a refusal."""
    return [_words(answer) for answer in answers or [""] if bool(answer.strip()) == bool(prediction.strip())]


def _f1(predicted: list[str], expected: list[str]) -> float:
    if not predicted or not expected:
        return float(predicted == expected)
    shared = (Counter(predicted) & Counter(expected)).total()
    return 2 * shared / (len(predicted) + len(expected))
