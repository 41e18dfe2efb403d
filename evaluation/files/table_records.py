"""Rows from CSV and its kin, whatever the separator and wherever the header."""

import ast
import csv
import itertools
import json
import re
import warnings
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from evaluation.files.records import Record, RowError, known_fields, locate_fields, plain_name
from evaluation.files.text import TextFile
from generator.errors import BadInputError

_SEPARATORS = ",\t;|"
_HEADER_WITHIN = 100  # lines
_MAX_CELL = 64 << 20


@dataclass(frozen=True, slots=True)
class _Header:
    line: int
    separator: str
    names: tuple[str, ...]


def table_records(file: TextFile) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL))
    header = _find_header(file)
    try:
        columns = locate_fields(header.names)
    except RowError as error:
        raise BadInputError(f"{file.name}, line {header.line}: {error}") from None
    lines = itertools.islice(enumerate(file.data_lines(), start=1), header.line, None)
    for number, cells in _rows(lines, header):
        if cells is None:
            problem = (
                'a quote is not closed where its cell ends; close it, and write "" for one inside a cell.'
            )
            yield Record(f"line {number}", problem=problem)
        elif any(cells) and not _repeats(header, cells):
            yield _record(f"line {number}", cells, columns, header)


def _find_header(file: TextFile) -> _Header:
    """The line and separator that name the most fields. A title above it may say "Questions" too."""
    best, best_rank = None, (False, 0, False)
    for number, line in enumerate(itertools.islice(file.data_lines(), _HEADER_WITHIN), start=1):
        for separator in _SEPARATORS if len(line) < 10_000 else "":
            names = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            fields = known_fields(names)
            rank = ("question" in fields, len(fields), "question" in map(plain_name, names))
            if rank > best_rank:
                best, best_rank = _Header(number, separator, tuple(name.strip() for name in names)), rank
    if best is None:
        raise BadInputError(
            f"{file.name} has no header with a 'question' column in its first {_HEADER_WITHIN} lines, and is "
            "not JSON. Start it with a line such as: id,question,context,answers"
        )
    return best


def _rows(lines: Iterator[tuple[int, str]], header: _Header) -> Iterator[tuple[int, list[str] | None]]:
    """Each row's first line and its cells, or None where its quotes make no sense.

    After such a row, reading starts again on the next line, so a stray quote swallows no other row.
    """
    again: deque[tuple[int, str]] = deque()
    taken: list[tuple[int, str]] = []

    def take() -> Iterator[str]:
        while item := again.popleft() if again else next(lines, None):
            taken.append(item)
            yield item[1]

    while True:
        taken.clear()
        try:
            cells = next(csv.reader(take(), delimiter=header.separator, skipinitialspace=True, strict=True))
        except StopIteration:
            return
        except csv.Error:
            again.extendleft(reversed(taken[1:]))
            yield taken[0][0], _loosely_quoted(taken[0][1], header)
            continue
        if len(header.names) == 1 and len(cells) > 1:  # with one column, a comma separates nothing
            cells = [taken[0][1].strip().rstrip(header.separator)]
        yield taken[0][0], [cell.strip() for cell in cells]


def _loosely_quoted(line: str, header: _Header) -> list[str] | None:
    """A line with spaces after its closing quotes, or from a writer that gives quotes no meaning."""
    separator = re.escape(header.separator)
    cell = re.compile(rf' *"((?:[^"]|"")*+)" *(?:{separator}|$)|([^{separator}]*)(?:{separator}|$)')
    matches = list(cell.finditer(line.rstrip("\n")))
    if matches[-1][0] == "" and not line.rstrip("\n").endswith(header.separator):
        matches.pop()
    is_open = any(
        match[2] and match[2].lstrip().startswith('"') and match[2].count('"') % 2 for match in matches
    )
    if len(matches) != len(header.names) or (is_open and header.separator != "\t"):
        return None
    return [(match[2] if match[1] is None else match[1].replace('""', '"')).strip() for match in matches]


def _repeats(header: _Header, cells: list[str]) -> bool:
    """The header again, as where two exports were joined."""
    return [cell.casefold() for cell in cells] == [name.casefold() for name in header.names]


def _record(place: str, cells: list[str], columns: dict[str, list[int]], header: _Header) -> Record:
    values: dict[str, Any] = {}
    for known, positions in columns.items():
        given = [cells[position] for position in positions if position < len(cells) and cells[position]]
        if known in ("context", "answers"):
            values[known] = [item for cell in given for item in _listed(cell)]
        if given and known in ("id", "question"):
            values[known] = given[0]
        if not given and known == "answers":
            del values[known]  # unlabelled; `[]` says that there is no answer
    needed = max(columns[known][0] for known in ("question", "context") if known in columns)
    overflows = any(cells[max(n for n, name in enumerate(header.names) if name) + 1 :]) and (
        len(cells) > len(header.names)
    )
    if len(cells) <= needed or overflows:
        remedy = f"put quotes around a cell that holds {header.separator!r} or a line break"
        return Record(
            place, values, f"it has {len(cells)} cells, and the header {len(header.names)}; {remedy}."
        )
    return Record(place, values)


def _listed(cell: str) -> list[Any]:
    """The items of a list that was written into a cell, as JSON or by pandas. Any other cell is one item."""
    if re.match(r"""\[\s*(?:["'\]]|\{\s*["'])|\{\s*["']text["']""", cell):
        for parse in (json.loads, ast.literal_eval):
            try:
                with warnings.catch_warnings(action="ignore"):  # about backslashes
                    value = parse(cell)
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
            return value if isinstance(value, list) else [value]
    return [cell]
