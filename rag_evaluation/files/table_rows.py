"""Rows from CSV and its kin, whatever the separator and wherever the header.

`csv` parses. The header settles the separator, since a sniffer that goes by the cells is misled by prose.
"""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from rag_evaluation.files.columns import AmbiguityError, Columns, listed, plain_name
from rag_evaluation.files.raw_rows import RawRow, RowError
from rag_evaluation.files.text import TextFile
from rag_generator.errors import BadInputError

HEADER_WITHIN = 100  # lines
_SEPARATORS = ",\t;|"
_MAX_CELL = 64 << 20


@dataclass(frozen=True, slots=True)
class Header:
    line: int
    names: tuple[str, ...]
    separator: str = ","


def table_rows(file: TextFile, columns: Columns) -> Iterator[RawRow]:
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL))
    candidates = [
        Header(number, tuple(name.strip() for name in names), separator)
        for number, line in enumerate(itertools.islice(file.data_lines(), HEADER_WITHIN), start=1)
        for separator in _SEPARATORS * (len(line) < 10_000)
        for names in csv.reader([line], delimiter=separator, skipinitialspace=True)
    ]
    if (header := find_header(candidates, columns)) is None:
        first = max((h.names for h in candidates if h.line == candidates[0].line), key=len, default=())
        raise BadInputError(
            f"{file.name} has no header with a 'question' column in its first {HEADER_WITHIN} lines, and is "
            f"not JSON. It starts with {listed(first)}. Name the column with --column question=NAME, or add "
            "a first line such as: id,question,context,answers"
        )
    return rows_under(_cells_of(file, header), header, columns, f"{file.name}, line")


def find_header(candidates: Iterable[Header], columns: Columns) -> Header | None:
    """The first that names the most fields. A title above it may say "Questions" too."""

    def rank(header: Header) -> tuple[bool, int, bool]:
        fields = columns.fields_among(header.names)
        return "question" in fields, len(fields), "question" in map(plain_name, header.names)

    best = max(candidates, key=rank, default=None)
    return best if best and columns.fields_among(best.names) else None


def rows_under(
    rows: Iterable[tuple[str, list[str] | str]], header: Header, columns: Columns, origin: str
) -> Iterator[RawRow]:
    """`rows` gives each place, with its cells or with what is wrong there."""
    try:
        located = columns.locate(header.names)
    except (RowError, AmbiguityError) as error:
        raise BadInputError(f"{origin} {header.line}: {error}") from None
    width = len(header.names)
    needed = max(located[field][0] for field in ("question", "context") if field in located)
    named = max(n for n, name in enumerate(header.names) if name) + 1
    repeated = [name.casefold() for name in header.names]  # as where two exports were joined
    for place, cells in rows:
        if isinstance(cells, str):
            yield RawRow(place, problem=cells)
        elif any(cells) and [cell.casefold() for cell in cells] != repeated:
            problem = None
            if len(cells) <= needed or (len(cells) > width and any(cells[named:])):
                remedy = f"put quotes around a cell that holds {header.separator!r} or a line break"
                problem = f"it has {len(cells)} cells, and the header {width}; {remedy}."
            yield RawRow(place, header.names, (cells + [""] * width)[:width], problem, is_cells=True)


def _cells_of(file: TextFile, header: Header) -> Iterator[tuple[str, list[str] | str]]:
    """After a row whose quotes make no sense, reading goes on at the next line, so it swallows no other."""
    lines: Iterator[str] = itertools.islice(file.data_lines(), header.line, None)
    number = header.line + 1
    while True:
        lines, ahead = itertools.tee(lines)
        reader = csv.reader(ahead, delimiter=header.separator, skipinitialspace=True, strict=True)
        try:
            cells: list[str] | None = next(reader)
            line, lines, taken = next(lines), ahead, reader.line_num
        except StopIteration:
            return
        except csv.Error:
            line, taken = next(lines), 1
            cells = _as_typed(line, header)
        if cells is None:
            remedy = 'Put the whole cell in quotes, and write "" for one inside it.'
            yield f"line {number}", f"a quote does not close where its cell ends. {remedy}"
        elif len(header.names) == 1 and len(cells) > 1:  # with one column, a comma separates nothing
            yield f"line {number}", [line.strip().rstrip(header.separator)]
        else:
            yield f"line {number}", [cell.strip() for cell in cells]
        number += taken


def _as_typed(line: str, header: Header) -> list[str] | None:
    """A line whose quotes are part of its text, as in plain TSV, or have spaces after them."""
    if len(line) > _MAX_CELL or (line.count('"') % 2 and header.separator != "\t"):
        return None
    has_quoted_cell = re.search(rf'" +(?:{re.escape(header.separator)}|$)', line)
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if has_quoted_cell else csv.QUOTE_NONE
    cells = next(csv.reader([line], delimiter=header.separator, skipinitialspace=True, quoting=quoting))
    return cells if len(cells) == len(header.names) else None
