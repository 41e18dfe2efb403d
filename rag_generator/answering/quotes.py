"""A place in what the model read -> the sentence, row, list or steps around it, in the caller's own words."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from rag_generator.answering.sentences import sentences
from rag_generator.reading.excerpts import Excerpt, Layout, Placed, Span
from rag_generator.reading.ranking import stems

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
    spans = _spans(place.layout, place.blocks or place.layout.blocks[:1])
    first = max((start for start, _ in spans if start <= place.first), default=spans[0][0])
    past = min((end for _, end in spans if end >= place.past), default=spans[-1][1])
    return quoted(place, first, past)


def list_around(place: Stretch) -> Span | None:
    """The list or code that `place` is in or leads in to, from the last sentence before it."""
    layout = place.layout
    blocks, touched = layout.blocks, place.blocks or layout.blocks[:1]
    first, last = blocks.index(touched[0]), blocks.index(touched[-1])
    if not blocks[last].is_listed and sentence_around(place).past < blocks[last].past:
        return None
    while last + 1 < len(blocks) and blocks[last + 1].is_listed:
        last += 1
    while first and blocks[first].is_listed:
        first -= 1
    if not blocks[last].is_listed:
        return None
    lead_in = _spans(layout, blocks[first : first + 1])[0 if blocks[first].is_listed else -1]
    return min(lead_in[0], sentence_around(place).first), blocks[last].past


def within(whole: Excerpt, place: Stretch) -> Stretch | None:
    """The same place in another excerpt, if that has it."""
    layout = whole.laid_out()[0]
    if whole.passage != place.excerpt.passage:
        return None
    blocks = [one for one in layout.blocks if one.start < place.end and place.start < one.end]
    if not blocks or blocks[0].row:
        return stretch(whole, blocks[0].first, blocks[-1].past) if blocks else None
    runs = [run for run in layout.traced.runs if run[2] < place.end and place.start < run[3]]
    if not runs:
        return stretch(whole, blocks[0].first, blocks[-1].past)
    first = min(runs[0][0] + max(place.start - runs[0][2], 0), runs[0][1] - 1)
    return stretch(whole, first, max(runs[-1][1] - max(runs[-1][3] - place.end, 0), first + 1))


def likeliest(question: str, excerpts: Sequence[Excerpt], answer: str = "") -> Stretch:
    """The sentence that has the most of these words, the rarer the better. Ties go to the first."""
    places, texts = [], []
    for excerpt in excerpts:
        layout, offset = excerpt.laid_out()
        for first, past in _spans(layout, layout.blocks):
            if (first := max(first, offset)) < (past := min(past, offset + len(excerpt.text))):
                places.append((excerpt, first, past))
                texts.append(layout.traced.text[first:past])
    return sentence_around(stretch(*places[_nearest(f"{question} {answer}", texts)]))


def best_of(question: str, text: str, spans: Sequence[Span]) -> Span:
    return spans[_nearest(question, [text[first:past] for first, past in spans])]


def marked_up(excerpt: Excerpt, first: int, past: int) -> Stretch:
    """As `stretch`, but whole blocks keep their markup."""
    found = stretch(excerpt, first, past)
    layout = found.layout
    start = next((block.start for block in layout.blocks if block.first == first), found.start)
    end = next((block.end for block in layout.blocks if block.past == past), found.end)
    words = (found := found._replace(start=max(start, layout.start), end=end)).words
    return found._replace(start=found.start + len(words) - len(words.lstrip()))


def quoted(place: Stretch, first: int, past: int) -> Stretch:
    """Of `place`'s layout. A stretch that is too long loses its end, and then its start, but not `place`."""
    found = marked_up(place.excerpt, first, past)
    if found.end - found.start <= LONGEST_QUOTE:
        return found
    spans = [(a, b) for a, b in _spans(place.layout, found.blocks) if first <= a and b <= past]
    ends = [b for _, b in spans if b >= place.past] or [past]
    starts = [a for a, _ in spans if a <= place.first] or [first]
    for span in (*((first, end) for end in ends[::-1]), *((start, ends[0]) for start in starts)):
        if (found := marked_up(place.excerpt, *span)).end - found.start <= LONGEST_QUOTE:
            return found
    start = max(found.start, min(place.start - LONGEST_QUOTE // 4, found.end - LONGEST_QUOTE))
    return found._replace(start=start, end=start + LONGEST_QUOTE)


def _nearest(question: str, texts: Sequence[str]) -> int:
    """A question starts with its subject, and ends with what is asked of that. So later words count more."""
    held, words = list(map(stems, texts)), question.split()
    worth = {
        stem: (1 + at / len(words) / 2) / math.sqrt(max(sum(stem in some for some in held), 1))
        for at, word in enumerate(words)
        for stem in stems(word)
    }
    return max(range(len(texts)), key=lambda at: math.fsum(worth[stem] for stem in held[at] & worth.keys()))


def _spans(layout: Layout, blocks: Sequence[Placed]) -> list[Span]:
    """Their sentences."""
    return [
        span
        for block in blocks
        for span in (
            [(block.first, block.past)]
            if block.kind in ("row", "code")
            else sentences(layout.traced.text, block.first, block.past)
        )
    ]
