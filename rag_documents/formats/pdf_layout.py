"""LiteParse's blocks, without running lines and contents, and with prose that it took for rows put right."""

import collections
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from liteparse import LayoutBlock, LayoutCell, ParsedPage, TextItem

from rag_documents.formats.markdown import one_line
from rag_documents.formats.pdf_contents import contents_lines
from rag_documents.formats.pdf_lines import (
    font_of,
    is_inside,
    is_monospaced,
    lines_of,
    middle_of,
    runs_of,
    size_of,
    text_of,
)
from rag_documents.formats.pdf_running import running_lines

_CALLOUT = re.compile(r"(?:note|tip|caution|warning|important)\W*", re.IGNORECASE)  # these start no section
_MAX_HEADING = 120  # characters
_MAY_BE_HEADING = re.compile(rf".{{1,{_MAX_HEADING}}}(?<![.:])")

Lines = Sequence[Sequence[TextItem]]


@dataclass(slots=True)
class Part:
    kind: str  # "heading", "paragraph", "list_item", "code" or "table"
    text: str
    page: int
    top: float = 0
    bottom: float = 0
    size: int = 0  # of its first line
    is_bold: bool = False  # its first line
    rows: list[list[str]] = field(default_factory=list)
    marker: str = "-"
    depth: int = 0


def parts_of(pages: Sequence[ParsedPage]) -> list[Part]:
    sizes = collections.Counter[int]()
    for item in (item for page in pages for item in page.text_items):
        sizes[size_of(item)] += len(item.text)
    body = max(sizes, key=sizes.__getitem__, default=0)
    running, contents = running_lines(pages, body), contents_lines(pages)
    parts: list[Part] = []
    for page in pages:
        dropped = {
            id(item) for found in (running, contents) for line in found[page.page_num] for item in line
        }
        for block, items in _with_items(page):
            lines = lines_of(item for item in items if id(item) not in dropped)
            gone = [item for item in items if id(item) in dropped]
            if gone and not lines:
                continue
            if block.kind == "table":
                parts += _table_parts(block, lines, gone, page.page_num, body)
            elif gone:
                parts += _text_parts(lines, page.page_num, body)
            else:
                parts.append(_part_of(block, lines, page.page_num))
    for part in parts:
        if part.kind == "heading" and _CALLOUT.fullmatch(part.text):
            part.kind, part.text = "paragraph", f"{part.text.rstrip(':')}:"
        elif part.kind in ("paragraph", "code") and _MAY_BE_HEADING.fullmatch(part.text):
            signs = (part.size > body, part.is_bold, bool(re.match(r"\d+(\.\d+)+ ", part.text)))
            part.kind = "heading" if sum(signs) > 1 else part.kind
    return [part for part in parts if part.rows or one_line(part.text)]


def _with_items(page: ParsedPage) -> Iterator[tuple[LayoutBlock, list[TextItem]]]:
    """Each run of text goes to one block, though their boxes may overlap: the smallest that has its words."""
    blocks = [block for block in page.blocks or () if block.kind not in ("rule", "figure")]
    boxes = sorted(
        ((block.bbox, _words(block), at) for at, block in enumerate(blocks) if block.bbox),
        key=lambda found: found[0].width * found[0].height,
    )
    held: list[list[TextItem]] = [[] for _ in blocks]
    for item in page.text_items:
        if around := [(words, at) for box, words, at in boxes if is_inside(item, box)]:
            held[next((at for words, at in around if _letters([item]) in words), around[0][1])].append(item)
    return zip(blocks, held, strict=True)


def _words(block: LayoutBlock) -> str:
    rows = (block.header or [], *(block.rows or ()))
    return "".join("".join([block.text or "", *(block.lines or ()), *map(_letters, rows)]).split())


def _placed(kind: str, text: str, lines: Lines, page: int) -> Part:
    if not lines:
        return Part(kind, text, page)
    top, bottom = min(item.y for item in lines[0]), max(item.y + item.height for item in lines[-1])
    return Part(kind, text, page, top, bottom, *font_of(lines[0]))


def _part_of(block: LayoutBlock, lines: Lines, page: int) -> Part:
    if block.lines:
        return _placed("code", "\n".join(block.lines), lines, page)
    text, printed = block.text or "", "".join(map(text_of, lines))
    for mark in ("**", "*", "`"):  # LiteParse writes bold, italics and code as Markdown does
        text = text if mark in printed else text.replace(mark, "")
    part = _placed(block.kind, text if "\\" in printed else re.sub(r"\\([*_`])", r"\1", text), lines, page)
    if block.kind == "list_item":
        part.depth, marker = block.level or 0, (block.marker or "").strip()
        if number := re.fullmatch(r"\(?(\d{1,6})[.)]?", marker):
            part.marker = f"{number[1]}."
        elif block.ordered:  # such as (b), which Markdown has no list for
            part.text = f"{marker} {part.text}"
    return part


def _table_parts(
    block: LayoutBlock, lines: Lines, gone: Sequence[TextItem], page: int, body: int
) -> Iterator[Part]:
    rows = [row for row in (block.header or [], *(block.rows or ())) if any(cell.text for cell in row)]
    spans = [
        (len(text_of(run)), run[-1].x + run[-1].width - run[0].x) for line in lines for run in runs_of(line)
    ]
    across = sum(length for length, width in spans if block.bbox and width > 0.75 * block.bbox.width)
    if spans and (across > 0.5 * sum(length for length, _ in spans) or max(map(len, rows), default=0) < 2):
        yield from _text_parts(lines, page, body)
        return
    # Rows are known by their letters, since a run of text may have been cut into cells anywhere.
    running = {_letters(line) for line in lines_of(gone)}
    printed = {_letters(line): line for line in lines}
    rows = [row for row in rows if _letters(row) not in running]

    def is_text(row: Sequence[LayoutCell]) -> bool:
        if (line := printed.get(_letters(row))) is None:
            return False
        first, *rest = map(text_of, runs_of(line))
        if len(rest) == 1 and re.fullmatch(r"[\d.]+", first):  # a numbered heading
            return font_of(line)[0] > body
        return not rest and (font_of(line)[0] > body + 1 or (first[-1] in ".:" and len(first.split()) > 3))

    for as_text, group in itertools.groupby(rows, is_text):
        run = list(group)
        if as_text:
            yield from _text_parts([printed[_letters(row)] for row in run], page, body)
            continue
        boxes = [cell.bbox for row in run for cell in row if cell.bbox]
        top = min((box.y for box in boxes), default=0)
        bottom = max((box.y + box.height for box in boxes), default=0)
        part = _placed("table", "", [line for line in lines if top <= middle_of(line[0]) <= bottom], page)
        columns = [
            at for at in range(len(run[0])) if any(cell.text for row in run for cell in row[at : at + 1])
        ]
        part.rows = [[row[at].text if at < len(row) else "" for at in columns] for row in run]
        yield part


def _text_parts(lines: Lines, page: int, body: int) -> list[Part]:
    parts: list[Part] = []
    for line in lines:
        text = text_of(line)
        is_heading = font_of(line)[0] > body and len(text) < _MAX_HEADING
        kind = "heading" if is_heading else "code" if is_monospaced(line) else "paragraph"
        part, last = _placed(kind, text, [line], page), parts[-1] if parts else None
        if last and last.kind == kind == "code":
            last.text, last.bottom = f"{last.text}\n{text}", part.bottom
        elif last and last.kind == kind and part.top - last.bottom < part.size / 2 and last.text[-1] != "-":
            last.text, last.bottom = f"{last.text} {text}", part.bottom
        else:
            parts.append(part)
    return parts


def _letters(pieces: Sequence[TextItem] | Sequence[LayoutCell]) -> str:
    return "".join("".join(piece.text for piece in pieces).split())
