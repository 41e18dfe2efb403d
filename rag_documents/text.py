"""Bytes to text."""

import chardet

from rag_documents.errors import DocumentError

_REMEDY = "Save it as UTF-8, or name its encoding, as in --encoding cp1250."


def encoding_of(data: bytes) -> str:
    encoding = chardet.detect(
        data,
        encoding_era=chardet.EncodingEra.MODERN_WEB,  # or "€5" in Windows-1252 is taken for DOS Hebrew
        max_bytes=len(data) + 1,
        prefer_superset=True,
    )["encoding"]
    if encoding is None:
        raise DocumentError(f"it is not text in any known encoding. {_REMEDY}")
    return encoding


def decode(data: bytes, encoding: str | None = None) -> str:
    """Line ends are left as they are. Without `encoding`, it is detected from all of `data`."""
    encoding = encoding or encoding_of(data)
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise DocumentError(f"--encoding {encoding} is unknown; name one such as cp1250.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise DocumentError(
            f"the byte {data[error.start]:#x} on line {line} is not {encoding} text. {_REMEDY}"
        ) from None
