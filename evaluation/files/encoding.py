"""Tells how a file's bytes stand for text, or why that cannot be told."""

import codecs
import re
from collections.abc import Iterator
from typing import IO

from generator.errors import BadInputError

_CHUNK = 1 << 20
_MARKS = (  # UTF-32's little-endian mark starts with UTF-16's, so it comes first
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive, such as an Excel or Word file; save it as CSV or plain text",
    b"\xd0\xcf\x11\xe0": "an old Excel or Word file; save it as CSV or plain text",
    b"%PDF-": "a PDF; extract its text first",
    b"{\\rtf": "rich text; save it as plain text",
    b"\x1f\x8b": "compressed with gzip; unpack it first",
    b"PAR1\x15": "a Parquet file; export it as JSON Lines",
}
# Bytes that Western text in Windows-1252 does not hold, and other code pages do.
_NOT_WESTERN = re.compile(
    rb"[\x81\x8d\x8f\x90\x9d]"  # unassigned
    rb"|[\xc0-\xff][\xa1-\xff]{2}[\xc0-\xff]"  # a word of Cyrillic, Greek or Chinese
    rb"|[a-z][\x8a\x8c\x8e\x9f\x82\x83\x88\x98]"  # the accents of Mac OS and DOS
    rb"|[a-z][\x84\x86\x87\x89\x8b\x9b\xa1-\xac\xaf\xb3\xb9\xbf][a-z]"  # a symbol inside a word
)
_BINARY = re.compile(rb"(?:[^\0]\0){4}|(?:[^\0]\0\0\0){2}|\0[\x01-\x08\x0e-\x19]|[\x01-\x08\x0e-\x19]\0")
# Windows-1252 text is valid UTF-8 here and there by chance (ß“), but never as Latin letters or punctuation.
_SURELY_UTF8 = re.compile("[\xa0-\xff\u2000-\u20cf]")
_UNDECODED = re.compile("[\udc80-\udcff]")
_DECODED = re.compile("[^\x00-\x7f\udc80-\udcff]")


def detect_encoding(file: IO[bytes], name: str) -> str:
    """Reads `file` in chunks, however large it is."""
    head = next(_chunks(file), b"")
    for magic, what in _NOT_TEXT.items():
        if head.startswith(magic):
            raise BadInputError(f"{name} is {what}.")
    encoding = next((named for mark, named in _MARKS if head.startswith(mark)), None) or _wide_encoding(head)
    if encoding in (None, "utf-8-sig"):
        _check_narrow(file, name)
    if encoding is None:
        return "utf-8" if _is_mostly_utf8(file) else _legacy_encoding(file, name)
    if encoding != "utf-8-sig":
        _check_whole(file, encoding, name)
    return encoding


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    return iter(lambda: file.read(_CHUNK), b"")


def _wide_encoding(head: bytes) -> str | None:
    """UTF-16 with no mark: spaces, digits and Latin letters put their zero byte on one side."""
    even, odd = head[0:4096:2].count(0), head[1:4096:2].count(0)
    if max(even, odd) * 16 <= len(head[:4096]) or min(even, odd) * 4 > max(even, odd):
        return None
    return "utf-16-le" if odd > even else "utf-16-be"


def _check_narrow(file: IO[bytes], name: str) -> None:
    """A stray NUL is padding. Many are a binary file, or UTF-16 that PowerShell's >> added to other text."""
    line = 1
    for chunk in _chunks(file):
        if b"\0" in chunk and (odd := _BINARY.search(chunk)):
            line += chunk.count(b"\n", 0, odd.start())
            raise BadInputError(
                f"{name}, line {line}: NUL bytes show that it is not text, or that it turns into UTF-16 "
                "here. Save it as plain text in UTF-8."
            )
        line += chunk.count(b"\n")


def _is_mostly_utf8(file: IO[bytes]) -> bool:
    """True for UTF-8 with damage too, which must not turn every sound accent into two letters."""
    good = bad = 0
    for text in codecs.iterdecode(_chunks(file), "utf-8", "surrogateescape"):
        if _SURELY_UTF8.search(text):
            return True
        if not text.isascii():
            good += _DECODED.subn("", text)[1]
            bad += _UNDECODED.subn("", text)[1]
    return bad <= good


def _legacy_encoding(file: IO[bytes], name: str) -> str:
    line = 1
    for chunk in _chunks(file):
        if odd := _NOT_WESTERN.search(chunk):
            line += chunk.count(b"\n", 0, odd.start())
            raise BadInputError(
                f"{name}, line {line}: the bytes {odd[0].hex(' ')} are neither UTF-8 nor Western text in "
                "Windows-1252, so the file's encoding cannot be told. Save it as UTF-8."
            )
        line += chunk.count(b"\n")
    return "cp1252"


def _check_whole(file: IO[bytes], encoding: str, name: str) -> None:
    try:
        for _ in codecs.iterdecode(_chunks(file), encoding):
            pass
    except UnicodeError:
        raise BadInputError(
            f"{name} starts as {encoding.upper()}, but is cut off or goes on in another encoding. "
            "Save it again as UTF-8."
        ) from None
