"""Question files, for asking, comparing, calibrating and scoring alike."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

from evaluation.files.json_records import json_records, significant_lines
from evaluation.files.records import Record, RowError, plain_name
from evaluation.files.table_records import table_records
from evaluation.files.text import TextFile, damage
from generator.errors import BadInputError

# Of SQuAD's answers, and of Haystack's and LangChain's documents.
_TEXT_KEYS = ("text", "content", "pagecontent")


@dataclass(frozen=True, slots=True)
class Question:
    id: str | int  # the file's own, else the row's number from 1
    question: str
    context: tuple[str, ...] | None = None  # None: `question` is the whole prompt
    answers: tuple[str, ...] | None = None  # None: unlabelled. Empty: unanswerable
    place: str = field(default="", compare=False)  # such as "questions.csv, line 7"


@dataclass(frozen=True, slots=True)
class BadRow:
    id: str | int
    message: str  # with the file and the line


def read_questions(path: str | Path, encoding: str | None = None) -> list[Question]:
    """Every row. The first bad one is an error."""
    questions = []
    with TextFile(path, encoding) as file:
        for row in iter_questions(file):
            if isinstance(row, BadRow):
                raise BadInputError(row.message)
            questions.append(row)
    return questions


def iter_questions(file: TextFile) -> Iterator[Question | BadRow]:
    """The rows in order, one in memory at a time unless the file is a single JSON document."""
    number = 0
    for number, record in enumerate(_records(file), start=1):
        place, identity = f"{file.name}, {record.place}", _identity(record.values.get("id"), number)
        try:
            yield _question(record, identity, place)
        except RowError as error:
            yield BadRow(identity, f"{place}: {error}")
    if number == 0:
        raise BadInputError(f"{file.name} holds no questions; add rows with a 'question' and a 'context'.")


def _records(file: TextFile) -> Iterator[Record]:
    """The content decides the format, and the file's name only settles a doubt."""
    _, first = next(significant_lines(file), (0, ""))
    if not any(line.strip() for line in file.data_lines()):
        return iter(())
    looks_like_json = re.match(r'\s*(?:\{|\[\s*(?:[{\[\]"]|$)|/\*)', first)
    named_json = Path(file.name).suffix.lower() in (".json", ".jsonl", ".ndjson")
    has_objects = named_json and any(line.lstrip().startswith(("{", "[")) for line in file.data_lines())
    return json_records(file) if looks_like_json or has_objects else table_records(file)


def _identity(value: Any, number: int) -> str | int:
    if isinstance(value, int) and not isinstance(value, bool):
        return value
    text = "" if value is None else str(value).strip()
    return text.encode("utf-8", "replace").decode() or number


def _question(record: Record, identity: str | int, place: str) -> Question:
    if record.problem is not None:
        raise RowError(record.problem)
    question = record.values.get("question") or ""
    if not isinstance(question, str):
        raise RowError(f"the question is {_kind(question)}; write it as text.")
    if not question.strip():
        raise RowError("the question is empty; write one, or remove the row.")
    context, answers = (_texts(record.values.get(name), name) for name in ("context", "answers"))
    for text in (question, *(context or ()), *(answers or ())):
        if cause := damage(text):
            raise RowError(cause)
    return Question(identity, question.strip(), context, answers, place)


def _texts(value: Any, name: str) -> tuple[str, ...] | None:
    if value is None:
        return None
    texts: list[str] = []
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, dict):
            inner = next((text for key, text in item.items() if plain_name(str(key)) in _TEXT_KEYS), item)
            texts += [_text(text, name) for text in (inner if isinstance(inner, list) else [inner])]
        else:
            texts.append(_text(item, name))
    if name == "context":
        return tuple(texts)  # untouched, since `source` counts passages and characters as the file has them
    return tuple(filter(None, map(str.strip, texts))) or (None if texts else ())


def _text(value: Any, name: str) -> str:
    if isinstance(value, str | None):
        return value or ""
    if name == "answers" and isinstance(value, int | float | Decimal):
        return str(value)
    raise RowError(f"{name} holds {_kind(value)}; write text, or a list of texts.")


def _kind(value: Any) -> str:
    if isinstance(value, dict):
        return "an object with no 'text'"
    return "a list" if isinstance(value, list) else repr(value)[:40]
