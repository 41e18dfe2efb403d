"""A stretch of a passage -> blocks of plain text for the page, read as the model read them."""

from collections.abc import Iterator
from typing import Any

from rag_generator.reading.blocks import Block, blocks, is_markdown
from rag_generator.reading.excerpts import Span, Traced

Json = dict[str, Any]
Marked = tuple[str, str, str]  # the text before the mark, within it, and after it


def excerpt(passage: str, shown: Span, marked: Span = (0, 0)) -> list[Json]:
    """Each has a `kind`, and `text` or `cells`. A table's row comes whole, after the table's head."""
    start, end = shown
    found: list[Json] = []
    head: Block | None = None
    for block in _blocks(passage):
        if block.start >= end:
            break
        if block.end <= start:
            head = block if block.kind == "head" else head if block.kind == "row" else None
        elif block.kind in ("head", "row"):
            rows = [head, block] if head and not found and block.kind == "row" else [block]
            found += [
                {"kind": row.kind, "cells": [_marked(cell, marked) for cell in row.cells]} for row in rows
            ]
        elif (text := block.traced.part(*_within(block.traced, shown))).text:
            shape = {"kind": block.kind, "depth": 0 if block.kind == "heading" else block.depth}
            found.append(shape | {"number": _number(block), "text": _marked(text, marked)})
    return found


def _blocks(passage: str) -> Iterator[Block]:
    if is_markdown(passage):
        return filter(None, blocks(passage))
    return iter([Block("prose", Traced.of(passage, 0), 0, len(passage))])


def _number(block: Block) -> int | None:
    """A step's. An item's text starts with its marker, which no run covers."""
    marker = block.traced.text[: block.traced.runs[0][0]].strip(" .") if block.kind == "item" else ""
    return int(marker) if marker.isdecimal() else None


def _within(traced: Traced, span: Span) -> Span:
    """Where a span of the passage lies in `traced.text`."""
    start, end = span
    runs = [run for run in traced.runs if run[2] < end and start < run[3]]
    if not runs:
        return 0, 0
    return runs[0][0] + max(start - runs[0][2], 0), runs[-1][1] - max(runs[-1][3] - end, 0)


def _marked(traced: Traced, span: Span) -> Marked:
    first, past = _within(traced, span)
    return traced.text[:first], traced.text[first:past], traced.text[max(first, past) :]
