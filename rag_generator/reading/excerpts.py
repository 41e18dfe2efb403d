"""Text as the model reads it, which knows where in the caller's text it came from."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from operator import itemgetter
from typing import Any, NamedTuple, Self

NOT_A_PASSAGE = -1

Span = tuple[int, int]


class Traced(NamedTuple):
    """A text without its markup. What no run covers was added, such as the words between a row's cells."""

    text: str = ""
    # (start and end in `text`, start and end in the passage). Only an entity has two lengths.
    runs: tuple[tuple[int, int, int, int], ...] = ()

    @classmethod
    def of(cls, text: str, start: int, end: int | None = None) -> Self:
        return cls(text, ((0, len(text), start, start + len(text) if end is None else end),) if text else ())

    @classmethod
    def joined(cls, parts: Iterable["Traced | str"]) -> Self:
        texts: list[str] = []
        runs: list[tuple[int, int, int, int]] = []
        at = 0
        for part in parts:
            if not isinstance(part, str):
                runs += [(at + first, at + past, start, end) for first, past, start, end in part.runs]
                part = part.text
            texts.append(part)
            at += len(part)
        return cls("".join(texts), tuple(runs))

    def part(self, first: int, past: int) -> "Traced":
        runs = []
        touched = self.runs[
            bisect_right(self.runs, first, key=itemgetter(1)) : bisect_left(
                self.runs, past, key=itemgetter(0)
            )
        ]
        for own_first, own_past, start, end in touched:
            left, right = max(first, own_first), min(past, own_past)
            if end - start == own_past - own_first:
                start, end = start + left - own_first, start + right - own_first
            runs.append((left - first, right - first, start, end))
        return Traced(self.text[first:past], tuple(runs))

    def stripped(self) -> "Traced":
        first, past = len(self.text) - len(self.text.lstrip()), len(self.text.rstrip())
        return self if past - first == len(self.text) else self.part(first, max(first, past))

    @property
    def span(self) -> Span | None:
        """The stretch of the passage that holds all of it."""
        return (min(run[2] for run in self.runs), max(run[3] for run in self.runs)) if self.runs else None


class Row(NamedTuple):
    """Of a table."""

    table: int  # where its table starts in the passage
    group: str  # the label that heads it and its neighbours
    label: str
    cells: tuple[tuple[str, str], ...]  # each value after its column's heading


class Placed(NamedTuple):
    """One block of a window."""

    kind: str  # as in blocks.py
    first: int  # in the window's text
    past: int
    start: int  # in the passage, with its markup
    end: int
    depth: int = 0  # of lists around it
    row: Row | None = None

    @property
    def is_listed(self) -> bool:
        return self.depth > 0 or self.kind == "code"


class Layout(NamedTuple):
    """How one window stands to the caller's passage."""

    traced: Traced
    blocks: tuple[Placed, ...]
    start: int
    source: str  # `context[passage][start:start + len(source)]`
    headings: tuple[Traced, ...] = ()


class Excerpt(NamedTuple):
    """`text` is the question, or stands at `start`: in `layout`'s text, or else in `context[passage]`."""

    passage: int
    start: int
    text: str
    heading: str = ""  # the passage's title and the headings above, which are ranked and read with it
    layout: Layout | None = None

    @property
    def place(self) -> tuple[int, int]:
        """Sorts the excerpts of one passage."""
        return self.layout.start if self.layout else 0, self.start

    @property
    def headed(self) -> str:
        return f"{self.heading}: {self.text}" if self.heading else self.text

    def part(self, first: int, past: int) -> "Excerpt":
        return self._replace(start=self.start + first, text=self.text[first:past])

    def laid_out(self) -> tuple[Layout, int]:
        """Its layout, and where its text starts in that one's. Plain text is one block."""
        if self.layout:
            return self.layout, self.start
        block = Placed("prose", 0, len(self.text), self.start, self.start + len(self.text))
        return Layout(Traced.of(self.text, self.start), (block,), self.start, self.text), 0

    @classmethod
    def from_json(cls, fields: list[Any]) -> Self:
        *plain, layout = fields
        if layout:
            traced, blocks, start, source, headings = layout
            placed = tuple(Placed._make([*block, row and _row(row)]) for *block, row in blocks)
            layout = Layout(_traced(traced), placed, start, source, tuple(map(_traced, headings)))
        return cls._make([*plain, layout])


def _row(fields: list[Any]) -> Row:
    return Row._make([*fields[:-1], tuple(map(tuple, fields[-1]))])


def _traced(fields: list[Any]) -> Traced:
    return Traced(fields[0], tuple(map(tuple, fields[1])))
