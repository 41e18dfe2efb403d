"""Splits passages into windows, and orders them by how likely they are to hold the answer."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from generator.spelling import Excerpt

_WINDOW_CHARACTERS = 1200  # about 280 tokens, so that a usual paragraph stays whole
_BREAKS = [re.compile(p) for p in (r"\n\s*\n", r"(?<=[^\W_]{2}[.!?])\s|[.!?][\"')]\s|\n|。", r"\s")]
_TERM = re.compile(r"[^\W_]+")
_STEM_LETTERS = 6
_K1, _B = 1.2, 0.75  # BM25's usual constants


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


def _terms(text: str) -> list[str]:
    return [word[:_STEM_LETTERS] for word in _TERM.findall(text.lower())]


def relevance(question: str, texts: Sequence[str]) -> list[float]:
    """BM25, with the texts themselves as the collection."""
    wanted = dict.fromkeys(_terms(question))
    lengths, counts = [], []
    for terms in map(_terms, texts):
        lengths.append(len(terms))
        counts.append(Counter(term for term in terms if term in wanted))
    spread = Counter(term for count in counts for term in count)
    rarity = {term: math.log(1 + (len(texts) - n + 0.5) / (n + 0.5)) for term, n in spread.items()}
    usual = max(sum(lengths) / len(texts), 1)
    return [
        sum(
            rarity[term] * n * (_K1 + 1) / (n + _K1 * (1 - _B + _B * length / usual))
            for term, n in count.items()
        )
        for length, count in zip(lengths, counts, strict=True)
    ]


def ranked(question: str, candidates: Sequence[Excerpt]) -> list[Excerpt]:
    """The windows worth reading, best first."""
    scores = relevance(question, [window.text for window in candidates])
    return [candidates[at] for at in sorted(range(len(candidates)), key=lambda at: -scores[at])]
