"""Rows from JSON Lines, a JSON list, an object of columns, or SQuAD's nested format.

RapidJSON parses, and forgives comments and trailing commas. Nothing more is repaired: a library that does
so closes a row that was cut off, and its half of a passage would be answered as if it were whole.
"""

import itertools
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import rapidjson

from rag_evaluation.files.columns import Columns, plain_name
from rag_evaluation.files.raw_rows import RawRow, RowError
from rag_evaluation.files.text import TextFile, damage
from rag_generator.errors import BadInputError


class _Object(dict[str, Any]):
    """A JSON object that remembers its keys as written, repeats included."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        # pandas writes NaN for a missing value.
        super().__init__((name, None if isinstance(v, Decimal) and v.is_nan() else v) for name, v in pairs)
        self.names = tuple(name for name, _ in pairs)

    def named(self, name: str) -> Any:
        return next((value for key, value in self.items() if plain_name(key) == name), None)


class _Decoder(rapidjson.Decoder):
    def start_object(self) -> Any:
        return []

    def end_object(self, pairs: Any) -> _Object:
        return _Object(pairs)


_decode = _Decoder(
    number_mode=rapidjson.NM_DECIMAL | rapidjson.NM_NAN,  # an answer of 1.50 is not "1.5"
    parse_mode=rapidjson.PM_COMMENTS | rapidjson.PM_TRAILING_COMMAS,
)


def significant_lines(file: TextFile) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(file.data_lines(), start=1):
        if line.strip() and not line.lstrip().startswith(("#", "//")):
            yield number, line


def json_rows(file: TextFile, columns: Columns) -> Iterator[RawRow]:
    if _is_one_value_a_line(file):
        for number, line in significant_lines(file):
            try:
                values = _parse(line.rstrip())
            except RowError as error:
                yield RawRow(f"line {number}", problem=str(error))
                continue
            yield from _placed(values, f"line {number}", columns)
        return
    try:
        text = "".join("\n" if line.startswith("#") else line for line in file.data_lines())
        values = _parse(text.replace("\n}\n{", "\n},\n{"), with_line=True)  # jq prints object after object
    except RowError as error:
        raise BadInputError(f"{file.name}: {error}") from None
    yield from _placed(values, "", columns)


def _is_one_value_a_line(file: TextFile) -> bool:
    """Judged by several lines, so that a broken first row does not lose the others."""
    for index, (_, line) in enumerate(itertools.islice(significant_lines(file), 50)):
        if index == 0 and re.match(r'\s*\[\s*(?:[{/#]|$)|(?!.*"question").*[\[{]\s*$', line):
            return False
        if line.lstrip().startswith("{") if index == 0 else line.startswith("{"):
            try:
                return bool(_parse(line))
            except RowError:
                pass
    return False


def _parse(text: str, with_line: bool = False) -> list[Any]:
    """The values in `text`, which commas separate."""
    if cause := damage(text):
        raise RowError(cause)
    try:
        return list(_decode(f"[{text}\n]"))
    except (ValueError, RecursionError) as error:
        offset, _, reason = str(error).removeprefix("Parse error at offset ").partition(": ")
        lines = text.encode()[: int(offset) - 1].decode(errors="ignore").split("\n")
        place = f"line {len(lines)}, " * with_line + f"column {len(lines[-1]) + 1}"
        raise RowError(f"it is not valid JSON at {place} ({reason.rstrip('.')}); correct it there.") from None


def _placed(values: list[Any], line: str, columns: Columns) -> Iterator[RawRow]:
    rows = [row for value in values for row in _rows(value, columns)]
    for number, row in enumerate(rows, start=1):
        place = line if line and len(rows) == 1 else f"{line}, item {number}".removeprefix(", ")
        if isinstance(row, _Object):
            yield RawRow(place, row.names, [row[name] for name in row.names])
        else:
            yield RawRow(place, problem='it is not an object; write {"question": ..., "context": ...}.')


def _rows(value: Any, columns: Columns, depth: int = 0) -> list[Any]:
    """The rows inside lists and wrappers, such as SQuAD's data -> paragraphs -> qas."""

    def has(field: str, row: Any) -> bool:
        return isinstance(row, _Object) and field in columns.fields_among(row.names)

    if isinstance(value, list) and depth == 0:
        return [row for item in value for row in _rows(item, columns, 1)]
    if depth > 8 or not isinstance(value, _Object):
        return [value]
    if value.names == ("header",) and isinstance(value["header"], _Object):  # MRQA's first line
        return []
    if has("question", value) and not _holds_objects(value.named("questions")):
        return _transposed(value, columns) or [value]
    nested = [items for items in value.values() if _holds_objects(items)]
    if len(nested) != 1 and value.named("qas") is None:
        return [value]
    items = value.named("qas") if isinstance(value.named("qas"), list) else nested[0] if nested else [None]
    rows = [row for item in items for row in _rows(item, columns, depth + 1)]
    if rows and not any(has("question", row) for row in rows):
        return [value]  # a row that lacks its question, whose list holds passages or answers
    if (context := value.named("context")) is None:
        return rows
    return [
        _Object([*((name, row[name]) for name in row.names), ("context", context)])
        if isinstance(row, _Object) and not has("context", row)
        else row
        for row in rows
    ]


def _holds_objects(items: Any) -> bool:
    return isinstance(items, list) and any(isinstance(item, _Object) for item in items)


def _transposed(table: _Object, columns: Columns) -> list[_Object]:
    """The rows of a data set's to_dict(), whose columns are lists, or of pandas' to_json(). Else none."""
    lists = {name: list(v.values()) if isinstance(v, dict) else v for name, v in table.items()}
    if not all(isinstance(items, list) for items in lists.values()) or len(set(map(len, lists.values()))) > 1:
        return []
    questions = next(items for name, items in lists.items() if "question" in columns.fields_among([name]))
    if not all(isinstance(question, str | None) for question in questions):
        return []
    return [_Object(list(zip(lists, values, strict=True))) for values in zip(*lists.values(), strict=True)]
