"""A place in what the model read -> the sentence, row, list or steps around it, in the caller's own words."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from rag_generator.answering.evidence import sentences
from rag_generator.reading.excerpts import Excerpt, Layout, Placed, Span
from rag_generator.reading.ranking import terms

LONGEST_QUOTE = 1500  # characters of the caller's text


class Stretch(NamedTuple):
    """`layout.traced.text[first:past]`, which was read from `context[passage][start:end]`."""

    excerpt: Excerpt
    first: int
    past: int
    start: int
    end: int

    @property
    def layout(self) -> Layout:
        return self.excerpt.laid_out()[0]

    @property
    def text(self) -> str:
        """Without markup."""
        return self.layout.traced.text[self.first : self.past]

    @property
    def words(self) -> str:
        """The caller's own."""
        layout = self.layout
        return layout.source[self.start - layout.start : self.end - layout.start]

    @property
    def source(self) -> tuple[int, int, int]:
        return self.excerpt.passage, self.start, self.end

    @property
    def blocks(self) -> list[Placed]:
        return [block for block in self.layout.blocks if block.first < self.past and self.first < block.past]


def stretch(excerpt: Excerpt, first: int, past: int) -> Stretch:
    """Of its layout's text. A row's sentences repeat the column headings, which lie outside the row."""
    layout = excerpt.laid_out()[0]
    runs = layout.traced.part(first, past).runs
    own = [run for run in runs if layout.start <= run[2] < layout.start + len(layout.source)] or runs
    if not own:
        return Stretch(excerpt, first, past, layout.start, layout.start + len(layout.source))
    return Stretch(excerpt, first, past, min(run[2] for run in own), max(run[3] for run in own))


def sentence_around(place: Stretch) -> Stretch:
    """A row and a block of code count as one sentence."""
    blocks, text = place.blocks or list(place.layout.blocks[:1]), place.layout.traced.text
    first, past = blocks[0].first, blocks[-1].past
    if blocks[0].kind not in ("row", "code"):
        spans = sentences(text, first, past)
        first = max((start for start, _ in spans if start <= place.first), default=first)
        past = min((end for _, end in spans if end >= place.past), default=past)
    return _quoted(place, first, past)


def block_around(place: Stretch) -> Stretch:
    """The paragraph, or the whole list or code with the words that lead in to it."""
    blocks = place.layout.blocks
    touched = place.blocks or [blocks[0]]
    first, last = blocks.index(touched[0]), blocks.index(touched[-1])
    while last + 1 < len(blocks) and _is_listed(blocks[last + 1]):
        last += 1
    while first and _is_listed(blocks[first]):
        first -= 1
    return _quoted(place, blocks[first].first, blocks[last].past)


def whole(excerpt: Excerpt, place: Stretch) -> Stretch:
    """As much of the window around `place` as a quote may hold."""
    return _quoted(place, 0, len(excerpt.laid_out()[0].traced.text))


def likeliest(question: str, excerpts: Sequence[Excerpt], answer: str = "") -> Stretch:
    """The sentence that has the most of these words, the rarer the better. Ties go to the first."""
    places = []
    for excerpt in excerpts:
        layout, offset = excerpt.laid_out()
        for block in layout.blocks:
            first, past = max(block.first, offset), min(block.past, offset + len(excerpt.text))
            spans: list[Span] = [(first, past)]
            if block.kind not in ("row", "code"):
                spans = sentences(layout.traced.text, first, past)
            places += [(excerpt, a, b, set(terms(layout.traced.text[a:b]))) for a, b in spans if a < b]
    wanted = sorted({*terms(question), *terms(answer)})
    rarity = {term: 1 / math.sqrt(max(sum(term in held for *_, held in places), 1)) for term in wanted}
    excerpt, first, past, _ = max(places, key=lambda one: math.fsum(rarity[t] for t in wanted if t in one[3]))
    return sentence_around(stretch(excerpt, first, past))


def _is_listed(block: Placed) -> bool:
    return block.depth > 0 or block.kind == "code"


def _quoted(place: Stretch, first: int, past: int) -> Stretch:
    """Whole blocks keep their markup. One that is too long loses what is furthest from `place`."""
    layout = place.layout
    found = stretch(place.excerpt, first, past)
    start = next((block.start for block in layout.blocks if block.first == first), found.start)
    end = next((block.end for block in layout.blocks if block.past == past), found.end)
    if end - start <= LONGEST_QUOTE:
        return Stretch(place.excerpt, first, past, max(start, layout.start), end)
    spans = sentences(layout.traced.text, first, past)
    if len(spans) > 1 and spans[-1][0] >= place.past:
        return _quoted(place, first, spans[-2][1])
    if len(spans) > 1 and spans[0][1] <= place.first:
        return _quoted(place, spans[1][0], past)
    start = max(start, min(place.start - LONGEST_QUOTE // 4, end - LONGEST_QUOTE))
    return Stretch(place.excerpt, first, past, start, start + LONGEST_QUOTE)
