"""What every format's reader yields."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class RawRow:
    """One row as the file has it, or why it cannot be read."""

    place: str  # such as "line 7"
    names: tuple[str, ...] = ()
    values: Sequence[Any] = ()  # one for each name
    problem: str | None = None
    is_cells: bool = False  # from a table: every value is text, and an empty one is missing


class RowError(Exception):
    """A fault of one row. The message starts in lower case, since the row's place goes before it."""
