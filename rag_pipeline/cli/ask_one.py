"""`rag-pipeline ask QUESTION`."""

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rag_generator.bundle.frozen import Sections, contract_keys
from rag_generator.errors import BadInputError
from rag_generator.request import Answer
from rag_pipeline.batch.formats import json_line
from rag_pipeline.cli.ask_file import write_result
from rag_pipeline.cli.context import Context, read_context
from rag_pipeline.cli.documents import fail_for_problems
from rag_pipeline.cli.progress import note, printable
from rag_pipeline.cli.remarks import remarks
from rag_pipeline.client import Client, Options
from rag_pipeline.client.client import NoTitlesError

if TYPE_CHECKING:
    from rag_pipeline.reader import Reader


def ask_one(
    question: str,
    paths: Sequence[Path],
    encoding: str | None,
    as_json: bool,
    options: Options,
    connection: contextlib.AbstractContextManager["Client | Reader"],
) -> None:
    if not question.strip():
        raise BadInputError("The question is empty; write one.")
    reading = read_context(paths, encoding) if paths else contextlib.nullcontext()
    with reading as context, connection as client:
        contract = _contract_of(client)
        if context:
            answer = _from_context(client, question, context, contract["reading"], options)
        else:
            answer = client.ask(question, **options)
    if as_json:
        write_result(json_line({"id": 1, **dataclasses.asdict(answer)}))
    else:
        write_result(printable(answer.text_output) + "\n")
        had_passages = bool(context or answer.index_id)
        if context and answer.document:
            answer = dataclasses.replace(answer, document=context.path_of(answer.document))
        for remark in remarks(_with_threshold(answer, contract, options, had_passages), had_passages):
            note(remark)
    if context:
        fail_for_problems(context.sources)


def _contract_of(client: "Client | Reader") -> Sections:
    """A bundle leaves out the keys that have their frozen value."""
    stored = client.describe()["contract"]
    return {name: keys | stored.get(name, {}) for name, keys in contract_keys().items()}


def _from_context(
    client: "Client | Reader", question: str, context: Context, reading: Mapping[str, Any], options: Options
) -> Answer:
    passages = context.passages(question, reading["max_windows"])
    if not passages:  # no context at all would have the server search its own index
        answer = dataclasses.replace(client.ask(question, [""], **options), method="nothing_retrieved")
        return context.placed(answer, passages)
    texts = [passage.text for passage in passages]
    # A file's name tells it from the others, for a contract that does not read text just as it is sent.
    has_titles = context.index or (len(passages) > 1 and reading["structure"] == "markdown")
    try:
        answer = client.ask(
            question, texts, titles=[p.title for p in passages] if has_titles else None, **options
        )
    except NoTitlesError:
        note("The server is of an earlier release, so it reads the passages without their headings.")
        answer = client.ask(question, texts, **options)
    return context.placed(answer, passages)


def _with_threshold(answer: Answer, contract: Sections, options: Options, had_passages: bool) -> Answer:
    """A repository that an earlier release wrote lacks these outputs, but its contract tells."""
    if answer.threshold is not None:
        return answer
    return dataclasses.replace(
        answer,
        threshold=options.get("min_confidence", contract["acceptance"]["min_confidence"]),
        calibrated=had_passages and bool(contract["confidence"]["weights"]),
    )
