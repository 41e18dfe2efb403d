"""`rag-pipeline extract`."""

import dataclasses
import json
import re
import sys
from enum import StrEnum
from typing import Annotated, Any

import typer

import extractor
from rag_evaluation.files.text import TextFile, read_text
from rag_generator.errors import BadInputError, PipelineError
from rag_pipeline.cli.progress import note, printable

_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\"}


class Pick(StrEnum):
    first = "first"
    last = "last"


class FinishReason(StrEnum):
    stop = "stop"
    length = "length"


def extract(
    file: Annotated[str, typer.Argument(help="A model's output. The default, -, is standard input.")] = "-",
    delimiter: Annotated[
        list[str] | None,
        typer.Option(
            "--delimiter",
            "-d",
            metavar="TEXT",
            help="What introduces the answer, such as 'Answer:' or '<a>...</a>'. Repeat it for more. "
            "The default is the common ones.",
        ),
    ] = None,
    stop: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help=r"The text ends here. Repeat it for more. \n is a newline."),
    ] = None,
    pick: Annotated[
        Pick | None, typer.Option(help="Which of several answers counts. The default is last.")
    ] = None,
    require_delimiter: Annotated[
        bool | None,
        typer.Option(help="Without it, a text with no delimiter is the answer. It is on by default."),
    ] = None,
    contract: Annotated[
        str | None,
        typer.Option(
            metavar="FILE_OR_PRESET", help="Start from a bundle's contract: direct, reasoned or a file."
        ),
    ] = None,
    prompt: Annotated[
        str | None, typer.Option(metavar="FILE", help="The prompt, so that an echo of it is skipped.")
    ] = None,
    finish_reason: Annotated[
        FinishReason, typer.Option(help="length says that the text was cut off.")
    ] = FinishReason.stop,
    strict: Annotated[bool, typer.Option("--strict", help="Fail unless the status is ok.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole result as JSON.")] = False,
    lines: Annotated[
        bool,
        typer.Option(
            "--lines",
            help="Read JSON Lines with text and, optionally, id, prompt, finish_reason and delimiters. "
            "Print one result a line.",
        ),
    ] = False,
) -> None:
    """Find the answer in text made by any model. It needs no server and no model.

    Exit status: 0 an answer was printed, 1 there is none, 2 bad usage or input.
    """
    if file == prompt == "-":
        raise BadInputError("The text and --prompt cannot both be standard input; name a file for one.")
    rules = _contract(
        contract,
        delimiters=delimiter or None,
        stop=[re.sub(r"\\([ntr\\])", lambda m: _ESCAPES[m[1]], text) for text in stop] if stop else None,
        pick=pick and pick.value,
        require_delimiter=require_delimiter,
    )
    defaults = {"prompt": prompt and read_text(prompt), "finish_reason": finish_reason.value}
    if lines:
        _extract_lines(file, rules, defaults, strict)
        return
    text = read_text(file)
    try:
        result = extractor.extract(text, rules, defaults["prompt"], finish_reason.value, strict=True)
        complaint = None
    except extractor.RAGExtractorError as error:
        assert error.result
        result, complaint = error.result, str(error)
    failed = result.answer is None or (strict and result.status != "ok")
    if as_json:
        print(_as_json(result))
    elif not failed:
        sys.stdout.buffer.write(printable(f"{result.answer}\n").encode())  # UTF-8 in any locale
    if failed:
        raise PipelineError(complaint)
    if complaint:
        note(complaint)


def _contract(name: str | None, **options: Any) -> extractor.Contract:
    base = extractor.Contract()
    if name is not None:
        from build_engines.inputs import load_contract  # slow to import, and seldom needed

        base = load_contract(name).extraction
    try:
        return dataclasses.replace(
            base, **{key: value for key, value in options.items() if value is not None}
        )
    except extractor.RAGExtractorError as error:
        raise BadInputError(str(error)) from None


def _extract_lines(path: str, contract: extractor.Contract, defaults: dict[str, Any], strict: bool) -> None:
    """A bad row is reported in its place, and the others are still done."""
    rows = bad = not_ok = 0
    with TextFile(path) as file:
        for number, line in enumerate(file.data_lines(), start=1):
            if not line.strip():
                continue
            rows += 1
            row: Any = None
            try:
                row = json.loads(line)
                result = _extract_row(row, contract, defaults)
            except (ValueError, RecursionError) as error:
                bad += 1
                cause = f"not JSON: {error.msg}" if isinstance(error, json.JSONDecodeError) else error
                print(json.dumps({"id": _id(row, number), "error": f"line {number}: {cause}"}))
                continue
            not_ok += result.status != "ok"
            print(_as_json(result, id=_id(row, number)))
    if bad:
        raise BadInputError(f"{bad} of the {rows} rows of {file.name} could not be read; see their `error`.")
    if strict and not_ok:
        raise PipelineError(f"{not_ok} of the {rows} rows have a status other than ok.")


def _extract_row(row: Any, contract: extractor.Contract, defaults: dict[str, Any]) -> extractor.Extraction:
    if not isinstance(row, dict) or row.get("text") is None:
        raise ValueError('write an object with the key "text", a string or a list of candidates.')
    if row.get("delimiters"):
        contract = dataclasses.replace(contract, delimiters=row["delimiters"])
    return extractor.extract(
        row["text"], contract, **{key: row.get(key) or value for key, value in defaults.items()}
    )


def _id(row: Any, line_number: int) -> Any:
    return row.get("id", line_number) if isinstance(row, dict) else line_number


def _as_json(result: extractor.Extraction, **first: Any) -> str:
    fields = dataclasses.asdict(result)
    del fields["token_span"]  # only token ids have one
    return json.dumps(first | fields)
