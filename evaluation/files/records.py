"""What every format's reader yields, and the names that a field goes by."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from generator.suggestions import closest

# A field's own name comes first, and wins where a file has several of them.
_NAMES = {
    "question": ("question", "questions", "query", "textinput"),
    "context": ("context", "contexts", "passage", "passages", "documents"),
    "answers": ("answers", "answer"),
    "id": ("id", "questionid", "qid"),
}


@dataclass(frozen=True, slots=True)
class Record:
    """One row: its values under the names in `_NAMES`, or why it cannot be read."""

    place: str  # such as "line 7"
    values: dict[str, Any] = field(default_factory=dict)
    problem: str | None = None


class RowError(Exception):
    """A fault of one row. The message starts in lower case, since the row's place goes before it."""


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def known_fields(names: Iterable[str]) -> set[str]:
    plain = {re.sub(r"(?<=\D)\d+$", "", plain_name(name)) for name in names}
    return {known for known, aliases in _NAMES.items() if plain.intersection(aliases)}


@lru_cache(maxsize=64)
def locate_fields(names: tuple[str, ...]) -> dict[str, list[int]]:
    """The positions in `names` of each field present: one, or several for context_1, context_2, ..."""
    plain = [plain_name(name) for name in names]
    found = {}
    for known, aliases in _NAMES.items():
        if alias := next((alias for alias in aliases if alias in plain), None):
            if plain.count(alias) > 1:
                raise RowError(
                    f"{names[plain.index(alias)]!r} is there {plain.count(alias)} times; keep one."
                )
            found[known] = [plain.index(alias)]
        if known in ("context", "answers"):
            numbered = re.compile(f"(?:{'|'.join(aliases)})\\d+")
            if positions := found.get(known, []) + [
                n for n, name in enumerate(plain) if numbered.fullmatch(name)
            ]:
                found[known] = positions
    _refuse_misspelt(names, found)
    return found


def _refuse_misspelt(names: tuple[str, ...], found: dict[str, list[int]]) -> None:
    """A misspelt `context` would otherwise have the model answer from memory."""
    for known in ("question", "context"):
        for name in names if known not in found else ():
            plain = plain_name(name)[:40]
            if closest(plain, [known], 0.75) or (known in plain and not plain.endswith("id")):
                raise RowError(f"there is no {known!r}, but there is {name[:40]!r}; rename it.")
    if "question" not in found:
        listed = ", ".join(repr(name[:40]) for name in names[:8]) or "nothing"
        raise RowError(f"there is no 'question', only {listed}; add or rename it.")
