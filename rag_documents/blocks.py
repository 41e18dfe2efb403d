"""The blocks of a Markdown text, as spans of its UTF-8 bytes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import pyromark

_KINDS = {"Paragraph", "Heading", "BlockQuote", "CodeBlock", "HtmlBlock", "List", "Item", "Table"}
_MAX_DEPTH = 12  # a block that lies deeper is text of the one around it
_TAG = re.compile(r"<!--.*?-->|<[^<>]*>", re.DOTALL)


@dataclass(slots=True)
class Block:
    kind: str  # pulldown-cmark's name
    start: int  # of its first line
    end: int
    children: list["Block"] = field(default_factory=list)
    level: int = 0  # of a heading
    words: str = ""  # of a heading, without marks


def blocks_of(markdown: str, source: bytes) -> Iterator[Block]:
    """The outermost blocks, in order. `source` is `markdown` in UTF-8."""
    open_blocks: list[Block] = []
    depth = 0
    for event, span in pyromark.events_with_range(markdown, options=pyromark.Options.ENABLE_TABLES):
        ((name, value),) = [(event, " ")] if isinstance(event, str) else event.items()
        if name not in ("Start", "End"):
            if open_blocks and open_blocks[-1].level and isinstance(value, str):
                open_blocks[-1].words += _TAG.sub("", value) if name == "InlineHtml" else value
            continue
        kind = value if isinstance(value, str) else next(iter(value))  # type: ignore[call-overload]
        if kind not in _KINDS:
            continue
        depth += 1 if name == "Start" else -1
        if name == "Start" and depth <= _MAX_DEPTH:
            level = int(value[kind]["level"][1]) if kind == "Heading" else 0  # type: ignore[index]
            start = source.rfind(b"\n", 0, span["start"]) + 1
            open_blocks.append(Block(kind, start, span["end"], level=level))
        elif name == "End" and depth < _MAX_DEPTH:
            block = open_blocks.pop()
            if open_blocks:
                open_blocks[-1].children.append(block)
            else:
                yield block
