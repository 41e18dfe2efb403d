"""A file's bytes -> a `Document`. Each format's library is imported only when a file needs it."""

import importlib
import os
import re

from rag_documents.document import Document

# Suffix -> the module here that reads it.
FORMATS = {
    **dict.fromkeys((".md", ".markdown", ".mdx", ".txt", ".text", ".rst"), "plain"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    ".pdf": "pdf",
    ".docx": "word",
}
# Another version of one of these may read a file differently.
LIBRARIES = ("chardet", "liteparse", "lxml", "mammoth", "pyromark")
MAX_BYTES = {"plain": 64 << 20, "html": 32 << 20, "pdf": 256 << 20, "word": 256 << 20}
_SIGNATURES = {
    "pdf": rb"%PDF-\d",
    "word": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "html": rb"(?:\xef\xbb\xbf)?\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html)[\s>]",
}


def suffix_of(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def format_of(name: str, data: bytes = b"") -> str:
    """By the file's first bytes where they tell, and else by its suffix. Anything else is tried as text."""
    signed = (found for found, start in _SIGNATURES.items() if data and re.match(start, data, re.IGNORECASE))
    return next(signed, None) or FORMATS.get(suffix_of(name), "plain")


def read_document(name: str, data: bytes, encoding: str | None = None) -> Document:
    """Raises `DocumentError`."""
    document: Document = importlib.import_module(f"{__name__}.{format_of(name, data)}").read(data, encoding)
    return document
