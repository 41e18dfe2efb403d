"""Work that pauses often, so that long texts can take turns."""

from collections.abc import Generator
from typing import TypeVar

_T = TypeVar("_T")
Work = Generator[None, None, _T]


def finished(work: Work[_T]) -> _T:
    while True:
        try:
            next(work)
        except StopIteration as end:
            result: _T = end.value
            return result
