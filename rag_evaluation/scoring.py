"""SQuAD's exact match and token F1, except that numbers are kept whole and another number scores 0."""

import re
import string
from collections import Counter
from collections.abc import Sequence

from rag_evaluation.numbers import Number, find_numbers

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_VERDICTS = {"true": "yes", "false": "no"}
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")
_FIGURE = re.compile(
    r"(?<!\w)(?<![a-z]-)((?:(?<![%)])[-−])?(?:[0-9]+|(?<![.)\]])(?=\.[0-9]))(?:[.,:/][0-9]+)*)"
)


def exact_match(prediction: str, answers: Sequence[str]) -> float:
    """1 or 0. With no `answers` the question is unanswerable, and only an empty prediction is right."""
    return float(any(_words(prediction) == _words(answer) for answer in _candidates(prediction, answers)))


def token_f1(prediction: str, answers: Sequence[str]) -> float:
    """The best F1 over `answers`, from 0 to 1."""
    scores = (_f1(_words(prediction), _words(answer)) for answer in _candidates(prediction, answers))
    return max(scores, default=0.0)


def holds_answer(passage: str, answers: Sequence[str]) -> bool:
    """Whether one of `answers` stands in `passage`, as whole words."""
    text = f" {' '.join(_words(passage))} "
    return any(words and f" {' '.join(words)} " in text for words in map(_words, answers))


def _words(text: str) -> list[str]:
    if verdict := _VERDICTS.get(text.strip(" .").lower()):
        return [verdict]
    words = []
    for n, part in enumerate(_FIGURE.split(text.lower())):
        if n % 2:
            words.append(re.sub(r",(?=[0-9]{3})", "", part).replace("−", "-"))
        else:
            words += _ARTICLES.sub(" ", part.translate(_NO_PUNCTUATION)).replace("–", " ").split()
    return words


def _candidates(prediction: str, answers: Sequence[str]) -> list[str]:
    """A text such as "A" or "?" has no words left, but it is an answer, and never equals a refusal."""
    given = find_numbers(prediction)
    return [
        answer
        for answer in answers or [""]
        if bool(answer.strip()) == bool(prediction.strip()) and not _differ(given, find_numbers(answer))
    ]


def _differ(given: list[Number], wanted: list[Number]) -> bool:
    """One that is left out or added costs only its word. One in another's place costs everything."""
    agreed = {n for a in given for b in wanted if a.states(b) or b.states(a) for n in (id(a), id(b))}
    return all(any(id(number) not in agreed for number in side) for side in (given, wanted))


def _f1(predicted: list[str], expected: list[str]) -> float:
    if not predicted or not expected:
        return float(predicted == expected)
    shared = (Counter(predicted) & Counter(expected)).total()
    return 2 * shared / (len(predicted) + len(expected))
