"""`rag-pipeline eval`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from rag_evaluation import wording
from rag_evaluation.judged import Judged, judge
from rag_evaluation.questions import Question
from rag_evaluation.report import Evaluation
from rag_evaluation.report import evaluate as evaluate_rows
from rag_generator.errors import BadInputError, UnavailableError
from rag_pipeline.batch.answering import answer_in_order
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
from rag_pipeline.client.client import DEFAULT_TIMEOUT
from rag_pipeline.rollout.slot import Slot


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

    An answer is right at a token F1 of 0.5 or more. A row whose answers are [] is unanswerable.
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
        slot = Slot("The server", client.transport, secrets_in(url, header) if url else [])
        report = _measure(slot, questions, target, concurrency)
    if as_json:
        print(report.to_json())
        if target is not None or report.at_contract is None:
            progress.note(wording.conclusion(report))
    else:
        _print(report)
    if html is not None:
        from rag_pipeline.pages.evaluation import render_page  # Matplotlib is slow to import

        write_page(html, render_page(report))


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
    if bare := sum(question.context is None for question in labelled):
        progress.note(f"{file}: {bare} rows have no context, so the model answers them from memory.")
    return labelled


def _measure(slot: Slot, questions: Sequence[Question], target: float | None, concurrency: int) -> Evaluation:
    described = slot.probe()
    # With nothing withheld, every threshold can be predicted.
    options = {"min_confidence": 0.0} if slot.gives_confidence() else {}
    if target is not None and not options:
        raise BadInputError(wording.NO_CONFIDENCE)

    def ask(question: Question) -> Judged:
        answer = slot.answer(question, options)
        if answer.bundle_id != described.manifest.bundle_id:
            raise UnavailableError(
                f"Two bundles answer at {slot.url}: {described.manifest.bundle_id[:12]} and "
                f"{answer.bundle_id[:12]}. Name one replica, or wait until the rollout is over."
            )
        return judge(question, answer)

    answered = answer_in_order(((question, None) for question in questions), ask, concurrency)
    rows = [row for _, row in progress.track(answered, "Answering", len(questions))]
    return evaluate_rows(rows, described.min_confidence, target)


def _print(report: Evaluation) -> None:
    console = report_console()
    console.print(plain_text(f"Bundle {report.bundle_id[:12]}, on {report.questions} questions"), end="\n\n")
    print_table(console, wording.MEASURE_HEADS, wording.measures(report))
    print_table(console, wording.PREDICTION_HEADS, wording.predictions(report))
    console.print(wording.conclusion(report), soft_wrap=True)
