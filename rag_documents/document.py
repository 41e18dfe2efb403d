"""What every format is read into."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Document:
    markdown: str  # with LF line ends
    unit: str  # what `places` counts: "line", "page" or "paragraph"
    places: Sequence[int]  # for each line of `markdown`, where it is in the file
    title: str = ""  # one that the file states outside its text
    unread: str = ""  # which pages are not in `markdown`, why, and the remedy
