"""LiteParse's blocks, page by page -> Markdown blocks that run on over the pages."""

import itertools
import re
from collections.abc import Iterator, Sequence

from liteparse import ParsedPage

from rag_documents.formats import markdown
from rag_documents.formats.markdown import Block, Line
from rag_documents.formats.pdf_layout import Part, parts_of

_BOOK = 5  # pages, from which the first may be a cover
_COVER_TEXT = 100  # characters besides its headings
_BROKEN_URL = re.compile(r"https?:\S*(?<=[./:])$")
_BROKEN_WORD = re.compile(r"\b([^\W\d]+)- ([a-z]+)")
_SENTENCE_END = re.compile(r"[.:!?][\"'”’)\]]*\s*\d*$")


def blocks_of(pages: Sequence[ParsedPage]) -> Iterator[Block]:
    parts = parts_of(pages)
    words = {word for page in pages for word in re.findall(r"\w+(?:-\w+)?", page.text.lower())}
    _demote_title_page(parts, pages[-1].page_num if pages else 0)
    # One heading in a size of its own, such as a date on the title page, makes no level.
    sizes = sorted(part.size for part in parts if part.kind == "heading")
    levels = [size for size, same in itertools.groupby(sizes) if len(list(same)) > 1 or size == sizes[-1]]
    items: list[tuple[Part, Block]] = []
    for group in _joined(parts):
        first = group[0]
        if first.kind == "list_item":
            items.append((first, markdown.paragraph(_prose(group, words))))
            continue
        yield from _list(items)
        items = []
        if first.kind == "heading":
            text = " ".join(line.text for line in _prose(group, words))
            yield markdown.heading(Line(text, first.page), 1 + sum(size > first.size for size in levels))
        elif first.kind == "table":
            yield _table(group)
        elif first.kind == "code" and len(group) == 1:
            yield markdown.code([Line(text, first.page) for text in first.text.split("\n")])
        else:
            yield markdown.paragraph(_prose(group, words))
    yield from _list(items)


def _demote_title_page(parts: Sequence[Part], last_page: int) -> None:
    """A book's subtitle and authors are set larger than its chapters, which would all fall under them."""
    headings = [part for part in parts if part.kind == "heading"]
    if last_page >= _BOOK and headings:
        cover = [part for part in parts if part.page == headings[0].page]
        if sum(len(part.text) for part in cover if part.kind != "heading") < _COVER_TEXT:
            largest = max(part.size for part in cover)
            for part in cover:
                part.kind = "paragraph" if part.kind == "heading" and part.size < largest else part.kind


def _joined(parts: Sequence[Part]) -> list[list[Part]]:
    """Groups what a page's end, or a change of font, has parted."""
    groups: list[list[Part]] = []
    for part in parts:
        if groups and _runs_on(groups[-1][0], groups[-1][-1], part):
            groups[-1].append(part)
        else:
            groups.append([part])
    return groups


def _runs_on(first: Part, last: Part, part: Part) -> bool:
    gap = (part.top - last.bottom) / max(part.size, 1) if part.page == last.page else None  # in font sizes
    if first.kind == "table" or part.kind == "table":
        is_as_wide = first.kind == part.kind and len(first.rows[0]) == len(part.rows[0])
        # Other headings start another table.
        return (
            is_as_wide
            and (not part.is_bold or part.rows[0] == first.rows[0])
            and (gap is None or 0 < gap < 1)
        )
    is_next_line = gap is not None and abs(gap) < 0.5
    if first.kind == "heading":
        return (
            is_next_line and part.size == first.size and (part.kind == "heading" or last.text.endswith("-"))
        )
    # A line of prose that starts in a monospaced font is taken for code.
    if first is last and first.kind == "code":
        return is_next_line and part.kind == "paragraph" and part.text[0].islower()
    is_finished = _SENTENCE_END.search(last.text)
    if part.kind == "code":
        return is_next_line and (not is_finished or bool(_BROKEN_URL.search(last.text)))
    if is_finished:
        return False
    is_broken = gap is None and len(last.text) > 60 and part.size == last.size
    return part.kind == "paragraph" and (
        part.text[0].islower() or is_broken or (is_next_line and last.kind == "code")
    )


def _prose(parts: Sequence[Part], words: set[str]) -> list[Line]:
    """A line for each page. A word that was broken at a line's end is whole again."""
    lines: list[Line] = []
    for part in parts:
        text = markdown.escaped(markdown.one_line(part.text))
        text = _BROKEN_WORD.sub(
            lambda cut: cut[1] + cut[2] if (cut[1] + cut[2]).lower() in words else cut[0], text
        )
        if (
            lines
            and (head := re.search(r"\b(\w+)-$", lines[-1].text))
            and (tail := re.match(r"(\w+)\S*", text))
        ):
            hyphen = "" if f"{head[1]}{tail[1]}".lower() in words else "-"
            lines[-1] = Line(f"{lines[-1].text[:-1]}{hyphen}{tail[0]}", lines[-1].place)
            text = text[tail.end() :].lstrip()
        if lines and lines[-1].place == part.page:
            space = "" if part.kind == "code" and _BROKEN_URL.search(lines[-1].text) else " "
            lines[-1] = Line(f"{lines[-1].text}{space}{text}".rstrip(), part.page)
        elif text:
            lines.append(Line(text, part.page))
    return lines


def _list(items: Sequence[tuple[Part, Block]]) -> Iterator[Block]:
    at = 0
    while at < len(items):
        part, text = items[at]
        inner = list(itertools.takewhile(lambda other: other[0].depth > part.depth, items[at + 1 :]))  # noqa: B023
        yield markdown.item(part.marker, [text, *_list(inner)])
        at += 1 + len(inner)


def _table(parts: Sequence[Part]) -> Block:
    headings = parts[0].rows[0]
    rows = [
        ([markdown.escaped(markdown.one_line(cell)) for cell in row], part.page)
        for part in parts
        for row in part.rows[part is not parts[0] and part.rows[0] == headings :]
    ]
    if len(rows) < 2 or len(headings) < 2:
        return markdown.paragraph(Line(text, page) for row, page in rows if (text := " ".join(row).strip()))
    return markdown.table(rows, int(parts[0].is_bold))
