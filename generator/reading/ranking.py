"""Splits passages into windows, and orders them by how likely they are to hold the answer."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

from generator.portable_math import log
from generator.reading.excerpts import Excerpt

_WINDOW_CHARACTERS = 1200  # about 280 tokens, so that a usual paragraph stays whole
_BREAKS = [re.compile(p) for p in (r"\n\s*\n", r"(?<=[^\W_]{2}[.!?])\s|[.!?][\"')]\s|\n|。", r"\s")]
_TERM = re.compile(r"[^\W_]+")
_STEM_LETTERS = 6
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


def windows(passage: Excerpt, size: int = _WINDOW_CHARACTERS) -> Iterator[Excerpt]:
    """Cut at the last paragraph, sentence or word break in the second half of each `size` characters."""
    text, start = passage.text, 0
    while start < len(text):
        end = start + size
        if end < len(text):
            for pattern in _BREAKS:
                if breaks := [found.end() for found in pattern.finditer(text, start + size // 2, end)]:
                    end = breaks[-1]
                    break
        window = text[start:end]
        if stripped := window.strip():
            yield Excerpt(
                passage.passage, passage.start + start + len(window) - len(window.lstrip()), stripped
            )
        start = end


def ranked(question: str, candidates: Sequence[Excerpt]) -> list[Excerpt]:
    """The windows worth reading, best first. Ties keep the caller's order."""
    asked = _terms(question)
    collection = _Collection([window.text for window in candidates], asked)
    scores = collection.bm25()
    first = max(range(len(scores)), key=scores.__getitem__)
    best = scores[first]
    # A question often needs a second passage that it shares few words with, but whose subject the best
    # window or the question names: "Where was the author of X born?"
    named = {*asked, *_terms(candidates[first].text)}
    for at, window in enumerate(candidates):
        if at == 0 or candidates[at - 1].passage != window.passage:
            link = collection.share(_subject(window.text), named)
            scores[at] = min(scores[at] + _LINK_WEIGHT * best * link * link, best)
    # Passages that only fill the room distract a small model, and cost time.
    useful = {w.passage for w, score in zip(candidates, scores, strict=True) if score >= _LEAST_SHARE * best}
    order = sorted(range(len(scores)), key=lambda at: (at != first, -scores[at]))
    return [candidates[at] for at in order if candidates[at].passage in useful]


def _terms(text: str) -> list[str]:
    return [word[:_STEM_LETTERS] for word in _TERM.findall(text.lower()) if word not in _FUNCTION_WORDS]


def _subject(text: str) -> list[str]:
    opening = _SUBJECT.match(text, 0, 200)
    return _terms(opening.group()) if opening else []


class _Collection:
    """Term statistics over the texts at hand, since the caller's corpus is not.

    Floats are added with `fsum`, because `sum` rounds them one way in Python 3.11 and another in 3.12.
    """

    def __init__(self, texts: Sequence[str], asked: list[str]) -> None:
        wanted = {*asked, *pairwise(asked)}
        self._lengths: list[int] = []
        self._counts: list[Counter[_Term]] = []  # of wanted terms only
        self._spread: Counter[_Term] = Counter()  # the number of texts that hold each term
        for terms in map(_terms, texts):
            count: Counter[_Term] = Counter(filter(wanted.__contains__, chain(terms, pairwise(terms))))
            self._lengths.append(len(terms))
            self._counts.append(count)
            self._spread.update({*terms, *count})

    def bm25(self) -> list[float]:
        usual = max(sum(self._lengths) / len(self._lengths), 1)
        return [
            math.fsum(
                self._rarity(term) * n / (n + _K1 * (1 - _B + _B * length / usual))
                for term, n in count.items()
            )
            for length, count in zip(self._lengths, self._counts, strict=True)
        ]

    def share(self, terms: list[str], named: set[str]) -> float:
        """How much of `terms` is in `named`, weighed by rarity."""
        rarities = list(map(self._rarity, terms))
        found = (rarity for term, rarity in zip(terms, rarities, strict=True) if term in named)
        return math.fsum(found) / math.fsum(rarities) if terms else 0

    def _rarity(self, term: _Term) -> float:
        holders = self._spread[term]
        weight = _PAIR_WEIGHT if isinstance(term, tuple) else 1
        return weight * log(1 + (len(self._lengths) - holders + 0.5) / (holders + 0.5))
