"""`rag-pipeline ask`."""

import contextlib
import dataclasses
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from evaluation.files.text import read_text
from generator.errors import BadInputError, UnavailableError
from rag_pipeline.batch.formats import json_line
from rag_pipeline.cli.ask_file import FileJob, ask_file, write_result
from rag_pipeline.cli.connection import CacertOption, HeaderOption, connect
from rag_pipeline.cli.local_server import (
    RepositoryOption,
    ThreadsOption,
    TritonserverOption,
    chosen_repository,
)
from rag_pipeline.cli.progress import bar, note, printable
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
            help="JSON Lines, JSON, SQuAD, CSV or TSV, with question, context and optionally id and answers.",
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
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of a file in neither UTF-8, UTF-16 nor Windows-1252.")
    ] = None,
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
    ):
        if wrong:
            raise BadInputError(f"{message}; leave one of them out.")
    options: Options = {}
    if max_tokens is not None:
        options["max_tokens"] = max_tokens
    if beam_width is not None:
        options["beam_width"] = beam_width
    connection = (
        _own_server(repository, tritonserver, threads, timeout)
        if url is None
        else connect(url, header, cacert, timeout)
    )
    if source is not None:
        ask_file(FileJob(source, output, overwrite, concurrency, options, encoding), connection)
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
    passages = [read_text(file, encoding) for file in files]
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


@contextlib.contextmanager
def _own_server(
    repository: Path | None, tritonserver: Path | None, threads: int | None, timeout: float
) -> Iterator[Client]:
    from rag_pipeline.launcher import Server
    from rag_pipeline.launcher.log import warnings_in
    from rag_pipeline.launcher.watch import Watch

    server = Server(chosen_repository(repository, tritonserver), tritonserver=tritonserver, threads=threads)
    faults: list[str] = []

    def end_on_fault() -> None:
        if fault := watch.wait_for_fault():
            faults.append(fault)
            server.process.kill()  # which fails the calls that wait

    with contextlib.ExitStack() as stack:
        with bar("Starting a server"):
            stack.enter_context(server)
        for warning in warnings_in(server.log_text()):
            note(warning)
        watch = stack.enter_context(Watch(server))
        threading.Thread(target=end_on_fault, daemon=True).start()
        try:
            yield stack.enter_context(Client(server.url, timeout=timeout))
        except UnavailableError:
            if faults:
                raise UnavailableError(f"{faults[0]}. Run the command again.") from None
            raise
