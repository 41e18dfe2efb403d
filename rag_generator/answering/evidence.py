"""Which of the places that hold an answer supports it."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence

import regex

from rag_generator.reading.excerpts import Excerpt
from rag_generator.reading.ranking import terms

_WORD = regex.compile(r"[\p{L}\p{M}\p{N}\xad]+(?:-\r?\n\p{Ll}+)?")
# A single line end is none, since PDFs wrap lines. One before a list's item or a table's row is.
_SENTENCE_END = regex.compile(r"(?<=\w\w|[)\]])[.!?][\"'”)]?\s+(?!\p{Ll})|\n[ \t]*(?=[\r\n|*•-]|\d+[.)] )|。")
_OTHER_SENTENCE = 0.25  # what a word counts for outside the answer's sentence
_HALF_WEIGHT_WORDS = 8  # a word this far from the answer counts half
_VERDICTS = frozenset({"yes", "no"})
# "Default: no", "he said 'no'" and "Is it free? No, it is not", but not "no details" or "No. 5".
_STANDS_ALONE = regex.compile(r"[ \t]*(?:$|[\r\n,;:!?|)\]\"'”’`*]|\.(?!\s?\d))")


def is_verdict(answer: str) -> bool:
    return answer.casefold() in _VERDICTS


def nearness_of_question(question: str, text: str, start: int, end: int) -> float:
    """From 0 to 1: how much of the question stands near `text[start:end]`, and how near."""
    asked = set(terms(question))
    return math.fsum(_Located(text, asked).nearness(start, end).values()) / max(len(asked), 1)


class Evidence:
    """The question's words in the excerpts. The nearer and the rarer, the more they support a place."""

    def __init__(self, question: str, excerpts: Sequence[Excerpt]) -> None:
        asked = set(terms(question))
        self._texts = {excerpt: _Located(excerpt.text, asked) for excerpt in excerpts}
        self._counts = Counter(
            term for text in self._texts.values() for term, places in text.places.items() for _ in places
        )

    def support(self, excerpt: Excerpt, start: int, end: int) -> float:
        """Of `excerpt.text[start:end]`."""
        nearness = self._texts[excerpt].nearness(start, end)
        return math.fsum(value / math.sqrt(self._counts[term]) for term, value in nearness.items())

    def quotes_verdict(self, excerpt: Excerpt, start: int, end: int) -> bool:
        """Whether the yes or no there is a statement by itself, on the question's subject."""
        text = self._texts[excerpt]
        sentence = text.sentence_at(start)
        near = {term for term, at in text.places.items() if {sentence - 1, sentence} & {s for _, s in at}}
        return bool(_STANDS_ALONE.match(excerpt.text, end)) and 2 * len(near) >= max(len(text.asked), 1)


class _Located:
    def __init__(self, text: str, asked: set[str]) -> None:
        self.asked = asked
        self._ends = [found.end() for found in _SENTENCE_END.finditer(text)]
        self._starts: list[int] = []
        self.places: dict[str, list[tuple[int, int]]] = {}  # each term's word and sentence numbers
        for number, word in enumerate(_WORD.finditer(text)):
            self._starts.append(word.start())
            for term in asked.intersection(terms(word.group())):
                self.places.setdefault(term, []).append((number, self.sentence_at(word.start())))

    def sentence_at(self, offset: int) -> int:
        return bisect_right(self._ends, offset)

    def nearness(self, start: int, end: int) -> dict[str, float]:
        """Of each term's nearest place outside the span, from 0 to 1."""
        first, past = bisect_left(self._starts, start), bisect_left(self._starts, end)
        ours, nearness = self.sentence_at(start), {}
        for term, places in self.places.items():
            before, after = bisect_left(places, (first,)), bisect_left(places, (past,))
            nearness[term] = max(
                (
                    (1 if sentence == ours else _OTHER_SENTENCE)
                    / (1 + max(first - 1 - word, word - past) / _HALF_WEIGHT_WORDS)
                    for word, sentence in (*places[max(before - 1, 0) : before], *places[after : after + 1])
                ),
                default=0.0,
            )
        return nearness
