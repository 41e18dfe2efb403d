"""The options of every command that reads a file of questions."""

from pathlib import Path
from typing import Annotated

import typer

from rag_evaluation.files.columns import Columns
from rag_evaluation.questions import Question, ReadOptions, read_questions

EncodingOption = Annotated[
    str | None,
    typer.Option(
        "--encoding",
        metavar="NAME",
        help="Such as cp1250. By default it is detected.",
    ),
]
ColumnOption = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="FIELD=NAME",
        help="The column for a field, such as question, context, titles, answers or kind. May be repeated.",
    ),
]


def read_options(encoding: str | None, columns: list[str] | None) -> ReadOptions:
    return ReadOptions(encoding, Columns.parse(columns or ()))


def read_question_file(path: str | Path, encoding: str | None, columns: list[str] | None) -> list[Question]:
    """Says on stderr which columns were used. The first bad row is an error."""
    return read_questions(path, read_options(encoding, columns))
