"""Cuts a document into passages, at the boundaries of its blocks.

A passage never crosses a heading. One that starts inside a table, a list or a code block first repeats the
lines that open it, so that it is the same Markdown when read alone. Sizes and offsets are in UTF-8 bytes.
"""

import bisect
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from rag_documents.blocks import Block, blocks_of
from rag_documents.document import Document
from rag_documents.passages import Passage

SIZE = 1800  # blocks are gathered up to this
WHOLE = 2500  # a list, table or code block of up to this is never cut
_WHOLE_ROW = 8000
_LEAD_IN = 400  # a paragraph of up to this stays with the list, table or code that follows it
_MAX_HEADING = 200  # characters

_SENTENCE_END = re.compile(rb"(?<=[.!?])(?<! [A-Z]\.)[\"')\]]?\s+(?![a-z\s])|\n(?=\s*[-*+] )")
_LINE_END = re.compile(rb"\n")
_SPACE = re.compile(rb"\s+")
_CHARACTERS = re.compile(rb".{200}[\x80-\xbf]*", re.DOTALL)
_FENCE = re.compile(rb"[^\n`~]*(?:```|~~~)[^\n]*\n")
# The headings, the rule under them, and any rows that go on with the headings by having no label.
_TABLE_HEAD = re.compile(rb"[^\n]*\n[^\n]*\n(?:[ >]*\|[ \t]*\|[^\n]*\n){0,3}")
_HTML_TABLE = re.compile(rb"<table\b", re.IGNORECASE)
_HTML_TABLE_END = re.compile(rb"</table", re.IGNORECASE)
_HTML_ROW = re.compile(rb"(?=<tr\b)", re.IGNORECASE)
_HTML_HEADING = re.compile(rb"<th\b", re.IGNORECASE)
_HTML_CELL = re.compile(rb"<td\b", re.IGNORECASE)
_UNSEEN = re.compile(rb"\s*(?:<!--(?:(?!-->).)*-->|<(script|style)\b.*</\1>)\s*", re.DOTALL | re.IGNORECASE)

Span = tuple[int, int]


class _Cut(NamedTuple):
    """A place where a passage may start."""

    at: int
    opening: tuple[Span, ...]  # what that passage repeats first


class _Section(NamedTuple):
    headings: tuple[Block, ...]  # outermost first
    blocks: list[Block]


def passages_of(document: Document, name: str) -> Iterator[Passage]:
    """`name` is the document's relative path."""
    source = document.markdown.encode()
    line_ends = [match.start() for match in _LINE_END.finditer(source)]
    sections = list(_sections(blocks_of(document.markdown, source), source))
    title = _shortened(document.title or _own_title(sections, source) or PurePosixPath(name).stem)
    for section in sections:
        headings = [words for block in section.headings if (words := _shortened(block.words))]
        titles = " > ".join([title, *(words for words in headings if words != title)])
        for spans in _gathered(list(_cuts(source, section.blocks, ())), section.blocks[-1].end):
            lines: list[str] = []
            places: list[int] = []
            for start, end in spans:
                first = bisect.bisect_left(line_ends, start)
                lines += (more := source[start:end].decode().removesuffix("\n").split("\n"))
                places += document.places[first : first + len(more)]
            if text := "\n".join(lines).rstrip():
                heading = headings[-1] if headings else ""
                yield Passage(
                    name, titles, text, heading, document.unit, tuple(places[: text.count("\n") + 1])
                )


def _sections(blocks: Iterator[Block], source: bytes) -> Iterator[_Section]:
    """Runs of blocks under the same headings. A heading with nothing at all under it is its own text."""
    headings: tuple[Block, ...] = ()
    run: list[Block] = []
    bare = None
    in_table = False
    for block in blocks:
        is_html = block.kind == "HtmlBlock"
        if in_table and not block.level:  # a blank line ends an HTML block, but not its table
            run[-1].end = block.end
        elif block.level or (is_html and _UNSEEN.fullmatch(source, block.start, block.end)):
            if run:
                yield _Section(headings, run)
            run = []
        else:
            run.append(block)
            bare = None
        if block.level:
            if bare and block.level <= bare.level:
                yield _Section(headings[:-1], [bare])
            headings, bare = (*(above for above in headings if above.level < block.level), block), block
        in_table = (
            bool(run)
            and (in_table or (is_html and bool(_HTML_TABLE.search(source, block.start, block.end))))
            and not _HTML_TABLE_END.search(source, block.start, block.end)
        )
    if run or bare:
        yield _Section(headings, run) if bare is None else _Section(headings[:-1], [bare])


def _own_title(sections: Sequence[_Section], source: bytes) -> str:
    """The heading that the document starts with, or a first line that stands alone and is no sentence."""
    if not sections:
        return ""
    headings, (first, *rest) = sections[0]
    if headings:
        return headings[0].words
    line = source[first.start : first.end].decode().strip()
    is_title = first.kind == "Paragraph" and rest and re.fullmatch(r"[^\n<\[]{1,250}(?<![.:,!])", line)
    return line.replace("\\", "") if is_title else ""


def _shortened(heading: str) -> str:
    return " ".join(heading.split())[:_MAX_HEADING]


def _gathered(cuts: Sequence[_Cut], end: int) -> Iterator[list[Span]]:
    """Each passage's spans. What lies between two cuts stays together, and no scrap is left at the end."""
    first = cuts[0]
    for cut, following in itertools.pairwise([*cuts[1:], _Cut(end, ())]):
        is_scrap = cut.at - first.at < SIZE // 4 or end - cut.at < SIZE // 4
        if cut.at > first.at and following.at - first.at > (WHOLE if is_scrap else SIZE):
            yield [*first.opening, (first.at, cut.at)]
            first = cut
    yield [*first.opening, (first.at, end)]


def _cuts(source: bytes, blocks: Sequence[Block], opening: tuple[Span, ...]) -> Iterator[_Cut]:
    for before, block in zip([None, *blocks], blocks, strict=False):
        if before:  # link definitions are no blocks
            yield from _cuts_in_text(source, before.end, block.start, opening)
        is_led_in = (
            before is not None
            and before.kind == "Paragraph"
            and block.kind != "Paragraph"
            and (
                before.end - before.start <= _LEAD_IN
                or source[before.start : before.end].rstrip()[-1:] == b":"
            )
        )
        if not is_led_in:
            yield _Cut(block.start, opening)
        if block.end - block.start > (SIZE if block.kind == "Paragraph" else WHOLE):
            is_repeated = before and is_led_in and before.end - before.start <= _LEAD_IN
            lead_in = ((before.start, block.start),) if before and is_repeated else ()
            yield from _cuts_inside(source, block, _joined(opening, *lead_in))


def _cuts_inside(source: bytes, block: Block, opening: tuple[Span, ...]) -> Iterator[_Cut]:
    start, end = block.start, block.end
    if block.children:
        body = block.children[0].start
        if block.kind == "Item":  # its first line keeps the rest indented as an item's, and not as code
            line_end = source.find(b"\n", start, end) + 1 or end
            is_short = line_end - start <= _LEAD_IN
            marker = (start, line_end if is_short else source.find(b" ", start + _LEAD_IN // 2, end) + 1)
            opening = _joined(opening, marker) if start < marker[1] <= start + _LEAD_IN else opening
        yield from _cuts_in_text(source, start, body, opening)
        yield from (cut for cut in _cuts(source, block.children, opening) if cut.at > start)
        yield from _cuts_in_text(source, block.children[-1].end, end, opening)
    elif block.kind == "Table" and (head := _TABLE_HEAD.match(source, start, end)):
        yield from _cuts_in_rows(source, (start, head.end()), end, _LINE_END, opening)
    elif block.kind == "CodeBlock":
        fence = _FENCE.match(source, start, end)
        yield from _cuts_in_rows(source, (start, fence.end() if fence else start), end, _LINE_END, opening)
    elif (
        block.kind == "HtmlBlock"
        and (rows := [row.end() for row in _HTML_ROW.finditer(source, start, end)])[1:]
    ):
        is_body = (
            row
            for row, following in itertools.pairwise([*rows[1:], end])
            if _HTML_CELL.search(source, row, following) or not _HTML_HEADING.search(source, row, following)
        )
        yield from _cuts_in_rows(source, (start, next(is_body, rows[1])), end, _HTML_ROW, opening)
    else:
        yield from _cuts_in_text(source, start, end, opening)


def _cuts_in_rows(
    source: bytes, head: Span, end: int, boundary: re.Pattern[bytes], opening: tuple[Span, ...]
) -> Iterator[_Cut]:
    if head[1] - head[0] > _WHOLE_ROW:
        yield from _cuts_in_text(source, head[0], end, opening)
        return
    under_head = _joined(opening, head)
    starts = [head[1], *(m.end() for m in boundary.finditer(source, head[1], end) if head[1] < m.end() < end)]
    for start, stop in itertools.pairwise([*starts, end]):
        if start > head[1] and not _FENCE.fullmatch(source, start, end):  # a closing fence starts nothing
            yield _Cut(start, under_head)
        if stop - start > _WHOLE_ROW:
            yield from _cuts_in_text(source, start, stop, opening)


def _cuts_in_text(
    source: bytes,
    start: int,
    end: int,
    opening: tuple[Span, ...],
    boundaries: Sequence[re.Pattern[bytes]] = (_SENTENCE_END, _LINE_END, _SPACE, _CHARACTERS),
) -> Iterator[_Cut]:
    """Between sentences, and only inside one that is too long between its lines, words or characters."""
    if end - start <= SIZE:
        return
    stops = (match.end() for match in boundaries[0].finditer(source, start, end) if match.end() < end)
    for at, stop in itertools.pairwise(itertools.chain([start], stops, [end])):
        if at > start:
            yield _Cut(at, opening)
        yield from _cuts_in_text(source, at, stop, opening, boundaries[1:])


def _joined(opening: tuple[Span, ...], *more: Span) -> tuple[Span, ...]:
    """`opening`, then whatever of `more` it does not hold already."""
    for start, end in more:
        if (start := max(start, opening[-1][1] if opening else 0)) < end:
            opening = (*opening, (start, end))
    return opening
