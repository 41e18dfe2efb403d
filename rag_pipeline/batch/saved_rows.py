"""Answers on disk: a file of rows, and beside it a digest of the request that each row answered."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from rag_pipeline.batch.formats import JsonLines, Result

_FORMAT_LINE = b"rag-pipeline resume 1\n"
_DIGEST_LINE = 33  # bytes
_UNKNOWN, _NO_REQUEST = b"-" * 32 + b"\n", b"0" * 32 + b"\n"


class ForeignFileError(Exception):
    """The file holds something other than answers. The message says how that shows."""


@dataclass(frozen=True, slots=True)
class Saved:
    result: Result
    digest: bytes | None  # None where the rows came without their digests
    end: int  # an offset in the file
    can_stay: bool  # as it is, which takes a digest and today's columns


class SavedRows:
    """Wherever the process is killed, `read` gives every row whose `append` had returned."""

    def __init__(self, path: Path, digests: Path, layout: JsonLines) -> None:
        self.path, self.digests, self._format = path, digests, layout
        self._files = contextlib.ExitStack()
        self.count: int | None = None  # None until it is opened for writing

    def read(self) -> Iterator[Saved]:
        with self.path.open("rb") as file, self.digests.open("a+b") as digests:
            opening = file.readline(4096) if self._format.opening else b""
            if (layout := self._format.starting_with(opening)) is None:
                raise ForeignFileError("it does not start as this command's output does")
            digests.seek(0)
            has_digests = digests.readline() == _FORMAT_LINE
            number, end = 0, len(opening)
            for number, data in enumerate(layout.split(file), start=1):
                try:
                    result = layout.decode(data)
                except (ValueError, TypeError, RecursionError):
                    result = {}
                if not ({"id", "error"} <= set(result) or {"id", "text_output", "bundle_id"} <= set(result)):
                    raise ForeignFileError(f"its row {number} is not an answer")
                end += len(data)
                line = digests.readline() if has_digests else _UNKNOWN
                digest = None if line == _UNKNOWN else line if len(line) == _DIGEST_LINE else _NO_REQUEST
                yield Saved(result, digest, end, digest is not None and layout is self._format)
            if not number and not has_digests and file.tell() > len(opening):
                raise ForeignFileError("it holds no answer")

    def open(self, count: int = 0, end: int = 0) -> None:
        """For appending after the first `count` rows, which end at `end`."""
        self.close()
        # The digests exist before the rows do, and a row is cut off before its digest is.
        self._digests = self._files.enter_context(self.digests.open("ab", buffering=0))
        self._file = self._files.enter_context(self.path.open("ab", buffering=0))
        self._file.truncate(end)
        self._digests.truncate(len(_FORMAT_LINE) + count * _DIGEST_LINE if count else 0)
        if not count:
            _write_all(self._digests, _FORMAT_LINE)
            _write_all(self._file, self._format.opening)
        self.count = count

    def append(self, result: Result, digest: bytes | None) -> None:
        assert self.count is not None
        _write_all(self._digests, digest or _UNKNOWN)  # first, so that no row is ever without its digest
        _write_all(self._file, self._format.encode(result, is_first=not self.count))
        self.count += 1

    def finish(self) -> None:
        _write_all(self._file, self._format.closing)
        for file in (self._digests, self._file):
            os.fsync(file.fileno())
        self.close()

    def close(self) -> None:
        self._files.close()
        self.count = None


def _write_all(file: IO[bytes], data: bytes) -> None:
    while data:  # an unbuffered write may be partial
        data = data[file.write(data) :]
