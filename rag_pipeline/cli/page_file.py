"""The file that --html names."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from rag_generator.errors import BadInputError

HtmlOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the report as one page.")]


def check_page(path: Path, question_files: Iterable[Path]) -> None:
    """Call before the run, so that a bad path fails at once. An earlier page is left as it is."""
    with _draft_of(path) as draft:
        for file in question_files:
            if path.exists() and file.exists() and path.samefile(file):
                raise BadInputError(f"--html names the question file {file}; choose another name.")
        if path.is_dir() or (path.exists() and not os.access(path, os.W_OK)):
            raise BadInputError(
                f"Cannot write {path} (it is a folder, or read-only); give --html another path."
            )
        if draft:
            draft.touch()


def write_page(path: Path, page: str) -> None:
    """An earlier page gives way only to the whole of this one."""
    with _draft_of(path) as draft:
        (draft or path).write_text(page, encoding="utf-8", errors="backslashreplace")
        if draft:
            if path.exists():
                shutil.copymode(path, draft)
            draft.replace(path.resolve())


@contextlib.contextmanager
def _draft_of(path: Path) -> Iterator[Path | None]:
    """A name beside the page. None for a pipe or a device, such as /dev/stdout, which is written to."""
    try:
        if path.exists() and not path.is_file():
            yield None
            return
        draft = path.resolve().with_name(f".page-{os.getpid()}.new")
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise BadInputError(f"Cannot write {path} ({error.strerror}); give --html another path.") from None
