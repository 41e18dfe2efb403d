"""Question files, for asking, comparing, calibrating and scoring alike."""

import contextlib
import functools
import logging
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, Self

from rag_evaluation.files import fields
from rag_evaluation.files.binary_rows import ARROW_MARKS, WORKBOOK_MARKS, Workbook, arrow_rows
from rag_evaluation.files.columns import AmbiguityError, Columns, Located, is_truth, listed, plain_name
from rag_evaluation.files.json_rows import json_rows, significant_lines
from rag_evaluation.files.opening import name_of, open_bytes
from rag_evaluation.files.raw_rows import RawRow, RowError
from rag_evaluation.files.stray_passages import StrayPassages
from rag_evaluation.files.table_rows import table_rows
from rag_evaluation.files.text import TextFile, damage
from rag_generator.errors import BadInputError


@dataclass(frozen=True, slots=True)
class Question:
    id: str | int  # the file's own, else the row's number from 1
    question: str
    context: tuple[str, ...] | None = None  # None: it goes to the index, or is the whole prompt
    answers: tuple[str, ...] | None = None  # None: unlabelled. Empty: unanswerable
    place: str = field(default="", compare=False)  # such as "questions.csv, line 7"
    # The indices in `context` of the passages that hold the answer. None: the file does not say.
    gold: tuple[int, ...] | None = field(default=None, compare=False)
    titles: tuple[str, ...] | None = None  # one for each passage
    answer_items: tuple[str, ...] | None = None  # where the answer is a list, which needs them all
    kind: str | None = None  # the file's own word, such as "table" or "long"
    document: str | None = None  # the file that answers, for questions that are asked of an index
    evidence: tuple[str, ...] | None = None  # sentences that support a long answer
    # The row left its file's column of passages empty, and `context` is ().
    omits_context: bool = field(default=False, compare=False)

    def for_index(self) -> Self:
        """As a repository with an index is asked it: a row that brings no passages searches for them."""
        return replace(self, context=None) if self.omits_context else self

    @property
    def is_unanswerable(self) -> bool:
        return self.answers == ()


@dataclass(frozen=True, slots=True)
class BadRow:
    id: str | int
    message: str  # with the file and the line


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """--encoding and --column."""

    encoding: str | None = None
    columns: Columns = field(default_factory=Columns)


def read_questions(path: str | Path, options: ReadOptions | None = None) -> list[Question]:
    """Every row. The first bad one is an error."""
    questions = []
    with QuestionFile(path, options) as file:
        for row in file:
            if isinstance(row, BadRow):
                raise BadInputError(row.message)
            questions.append(row)
    return questions


class QuestionFile:
    """Rows that can be gone through again and again, one pass at a time.

    Opening it counts them, settles which columns are used, and logs that.
    """

    def __init__(self, path: str | Path, options: ReadOptions | None = None) -> None:
        options = options or ReadOptions()
        self.name, self._columns = name_of(path), options.columns
        self.searches = False  # set where the rows go to a repository with an index
        self._has_replies = self._has_passages = False
        with contextlib.ExitStack() as stack:
            self._raw_rows = _reader(stack.enter_context(open_bytes(path)), path, options, stack)
            self.count = self._survey()
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def __iter__(self) -> Iterator[Question | BadRow]:
        for number, raw in enumerate(self._raw_rows(), start=1):
            place, identity = f"{self.name}, {raw.place}", _identity(raw, {}, number)
            try:
                if raw.problem is not None and not raw.names:
                    raise RowError(raw.problem)
                located = self._locate(raw.names)
                identity = _identity(raw, located, number)
                question = _question(raw, located, identity, place)
                if question.context is None and self._has_passages and not self.searches:
                    question = replace(question, context=(), omits_context=True)
                yield replace(question, titles=None) if ("titles", "") in self._columns.chosen else question
            except RowError as error:
                yield BadRow(identity, f"{place}: {error}")

    def _locate(self, names: tuple[str, ...]) -> Located:
        located = self._columns.locate(names)
        if self._has_replies and [plain_name(names[n]) for n in located.get("answers", ())] == ["answer"]:
            return {**located, "answers": []}  # a row that lacks its ground truth is unlabelled
        return located

    def _survey(self) -> int:
        count = 0
        layouts: dict[tuple[str, ...], str] = {}  # each JSON object may have its own keys
        strays = StrayPassages()
        for raw in self._raw_rows():
            count += 1
            layouts.setdefault(raw.names, raw.place)
            with contextlib.suppress(RowError, AmbiguityError):  # told later
                if raw.problem is None and not self._has_passages:
                    located = self._columns.locate(raw.names)
                    self._has_passages = any(raw.values[n] is not None for n in located.get("context", ()))
                    strays.add(raw, located)
        if count == 0:
            raise BadInputError(
                f"{self.name} holds no questions; add rows with a 'question' and a 'context'."
            )
        every = list(dict.fromkeys(name for names in layouts for name in names if name))
        self._columns.check_used(every, self.name)
        if not self._has_passages and "context" not in dict(self._columns.chosen):
            found = tuple(("context", name) for name in strays.columns(self.name))
            self._columns, self._has_passages = Columns(self._columns.chosen + found), bool(found)
        self._has_replies = "answers" not in dict(self._columns.chosen) and any(
            "answer" in map(plain_name, names) and any(map(is_truth, names)) for names in layouts
        )
        used: dict[str, dict[str, None]] = {}
        for names, place in layouts.items():
            try:
                for name, positions in self._locate(names).items():
                    used.setdefault(name, {}).update((names[n], None) for n in positions)
            except AmbiguityError as error:
                raise BadInputError(f"{self.name}, {place}: {error}") from None
            except RowError:
                pass  # told with its row
        if used:
            logging.getLogger(__name__).info("%s: %s", self.name, _describe(used, every))
        return count


def _describe(used: dict[str, dict[str, None]], every: list[str]) -> str:
    parts = [
        f"{name} from {listed(list(used[name]))}" if used.get(name) else f"no {name}"
        for name in dict.fromkeys(("question", "context", "answers", *used))
    ]
    unused = [name for name in every if not any(name in names for names in used.values())]
    return f"{'; '.join(parts)}." + f" Not used: {listed(unused)}." * bool(unused)


def _reader(
    file: IO[bytes], path: str | Path, options: ReadOptions, stack: contextlib.ExitStack
) -> Callable[[], Iterator[RawRow]]:
    """The content decides the format, and the file's name only settles a doubt."""
    head = file.read(8)
    file.seek(0)
    if head.startswith(ARROW_MARKS):
        return functools.partial(arrow_rows, file, name_of(path))
    if head.startswith(WORKBOOK_MARKS):
        return Workbook(file, name_of(path), options.columns).rows
    text = stack.enter_context(TextFile(path, options.encoding, opened=file))
    if not any(line.strip() for line in text.data_lines()):
        return lambda: iter(())
    _, first = next(significant_lines(text), (0, ""))
    looks_like_json = re.match(r'\s*(?:\{|\[\s*(?:[{\[\]"]|$)|/\*)', first)
    named_json = re.search(r"(?i)\.(?:json|jsonl|ndjson)(?:\.gz)?$", text.name)
    has_objects = named_json and any(line.lstrip().startswith(("{", "[")) for line in text.data_lines())
    return functools.partial(
        json_rows if looks_like_json or has_objects else table_rows, text, options.columns
    )


def _identity(raw: RawRow, located: Located, number: int) -> str | int:
    positions = located.get("id") or (
        [] if located else [n for n, name in enumerate(raw.names) if name == "id"]
    )
    value: Any = raw.values[positions[0]] if positions else None
    if isinstance(value, int) and not isinstance(value, bool):
        return value
    text = "" if value is None else str(value).strip()
    return text.encode("utf-8", "replace").decode() or number


def _question(raw: RawRow, located: Located, identity: str | int, place: str) -> Question:
    if raw.problem is not None:
        raise RowError(raw.problem)
    question = raw.values[located["question"][0]] or ""
    if not isinstance(question, str):
        raise RowError(f"the question is {fields.kind_of(question)}; write it as text.")
    if not question.strip():
        raise RowError("the question is empty; write one, or remove the row.")
    passages, answers = fields.passages(raw, located), fields.answers(raw, located)
    context, titles, gold = (passages.texts, passages.titles, passages.gold) if passages else (None,) * 3
    items, kind, document, evidence = (
        fields.texts(raw, located, name) for name in ("answer_items", "kind", "document", "evidence")
    )
    if answers is None and items:
        answers = ("; ".join(items),)
    for text in (question, *(context or ()), *(titles or ()), *(answers or ())):
        if cause := damage(text):
            raise RowError(cause)
    return Question(
        identity,
        question.strip(),
        context,
        answers,
        place,
        gold,
        titles,
        answer_items=items or None,
        kind=kind[0] if kind else None,
        document=document[0] if document else None,
        evidence=evidence or None,
    )
