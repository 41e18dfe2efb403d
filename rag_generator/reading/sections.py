"""Blocks -> windows. Each has its headings, a row stands alone, and lists and code stay whole if they fit."""

import re
from collections.abc import Iterator

from rag_generator.reading.blocks import Block, blocks
from rag_generator.reading.excerpts import Excerpt, Layout, Placed, Row, Traced
from rag_generator.reading.tables import ROWS_AHEAD, Heads, Table
from rag_generator.reading.windows import WINDOW_CHARACTERS, windows

_LONGEST_WHOLE = 1500  # characters of a list or a code block, with its lead-in
_LONGEST_LEAD_IN = 400
_LONGEST_HEADING = 160  # of each
_TITLE_LINE = re.compile(r"[^\W_][^\n|]{0,158}[^\s.:;,!?|][ \t\r]*\n(?![ \t]*[a-z=-])")
_INSIDE, _BETWEEN_ITEMS, _BETWEEN_BLOCKS = range(3)  # how good a place is for a cut


def title_line(text: str) -> str:
    """Chunkers often write a document's title on a chunk's first line."""
    found = _TITLE_LINE.match(text)
    return found.group().strip() if found else ""


def markdown_windows(
    passage: int, text: str, title: str, heads: Heads, with_targets: bool
) -> Iterator[Excerpt | None]:
    """None is a pause."""
    sections = _Sections(passage, text, title, heads)
    for block in blocks(text, with_targets):
        yield from sections.add(block) if block else [None]
    yield from sections.flushed()
    yield from sections.bare_heading()


class _Sections:
    def __init__(self, passage: int, text: str, title: str, heads: Heads) -> None:
        self._passage, self._text, self._title, self._heads = passage, text, title, heads
        self._first_line = "" if title else title_line(text)
        self._headings: list[Block] = []
        self._is_heading_bare = False
        self._held: list[tuple[int, Block]] = []  # each with how good a cut before it is
        self._size = 0
        self._lead_in = ""  # of the list or the table at hand
        self._rows: list[Block] = []
        self._table: Table | None = None

    def add(self, block: Block) -> Iterator[Excerpt | None]:
        if block.kind in ("head", "row"):
            if self._held or (block.kind == "head" and self._last_kind == "row"):
                yield from self.flushed()
            self._rows.append(block)
            self._last_kind = block.kind
            if self._table or len(self._rows) == ROWS_AHEAD:
                yield from self._row_windows()
            return
        if self._rows or self._table:
            yield from self.flushed()
        self._last_kind = block.kind
        if block.kind == "heading":
            yield from self.flushed()
            if self._headings and self._headings[-1].depth >= block.depth:
                yield from self.bare_heading()
            self._headings = [*(one for one in self._headings if one.depth < block.depth), block]
            self._lead_in, self._is_heading_bare = "", True
        else:
            for part in _parts(block, _LONGEST_WHOLE if block.kind == "code" else WINDOW_CHARACTERS):
                yield from self._hold(part)

    _last_kind = ""

    def flushed(self) -> Iterator[Excerpt | None]:
        yield from self._row_windows()
        self._table = None
        if self._held:
            yield self._cut(len(self._held))

    def bare_heading(self) -> Iterator[Excerpt]:
        """One with nothing under it is all that its section says."""
        if self._is_heading_bare:
            last = self._headings.pop()
            for part in _parts(last._replace(kind="prose", depth=0), WINDOW_CHARACTERS):
                yield self._window([part])

    def _hold(self, block: Block) -> Iterator[Excerpt]:
        last = self._held[-1][1] if self._held else None
        is_led = (
            last and last.kind == "prose" and not last.depth and len(last.traced.text) <= _LONGEST_LEAD_IN
        )
        if not block.depth and block.kind != "code":
            cut = _BETWEEN_BLOCKS
        elif is_led:
            cut = _INSIDE
        elif block.kind == "item" and block.depth == 1:
            cut = _BETWEEN_ITEMS if last and last.depth else _BETWEEN_BLOCKS
        else:
            cut = _INSIDE if block.depth else _BETWEEN_BLOCKS
        self._held.append((cut, block))
        self._size += len(block.traced.text) + 1
        while self._size > WINDOW_CHARACTERS and len(self._held) > 1:
            best, at = max((cut, at) for at, (cut, _) in enumerate(self._held) if at)
            if best < _BETWEEN_BLOCKS and self._size <= _LONGEST_WHOLE:
                break
            yield self._cut(at)

    def _cut(self, count: int) -> Excerpt:
        taken = [block for _, block in self._held[:count]]
        goes_on = taken[0].depth and self._held[0][0] < _BETWEEN_BLOCKS
        window = self._window(taken, self._lead_in if goes_on else "")
        del self._held[:count]
        self._size = sum(len(block.traced.text) + 1 for _, block in self._held)
        for block in taken:
            if block.kind == "prose" and not block.depth:
                self._lead_in = _last_words(block.traced.text)
        return window

    def _row_windows(self) -> Iterator[Excerpt | None]:
        rows, self._rows = self._rows, []
        if rows and not self._table:
            self._table = Table(rows, self._heads)
        for row in rows:
            assert self._table
            if (said := self._table.sentences(row)) and said.runs:
                parsed = self._table.parsed(row)
                for part in _parts(Block("row", said, row.start, row.end), WINDOW_CHARACTERS):
                    whole = part._replace(start=row.start, end=row.end)
                    yield self._window([whole], self._table.corner, parsed)
            yield None

    def _window(self, taken: list[Block], more: str = "", row: Row | None = None) -> Excerpt:
        self._is_heading_bare = False
        placed, at = [], 0
        for block in taken:
            past = at + len(block.traced.text)
            placed.append(Placed(block.kind, at, past, block.start, block.end, block.depth, row))
            at = past + 1
        traced = Traced.joined([part for block in taken for part in ("\n", block.traced)][1:])
        start, end = taken[0].start, max(block.end for block in taken)
        above = tuple(one.traced.part(0, _LONGEST_HEADING) for one in self._headings)
        first_line = self._first_line if start >= len(self._first_line) else ""
        names = dict.fromkeys([self._title, first_line, *(one.text for one in above), more])
        layout = Layout(traced, tuple(placed), start, self._text[start:end], above)
        return Excerpt(self._passage, 0, traced.text, ": ".join(filter(None, names)), layout)


def _parts(block: Block, size: int) -> Iterator[Block]:
    if len(block.traced.text) <= size:
        yield block
        return
    for window in windows(Excerpt(0, 0, block.traced.text)):
        part = block.traced.part(window.start, window.start + len(window.text))
        if span := part.span:
            kind = "prose" if window.start and block.kind == "item" else block.kind
            yield Block(kind, part, span[0] if window.start else block.start, span[1], block.depth)


def _last_words(text: str) -> str:
    """Of a lead-in: its last sentence, if that is short."""
    sentence = re.split(r"(?<=[.!?])\s+|\n", text[-2 * _LONGEST_HEADING :])[-1].rstrip(":. ")
    return sentence if len(sentence) <= _LONGEST_HEADING else ""
