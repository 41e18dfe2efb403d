"""A stretch of the caller's text, which knows where it came from."""

from typing import NamedTuple

NOT_A_PASSAGE = -1


class Excerpt(NamedTuple):
    """`text` is `context[passage][start:start + len(text)]`, or the question."""

    passage: int
    start: int
    text: str
