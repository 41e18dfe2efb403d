"""Rows from Parquet and Arrow files, and from spreadsheets."""

import datetime
import logging
from collections.abc import Iterator
from typing import IO, Any

from rag_evaluation.files.columns import Columns, listed
from rag_evaluation.files.raw_rows import RawRow
from rag_evaluation.files.table_rows import HEADER_WITHIN, Header, find_header, rows_under
from rag_generator.errors import BadInputError

ARROW_MARKS = (b"PAR1", b"ARROW1", b"\xff\xff\xff\xff")  # Parquet, an Arrow file, an Arrow stream
WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx and .ods, .xls
_BATCH = 64  # rows


def arrow_rows(file: IO[bytes], name: str) -> Iterator[RawRow]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise BadInputError(
            f"{name} is a Parquet or Arrow file, and pyarrow does not load ({error}). "
            "Run: pip install 'triton-rag-pipeline[parquet]'"
        ) from None
    file.seek(0)
    mark = file.read(4)
    file.seek(0)
    number = 0
    try:
        if mark == b"PAR1":
            batches = pyarrow.parquet.ParquetFile(file).iter_batches(_BATCH, use_threads=False)
        elif mark == b"ARRO":
            reader = pyarrow.ipc.open_file(file)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            batches = pyarrow.ipc.open_stream(file)
        for batch in batches:
            # Timestamps become text first, since Python's own cannot hold nanoseconds.
            columns = [c.cast("string") if pyarrow.types.is_timestamp(c.type) else c for c in batch.columns]
            for values in zip(*(column.to_pylist() for column in columns), strict=True):
                number += 1
                yield RawRow(f"row {number}", tuple(batch.schema.names), values)
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise BadInputError(
            f"{name} is a damaged Parquet or Arrow file ({error}). Export it again."
        ) from None


class Workbook:
    """The first visible sheet that has questions, held in memory."""

    def __init__(self, file: IO[bytes], name: str, columns: Columns) -> None:
        import python_calamine as calamine

        self._name, self._columns = name, columns
        headers: dict[str, Header] = {}
        try:
            book = calamine.CalamineWorkbook.from_filelike(file)
            for sheet in book.sheets_metadata:
                if sheet.visible == calamine.SheetVisibleEnum.Visible:
                    top = book.get_sheet_by_name(sheet.name).to_python(False, nrows=HEADER_WITHIN)
                    rows = (Header(n, _cells(row)) for n, row in enumerate(top, start=1))
                    if header := find_header(rows, columns):
                        headers[sheet.name] = header
            if not headers:
                raise BadInputError(
                    f"No sheet of {name} has a 'question' column; add one, or pass --column question=NAME."
                )
            # A cover sheet may say "Questions" and no more.
            counts = {sheet: min(len(columns.fields_among(h.names)), 2) for sheet, h in headers.items()}
            self._sheet, *others = (sheet for sheet in headers if counts[sheet] == max(counts.values()))
            self._header = headers[self._sheet]
            chosen = book.get_sheet_by_name(self._sheet)
            self._rows = chosen.to_python(skip_empty_area=False)
            # A passage that is merged down beside its questions is stored in the top cell alone.
            for (top_row, column), (last_row, _) in chosen.merged_cell_ranges or ():
                for row in self._rows[top_row + 1 : last_row + 1] if top_row >= self._header.line else ():
                    row[column : column + 1] = self._rows[top_row][column : column + 1]
        except calamine.CalamineError as error:
            raise BadInputError(
                f"{name} is a Word file, an archive, or a locked or damaged workbook ({error}). "
                "Save the questions as .xlsx or CSV."
            ) from None
        if others:
            logging.getLogger(__name__).warning(
                "%s: only the sheet %r is read, and not %s.", name, self._sheet, listed(others)
            )

    def rows(self) -> Iterator[RawRow]:
        rows = (
            (f"sheet {self._sheet!r}, row {number}", list(_cells(row)))
            for number, row in enumerate(self._rows, start=1)
            if number > self._header.line
        )
        return rows_under(rows, self._header, self._columns, f"{self._name}, sheet {self._sheet!r}, row")


def _cells(row: list[Any]) -> tuple[str, ...]:
    return tuple(map(_cell, row))


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"  # the digits that a spreadsheet keeps; 1887 is stored as 1887.0
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value).strip()
