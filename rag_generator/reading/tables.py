"""A table's rows -> sentences, since the models learnt from prose: "Vans in Yarm is 175."

The headings of an annual report often run over several rows, and a row with only a label heads those below.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

from rag_generator.reading.blocks import Block
from rag_generator.reading.excerpts import Row, Traced
from rag_generator.reading.html_text import Cell

ROWS_AHEAD = 8  # that tell where the headings end
_MOST_HEAD_ROWS = 5
_LONGEST_NAME = 120  # of a label or a heading, which is repeated for each cell
_LONGEST_VALUE, _MOST_COLUMNS = 400, 32  # that a list may be made from
_YEAR = re.compile(r"(?:FY|F)?\s?(?:19|20)\d\d(?:[/–-]\d{2,4})?\s?(?:\(\w\)|\*+|%)?")
_NUMBER = re.compile(
    r"[^\w]{0,4}(?:[A-Z]{1,3}\$ ?|(?:RMB|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR) ?)?"
    r"[^\w]{0,3}\d[\d,. ]*[^\w]{0,3}[a-z]{0,8}\)?"
)
_UNIT = re.compile(r"[^\w]{0,3}(?:[A-Z]{2,3}\$?)?['’]000s?\)?")
_YES = re.compile(r"yes|y|true|included|supported|[✓✔✅☑]\ufe0f?", re.IGNORECASE)
_NO = re.compile(r"no|n|false|not included|not supported|[✗✘❌✖]\ufe0f?", re.IGNORECASE)
_HEAD = re.compile(r"(?m)^[ \t]*(\|.*)\r?\n[ \t]*\|(?:[ :]*-+[ :]*\|)+[ \t\r]*$")

Heads = Mapping[int, list[Cell]]  # by their number of columns


def heads_in(text: str) -> Iterator[list[Cell]]:
    """The head of each pipe table, for rows that another chunk holds."""
    for found in _HEAD.finditer(text) if "|" in text else ():
        yield [Traced(re.sub(r"[*`\\]", "", cell).strip()) for cell in found[1].strip().strip("|").split("|")]


def is_figure(text: str) -> bool:
    """A year is none, and neither is a unit such as $'000."""
    return (
        len(text) < 40
        and bool(_NUMBER.fullmatch(text))
        and not (_YEAR.fullmatch(text) or _UNIT.fullmatch(text))
    )


def verdict_of(cell: str) -> str:
    """Empty where the cell says neither yes nor no."""
    return "yes" if _YES.fullmatch(cell) else "no" if _NO.fullmatch(cell) else ""


def _is_value(cell: Cell) -> bool:
    return is_figure(cell.text)


class Table:
    def __init__(self, first_rows: Sequence[Block], known: Heads) -> None:
        """`known` are the heads that the same document has in other passages."""
        width = max(len(row.cells) for row in first_rows)
        self._head_rows = [known[width]] if first_rows[0].kind != "head" and known.get(width) else []
        self._start = first_rows[0].start
        self._groups: list[Traced] = []  # labels that stood alone, one under another
        self._follows_label = False
        self._is_in_head = True
        body = ((at, row) for at, row in enumerate(first_rows) if row.kind != "head")
        valued = next((at for at, row in body if any(map(_is_value, row.cells[1:]))), None)
        self._has_values = valued is not None
        self._unvalued = (
            valued if valued and valued <= _MOST_HEAD_ROWS and first_rows[0].kind == "head" else 0
        )
        self._names = _column_names(self._head_rows)

    def sentences(self, row: Block) -> Traced | None:
        """None for a row that only heads others."""
        self._unvalued -= 1
        if not (filled := [cell for cell in row.cells if cell.text]):
            return None
        label, values = row.cells[0], [cell for cell in row.cells[1:] if cell.text]
        is_label = bool(label.text) and all(cell is label for cell in filled)
        if self._heads(row, values) and not (is_label and row.kind != "head"):
            kept = self._head_rows[-_MOST_HEAD_ROWS:] if self._is_in_head else []
            self._head_rows, self._is_in_head = [*kept, list(row.cells)], True
            self._names = _column_names(self._head_rows)
            return None
        if is_label and len(self._names) > 1:
            outer = self._groups[-1:] if self._follows_label else []
            self._groups, self._follows_label = [*outer, _short(label)], True
            return None
        self._is_in_head = self._follows_label = False
        return self._said(row.cells)

    def parsed(self, row: Block) -> Row:
        """After `sentences` has said it."""
        cells = tuple(
            (self._name(column).text, cell.text[:_LONGEST_VALUE])
            for column, cell in enumerate(row.cells[:_MOST_COLUMNS])
            if column and cell.text and cell is not row.cells[column - 1]
        )
        group = " ".join(one.text for one in self._groups)
        return Row(self._start, group, row.cells[0].text[:_LONGEST_VALUE], cells)

    def _name(self, column: int) -> Traced:
        return self._names[column] if column < len(self._names) else Traced()

    def _heads(self, row: Block, values: list[Cell]) -> bool:
        if row.kind == "head":
            return True
        if not self._has_values or not self._head_rows or any(map(_is_value, values)):
            return False
        label = row.cells[0].text
        is_unlabelled = not label or (self._unvalued >= 0 and label.startswith("("))
        years = [cell for cell in values if re.search(r"(?:19|20)\d\d", cell.text)]
        has_gaps = any(not name.text for name in self._names[1:]) or len({n.text for n in self._names}) < 3
        are_alike = len(values) > 1 and (len(years) == len(values) or len({v.text for v in values}) == 1)
        return is_unlabelled or (self._unvalued >= 0 and (are_alike or has_gaps))

    def _said(self, cells: Sequence[Cell]) -> Traced:
        label = cells[0]
        parts: list[Traced | str] = []
        for group in self._groups:
            parts += [group, " " if group.text.endswith(":") else ": "]
        if len(label.text) > _LONGEST_NAME or not any(cell.text for cell in cells[1:]):
            parts += [label, ". "]
        label = _short(label)
        for column, cell in enumerate(cells[1:], 1):
            name = self._name(column)
            if cell.text and cell is not cells[column - 1]:
                subject = [label, " in ", name] if label.text and name.text else [label, name]
                parts += [*subject, " is " if label.text or name.text else "", cell]
                parts.append(" " if cell.text.endswith(".") else ". ")
        return Traced.joined(parts).stripped()

    @property
    def corner(self) -> str:
        """What the rows' labels are."""
        return self._names[0].text if self._names else ""


def _short(cell: Cell) -> Cell:
    return cell.part(0, _LONGEST_NAME) if len(cell.text) > _LONGEST_NAME else cell


def _column_names(head_rows: Sequence[Sequence[Cell]]) -> list[Traced]:
    """A heading that spans columns is written over one of them, and the others are left empty."""
    columns: list[list[Cell]] = [[] for _ in range(max(map(len, head_rows), default=0))]
    for row in head_rows:
        filled = [cell for cell in row[1:] if cell.text]
        spanning = filled[0] if filled else Traced()
        for at, (column, cell) in enumerate(zip(columns, row, strict=False)):
            spanning = cell if cell.text and at else spanning
            cell = (
                spanning
                if at and (len(head_rows) > 1 and (row is not head_rows[-1] or len(filled) == 1))
                else cell
            )
            if cell.text and cell.text not in (other.text for other in column):
                column.append(cell)
    return [
        _short(Traced.joined(part for cell in column for part in (cell, " ")).stripped())
        for column in columns
    ]
