"""Finds a PDF's table of contents. Its lines match a question as well as the sections do, and answer none."""

import collections
import re
from collections.abc import Sequence

from liteparse import ParsedPage, TextItem

from rag_documents.formats.pdf_lines import lines_of, text_of

_TITLE = re.compile(r"(?:table of )?contents:?|list of (?:tables|figures|examples)", re.IGNORECASE)
_ENTRY = re.compile(r"[ .](\d{1,4})$")
_LEAST_ENTRIES = 5
_MAX_WRAPPED = 4  # lines in a row with no page number: a long entry, a part's title, or running lines


def contents_lines(pages: Sequence[ParsedPage]) -> dict[int, list[list[TextItem]]]:
    """Page -> a title such as "Contents", and the lines after it that count up through the file's pages."""
    lines = [(page.page_num, line) for page in pages for line in lines_of(page.text_items)]
    texts = [text_of(line) for _, line in lines]
    found = collections.defaultdict(list)
    end = 0
    for start, text in enumerate(texts):
        if start >= end and _TITLE.fullmatch(text):
            end = _end_of_entries(texts, start, pages[-1].page_num)
            for page, line in lines[start:end]:
                found[page].append(line)
    return found


def _end_of_entries(texts: Sequence[str], start: int, last_page: int) -> int:
    """`start` itself where too few follow it, as on a packing list."""
    end, numbers = start + 1, list[int]()
    for at in range(start + 1, len(texts)):
        if at - end > _MAX_WRAPPED:
            break
        if (entry := _ENTRY.search(texts[at])) and max(numbers[-1:], default=0) <= int(entry[1]) <= last_page:
            end = at + 1
            numbers.append(int(entry[1]))
    return end if len(set(numbers)) >= _LEAST_ENTRIES else start
