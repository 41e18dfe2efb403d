"""What a misspelt name was meant to be."""

import difflib
from collections.abc import Iterable


def closest(name: str, known: Iterable[str], cutoff: float = 0.7) -> str | None:
    return next(iter(difflib.get_close_matches(name.lower()[:64], list(known), n=1, cutoff=cutoff)), None)
