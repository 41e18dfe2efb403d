"""Text files in any ordinary encoding, with any line ends."""

import io
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Self

from build_engines.inputs.encoding import detect_encoding
from generator.errors import BadInputError

_SURROGATE = re.compile("[\ud800-\udfff]")


class TextFile:
    """A file whose lines can be read again and again, one pass at a time. `-` is standard input."""

    def __init__(self, path: str | Path) -> None:
        self.name = "standard input" if str(path) == "-" else str(path)
        try:
            file = _open_seekable(path)
        except OSError as error:
            raise BadInputError(f"Cannot read {self.name}: {error.strerror}. Check the path.") from None
        try:
            self._text = io.TextIOWrapper(file, detect_encoding(file, self.name), "surrogateescape")
        except BaseException:
            file.close()
            raise

    def lines(self) -> Iterator[str]:
        """Each line, ending in LF. A byte that is not text comes as a surrogate: see `damage`."""
        self._text.seek(0)
        while line := self._text.readline():
            # Files joined with `cat` keep their byte-order marks, and DOS ends a file with Ctrl-Z.
            yield line.lstrip("\ufeff").removesuffix("\x1a")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._text.close()


def read_text(path: str | Path) -> str:
    """The whole file, with LF line ends."""
    with TextFile(path) as file:
        lines = list(file.lines())
    for number, line in enumerate(lines, start=1):
        if cause := damage(line):
            raise BadInputError(f"{file.name}, line {number}: {cause}")
    return "".join(lines)


def damage(text: str) -> str | None:
    """Why `text` is not all characters, or None."""
    if (found := _SURROGATE.search(text)) is None:
        return None
    code = ord(found[0])
    if 0xDC80 <= code <= 0xDCFF:
        return f"the byte {code - 0xDC00:#x} is not UTF-8, though the rest is. Retype that character."
    return f"\\u{code:x} is half of a character. Complete or remove it."


def _open_seekable(path: str | Path) -> IO[bytes]:
    if str(path) == "-":
        return _spooled(sys.stdin.buffer)
    file = Path(path).open("rb")  # noqa: SIM115 (TextFile closes it)
    if file.seekable():
        return file
    with file:
        return _spooled(file)


def _spooled(pipe: IO[bytes]) -> IO[bytes]:
    copy = tempfile.SpooledTemporaryFile(max_size=8 << 20)  # noqa: SIM115 (TextFile closes it)
    shutil.copyfileobj(pipe, copy)
    return copy
