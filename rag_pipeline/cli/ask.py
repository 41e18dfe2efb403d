"""`rag-pipeline ask`."""

from pathlib import Path
from typing import Annotated

import typer

from rag_generator.errors import BadInputError
from rag_pipeline.cli.ask_file import FileJob, ask_file
from rag_pipeline.cli.ask_one import ask_one
from rag_pipeline.cli.connection import CacertOption, HeaderOption
from rag_pipeline.cli.local_server import (
    RepositoryOption,
    ThreadsOption,
    TritonserverOption,
    UrlOption,
    chosen_server,
)
from rag_pipeline.cli.numbers import parse_share
from rag_pipeline.cli.question_files import ColumnOption, EncodingOption, read_options
from rag_pipeline.cli.signals import raise_on_signals
from rag_pipeline.client import Options
from rag_pipeline.client.client import DEFAULT_TIMEOUT

_FILE = "A file of questions"


def ask(
    question: Annotated[
        str | None,
        typer.Argument(
            metavar="QUESTION",
            help="With no --context, the index answers it. With no index, it is the whole prompt.",
        ),
    ] = None,
    context: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="PATH",
            help="A folder, or a Markdown, text, HTML, PDF or Word file, to answer from. "
            "- is standard input. May be repeated.",
        ),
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
    url: UrlOption = None,
    header: HeaderOption = None,
    cacert: CacertOption = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="For each answer.")] = DEFAULT_TIMEOUT,
    repository: RepositoryOption = None,
    tritonserver: TritonserverOption = None,
    threads: ThreadsOption = None,
    max_tokens: Annotated[int | None, typer.Option(metavar="N", help="The most tokens to write.")] = None,
    beam_width: Annotated[int | None, typer.Option(metavar="N", help="Candidates to search.")] = None,
    min_confidence: Annotated[
        str | None,
        typer.Option(
            metavar="SHARE", help="Withhold an answer that is less sure, from 0 to 1. `eval` helps to choose."
        ),
    ] = None,
) -> None:
    """Answer one question from your documents, or a whole file of questions.

    rag-pipeline ask "What is the late fee?" --context examples/documents

    rag-pipeline ask --input questions.csv --output answers.csv

    The answer alone goes to stdout. Its quotation, place and confidence, or why there is none, go to stderr.
    """
    raise_on_signals()
    if (question is None) == (source is None):
        raise BadInputError('Give either a question, as in ask "When?" --context PATH, or --input FILE.')
    for wrong, message in (
        (source and context, "--context is for one question, while each row of --input has its own"),
        (output and not source, "--output goes with --input, while one answer is printed"),
        (column and not source, "--column goes with --input, while a document has no columns"),
    ):
        if wrong:
            raise BadInputError(f"{message}; leave one of them out.")
    options: Options = {}
    if max_tokens is not None:
        options["max_tokens"] = max_tokens
    if beam_width is not None:
        options["beam_width"] = beam_width
    if min_confidence is not None:
        options["min_confidence"] = parse_share(min_confidence, "--min-confidence")
    connection = chosen_server(
        url,
        headers=header,
        cacert=cacert,
        timeout=timeout,
        repository=repository,
        tritonserver=tritonserver,
        threads=threads,
    )
    if source is not None:
        reading = read_options(encoding, column)
        ask_file(FileJob(source, output, overwrite, concurrency, options, reading), connection)
    else:
        ask_one(question or "", context or [], encoding, as_json, options, connection)
