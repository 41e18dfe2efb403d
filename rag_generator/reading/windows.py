"""Cuts passages into windows of about a paragraph, and puts the chosen ones together again."""

import re
from collections.abc import Iterator, Mapping

from rag_generator.reading.excerpts import Excerpt

SMALLEST_WINDOW = 8  # characters
WINDOW_CHARACTERS = 1200  # about 280 tokens, so that a usual paragraph stays whole
_WHOLE_WORD = r"(?<![a-zA-Z][-\xad])(?<![a-zA-Z][-\xad]\r)"  # no cut where a line's end has broken a word
_BREAKS = [
    re.compile(pattern)
    for pattern in (
        r"\n\s*\n",
        rf"(?<=[^\W_]{{2}}[.!?])\s|[.!?][\"')]\s|{_WHOLE_WORD}\n|。",
        rf"{_WHOLE_WORD}\s",
    )
]
_LEAST_OVERLAP = 24  # characters; two texts can share fewer by chance


def windows(passage: Excerpt, size: int = WINDOW_CHARACTERS) -> Iterator[Excerpt]:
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
            first = start + len(window) - len(window.lstrip())
            yield passage.part(first, first + len(stripped))
        start = end


def joined(chosen: list[Excerpt], passages: Mapping[int, Excerpt]) -> list[Excerpt]:
    """The best passage first, each one's windows in reading order, and neighbours made one."""
    rank = {index: at for at, index in enumerate(dict.fromkeys(window.passage for window in chosen))}
    whole: list[Excerpt] = []
    for window in sorted(chosen, key=lambda window: (rank[window.passage], window.place)):
        if whole and (last := whole[-1]).passage == window.passage and not window.layout:
            passage = passages[window.passage]
            start, end = last.start + len(last.text) - passage.start, window.start - passage.start
            if end - start <= SMALLEST_WINDOW and not (gap := passage.text[start:end]).strip():
                whole[-1] = last._replace(text=last.text + gap + window.text)
                continue
        whole.append(window)
    return whole


class Stitched:
    """Texts in which no overlap is repeated: a chunk that goes on where another ends is joined to it."""

    def __init__(self) -> None:
        self.texts: list[str] = []

    def add(self, text: str) -> int:
        """Returns how many characters that added."""
        if len(text) < _LEAST_OVERLAP:
            if text in self.texts:
                return 0
            self.texts.append(text)
            return len(text)
        apart: list[str] = []
        place, absorbed = len(self.texts), 0
        for other in self.texts:
            if both := len(other) >= _LEAST_OVERLAP and (_continued(other, text) or _continued(text, other)):
                text, place, absorbed = both, min(place, len(apart)), absorbed + len(other)
            else:
                apart.append(other)
        self.texts = [*apart[:place], text, *apart[place:]]
        return max(len(text) - absorbed, 0)


def _continued(first: str, second: str) -> str:
    """The two as one text if `second` starts inside `first`, and otherwise nothing."""
    at = -1
    for _ in range(16):  # only text that repeats itself has more places
        if (at := first.find(second[:_LEAST_OVERLAP], at + 1)) < 0:
            break
        if first.startswith(second, at):
            return first
        if second.startswith(first[at:]):
            return first[:at] + second
    return ""
