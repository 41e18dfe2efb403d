"""Reads frozen.toml. It needs no pydantic, so that the small Triton models can know the contract's keys."""

import tomllib
from functools import cache
from importlib import resources
from typing import Any

Sections = dict[str, dict[str, Any]]


@cache
def frozen_values(part: str) -> Sections:
    """`part` is "first" or "added"."""
    text = (resources.files("rag_generator.bundle") / "frozen.toml").read_text(encoding="utf-8")
    values: Sections = tomllib.loads(text)[part]
    return values


def contract_keys() -> Sections:
    """Every key, at its frozen value."""
    first, added = frozen_values("first"), frozen_values("added")
    return {name: first.get(name, {}) | added.get(name, {}) for name in first | added}
