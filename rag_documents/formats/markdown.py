"""Writes the Markdown that HTML, PDF and Word files become. Each line keeps its place in the file."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from rag_documents.document import Document

# Only what CommonMark would take for a mark, so that quotations stay easy to read.
_MARK = re.compile(
    r"[`*]|\\(?![\w\s])|(?<![^\W_])_|_(?![^\W_])|<(?=[A-Za-z/!?])|&(?=#?\w+;)|\](?=[(:])|~(?=~)"
)
_BLOCK_MARK = re.compile(r"^(?:\d{1,9}(?=[.)](?: |$))|(?=#+(?: |$)|[-+](?: |$)|[>|]|[-=:| ]+$))")
_UNSEEN = re.compile("[\x00-\x08\x0e-\x1f\xad\u200b\ufeff\ufffe]")


class Line(NamedTuple):
    text: str
    place: int


class Block(NamedTuple):
    kind: Literal["heading", "paragraph", "item", "table", "code"]
    lines: list[Line]


def escaped(text: str) -> str:
    return _MARK.sub(r"\\\g<0>", text)


def one_line(text: str) -> str:
    return " ".join(_UNSEEN.sub("", text).split())


def heading(line: Line, level: int) -> Block:
    text = re.sub(r"(?<= )#+$", r"\\\g<0>", line.text)
    return Block("heading", [Line(f"{'#' * min(level, 6)} {text}", line.place)])


def paragraph(lines: Iterable[Line]) -> Block:
    return Block("paragraph", [Line(_BLOCK_MARK.sub(r"\g<0>\\", text), place) for text, place in lines])


def code(lines: Sequence[Line]) -> Block:
    """`lines` are not escaped."""
    fence = "`" * max([3, *(len(run) + 1 for line in lines for run in re.findall("`+", line.text))])
    return Block("code", [Line(fence, lines[0].place), *lines, Line(fence, lines[-1].place)])


def item(marker: str, blocks: Iterable[Block]) -> Block:
    """`marker` is such as "-" or "3.", and `blocks` are not empty."""
    first, *rest = _lines(blocks)
    indent = " " * (len(marker) + 1)
    indented = (Line(text and indent + text, place) for text, place in rest)
    return Block("item", [Line(f"{marker} {first.text}", first.place), *indented])


def table(rows: Sequence[tuple[Sequence[str], int]], heading_rows: int) -> Block:
    """`rows` are cells with their place. With no `heading_rows`, the first is taken if it looks like one."""
    width = max(len(cells) for cells, _ in rows)
    grid = [[*cells, *[""] * (width - len(cells))] for cells, _ in rows]
    count = min(heading_rows or _has_headings(grid), len(grid) - 1)
    headings = [" ".join(dict.fromkeys(row[at] for row in grid[:count] if row[at])) for at in range(width)]
    places = [rows[0][1], rows[0][1], *(place for _, place in rows[count:])]
    texts = (
        "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
        for cells in (headings, ["---"] * width, *grid[count:])
    )
    return Block("table", list(map(Line, texts, places)))


def document(blocks: Iterable[Block], unit: str, title: str = "", unread: str = "") -> Document:
    lines = _lines(blocks)
    return Document(
        "\n".join(line.text for line in lines), unit, [line.place for line in lines], title, unread
    )


def _has_headings(grid: Sequence[Sequence[str]]) -> bool:
    """Two columns are often labels and their values, unless words or years stand over figures."""
    if len(grid[0]) != 2:
        return True
    first, *rest = (bool(re.search(r"\d", row[1])) for row in grid)
    return not grid[0][0] or (all(rest) and (not first or bool(re.fullmatch(r"(19|20)\d\d", grid[0][1]))))


def _lines(blocks: Iterable[Block]) -> list[Line]:
    lines: list[Line] = []
    before = None
    for block in blocks:
        if before and not before == block.kind == "item":
            lines.append(Line("", block.lines[0].place))
        lines += block.lines
        before = block.kind
    return lines
