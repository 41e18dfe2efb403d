"""PDF, whose layout LiteParse works out. It runs in a process of its own, so a crash loses one file."""

import atexit
import functools
import os

from liteparse import LiteParse, ParsedPage, ParseError, ParseTimeoutError

from rag_documents.document import Document
from rag_documents.errors import DocumentError
from rag_documents.formats import markdown
from rag_documents.formats.pdf_blocks import blocks_of

MAX_PAGES = 5000
_MAX_SECONDS = 600
_STAMP = 120  # characters that a scanner or a filing system may add to a page's picture
_OCR = "Add a text layer with an OCR program, such as OCRmyPDF."


def read(data: bytes, encoding: str | None) -> Document:
    if b"%PDF-" not in data[:1024]:  # LiteParse would hand other formats to LibreOffice
        raise DocumentError("it is damaged: it does not start as a PDF does. Download or export it again.")
    try:
        parsed = _parser().parse(data[data.index(b"%PDF-") :])
    except ParseTimeoutError:
        raise DocumentError(f"it is too large: reading it took over {_MAX_SECONDS} s. Split it.") from None
    except ParseError as error:
        if "password" in str(error).lower():
            raise DocumentError("it is encrypted. Save a copy without the password.") from None
        raise DocumentError(f"it is damaged ({error}). Download or export it again.") from None
    if (count := parsed.total_pages) > MAX_PAGES:
        raise DocumentError(
            f"it is too large: it has {count:,} pages, and the limit is {MAX_PAGES:,}. Split it."
        )
    scanned = [page.page_num for page in parsed.pages if _is_scanned(page)]
    pages = [page for page in parsed.pages if page.text.strip()]
    if scanned and all(page.page_num in scanned for page in pages):
        raise DocumentError(f"it is scanned: its pages are pictures, with no text to read. {_OCR}")
    gaps = []
    if scanned := [number for number in scanned if number > 1 or count < 5]:  # a book's cover is a picture
        gaps.append(f"{_pages(scanned)} scanned. {_OCR}")
    if parsed.page_errors:
        gaps.append(f"{_pages([error.page_num for error in parsed.page_errors])} damaged. Export it again.")
    return markdown.document(blocks_of(pages), "page", unread=" ".join(gaps))


@functools.cache
def _parser() -> LiteParse:
    # The worker is `python -m ...`, which would import from the working folder, among people's documents.
    os.environ["PYTHONSAFEPATH"] = "1"
    parser = LiteParse(
        ocr_enabled=False,  # which would download a model
        output_format="markdown",
        extract_blocks=True,
        extract_links=False,
        keep_headers_footers=True,  # see pdf_running
        extract_text_metadata=True,  # which keeps narrow cells apart
        include_complexity=True,
        continue_on_page_error=True,
        max_pages=MAX_PAGES,
        quiet=True,
        pool_size=1,
        parse_timeout=_MAX_SECONDS,
    )
    atexit.register(parser.close)  # left to the garbage collector, it aborts Python
    return parser


def _is_scanned(page: ParsedPage) -> bool:
    """Or has its letters drawn as outlines, as some printer drivers do."""
    if (found := page.complexity) is None:
        return False
    if length := len("".join(page.text.split())):
        return (
            found.full_page_image
            and length < _STAMP
            and not any(b.kind == "heading" for b in page.blocks or ())
        )
    return found.full_page_image or found.image_coverage > 0.25 or "vector-text" in found.reasons


def _pages(numbers: list[int]) -> str:
    listed = ", ".join(map(str, numbers[:10])) + (f" and {len(numbers) - 10:,} more" if numbers[10:] else "")
    return f"pages {listed} are" if numbers[1:] else f"page {listed} is"
