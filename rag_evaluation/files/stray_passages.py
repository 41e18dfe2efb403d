"""Finds the passages of a file that has no `context` column, lest the model answer it from memory."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from rag_evaluation.files.columns import Located, listed, plain_name
from rag_evaluation.files.list_cells import parse_cell
from rag_evaluation.files.raw_rows import RawRow, RowError
from rag_generator.errors import BadInputError

# Names that as often hold ids or file names. MuSiQue has the first, and TriviaQA the last two.
_PASSAGE_NAMES = ("paragraphs", "paragraph", "docs", "doc", "document", "entitypages", "searchresults")
_REPLY_NAMES = ("answer", "response", "prediction", "rawoutput", "textoutput")  # some system's
_FILE_NAME = re.compile(r"[^\n]{1,255}\.(?:md|markdown|txt|html?|pdf|docx?|rst)", re.IGNORECASE)
_WORD = re.compile(r"[぀-鿿]{1,2}|[^\s぀-鿿]+")  # Chinese and Japanese have no spaces
_SENTENCE_WORDS, _LONG_WORDS = 3, 8
_VALUES_SEEN = 200  # of each column


class StrayPassages:
    def __init__(self) -> None:
        self._verdicts: dict[str, list[bool]] = {}  # for each column, whether each row's text is long

    def add(self, raw: RawRow, located: Located) -> None:
        # Evidence beside its document is a label, for questions that are asked of an index.
        doubted = ("document",) if "document" in located else ("evidence",)
        used = {n for field, positions in located.items() if field not in doubted for n in positions}
        for position, (name, value) in enumerate(zip(raw.names, raw.values, strict=True)):
            if position in used or plain_name(name) in _REPLY_NAMES:
                continue
            if len(verdicts := self._verdicts.setdefault(name, [])) < _VALUES_SEEN:
                with contextlib.suppress(RowError):
                    value = parse_cell(value) if isinstance(value, str) else value
                if texts := list(filter(None, _texts(value))):
                    verdicts.append(any(_is_long(text, name) for text in texts))

    def columns(self, file: str) -> list[str]:
        """Those that hold passages under a known name. Long text under any other name is an error."""
        long = [name for name, verdicts in self._verdicts.items() if 2 * sum(verdicts) >= len(verdicts) > 0]
        if known := [name for name in long if plain_name(name) in _PASSAGE_NAMES]:
            return known
        if long:
            raise BadInputError(
                f"{file} has no passages, but there is long text in {listed(long)}. To answer from it, pass "
                f"--column context={long[0][:40]}. For no passages, as with an index, pass --column context="
            )
        return []


def _texts(value: Any) -> Iterator[str]:
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, str):
            yield item.strip()
        elif isinstance(item, dict | list | tuple):
            waiting += item.values() if isinstance(item, dict) else item


def _is_long(text: str, column: str) -> bool:
    """Under a name for passages, a short sentence will do."""
    is_sentence = plain_name(column) in _PASSAGE_NAMES and text.endswith((".", "。", "!", "?"))
    least = _SENTENCE_WORDS if is_sentence else _LONG_WORDS
    return len(_WORD.findall(text[:1000])) >= least and not _FILE_NAME.fullmatch(text)
