"""HTML, parsed by lxml. Scripts never run, and nothing that a page links to is opened."""

import re

from lxml import etree

from rag_documents.document import Document
from rag_documents.errors import DocumentError
from rag_documents.formats import markdown
from rag_documents.formats.html_blocks import Element, Page
from rag_documents.formats.html_content import left_out
from rag_documents.formats.plain import text_of

_PAGE_END = re.compile(r"</(?:body|html) *>", re.IGNORECASE)  # browsers read on after these; lxml does not
_TOO_DEEP = "its elements are nested hundreds deep. Close its tags, or save it again from a browser."


def read(data: bytes, encoding: str | None) -> Document:
    return read_html(text_of(data, encoding), "line")


def read_html(text: str, unit: str) -> Document:
    parser = etree.HTMLPullParser(events=("start", "end", "comment"), huge_tree=True)
    starts: dict[Element, int] = {}  # lxml's own line numbers stop at 65,535
    ends: dict[Element, int] = {}
    for number, line in enumerate(_PAGE_END.sub("", text).split("\n"), start=1):
        parser.feed(f"{line}\n")
        for event, element in parser.read_events():
            (starts if event == "start" else ends)[element] = number
    root = parser.close()
    if any("depth" in error.message for error in parser.feed_error_log.filter_from_fatals()):
        raise DocumentError(_TOO_DEEP)
    if root is None:
        return markdown.document([], unit)
    try:
        blocks = Page(starts, ends, left_out(root)).blocks(root)
    except RecursionError:
        raise DocumentError(_TOO_DEEP) from None
    return markdown.document(blocks, unit, markdown.one_line(root.findtext("head/title") or ""))
