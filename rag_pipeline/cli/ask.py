"""`rag-pipeline ask`."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from evaluation.files.text import read_passages
from generator.errors import BadInputError
from rag_pipeline.batch.formats import json_line
from rag_pipeline.cli.ask_file import FileJob, ask_file, write_result
from rag_pipeline.cli.connection import CacertOption, HeaderOption, connect
from rag_pipeline.cli.local_server import (
    RepositoryOption,
    ThreadsOption,
    TritonserverOption,
    own_server,
)
from rag_pipeline.cli.progress import note, printable
from rag_pipeline.cli.question_files import ColumnOption, EncodingOption, read_options
from rag_pipeline.cli.signals import raise_on_signals
from rag_pipeline.client import Answer, Client, Options
from rag_pipeline.client.client import DEFAULT_TIMEOUT

_FILE = "A file of questions"

_WHY_NONE = {
    "empty_context": "the passages are empty",
    "unreadable_input": "the model cannot read the script that the text is in",
    "low_score": "the model was too unsure",
    "abstention": "the model found none in the passages",
}


def ask(
    question: Annotated[
        str | None, typer.Argument(metavar="QUESTION", help="With no --context, it is the whole prompt.")
    ] = None,
    context: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A passage to answer from; - is standard input. May be repeated."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every output, as one JSON object.")] = False,
    source: Annotated[
        Path | None,
        typer.Option(
            "--input",
            metavar="FILE",
            help="JSON, CSV, Parquet or a workbook, with question, context and optionally id and answers.",
            rich_help_panel=_FILE,
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help=".jsonl, .json, .csv or .tsv. An interrupted run resumes. By default, JSON Lines on stdout.",
            rich_help_panel=_FILE,
        ),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Start --output afresh.", rich_help_panel=_FILE)
    ] = False,
    concurrency: Annotated[
        int, typer.Option(min=1, max=256, metavar="N", help="Requests at once.", rich_help_panel=_FILE)
    ] = 16,
    encoding: EncodingOption = None,
    column: ColumnOption = None,
    url: Annotated[
        str | None,
        typer.Option(
            "--url", metavar="URL", help="http(s):// or grpc(s)://. Without it, ask starts a server."
        ),
    ] = None,
    header: HeaderOption = None,
    cacert: CacertOption = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="For each answer.")] = DEFAULT_TIMEOUT,
    repository: RepositoryOption = None,
    tritonserver: TritonserverOption = None,
    threads: ThreadsOption = None,
    max_tokens: Annotated[int | None, typer.Option(metavar="N", help="The most tokens to write.")] = None,
    beam_width: Annotated[int | None, typer.Option(metavar="N", help="Candidates to search.")] = None,
) -> None:
    """Answer one question from its passages, or a whole file of questions.

    rag-pipeline ask "When did it open?" --context passage.txt

    rag-pipeline ask --input questions.csv --output answers.csv

    The answer alone goes to stdout. Where it is quoted from, or why there is none, goes to stderr.
    """
    raise_on_signals()
    if (question is None) == (source is None):
        raise BadInputError('Give either a question, as in ask "When?" --context FILE, or --input FILE.')
    for wrong, message in (
        (
            url is not None and (repository or threads),
            "--repository and --threads are not for a server at --url",
        ),
        (source and context, "--context is for one question, while each row of --input has its own"),
        (output and not source, "--output goes with --input, while one answer is printed"),
        (column and not source, "--column goes with --input, while a passage file has no columns"),
    ):
        if wrong:
            raise BadInputError(f"{message}; leave one of them out.")
    options: Options = {}
    if max_tokens is not None:
        options["max_tokens"] = max_tokens
    if beam_width is not None:
        options["beam_width"] = beam_width
    connection = (
        own_server(repository, tritonserver, threads, timeout)
        if url is None
        else connect(url, header, cacert, timeout)
    )
    if source is not None:
        reading = read_options(encoding, column)
        ask_file(FileJob(source, output, overwrite, concurrency, options, reading), connection)
    else:
        _ask_one(question or "", context or [], encoding, as_json, options, connection)


def _ask_one(
    question: str,
    files: Sequence[Path],
    encoding: str | None,
    as_json: bool,
    options: Options,
    connection: contextlib.AbstractContextManager[Client],
) -> None:
    if not question.strip():
        raise BadInputError("The question is empty; write one.")
    passages = read_passages(files, encoding)
    with connection as client:
        answer = client.ask(question, passages or None, **options)
    if as_json:
        write_result(json_line({"id": 1, **dataclasses.asdict(answer)}))
        return
    write_result(printable(answer.text_output) + "\n")
    for remark in _remarks(answer, files, passages):
        note(remark)


def _remarks(answer: Answer, files: Sequence[Path], passages: Sequence[str]) -> Iterator[str]:
    passage, start, _ = answer.source
    if answer.status == "no_answer":
        reason = _WHY_NONE.get(answer.method.removeprefix("beam_fallback:"), "the model wrote none")
        yield f"No answer: {reason} ({answer.method})."
    elif answer.status == "truncated":
        yield "The answer may be cut off; allow more with --max-tokens."
    elif answer.status == "fallback":
        yield "This is a guess: the model wrote no delimiter."
    if 0 <= passage < len(passages):
        line = passages[passage].count("\n", 0, start) + 1
        yield f"Quoted from {files[passage]}, line {line}."
    elif not files:
        yield "No --context was given, so this is from the model's memory."
    elif answer.status != "no_answer":
        yield "These words are not a quotation from the passages."
    if answer.input_truncated:
        yield "The input was longer than the model reads, so part of it was left out."
