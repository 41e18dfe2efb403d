"""The output file of `ask --input`, which a later run can take up where this one stopped.

Beside it, `.NAME.resume` holds a digest of each row's question, context and options, so that a saved
answer is kept only for the very request that it answered.

The file is only ever appended to, or replaced whole. Where a saved row must change, the rows go to
`.NAME.new`. When the run ends, or after a kill when the next one starts, the saved rows that it did not reach
are added to that file, and it takes the output's place. Answers that no longer hold are struck out in the
same way before any row is asked, so that no interruption leaves one on show.
"""

import contextlib
import hashlib
import itertools
import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import filelock

from rag_evaluation.questions import BadRow, Question
from rag_generator.errors import BadInputError
from rag_pipeline.batch.formats import Result, format_for
from rag_pipeline.batch.saved_rows import ForeignFileError, Saved, SavedRows

_STRUCK_OUT = "This row has changed, and has no answer yet; run the same command again."


class OutputFile:
    """Use: enter, `check` the rows, call `write` once for each of them, in order, and `finish`."""

    def __init__(self, path: Path, options: Mapping[str, Any], overwrite: bool) -> None:
        self.path = path
        self._options = options
        self._overwrite = overwrite
        self._files = contextlib.ExitStack()
        self._index_id = ""
        self._rows = self._rows_saved = self._rows_in_place = self._end_in_place = 0

    def __enter__(self) -> Self:
        layout = format_for(self.path)
        with self._reporting(), contextlib.ExitStack() as self._files:
            real, digests = self.path.resolve(), self.path.with_name(f".{self.path.name}.resume")
            self._lock(real.with_name(f".{real.name}.lock"))
            real.open("ab").close()
            self._output = self._writing = SavedRows(real, digests, layout)
            self._new = SavedRows(real.with_name(f".{real.name}.new"), Path(f"{digests}.new"), layout)
            digests.touch()
            for rows in (self._output, self._new):
                self._files.callback(rows.close)
            if self._overwrite or not real.stat().st_size:
                self._new.path.unlink(missing_ok=True)
            self._replace_by_new()
            self._files = self._files.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._files, contextlib.suppress(OSError, ForeignFileError):  # then the next run does it
            self._replace_by_new()

    def check(self, rows: Iterable[Question | BadRow], bundle_id: str, index_id: str = "") -> int:
        """How many saved answers hold. Refuses a file of anything else, which writing would destroy.

        `rows` may be gone through twice.
        """
        self._index_id = index_id
        kept, outdated, remaining = 0, 0, iter(rows)
        with self._reporting():
            for number, saved in enumerate(() if self._overwrite else self._output.read(), start=1):
                row, failed = next(remaining, None), "error" in saved.result
                if row is None or (str(saved.result["id"]) != str(row.id) and not failed):
                    raise ForeignFileError(
                        f"its row {number}, with the id {saved.result['id']!r}, is not the input's"
                    )
                if not failed and saved.result["bundle_id"] != bundle_id:
                    raise ForeignFileError(f"its answers are from the bundle {saved.result['bundle_id']}")
                holds = self._holds(saved, row)
                kept, outdated, self._rows_saved = kept + holds, outdated + (not holds and not failed), number
                if kept == number and saved.can_stay and self._rows_in_place == number - 1:
                    self._rows_in_place, self._end_in_place = number, saved.end
            if self._rows_in_place < self._rows_saved:
                self._writing, self._rows_in_place, self._end_in_place = self._new, 0, 0
            if outdated:
                self._strike_out(rows)
        return kept

    def with_saved(
        self, rows: Iterable[Question | BadRow]
    ) -> Iterator[tuple[Question | BadRow, Result | None]]:
        """Each row, with its saved answer where that still holds."""
        earlier = itertools.islice(self._output.read(), self._rows_saved)
        for saved, row in zip(itertools.chain(earlier, itertools.repeat(None)), rows, strict=False):
            yield row, saved.result if saved is not None and self._holds(saved, row) else None

    def write(self, row: Question | BadRow, result: Result) -> None:
        self._rows += 1
        if self._rows > self._rows_in_place:
            with self._reporting():
                self._opened().append(result, self._digest(row))
                if self._writing is self._new and self._rows == self._rows_saved:
                    self._rows_in_place, self._end_in_place = self._replace_by_new()
                    self._writing = self._output

    def finish(self) -> None:
        with self._reporting():
            self._opened().finish()

    def _strike_out(self, rows: Iterable[Question | BadRow]) -> None:
        for saved, row in zip(self._output.read(), rows, strict=False):
            stays = "error" in saved.result or self._holds(saved, row)
            self._opened().append(
                saved.result if stays else {"id": row.id, "error": _STRUCK_OUT}, saved.digest
            )
        self._replace_by_new()

    def _opened(self) -> SavedRows:
        if self._writing.count is None:
            self._writing.open(self._rows_in_place, self._end_in_place)
            if self._writing is self._new:
                shutil.copymode(self._output.path, self._new.path)
        return self._writing

    def _replace_by_new(self) -> tuple[int, int]:
        """Goes by what is on disk alone, so that it can take up from wherever it was stopped itself.

        Gives the number of rows in the new file and their end, before any saved ones were added.
        """
        count = end = 0
        if self._new.path.exists():
            if self._new.digests.exists():
                for count, saved in enumerate(self._new.read(), start=1):  # noqa: B007
                    end = saved.end
                self._new.open(count, end)
                for saved in itertools.islice(self._output.read(), count, None):
                    self._new.append(saved.result, saved.digest)
                self._new.finish()
                self._new.digests.replace(self._output.digests)
            shutil.copymode(self._output.path, self._new.path)
            self._new.path.replace(self._output.path)
        self._new.digests.unlink(missing_ok=True)
        return count, end

    def _lock(self, path: Path) -> None:
        path.parent.stat()  # or the lock would make the folders of a mistyped path
        try:
            self._files.enter_context(filelock.FileLock(path, blocking=False))
        except filelock.Timeout:
            raise BadInputError(f"Another run is writing {self.path}; wait, or name another file.") from None
        self._files.callback(_remove, path)

    def _holds(self, saved: Saved, row: Question | BadRow) -> bool:
        return (
            "error" not in saved.result
            and isinstance(row, Question)
            and saved.digest in (None, self._digest(row))
            and (row.context is not None or (saved.result.get("index_id") or "") == self._index_id)
        )

    def _digest(self, row: Question | BadRow) -> bytes:
        request = None
        if isinstance(row, Question):
            request = [row.question, row.context, self._options, *([row.titles] if row.titles else ())]
        return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()[:32].encode() + b"\n"

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise BadInputError(
                f"Cannot write {self.path}: {error.strerror}. Put that right, or name another file."
            ) from None
        except ForeignFileError as error:
            raise BadInputError(
                f"{self.path} exists and cannot be resumed: {error}. "
                "Name another --output, or pass --overwrite."
            ) from None


def _remove(lock: Path) -> None:
    with contextlib.suppress(OSError):  # Windows keeps an open file
        lock.unlink()
