"""Result rows as JSON Lines, a JSON list, CSV or TSV, in forms that can be appended to and read back."""

import codecs
import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from rag_generator.errors import BadInputError
from rag_generator.request import OUTPUTS

Result = dict[str, Any]  # `id` and the output tensors; for a row that failed, `id` and `error`

_OUTPUTS = list(OUTPUTS)
# Outputs that a later release added come last, so that every column keeps its place.
_FIRST_COLUMNS = ("id", *_OUTPUTS[: _OUTPUTS.index("bundle_id") + 1], "error")
_COLUMNS = tuple(dict.fromkeys((*_FIRST_COLUMNS, *_OUTPUTS)))
_TEXT = {"id", *(name for name, tensor in OUTPUTS.items() if (tensor.dtype, tensor.width) == ("object", 1))}
# What a spreadsheet would run as a formula, also after apostrophes, so that the guard can be undone.
_FORMULA = re.compile(r"'*\s*[=+\-@\t\r＝＋－＠]")
_NUMBER = re.compile(r"-\d+(?:\.\d+)?")
# JSON allows these raw, but they break lines for some readers, or act on a terminal.
_UNSAFE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def json_line(result: Result) -> str:
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(result, ensure_ascii=False)) + "\n"


class JsonLines:
    opening = closing = b""

    def starting_with(self, line: bytes) -> "JsonLines | None":
        """The format of a file with this first line, which may be cut off. None if no release wrote it."""
        return self if self.opening.startswith(line) else None

    def encode(self, result: Result, is_first: bool) -> bytes:
        return json_line(result).encode()

    def split(self, lines: Iterable[bytes]) -> Iterator[bytes]:
        """The whole rows among the lines after `opening`. One that an interruption cut off is left out."""
        return (line for line in lines if line.endswith(b"\n") and line != self.closing)

    def decode(self, row: bytes) -> Result:
        """Raises ValueError or TypeError for what `encode` did not write."""
        return dict(json.loads(row.removeprefix(b",")))


class JsonList(JsonLines):
    opening, closing = b"[\n", b"]\n"

    def encode(self, result: Result, is_first: bool) -> bytes:
        return (b" " if is_first else b",") + super().encode(result, is_first)


class Table(JsonLines):
    def __init__(self, separator: str, columns: tuple[str, ...] = _COLUMNS) -> None:
        self._separator, self._columns = separator, columns
        self.opening = codecs.BOM_UTF8 + self._line(columns)  # without the mark, Excel assumes Windows-1252

    def starting_with(self, line: bytes) -> JsonLines | None:
        earlier = (Table(self._separator, _COLUMNS[:n]) for n in range(len(_FIRST_COLUMNS), len(_COLUMNS)))
        return next((layout for layout in (self, *earlier) if layout.opening.startswith(line)), None)

    def encode(self, result: Result, is_first: bool) -> bytes:
        return self._line(_cell(result.get(column)) for column in self._columns)

    def split(self, lines: Iterable[bytes]) -> Iterator[bytes]:
        row = b""
        for line in lines:
            row += line
            if row.endswith(b"\n") and row.count(b'"') % 2 == 0:
                yield row
                row = b""

    def decode(self, row: bytes) -> Result:
        csv.field_size_limit(max(csv.field_size_limit(), len(row)))
        try:
            cells = next(csv.reader(io.StringIO(row.decode(), newline=""), delimiter=self._separator))
        except csv.Error as error:
            raise ValueError(error) from None
        result = dict(zip(self._columns, map(_unguarded, cells), strict=True))
        if result["error"]:
            return {"id": result["id"], "error": result["error"]}
        del result["error"]
        return {name: cell if name in _TEXT else json.loads(cell or "null") for name, cell in result.items()}

    def _line(self, cells: Iterable[str]) -> bytes:
        # All quoted, since a spreadsheet set to semicolons would start a cell in the midst of a bare one.
        line = io.StringIO()
        csv.writer(line, delimiter=self._separator, quoting=csv.QUOTE_ALL).writerow(cells)
        return line.getvalue().encode("utf-8", "backslashreplace")


def _cell(value: Any) -> str:
    if not isinstance(value, str):
        return "" if value is None else json.dumps(value)
    return f"'{value}" if _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value


def _unguarded(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def format_for(path: Path) -> JsonLines:
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".parquet", ".gz", ".zip"):
        raise BadInputError(f"--output cannot write {suffix}; end the name with .jsonl, .json, .csv or .tsv.")
    return {".csv": Table(","), ".tsv": Table("\t"), ".json": JsonList()}.get(suffix, JsonLines())
