"""A file's bytes -> a `Document`. Each format's library is imported only when a file needs it."""

import importlib
import re
from pathlib import PurePath

from rag_documents.document import Document

# Suffix -> the module here that reads it.
FORMATS = {
    **dict.fromkeys((".md", ".markdown", ".mdx", ".txt", ".text", ".rst"), "plain"),
}
LIBRARIES = ("chardet", "pyromark")  # another version of one of these may read a file differently
MAX_BYTES = {"plain": 64 << 20}
_SIGNATURES: dict[str, bytes] = {}


def format_of(name: str, data: bytes = b"") -> str:
    """By the file's first bytes where they tell, and else by its suffix. Anything else is tried as text."""
    signed = (found for found, start in _SIGNATURES.items() if re.match(start, data, re.IGNORECASE))
    return next(signed, None) or FORMATS.get(PurePath(name).suffix.lower(), "plain")


def read_document(name: str, data: bytes, encoding: str | None = None) -> Document:
    """Raises `DocumentError`."""
    document: Document = importlib.import_module(f"{__name__}.{format_of(name, data)}").read(data, encoding)
    return document
