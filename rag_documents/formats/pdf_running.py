"""Finds a PDF's running headers and footers.

LiteParse's own search is off: it ignores digits, and so takes the rows of a long table for repeats.
"""

import collections
import re
from collections.abc import Iterator, Sequence

from liteparse import ParsedPage, TextItem

from rag_documents.formats.pdf_lines import font_of, lines_of, runs_of, text_of

_MARGIN = 0.1  # of a page's height
_OUTERMOST = 3  # lines at each end of a page
_MAX_FRONT_PAGES = 60  # that come before the one numbered 1
_PAGE_NUMBER = re.compile(
    r"(?:page|p\.) ?\d+(?: ?(?:of|/) ?\d+)?|(?<![\d/])\d+ ?(?:of|/) ?\d+$|^\W*\d{1,4}\W*$|(?:^| )[ivx]{1,6}$"
)
_CHAPTER = re.compile(r"(?:chapter \d+|appendix [a-z])\. ")

# A height on the page, with a line's words or how far its number is from the page's.
Sign = tuple[int, int | str]


def running_lines(pages: Sequence[ParsedPage], body: int) -> dict[int, list[list[TextItem]]]:
    """Page -> lines in its margins that count the pages, or recur at one height. `body` is a font size."""
    found = [(page, line, _signs(line, page)) for page in pages for line in _in_margins(page, body)]
    seen = collections.defaultdict(set)
    for page, _, signs in found:
        for sign in signs:
            seen[sign].add(page.page_num)
    enough = min(3, max(len(pages), 2))
    running = collections.defaultdict(list)
    for page, line, signs in found:
        is_counter = re.fullmatch(r"page \d+( of \d+)?", text_of(line).lower())
        if is_counter or any(len(seen[sign]) >= enough for sign in signs):
            running[page.page_num].append(line)
    return running


def _in_margins(page: ParsedPage, body: int) -> Iterator[list[TextItem]]:
    """The outermost lines in small type, where a gap sets them apart from the text."""
    lines = lines_of(page.text_items)
    for inwards in (lines, lines[::-1]):
        for count, line in enumerate(inwards[:_OUTERMOST], start=1):
            size, is_bold = font_of(line)
            if (
                _MARGIN < line[0].y / page.height < 1 - _MARGIN - line[0].height / page.height
                or size > body + 1
            ):
                break
            following = inwards[count] if count < len(inwards) else None
            if following is None or size < body or abs(following[0].y - line[0].y) > 1.8 * body:
                is_table_head = is_bold and following and 1 < len(runs_of(line)) <= len(runs_of(following))
                if not is_table_head:
                    yield from inwards[:count]


def _signs(line: Sequence[TextItem], page: ParsedPage) -> set[Sign]:
    text, level = text_of(line).lower(), round(line[0].y / 4)
    offsets = {
        int(number) - page.page_num for number in re.findall(r"^\d{1,4}(?![\d.])|(?<= )\d{1,4}$", text)
    }
    words = _PAGE_NUMBER.sub("", text).replace(" ", "")
    if _CHAPTER.match(text) and len(runs_of(line)) > 1 and not font_of(line)[1]:
        words = "chapter"  # and the section, which is another on each page
    return {(level, words), *((level, offset) for offset in offsets if -_MAX_FRONT_PAGES <= offset <= 0)}
