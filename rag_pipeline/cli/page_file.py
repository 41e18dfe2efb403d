"""The file that --html names."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from rag_generator.errors import BadInputError

HtmlOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the report as one page.")]


def clear_page(path: Path, question_files: Iterable[Path]) -> None:
    """Call before the run, so that a bad path fails at once and an earlier report cannot outlive it."""
    for file in question_files:
        if path.exists() and file.exists() and path.samefile(file):
            raise BadInputError(f"--html names the question file {file}; choose another name.")
    write_page(path, "")


def write_page(path: Path, page: str) -> None:
    try:
        path.write_text(page, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise BadInputError(f"Cannot write {path} ({error.strerror}); give --html another path.") from None
