"""Text files in any ordinary encoding, with any line ends."""

import contextlib
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Self

from rag_documents.errors import DocumentError
from rag_documents.text import encoding_of
from rag_evaluation.files.opening import name_of, open_bytes
from rag_generator.errors import BadInputError

_MAX_TEXT, _MAX_TOML = 256 << 20, 1 << 20  # bytes, of files that are held whole
_SAMPLE = 1 << 20  # bytes; the first such block that is not plain ASCII stands for the file
_NOT_TEXT = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "an Excel or Word file, or an archive; save it as CSV or plain text",
    rb"%PDF-|\{\\rtf": "a PDF or rich text; extract its text first",
    rb"PAR1\x15": "a Parquet file; save its text as plain text",
}
_FENCE = re.compile(r"\s*```\w*\s*")
_TOML_STRING_OR_SPACE = re.compile(
    r"""(#.*|"{3}(?:\\[\s\S]|[^\\])*?"{3,5}|'{3}[\s\S]*?'{3,5}|"(?:\\.|[^"\\\n])*+"?|'[^'\n]*'?)|[\xa0\u202f]"""
)
_BINARY = re.compile(r"(?:[^\0]\0){4}|\0[\x01-\x08]")  # or UTF-16 with no mark, read as something else
_SURROGATE = re.compile("[\ud800-\udfff]")


class TextFile:
    """A file whose lines can be read again and again, one pass at a time. `-` is standard input."""

    def __init__(
        self,
        path: str | Path,
        encoding: str | None = None,
        limit: int | None = None,
        opened: IO[bytes] | None = None,
    ) -> None:
        self.name = name_of(path)
        with contextlib.ExitStack() as stack:
            file = opened or stack.enter_context(open_bytes(path, limit))
            try:
                self._text = io.TextIOWrapper(file, encoding or _encoding(file, self.name), "surrogateescape")
            except LookupError:
                raise BadInputError(f"--encoding {encoding} is unknown; name one such as cp1250.") from None
            self._stack = stack.pop_all()

    def lines(self) -> Iterator[str]:
        """Each line, ending in LF. A byte that is not text comes as a surrogate: see `damage`."""
        self._text.seek(0)
        try:
            while line := self._text.readline():
                if "\0" in line and _BINARY.search(line):
                    raise UnicodeError
                # Joined files keep their byte-order marks, exports pad with NUL, and DOS ends with Ctrl-Z.
                yield line.lstrip("\ufeff").replace("\0", "").removesuffix("\x1a")
        except UnicodeError:
            raise _undecodable(self.name) from None

    def data_lines(self) -> Iterator[str]:
        """`lines`, with a Markdown fence around the whole blanked, as data pasted from a chat has one."""
        is_fenced = None
        for line in self.lines():
            if is_fenced is None and line.strip():
                is_fenced = bool(_FENCE.fullmatch(line))
            yield "\n" if is_fenced and _FENCE.fullmatch(line) else line

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._text.close()
        self._stack.close()


def read_text(path: str | Path, encoding: str | None = None, limit: int = _MAX_TEXT) -> str:
    """The whole file, with LF line ends."""
    with TextFile(path, encoding, limit) as file:
        return _joined(list(file.lines()), file.name)


def read_toml_text(path: str | Path) -> str:
    """`read_text`, without the fence and the no-break spaces around `=` that pasting from a page leaves."""
    with TextFile(path, limit=_MAX_TOML) as file:
        text = _joined(list(file.data_lines()), file.name)
    return _TOML_STRING_OR_SPACE.sub(lambda match: match[1] or " ", text)


def _joined(lines: list[str], name: str) -> str:
    for number, line in enumerate(lines, start=1):
        if cause := damage(line):
            raise BadInputError(f"{name}, line {number}: {cause}")
    return "".join(lines)


def damage(text: str) -> str | None:
    """Why `text` is not all characters, or None."""
    if (found := _SURROGATE.search(text)) is None:
        return None
    code = ord(found[0])
    if 0xDC80 <= code <= 0xDCFF:
        return f"the byte {code - 0xDC00:#x} is not in the file's encoding. Retype it, or pass --encoding."
    return f"\\u{code:x} is half of a character. Complete or remove it."


def _encoding(file: IO[bytes], name: str) -> str:
    file.seek(0)
    blocks = iter(lambda: file.read(_SAMPLE) + file.readline(_SAMPLE), b"")
    first = next(blocks, b"")
    for signature, what in _NOT_TEXT.items():
        if re.match(signature, first):
            raise BadInputError(f"{name} is {what}.")
    sample = next((block for block in itertools.chain([first], blocks) if not block.isascii()), first)
    try:
        return encoding_of(sample)
    except DocumentError:  # as for a short file with NUL padding; `lines` refuses what is not text at all
        return "utf-8"


def _undecodable(name: str) -> BadInputError:
    return BadInputError(
        f"{name} is not text in one known encoding, or is cut off. Save it as UTF-8, or name its encoding, "
        "as in --encoding cp1250 or --encoding utf-16-le."
    )
