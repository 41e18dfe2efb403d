"""`rag-pipeline ask --input`."""

import contextlib
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rag_evaluation.questions import QuestionFile, ReadOptions
from rag_generator.errors import BadInputError
from rag_pipeline.batch.answering import Row, Tally, answer_in_order, answer_row
from rag_pipeline.batch.formats import Result, json_line
from rag_pipeline.cli.progress import note, track
from rag_pipeline.client import Client, Options

if TYPE_CHECKING:
    from rag_pipeline.reader import Reader

_FAILURES_SHOWN = 20


@dataclass(frozen=True, slots=True)
class FileJob:
    source: Path
    output: Path | None
    overwrite: bool
    concurrency: int
    options: Options
    reading: ReadOptions


def ask_file(job: FileJob, connection: contextlib.AbstractContextManager["Client | Reader"]) -> None:
    """The files are opened first, so that a fault in them costs no server's start."""
    with contextlib.ExitStack() as stack:
        source = stack.enter_context(QuestionFile(job.source, job.reading))
        total, output = source.count, None
        if job.output is not None and str(job.output) not in ("-", "/dev/stdout"):
            from rag_pipeline.batch.output_file import OutputFile

            _check_output(job.source, job.output)
            output = stack.enter_context(OutputFile(job.output, job.options, job.overwrite))
        client = stack.enter_context(connection)
        if job.options:
            client.ask("Are these options valid?", [], **job.options)  # one error, not one for every row
        described = client.describe()
        index_id = (described.get("index") or {}).get("index_id", "")
        source.searches = bool(index_id)
        rows: Iterable[tuple[Row, Result | None]] = ((row, None) for row in source)
        if output is not None:
            if kept := output.check(source, described["manifest"]["bundle_id"], index_id):
                note(f"Resuming: {kept} of {total} answers are already in {output.path}.")
            rows = output.with_saved(source)
        tally = Tally()
        with _noting_interruption(job.output if output else None):
            results = answer_in_order(rows, lambda row: answer_row(client, row, job.options), job.concurrency)
            for row, result in track(results, "Answering", total):
                tally.add(row, result)
                if "error" in result and tally.failed <= _FAILURES_SHOWN:
                    note(result["error"])
                if output is None:
                    write_result(json_line(result))
                else:
                    output.write(row, result)
        if output is not None:
            output.finish()
    note(tally.summary())
    if tally.failed:
        raise BadInputError(f'{tally.failed} of {total} rows failed; each has an "error" in the output.')


def write_result(text: str) -> None:
    """To stdout as UTF-8, whatever the locale."""
    if sys.stdout is None:
        raise BadInputError("Standard output is closed, so the answers have nowhere to go; leave it open.")
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


def _check_output(source: Path, output: Path) -> None:
    with contextlib.suppress(OSError):  # opening it will say what is wrong
        if output.exists() and not output.is_file():
            raise BadInputError(f"--output {output} is not a plain file; name one, or leave the option out.")
        if output.samefile(source):
            raise BadInputError(f"--output {output} is the input file; name another.")


@contextlib.contextmanager
def _noting_interruption(output: Path | None) -> Iterator[None]:
    try:
        yield
    except BaseException:
        if output is not None:
            note(f"The answers so far are in {output}; run the same command again to go on.")
        raise
