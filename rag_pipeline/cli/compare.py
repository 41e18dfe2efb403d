"""`rag-pipeline compare`."""

from pathlib import Path
from typing import Annotated

import typer

from rag_pipeline.cli import progress
from rag_pipeline.cli.connection import CacertOption, HeaderOption
from rag_pipeline.cli.numbers import parse_points, parse_share
from rag_pipeline.cli.page_file import HtmlOption, check_page, write_page
from rag_pipeline.cli.question_files import ColumnOption, EncodingOption, read_question_file
from rag_pipeline.cli.rollout_tables import print_comparison
from rag_pipeline.cli.slots import DEFAULT_TIMEOUT, JsonOption, open_slot
from rag_pipeline.rollout.compare import DEFAULT_CONCURRENCY, CompareOptions
from rag_pipeline.rollout.compare import compare as compare_slots
from rag_pipeline.rollout.matrix import DEFAULT_SAMPLE

# Words for the defaults, since a rollout's argument cannot be left out.
_GOLDEN, _SAME_BITS, _OFF = "golden", "same-bits", "off"


def compare(
    blue_url: Annotated[str, typer.Argument(help="The slot that has the traffic.")],
    green_url: Annotated[str, typer.Argument(help="The slot that is to get it.")],
    input_file: Annotated[
        str, typer.Option("--input", metavar="FILE", help="Questions, in place of the golden ones.")
    ] = _GOLDEN,
    min_agreement: Annotated[
        str,
        typer.Option(
            metavar="SHARE", help="For a deliberate upgrade: pass if this share of answers stays the same."
        ),
    ] = _SAME_BITS,
    max_loss: Annotated[
        str,
        typer.Option(
            "--max-loss",
            "--max-f1-loss",
            metavar="POINTS",
            help="For a new model or documents: pass if the share of right answers to the labelled --input "
            "is shown to fall by no more than this.",
        ),
    ] = _OFF,
    as_json: JsonOption = False,
    html: HtmlOption = None,
    sample: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many questions also get sampling, beams and streams.")
    ] = DEFAULT_SAMPLE,
    concurrency: Annotated[
        int, typer.Option(min=1, max=256, metavar="N", help="Requests in flight to each slot, under load.")
    ] = DEFAULT_CONCURRENCY,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="For each request.")] = DEFAULT_TIMEOUT,
    header: HeaderOption = None,
    cacert: CacertOption = None,
    encoding: EncodingOption = None,
    column: ColumnOption = None,
) -> None:
    """Say whether two live servers differ and why, or whether the new one is good enough.

    Exit status: 0 traffic may move, 1 it may not, 2 bad usage or input, 3 could not tell.
    """
    least = None if min_agreement == _SAME_BITS else parse_share(min_agreement, "--min-agreement")
    most = None if max_loss == _OFF else parse_points(max_loss, "--max-loss")
    files = [] if input_file == _GOLDEN else [Path(input_file)]
    questions = read_question_file(files[0], encoding, column) if files else None
    options = CompareOptions(questions, least, sample, concurrency, most)
    with (
        open_slot("blue", blue_url, header, cacert, timeout) as blue,
        open_slot("green", green_url, header, cacert, timeout) as green,
    ):
        if html is not None:
            check_page(html, files)
        report = compare_slots(blue, green, options, progress.bar)
    if as_json:
        print(report.to_json())
        if report.exit_status:
            progress.note(f"rag-pipeline: {report.summary}")
    else:
        print_comparison(report)
    if html is not None:
        from rag_pipeline.rollout.page import render_page  # Matplotlib is slow to import

        write_page(html, render_page(report))
    raise typer.Exit(report.exit_status)
