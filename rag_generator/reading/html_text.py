"""The HTML that Markdown lets through: its tables, and its text without tags.

No HTML library gives the place of each word, which a citation needs.
"""

import html
import re
from collections.abc import Iterator

from rag_generator.reading.excerpts import Traced

Cell = Traced

_NAMES = """a abbr article b big blockquote body br caption center cite code col colgroup dd del details div
    dl dt em figcaption figure font h[1-6] head hr html i img ins kbd li main mark ol p picture pre s samp
    section small source span strong sub summary sup table tbody td tfoot th thead tr tt u ul var"""
_TAG = rf"</?(?:{'|'.join(_NAMES.split())})(?:[\s/][^<>]*)?>"
_KNOWN = re.compile(rf"<!--|{_TAG}", re.IGNORECASE)
_UNREAD = re.compile(
    rf"<!--.*?(?:-->|\Z)|<(script|style)\b.*?(?:</\1>|\Z)|<!doctype[^<>]*>|{_TAG}|&#?\w{{1,32}};",
    re.IGNORECASE | re.DOTALL,
)
_INLINE = re.compile(r"</?(?:a|b|code|em|i|span|strong|sub|sup|u)\b", re.IGNORECASE)
_TABLE = re.compile(r"<table\b", re.IGNORECASE)
_TABLE_END = re.compile(r"</table\s*>", re.IGNORECASE)
_GRID = re.compile(r"<!--.*?(?:-->|\Z)|<(/?)(tr|td|th|table)\b([^<>]*)>", re.IGNORECASE | re.DOTALL)
_SPAN = re.compile(r"(col|row)span\s*=\s*[\"']?(\d{1,4})", re.IGNORECASE)
_MOST_COLUMNS = 64  # that spans may fill


def is_known_tag(text: str) -> bool:
    return _KNOWN.match(text) is not None


def without_tags(traced: Traced) -> Traced:
    parts: list[Traced | str] = []
    done = 0
    for found in _UNREAD.finditer(traced.text):
        parts.append(traced.part(done, found.start()))
        if found.group().startswith("&") and (span := traced.part(*found.span()).span):
            parts.append(Traced.of(html.unescape(found.group()), *span))
        elif not _INLINE.match(found.group()):
            parts.append(" ")
        done = found.end()
    return Traced.joined([*parts, traced.part(done, len(traced.text))])


def table_end(text: str, start: int, end: int) -> int:
    """Where the table ends that opens in `text[start:end]`, or 0 if none does."""
    opening = _TABLE.search(text, start, end)
    if not opening or without_tags(Traced.of(text[start : opening.start()], start)).text.strip():
        return 0
    if text.rfind("<!--", start, opening.start()) > text.rfind("-->", start, opening.start()):
        return 0
    closing = _TABLE_END.search(text, opening.end())
    return closing.end() if closing else len(text)


def html_rows(text: str, start: int, end: int) -> Iterator[tuple[bool, list[Cell], int, int]]:
    """(whether it is a head, its cells, its start, its end). A cell stands in each place that it spans."""
    cells: list[Cell] = []
    above: dict[int, tuple[Cell, int]] = {}  # by column: a cell of an earlier row, and its rows to come
    row_start, is_head, is_first, opened = start, True, True, None

    def fill() -> None:
        while (column := len(cells)) in above:
            cell, rows = above.pop(column)
            cells.append(cell)
            if rows > 1:
                above[column] = cell, rows - 1

    for tag in _tags(text, start, end):
        name, at = (tag[2].lower(), tag.start()) if tag else ("table", end)
        if opened:
            cell = without_tags(Traced.of(text[opened.end() : at], opened.end())).stripped()
            spans = {way.lower(): int(count) for way, count in _SPAN.findall(opened[3])}
            fill()
            for _ in range(max(1, min(spans.get("col", 1), _MOST_COLUMNS - len(cells)))):
                if spans.get("row", 1) > 1 and len(cells) < _MOST_COLUMNS:
                    above[len(cells)] = cell, spans["row"] - 1
                cells.append(cell)
            is_head, opened = is_head and (opened[2].lower() == "th" or not cell.text), None
        if tag and name in ("td", "th"):
            opened = None if tag[1] else tag
            continue
        if cells:
            fill()
            yield is_head or is_first, cells, row_start, tag.end() if tag and tag[1] and name == "tr" else at
            cells, is_first = [], False
        row_start, is_head = at, True


def _tags(text: str, start: int, end: int) -> Iterator[re.Match[str] | None]:
    """None stands for the end."""
    yield from (tag for tag in _GRID.finditer(text, start, end) if tag[2])
    yield None
