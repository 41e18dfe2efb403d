"""Text files in any ordinary encoding, with any line ends."""

import io
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Self

from evaluation.files.encoding import detect_encoding
from generator.errors import BadInputError

_FENCE = re.compile(r"\s*```\w*\s*")
_TOML_STRING_OR_SPACE = re.compile(
    r"""(#.*|"{3}(?:\\[\s\S]|[^\\])*?"{3,5}|'{3}[\s\S]*?'{3,5}|"(?:\\.|[^"\\\n])*+"?|'[^'\n]*'?)|[\xa0\u202f]"""
)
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
            # Joined files keep their byte-order marks, exports pad with NUL, and DOS ends with Ctrl-Z.
            yield line.lstrip("\ufeff").replace("\0", "").removesuffix("\x1a")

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


def read_text(path: str | Path) -> str:
    """The whole file, with LF line ends."""
    with TextFile(path) as file:
        return _joined(list(file.lines()), file.name)


def read_toml_text(path: str | Path) -> str:
    """`read_text`, without the fence and the no-break spaces around `=` that pasting from a page leaves."""
    with TextFile(path) as file:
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
        return f"the byte {code - 0xDC00:#x} is not UTF-8, though other text in the file is. Retype it."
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
