"""A passage, and its place in the message that holds it."""

from bisect import bisect_left
from typing import NamedTuple

Span = tuple[int, int]


class Passage(NamedTuple):
    text: str
    start: int
    title: str = ""
    # For each escape that was decoded: its offset in `text`, and how much longer the message is by then.
    escapes: tuple[tuple[int, int], ...] = ()

    def place(self, offset: int) -> int:
        """The offset in the message of an offset in `text`."""
        passed = bisect_left(self.escapes, (offset, 0))
        return self.start + offset + (self.escapes[passed - 1][1] if passed else 0)


def stripped(text: str, start: int, end: int) -> Span:
    piece = text[start:end]
    start += len(piece) - len(piece.lstrip())
    return start, start + len(piece.strip())


def passage_at(text: str, start: int, end: int, title: str = "") -> list[Passage]:
    """One passage, or none where the span is blank."""
    start, end = stripped(text, start, end)
    return [Passage(text[start:end], start, title)] if end > start else []
