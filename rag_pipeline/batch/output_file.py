"""The output file of `ask --input`, which a later run can take up where this one stopped.

Beside it, `.NAME.resume` holds a digest of each row's question, context and options, so that a saved
answer is kept only for the very request that it answered.
"""

import contextlib
import fcntl
import hashlib
import itertools
import json
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

from evaluation.questions import BadRow, Question
from generator.errors import BadInputError
from rag_pipeline.batch.formats import Result, format_for

_FORMAT_LINE = b"rag-pipeline resume 1\n"
_DIGEST_LINE = 33  # bytes


@dataclass(frozen=True, slots=True)
class _Saved:
    result: Result
    size: int  # in the file
    digest: bytes | None  # None where the output came without its .resume file


class OutputFile:
    """Use: enter, `check` the rows, then call `write` once for each of them, in order."""

    def __init__(self, path: Path, options: Mapping[str, Any], overwrite: bool) -> None:
        self.path = path
        self._options = options
        self._overwrite = overwrite
        self._format = format_for(path)
        self._files = contextlib.ExitStack()
        self._rows = 0
        self._rows_in_place = 0
        self._bytes_in_place = len(self._format.opening)
        self._is_writing = False

    def __enter__(self) -> Self:
        with self._reporting(), contextlib.ExitStack() as files:
            self._file = files.enter_context(self.path.open("a+b", buffering=0))
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise BadInputError(
                    f"Another run is writing {self.path}; wait, or name another file."
                ) from None
            resume = self.path.with_name(f".{self.path.name}.resume")
            self._digests = files.enter_context(resume.open("a+b", buffering=0))
            # Copies, because the saved rows after one that is asked again are read while they are rewritten.
            self._earlier, self._earlier_digests = (
                files.enter_context(self._copy(file)) for file in (self._file, self._digests)
            )
            self._files = files.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._files.close()

    def check(self, rows: Iterable[Question | BadRow], bundle_id: Callable[[], str]) -> int:
        """How many saved answers hold. Refuses a file of anything else, which writing would destroy."""
        kept, remaining = 0, iter(rows)
        for number, saved in enumerate(self._saved(), start=1):
            row = next(remaining, None)
            failed = "error" in saved.result
            if row is None or (str(saved.result["id"]) != str(row.id) and not failed):
                raise self._refusal(
                    f"its row {number}, with the id {saved.result['id']!r}, is not the input's"
                )
            if not failed and saved.result["bundle_id"] != bundle_id():
                raise self._refusal(f"its answers are from the bundle {saved.result['bundle_id']}")
            if self._holds(saved, row):
                kept += 1
                if kept == number and saved.digest is not None:
                    self._rows_in_place, self._bytes_in_place = number, self._bytes_in_place + saved.size
        return kept

    def with_saved(
        self, rows: Iterable[Question | BadRow]
    ) -> Iterator[tuple[Question | BadRow, Result | None]]:
        """Each row, with its saved answer where that still holds."""
        for row, saved in zip(rows, itertools.chain(self._saved(), itertools.repeat(None)), strict=False):
            yield row, saved.result if saved is not None and self._holds(saved, row) else None

    def write(self, row: Question | BadRow, result: Result) -> None:
        self._rows += 1
        if self._rows > self._rows_in_place:
            self._append(self._format.encode(result, is_first=self._rows == 1), self._digest(row))

    def finish(self) -> None:
        self._append(self._format.closing, b"")

    def _append(self, data: bytes, digest: bytes) -> None:
        with self._reporting():
            if not self._is_writing:
                self._cut(self._file, self._format.opening, self._bytes_in_place)
                self._cut(self._digests, _FORMAT_LINE, len(_FORMAT_LINE) + self._rows_in_place * _DIGEST_LINE)
                self._is_writing = True
            _write_all(self._digests, digest)  # first, so that no row is ever without its digest
            _write_all(self._file, data)

    def _cut(self, file: IO[bytes], opening: bytes, size: int) -> None:
        file.truncate(size if self._rows_in_place else 0)
        _write_all(file, b"" if self._rows_in_place else opening)

    def _saved(self) -> Iterator[_Saved]:
        self._earlier.seek(0)
        self._earlier_digests.seek(0)
        if not self._format.opening.startswith(self._earlier.read(len(self._format.opening))):
            raise self._refusal("it does not start as this command's output does")
        has_digests = self._earlier_digests.readline() == _FORMAT_LINE
        rows = 0
        for rows, data in enumerate(self._format.split(self._earlier), start=1):
            try:
                result = self._format.decode(data)
                if "id" not in result or not (
                    "error" in result or {"text_output", "bundle_id"} <= set(result)
                ):
                    raise ValueError
            except (ValueError, TypeError, RecursionError):
                raise self._refusal(f"its row {rows} is not an answer") from None
            yield _Saved(result, len(data), self._earlier_digests.readline() if has_digests else None)
        if not rows and not has_digests and self._earlier.tell() > len(self._format.opening):
            raise self._refusal("it holds no answer")

    def _holds(self, saved: _Saved, row: Question | BadRow) -> bool:
        return (
            "error" not in saved.result
            and isinstance(row, Question)
            and saved.digest in (None, self._digest(row))
        )

    def _digest(self, row: Question | BadRow) -> bytes:
        request = [row.question, row.context, self._options] if isinstance(row, Question) else None
        return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()[:32].encode() + b"\n"

    @contextlib.contextmanager
    def _copy(self, file: IO[bytes]) -> Iterator[IO[bytes]]:
        with tempfile.SpooledTemporaryFile(max_size=1 << 20, dir=str(self.path.parent)) as copy:
            if not self._overwrite:
                file.seek(0)
                shutil.copyfileobj(file, copy)
            yield copy

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise BadInputError(
                f"Cannot write {self.path}: {error.strerror}. Put that right, or name another file."
            ) from None

    def _refusal(self, reason: str) -> BadInputError:
        return BadInputError(
            f"{self.path} exists and cannot be resumed: {reason}. Name another --output, or pass --overwrite."
        )


def _write_all(file: IO[bytes], data: bytes) -> None:
    while data:  # an unbuffered write may be partial
        data = data[file.write(data) :]
