"""`rag-pipeline compare`."""

from pathlib import Path
from typing import Annotated

import typer

from evaluation.questions import read_questions
from generator.errors import BadInputError
from rag_pipeline.cli import progress
from rag_pipeline.cli.connection import CacertOption, HeaderOption
from rag_pipeline.cli.rollout_tables import print_comparison
from rag_pipeline.cli.slots import DEFAULT_TIMEOUT, JsonOption, open_slot, parse_share
from rag_pipeline.rollout.compare import DEFAULT_CONCURRENCY, CompareOptions
from rag_pipeline.rollout.compare import compare as compare_slots
from rag_pipeline.rollout.matrix import DEFAULT_SAMPLE
from rag_pipeline.rollout.page import render_page

_SAME_BITS = "same-bits"  # a word for the default, since a rollout's argument cannot be left out


def compare(
    blue_url: Annotated[str, typer.Argument(help="The slot that has the traffic.")],
    green_url: Annotated[str, typer.Argument(help="The slot that is to get it.")],
    input_file: Annotated[
        Path | None, typer.Option("--input", metavar="FILE", help="Questions, in place of the golden ones.")
    ] = None,
    min_agreement: Annotated[
        str,
        typer.Option(
            metavar="SHARE", help="For a deliberate upgrade: pass if this share of answers stays the same."
        ),
    ] = _SAME_BITS,
    as_json: JsonOption = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the report as one page.")
    ] = None,
    sample: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many questions also get sampling, beams and streams.")
    ] = DEFAULT_SAMPLE,
    concurrency: Annotated[
        int, typer.Option(min=1, max=256, metavar="N", help="Requests in flight to each slot, under load.")
    ] = DEFAULT_CONCURRENCY,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="For each request.")] = DEFAULT_TIMEOUT,
    header: HeaderOption = None,
    cacert: CacertOption = None,
) -> None:
    """Say whether two live servers differ, and why.

    Exit status: 0 traffic may move, 1 they differ or one is broken, 2 bad usage or input, 3 could not tell.
    """
    least = None if min_agreement == _SAME_BITS else parse_share(min_agreement, "--min-agreement")
    questions = None if input_file is None else read_questions(input_file)
    options = CompareOptions(questions, least, sample, concurrency)
    with (
        open_slot("blue", blue_url, header, cacert, timeout) as blue,
        open_slot("green", green_url, header, cacert, timeout) as green,
    ):
        if html is not None:
            if input_file is not None and html.exists() and input_file.exists() and html.samefile(input_file):
                raise BadInputError(f"--html names the question file {input_file}; choose another name.")
            _write_page(html, "")  # a bad path fails before the run, and an earlier pass cannot outlive it
        report = compare_slots(blue, green, options, progress.bar)
    if as_json:
        print(report.to_json())
        if report.exit_status:
            progress.note(f"rag-pipeline: {report.summary}")
    else:
        print_comparison(report)
    if html is not None:
        _write_page(html, render_page(report))
    raise typer.Exit(report.exit_status)


def _write_page(path: Path, page: str) -> None:
    try:
        path.write_text(page, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise BadInputError(f"Cannot write {path} ({error.strerror}); give --html another path.") from None
