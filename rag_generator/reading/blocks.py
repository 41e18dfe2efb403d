"""Markdown -> blocks without their markup. pyromark parses it; this keeps the place of every word.

Only what is surely markup is dropped, since a passage may be plain text that looks a little like Markdown.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyromark

from rag_generator.reading.excerpts import Traced
from rag_generator.reading.html_text import Cell, html_rows, is_known_tag, table_end, without_tags

_MARKUP = re.compile(
    r"^[ \t]{0,8}(?:#{1,6}[ \t]|```|~~~|\|.*\||[-*+][ \t]|\d{1,3}[.)][ \t]|> |(?:={3,}|-{3,})[ \t\r]*$)"
    r"|--[ :]*\||\][(\[]|\*\*\w|`[^`\s]|\w\\[.(),_-](?!\\)|<(?:table|!--|br|img|/[a-z]{1,6}\d?>)",
    re.MULTILINE | re.IGNORECASE,
)
_LEAVES = frozenset({"Paragraph", "Heading", "CodeBlock", "HtmlBlock", "Item", "List", "BlockQuote", "Table"})
_PIPE = re.compile(r"\|")
_FENCE = re.compile(r"(?m)^[ \t]{0,8}(?:```|~~~)")
_SPACE = re.compile(r"\s|\Z")
_LONGEST_PIECE = 32_000  # characters
_EVENTS_A_PAUSE = 512
_MOST_PARTS = 4096  # of one block; a longer one goes on as another


class Block(NamedTuple):
    """`kind` is heading, prose, item (a list item's first block), code, or a table's head or row."""

    kind: str
    traced: Traced
    start: int  # in the passage, with its markup
    end: int
    depth: int = 0  # of lists around it; a heading's level
    cells: Sequence[Cell] = ()  # of a head or a row


def is_markdown(text: str) -> bool:
    return _MARKUP.search(text) is not None


def blocks(text: str, with_targets: bool = False) -> Iterator[Block | None]:
    """None is a pause. `with_targets` puts each link's target after its text."""
    parser = _Parser(text, with_targets)
    for at, piece in _pieces(text):
        # The parser counts bytes. Every byte but a continuation starts a character.
        offsets = (np.cumsum(np.frombuffer(piece.encode() + b" ", np.uint8) & 0xC0 != 0x80) + at - 1).tolist()
        events = pyromark.events_with_range(piece, options=pyromark.Options.ENABLE_TABLES)
        for count, (event, place) in enumerate(events):
            yield from parser.take(event, offsets[place["start"]], offsets[place["end"]])
            if count % _EVENTS_A_PAUSE == 0:
                yield None
        yield from parser.flushed()


def _pieces(text: str) -> Iterator[tuple[int, str]]:
    """The parser cannot pause, so a long text goes to it in pieces, cut between blocks where it can be."""
    start = 0
    while len(text) - start > _LONGEST_PIECE:
        end = start + _LONGEST_PIECE
        if (
            len(fences := [found.start() for found in _FENCE.finditer(text, start, end)]) % 2
            and fences[-1] > start
        ):
            end = fences[-1]
        else:
            cuts = (text.rfind(cut, start + _LONGEST_PIECE // 2, end) + 1 for cut in ("\n#", "\n\n", "\n"))
            end = next(filter(None, cuts), 0) or _image_end(text, start, end)
        yield start, text[start:end]
        start = end
    yield start, text[start:]


def _image_end(text: str, start: int, end: int) -> int:
    """`end`, unless that would cut an inline image."""
    opened = text.rfind("data:image/", start, end)
    space = _SPACE.search(text, opened) if opened >= 0 else None
    return max(space.end(), end) if space else end


def _named(value: Any) -> tuple[str, Any]:
    return (value, None) if isinstance(value, str) else next(iter(value.items()))


class _Parser:
    def __init__(self, text: str, with_targets: bool) -> None:
        self._text, self._with_targets = text, with_targets
        self._parts: list[Traced | str] = []
        self._kind, self._level = "prose", 0
        self._start, self._end = -1, 0  # of the block so far
        self._numbers: list[int | None] = []  # the next item's, for each open list
        self._marker = ""  # of an item that has no block yet
        self._cells: list[Cell] = []
        self._targets: list[str] = []
        self._skipped_to = 0  # the end of an image or of an HTML table

    def take(self, event: Any, start: int, end: int) -> Iterator[Block | None]:
        name, value = _named(event)
        if name in ("Start", "End") and (tag := _named(value))[0] in _LEAVES:
            yield from self._turn(name == "Start", *tag, start, end)
        elif start < self._skipped_to:
            return
        elif name in ("Html", "InlineHtml") and (past := table_end(self._text, start, end)):
            yield from self.flushed()
            self._skipped_to = past
            for is_head, cells, first, last in html_rows(self._text, start, past):
                yield Block("head" if is_head else "row", Traced(), first, last, cells=cells)
        elif name == "End" and value in ("TableHead", "TableRow"):
            cells, self._cells, self._start = self._cells, [], -1
            past = start + len(self._text[start:end].rstrip())
            yield Block("head" if value == "TableHead" else "row", Traced(), start, past, cells=cells)
        elif name == "End" and value == "TableCell":
            self._cells.append(Traced.joined(self._parts).stripped())
            self._parts = []
        else:
            self._inline(name, value, start, end)
            if len(self._parts) > _MOST_PARTS and self._kind != "table":
                yield from self.flushed()

    def flushed(self) -> Iterator[Block]:
        traced, start, kind = Traced.joined(self._parts), self._start, self._kind
        self._parts, self._start = [], start if self._marker else -1
        if not (traced := (without_tags(traced) if kind == "html" else traced).stripped()).runs:
            return
        end, depth = start + len(self._text[start : self._end].rstrip()), len(self._numbers)
        marker, self._marker, self._start = self._marker, "", -1
        if kind == "heading":
            yield Block(kind, traced, start, end, self._level)
        elif marker:
            yield Block("item", Traced.joined([marker, traced]), start, end, depth)
        elif kind == "code":
            yield Block(kind, traced, start, end, depth)
        elif any(character.isalnum() for character in traced.text):
            yield from _prose_and_rows(Block("prose", traced, start, end, depth))

    def _turn(self, opens: bool, tag: str, value: Any, start: int, end: int) -> Iterator[Block]:
        """A block opens or closes. A tight list's item has no paragraph of its own."""
        if not opens and tag == "CodeBlock":
            self._end = end
        yield from self.flushed()
        kinds = {"Heading": "heading", "CodeBlock": "code", "HtmlBlock": "html", "Table": "table"}
        self._kind = kinds.get(tag, "prose") if opens else "prose"
        if tag == "List":
            self._numbers.append(value) if opens else self._numbers.pop()
        elif tag == "Item" and opens:
            number = self._numbers[-1]
            self._numbers[-1] = None if number is None else number + 1
            self._marker = "  " * min(len(self._numbers) - 1, 4) + ("- " if number is None else f"{number}. ")
            self._start = start
        elif tag == "Item":
            self._marker, self._start = "", -1
        elif tag == "Heading" and opens:
            self._level = int(value["level"][1])
        elif tag == "CodeBlock" and opens and self._start < 0 and start >= self._skipped_to:
            self._start = start

    def _inline(self, name: str, value: Any, start: int, end: int) -> None:
        text = self._text
        if name == "Start" and _named(value)[0] == "Image":
            self._skipped_to = end
            return
        if name in ("Start", "End"):
            if (tag := _named(value))[0].startswith("Table"):
                return
            self._around(name == "Start", *tag, start, end)
        elif name == "Text":
            self._parts.append(Traced.of(value, start, end))
        elif name == "Code":
            at = text.find(value, start, end)
            self._parts.append(Traced.of(value, at) if at >= 0 else Traced.of(value, start, end))
        elif name in ("SoftBreak", "HardBreak"):
            self._parts.append(Traced.of("\n", start, end))
        elif name == "Html" or (name == "InlineHtml" and not is_known_tag(value)):  # such as <bucket-name>
            self._parts.append(Traced.of(value, start, end))
        elif name == "InlineHtml" and re.match(r"</?(br|p|li|div)\b", value, re.IGNORECASE):
            self._parts.append(" ")
        self._start, self._end = start if self._start < 0 else self._start, max(self._end, end)

    def _around(self, opens: bool, tag: str, value: Any, start: int, end: int) -> None:
        text = self._text
        if tag == "Link" and opens:
            self._targets.append(value["dest_url"] if value["link_type"] not in ("Autolink", "Email") else "")
        elif tag == "Link":
            if (target := self._targets.pop()) and self._with_targets and not target.startswith("#"):
                at = text.rfind(target, start, end)  # a reference's target stands elsewhere
                self._parts += [" at ", Traced.of(target, at) if at >= 0 else Traced.of(target, start, end)]
                self._parts.append(" ")
        elif tag in ("Emphasis", "Strong"):
            width = 1 + (tag == "Strong")
            is_product = text[start - 1 : start].isalnum() and text[end : end + 1].isalnum()  # 2*3*4
            is_name = text[start : start + 2] == "__" and end - start < 40 and text[start:end].isidentifier()
            if is_product or is_name:
                at = start if opens else end - width
                self._parts.append(Traced.of(text[at : at + width], at))


def _prose_and_rows(block: Block) -> Iterator[Block]:
    """A chunk that starts inside a table has rows with no head, which CommonMark takes for a paragraph."""
    traced, done = block.traced, 0
    for line in re.finditer(r"(?m)^\|.*\|[ \t]*$", traced.text) if "|" in traced.text else ():
        if (before := traced.part(done, line.start()).stripped()).span:
            yield Block("prose", before, *before.span, block.depth)
        pipes = [found.start() for found in _PIPE.finditer(traced.text, *line.span())]
        cells = [traced.part(left + 1, right).stripped() for left, right in pairwise(pipes)]
        if (span := traced.part(*line.span()).stripped().span) and line.group().strip("|-: "):
            yield Block("row", Traced(), *span, cells=cells)
        done = line.end()
    if not done:
        yield block
    elif (rest := traced.part(done, len(traced.text)).stripped()).span:
        yield Block("prose", rest, *rest.span, block.depth)
