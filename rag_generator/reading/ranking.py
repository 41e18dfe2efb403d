"""Orders windows by BM25, and finds the passages whose subject another text names."""

import math
import re
from collections import Counter
from collections.abc import Container, Iterable
from functools import lru_cache
from itertools import chain, pairwise

from rag_generator.portable_math import log
from rag_generator.reading.excerpts import Excerpt
from rag_generator.reading.normalising import searchable

_TERM = re.compile(r"[^\W_]+")
_STEM_LETTERS = 6
_ENDING = re.compile(r"(?<=[a-z]{3})(?:ies|y|es|e|s|ed|ing)$")
_K1, _B = 1.2, 0.75  # BM25's usual constants
_PAIR_WEIGHT = 0.5
_LINK_WEIGHT = 0.6
_LEAST_SHARE = 0.5  # of the best score, below which a passage is left out
# A passage's title, or the few words before its first verb, comma or bracket.
_SUBJECT = re.compile(r"(?:\S+ ){0,7}?\S+?(?=[,:\n]| \(| (?:is|was|are|were) )")
_FUNCTION_WORDS = frozenset(
    """a an the of in on at to for by with from and or is are was were be been what which who whom whose when
    where why how did does do that this as it its has have had""".split()  # noqa: SIM905
)

_Term = str | tuple[str, str]  # a stem, or two that stand together


def ranked(question: str, windows: Iterable[Excerpt]) -> list[Excerpt]:
    index = Index(question)
    for window in windows:
        index.add(window)
    return index.ranked()


def terms(text: str) -> list[str]:
    words = _TERM.findall(searchable(text).lower())
    return [word[:_STEM_LETTERS] for word in words if word not in _FUNCTION_WORDS]


def stems(text: str) -> set[str]:
    """Looser than `terms`, which keep "plan" and "plans" apart."""
    words = _TERM.findall(searchable(text).lower())
    return {_ENDING.sub("", word)[:_STEM_LETTERS] for word in words if word not in _FUNCTION_WORDS}


def _subject(text: str) -> list[str]:
    opening = _SUBJECT.match(text, 0, 200)
    return terms(opening.group()) if opening else []


class Index:
    """Term statistics over the windows at hand, since the caller's corpus is not.

    Floats are added with `fsum`, because `sum` rounds them one way in Python 3.11 and another in 3.12.
    """

    def __init__(self, question: str) -> None:
        self.windows: list[Excerpt] = []
        self.asked = terms(question)
        self._wanted = {*self.asked, *pairwise(self.asked)}
        self._lengths: list[int] = []
        self._counts: list[Counter[_Term]] = []  # of wanted terms only
        self._spread: Counter[_Term] = Counter()  # the number of windows that hold each term
        self._subjects: dict[int, list[str]] = {}  # by passage

    def add(self, window: Excerpt) -> None:
        found = terms(window.headed)
        count: Counter[_Term] = Counter(filter(self._wanted.__contains__, chain(found, pairwise(found))))
        self.windows.append(window)
        self._lengths.append(len(found))
        self._counts.append(count)
        self._spread.update({*found, *count})
        if window.passage not in self._subjects:
            self._subjects[window.passage] = _subject(window.headed)

    def ranked(self) -> list[Excerpt]:
        """The windows worth reading, best first. Ties keep the caller's order."""
        scores, order = self._linked_scores()
        least = _LEAST_SHARE * scores[order[0]]
        # Passages that only fill the room distract a small model, and cost time.
        useful = {
            window.passage for window, score in zip(self.windows, scores, strict=True) if score >= least
        }
        return [self.windows[at] for at in order if self.windows[at].passage in useful]

    def best(self, count: int, is_ranked: bool) -> list[Excerpt]:
        """Best first, or else in the caller's order."""
        if is_ranked:
            return [self.windows[at] for at in self._linked_scores()[1][:count]]
        if len(self.windows) <= count:
            return self.windows
        return [self.windows[at] for at in sorted(self._linked_scores()[1][:count])]

    def subject(self, passage: int) -> list[str]:
        return self._subjects[passage]

    def link(self, passage: int, named: Container[str]) -> float:
        """How much of a passage's subject is in `named`, weighed by rarity."""
        some = self._subjects[passage]
        rarities = list(map(self._rarity, some))
        found = (rarity for term, rarity in zip(some, rarities, strict=True) if term in named)
        return math.fsum(found) / math.fsum(rarities) if some else 0

    def _linked_scores(self) -> tuple[list[float], list[int]]:
        scores = self._bm25()
        first = max(range(len(scores)), key=scores.__getitem__)
        best = scores[first]
        # A question often needs a second passage that it shares few words with, but whose subject the best
        # window or the question names: "Where was the author of X born?"
        named = {*self.asked, *terms(self.windows[first].headed)}
        for at, window in enumerate(self.windows):
            if at == 0 or self.windows[at - 1].passage != window.passage:
                link = self.link(window.passage, named)
                scores[at] = min(scores[at] + _LINK_WEIGHT * best * link * link, best)
        return scores, sorted(range(len(scores)), key=lambda at: (at != first, -scores[at]))

    def _bm25(self) -> list[float]:
        usual = max(sum(self._lengths) / len(self._lengths), 1)
        return [
            math.fsum(
                self._rarity(term) * n / (n + _K1 * (1 - _B + _B * length / usual))
                for term, n in count.items()
            )
            for length, count in zip(self._lengths, self._counts, strict=True)
        ]

    def _rarity(self, term: _Term) -> float:
        weight = _PAIR_WEIGHT if isinstance(term, tuple) else 1
        return weight * _inverse_frequency(len(self._lengths), self._spread[term])


@lru_cache(maxsize=4096)
def _inverse_frequency(texts: int, holders: int) -> float:
    return log(1 + (texts - holders + 0.5) / (holders + 0.5))
