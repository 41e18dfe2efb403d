"""`rag-pipeline eval`."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rag_evaluation import wording
from rag_evaluation.judged import Judged
from rag_evaluation.questions import Question
from rag_evaluation.report import Evaluation
from rag_evaluation.report import evaluate as evaluate_rows
from rag_generator.errors import BadInputError, PipelineError
from rag_pipeline.batch.answering import ask_row
from rag_pipeline.batch.judged_run import JudgedRun
from rag_pipeline.cli import progress
from rag_pipeline.cli.connection import CacertOption, HeaderOption
from rag_pipeline.cli.local_server import (
    RepositoryOption,
    ThreadsOption,
    TritonserverOption,
    UrlOption,
    chosen_server,
)
from rag_pipeline.cli.numbers import parse_share
from rag_pipeline.cli.page_file import HtmlOption, check_page, write_page
from rag_pipeline.cli.question_files import ColumnOption, EncodingOption, read_question_file
from rag_pipeline.cli.signals import raise_on_signals
from rag_pipeline.cli.slots import JsonOption, secrets_in
from rag_pipeline.cli.tables import plain_text, print_table, report_console
from rag_pipeline.client.client import DEFAULT_TIMEOUT, Client
from rag_pipeline.rollout.description import Description
from rag_pipeline.rollout.slot import Slot

if TYPE_CHECKING:
    from rag_pipeline.reader import Reader


def evaluate(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Questions with their passages and answers.")
    ],
    url: UrlOption = None,
    repository: RepositoryOption = None,
    target_precision: Annotated[
        str | None,
        typer.Option(
            metavar="SHARE", help="Name the min_confidence at which this share of answers is right."
        ),
    ] = None,
    as_json: JsonOption = False,
    html: HtmlOption = None,
    encoding: EncodingOption = None,
    column: ColumnOption = None,
    concurrency: Annotated[int, typer.Option(min=1, max=256, metavar="N", help="Requests at once.")] = 8,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="For each answer.")] = DEFAULT_TIMEOUT,
    header: HeaderOption = None,
    cacert: CacertOption = None,
    tritonserver: TritonserverOption = None,
    threads: ThreadsOption = None,
) -> None:
    """Judge one bundle on labelled questions, and choose its min_confidence.

    Try: rag-pipeline eval questions.jsonl --repository models --target-precision 0.9 --html eval.html

    A row whose answers are [] is unanswerable. With an index, rows need no passages.
    """
    raise_on_signals()
    connection = chosen_server(
        url,
        headers=header,
        cacert=cacert,
        timeout=timeout,
        repository=repository,
        tritonserver=tritonserver,
        threads=threads,
    )
    target = None if target_precision is None else parse_share(target_precision, "--target-precision")
    questions = [row for file in files for row in _labelled(file, read_question_file(file, encoding, column))]
    if html is not None:
        check_page(html, files)
    with connection as client:
        run = _run_on(client, secrets_in(url, header) if url else [], concurrency)
        if target is not None and not run.options:
            raise BadInputError(wording.NO_CONFIDENCE)
        rows, errors = _answer(run, questions)
    described = run.described
    model = f"{described.model_name} ({described.manifest.precision})"
    report = evaluate_rows(rows, described.min_confidence, target, model, list(map(str, errors)))
    if as_json:
        print(report.to_json())
        for caution in wording.cautions(report):
            progress.note(caution)
        if target is not None or report.at_contract is None:
            progress.note(wording.conclusion(report))
    else:
        _print(report)
    if html is not None:
        from rag_pipeline.pages.evaluation import render_page  # Matplotlib is slow to import

        write_page(html, render_page(report))
    if errors:
        raise max(errors, key=lambda error: error.exit_status)


def _labelled(file: Path, questions: Sequence[Question]) -> list[Question]:
    labelled = [question for question in questions if question.answers is not None]
    if not labelled:
        raise BadInputError(
            f"{file} has no answers to judge by; add an 'answers' column, "
            "or name it with --column answers=NAME."
        )
    if missing := len(questions) - len(labelled):
        progress.note(
            f"{file}: {missing} of {len(questions)} rows have no answers, and are left out. "
            "For a question that the passages do not answer, write []."
        )
    return labelled


def _run_on(client: "Client | Reader", secrets: list[str], concurrency: int) -> JudgedRun:
    """With nothing withheld, every threshold can be predicted."""
    options = {"min_confidence": 0.0}
    if not isinstance(client, Client):
        described = Description.model_validate(client.describe())
        return JudgedRun(functools.partial(ask_row, client), described, options, concurrency)
    slot = Slot("The server", client.transport, secrets)  # whose requests set off no alert
    described = slot.probe()
    return JudgedRun(slot.answer, described, {} if "confidence" in slot.lacks() else options, concurrency)


def _answer(run: JudgedRun, questions: list[Question]) -> tuple[list[Judged], list[PipelineError]]:
    if run.described.index_id:
        questions = [question.for_index() for question in questions]
    elif bare := sum(question.context is None for question in questions):
        progress.note(f"{bare} rows have no context, and there is no index, so each is a whole prompt.")
    run.check(questions)
    results = list(progress.track(run.results(questions), "Answering", len(questions)))
    errors = [result for result in results if isinstance(result, PipelineError)]
    if len(errors) == len(results):
        raise errors[0]
    return [result for result in results if isinstance(result, Judged)], errors


def _print(report: Evaluation) -> None:
    console = report_console()
    console.print(plain_text(f"{wording.subject(report)}: {wording.headline(report)}."), soft_wrap=True)
    console.print(wording.as_served(report), end="\n\nWith nothing withheld:\n", soft_wrap=True)
    print_table(console, wording.MEASURE_HEADS, wording.measures(report))
    print_table(console, wording.KIND_HEADS, wording.kinds(report))
    print_table(console, wording.PREDICTION_HEADS, wording.predictions(report))
    for line in (*wording.cautions(report), wording.conclusion(report)):
        console.print(plain_text(line), soft_wrap=True)
