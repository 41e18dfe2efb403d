"""A page's elements -> Markdown blocks, each with its line in the file."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias
from urllib.parse import quote

from rag_documents.formats import markdown
from rag_documents.formats.markdown import Block, Line

Element: TypeAlias = Any  # lxml's, which has no types

HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_CONTAINERS = frozenset(
    """address article aside blockquote body caption center dd details div dl dt fieldset figcaption figure
    footer form header hgroup hr legend li main p section summary tbody td tfoot th thead tr""".split()  # noqa: SIM905
)
_BLOCKS = (*_CONTAINERS, *HEADINGS, "ul", "ol", "pre", "table")
_BREAK = Line("<br>", 0)
_MAX_COLUMNS = 100  # that spans may fill


@dataclass(frozen=True, slots=True)
class Page:
    starts: dict[Element, int]  # the line of each element's start tag
    ends: dict[Element, int]
    left_out: set[Element]

    def blocks(self, element: Element) -> list[Block]:
        """Of what is inside `element`."""
        blocks: list[Block] = []
        for is_text, parts in itertools.groupby(self._inside(element), lambda part: isinstance(part, Line)):
            run: list[Any] = list(parts)
            blocks += _paragraphs(run) if is_text else filter(None, run)
        return blocks

    def _inside(self, element: Element) -> Iterator[Line | Block | None]:
        """Runs of text, and between them blocks. None only ends a run."""
        yield from _text(element.text, self.starts.get(element, 1))
        for child in element:
            if isinstance(child.tag, str) and child not in self.left_out:  # else a comment
                yield from self._parts(child)
            yield from _text(child.tail, self.ends.get(child, 1))

    def _parts(self, element: Element) -> Iterator[Line | Block | None]:
        tag, line = element.tag, self.starts.get(element, 1)
        if tag in _BLOCKS:
            yield None
            yield from self._block(element, line)
        elif tag == "br":
            yield _BREAK
        elif tag in ("a", "code", "sup") and next(element.iterdescendants("br", *_BLOCKS), None) is None:
            text = "".join(part.text for part in self._inside(element) if isinstance(part, Line))
            yield Line(_marked(element, text), line)
        else:
            yield from self._inside(element)

    def _block(self, element: Element, line: int) -> list[Block]:
        if element.tag == "pre":
            texts = enumerate(self._verbatim(element).rstrip().split("\n"), start=line)
            lines = list(itertools.dropwhile(lambda at: not at.text, (Line(text, at) for at, text in texts)))
            return [markdown.code(lines)] if lines else []
        if element.tag in ("ul", "ol"):
            return self._items(element)
        if element.tag == "table":
            return self._table(element)
        if element.tag == "dl":
            return self._definitions(element)
        blocks = self.blocks(element)
        if element.tag in HEADINGS and blocks:  # one that is left open holds the blocks after it
            first = Line(_flat(blocks[:1]), blocks[0].lines[0].place)
            return [markdown.heading(first, int(element.tag[1])), *blocks[1:]]
        return blocks

    def _verbatim(self, element: Element) -> str:
        if not isinstance(element.tag, str) or element in self.left_out:
            return ""
        inside = "".join(self._verbatim(child) + (child.tail or "") for child in element)
        return "\n" if element.tag == "br" else f"{element.text or ''}{inside}".replace("\r", "")

    def _items(self, element: Element) -> list[Block]:
        items = self._children(element)
        if _has_loose_text(element) or not items or items[0].tag != "li":
            return self.blocks(element)
        groups: list[tuple[int, list[Block]]] = []
        for child in items:
            if child.tag == "li":
                following = groups[-1][0] + 1 if groups else _number(element, "start", 1)
                groups.append((_number(child, "value", following), self.blocks(child)))
            else:  # editors put a nested list beside its item
                groups[-1][1].extend(self._block(child, self.starts.get(child, 1)))
        return [markdown.item(f"{n}." if element.tag == "ol" else "-", inner) for n, inner in groups if inner]

    def _definitions(self, element: Element) -> list[Block]:
        """A term stands in one paragraph with the start of its definition."""
        if _has_loose_text(element):
            return self.blocks(element)
        blocks: list[Block] = []
        after_term = False
        for child in self._children(element):
            inner = self._definitions(child) if child.tag == "div" else self._block(child, self.starts[child])
            if after_term and child.tag == "dd" and inner and inner[0].kind == "paragraph":
                text, place = blocks[-1].lines.pop()
                blocks[-1].lines.extend([Line(f"{text.removesuffix(':')}:", place), *inner.pop(0).lines])
            blocks += inner
            after_term = child.tag == "dt" and bool(inner) and inner[-1].kind == "paragraph"
        return blocks

    def _table(self, element: Element) -> list[Block]:
        rows = [row for row in element.xpath("tr | */tr") if {row, row.getparent()}.isdisjoint(self.left_out)]
        is_layout = element.get("role") == "presentation" or element.xpath(
            ".//table | .//h1 | .//h2 | .//pre"
        )
        if is_layout or len(rows) < 2 or element.xpath("(tr | */tr)/*[not(self::td or self::th)]//td"):
            return self.blocks(element)
        cells = {cell: self.blocks(cell) for row in rows for cell in self._children(row)}
        grid = _grid([self._children(row) for row in rows])
        columns = sorted({at for row in grid for at, cell in row.items() if cells[cell]})
        filled = [row for row in grid if any(cells[cell] for cell in row.values())]
        if len(columns) < 2 or len(filled) < 2:
            return self.blocks(element)
        texts = {cell: _flat(blocks) for cell, blocks in cells.items()}
        captions = [block for caption in element.findall("caption") for block in self.blocks(caption)]
        if len(set(filled[0].values())) == 1 and len(filled) > 2:  # a title across the top
            captions += cells[next(iter(filled.pop(0).values()))]
        written = []
        seen: set[Element] = set()
        for row in filled:
            shown = [cell for cell in row.values() if cells[cell]]
            own = [cell for cell in shown if cell not in seen] or shown  # not those that span from above
            seen.update(own)
            place = cells[own[0]][0].lines[0].place
            is_label = len(set(row.values())) == 1
            written.append(([texts.get(row.get(at), "") for at in columns[: 1 if is_label else None]], place))
        headings = itertools.takewhile(lambda row: all(map(_is_heading, row.values())), filled)
        count = len(list(headings))
        return [*captions, markdown.table(written, count if count < len(filled) else 0)]

    def _children(self, element: Element) -> list[Element]:
        return [child for child in element.iterchildren("*") if child not in self.left_out]


def _grid(rows: list[list[Element]]) -> list[dict[int, Element]]:
    """For each row, the cell that covers each column."""
    grid: list[dict[int, Element]] = [{} for _ in rows]
    for number, cells in enumerate(rows):
        at = 0
        for cell in cells:
            while at in grid[number]:
                at += 1
            end = max(min(at + _number(cell, "colspan", 1), _MAX_COLUMNS), at + 1)
            height = _number(cell, "rowspan", 1) or len(rows) if at < _MAX_COLUMNS else 1
            for row in grid[number : number + height]:
                row.update(dict.fromkeys(range(at, end), cell))
    return grid


def _is_heading(cell: Element) -> bool:
    plain = cell.xpath(".//text()[normalize-space()][not(ancestor::b or ancestor::strong)]")
    return cell.tag == "th" or cell.getparent().getparent().tag == "thead" or not plain


def _has_loose_text(element: Element) -> bool:
    return bool(element.xpath("text()[normalize-space()]"))


def _number(element: Element, attribute: str, default: int) -> int:
    found = re.match(r" *(\d{1,6})", element.get(attribute, ""))
    return int(found[1]) if found else default


def _text(text: str | None, line: int) -> Iterator[Line]:
    if text:
        yield Line(markdown.escaped(text), line + text.count("\n", 0, len(text) - len(text.lstrip())))


def _marked(element: Element, text: str) -> str:
    words, target = text.strip(), element.get("href", "").strip()
    if not words:
        return text
    if element.tag == "sup":  # or ten cubed would read as 103
        return f"^{text}" if re.match(r"[-−+]?\d", words) else text
    if element.tag == "code":
        is_plain = not re.search(r"`|\]\(", words)
        marked = "`{}`".format(re.sub(r"\\([^\w\s]|_)", r"\1", words)) if is_plain else words
    elif re.match("https?://|mailto:", target) and words != markdown.escaped(target.removeprefix("mailto:")):
        marked = f"[{words}]({quote(target, safe='%/:?#@!$&+,;=')})"
    else:
        marked = words
    return text.replace(words, marked, 1)


def _paragraphs(parts: list[Line]) -> Iterator[Block]:
    """One <br> breaks a line, and two end a paragraph."""
    runs: list[list[Line]] = [[]]
    for part in parts:
        if part is _BREAK:
            runs.append([])
        else:
            runs[-1].append(part)
    lines = (
        Line(
            markdown.one_line("".join(p.text for p in run)), next((p.place for p in run if p.text.strip()), 0)
        )
        for run in runs
    )
    for has_text, group in itertools.groupby(lines, lambda line: bool(line.text)):
        if has_text:
            *broken, last = group
            yield markdown.paragraph([*(Line(f"{text}  ", place) for text, place in broken), last])


def _flat(blocks: list[Block]) -> str:
    """On one line, as a heading or a cell must be."""
    lines = (re.sub(r"^(\d*)\\(?=[-+.)#>|=:])", r"\1", line.text) for block in blocks for line in block.lines)
    return markdown.one_line(" ".join(lines))
