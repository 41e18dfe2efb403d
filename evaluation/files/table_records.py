"""Rows from CSV and its kin, whatever the separator and wherever the header."""

import ast
import csv
import itertools
import json
import re
import warnings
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
    lines = itertools.islice(file.data_lines(), header.line, None)
    is_wide = len(header.names) > 1
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=is_wide, strict=True)
    while True:
        first = header.line + reader.line_num + 1
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            last = header.line + reader.line_num
            lost = f", so the rows up to line {last} were not read" * (last > first)
            remedy = 'Put the whole cell in quotes, and write "" for one inside it.'
            yield Record(
                f"line {first}", problem=f"a quote does not close where its cell ends{lost}. {remedy}"
            )
            continue
        if not is_wide:  # with one column, a comma separates nothing
            cells = [header.separator.join(cells).rstrip(header.separator)]
        cells = [cell.strip() for cell in cells]
        if any(cells) and not _repeats(header, cells):
            yield _record(f"line {first}", cells, columns, header)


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
