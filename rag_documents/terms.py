"""Which words a passage is found by, and which a question looks for.

SQLite splits and stems both. Its Unicode tables and its stemmer are frozen, where Python's and those of
stemming libraries change between versions. For the same reason the patterns here are ASCII.
"""

import itertools
import re
import sqlite3
import string
from typing import NamedTuple

from rag_documents.passages import Passage

_WORDS = "unicode61 remove_diacritics 2"
TOKENIZER = f"porter {_WORDS}"
_MAX_QUESTION = 4000  # characters that are searched for
_STOP_WORDS = frozenset(
    """a about am an and any are as at be been being but by can could d did do does for from had has have he
    her his how i if in into is it its ll m many me much my of on or our s she should so some t than that the
    their them then there these they this those to us ve was we were what when where which who whom whose why
    will with would you your""".split()  # noqa: SIM905
)
_MARKUP = re.compile(
    r"\]\([^()\s]*\)|</?[a-z][a-z0-9]*(?: [a-z-]+=[^<>]*)?/?>|<!--(?:(?!<!--).)*?-->", re.DOTALL
)
_JOINED = re.compile(r"\b[A-Za-z0-9]*?(?:[a-z][A-Z]|[A-Z]{2}[a-z]{2})[A-Za-z0-9]*", re.ASCII)
_NUMBERED = re.compile(r"\b([A-Za-z]{3,})([0-9]+)\b", re.ASCII)  # ISO9001 finds ISO 9001
_PART = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")


class Word(NamedTuple):
    spelling: str  # in lower case, without accents
    stem: str
    position: int


def searchable(passage: Passage) -> tuple[str, str]:
    """The text of the `title` and `body` columns."""
    path = passage.document.rpartition(".")[0] or passage.document
    return _with_parts(f"{path} {passage.title}"), _with_parts(_MARKUP.sub(" ", passage.text))


def _with_parts(text: str) -> str:
    """So that "credit balance" finds CPUCreditBalance, and the reverse."""
    return " ".join([text, *_PART.findall(" ".join(_JOINED.findall(text)))])


class Tokenizer:
    """Splits a question as the passages were split, by putting it into tables of its own."""

    def __init__(self) -> None:
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        for table, tokenizer in (("spellings", _WORDS), ("stems", TOKENIZER)):
            self._database.executescript(
                f"""CREATE VIRTUAL TABLE {table} USING fts5(text, content='', tokenize='{tokenizer}');
                CREATE VIRTUAL TABLE {table}_found USING fts5vocab({table}, instance);"""
            )

    def words(self, question: str) -> list[Word]:
        """Without those that say nothing of the subject, unless it has no others."""
        text = _with_parts(question := question[:_MAX_QUESTION])
        text = " ".join([text, *itertools.chain(*_NUMBERED.findall(question))])
        text = text.encode(errors="replace").decode().replace("\0", " ")
        pairs = zip(self._split("spellings", text), self._split("stems", text), strict=True)
        words = [Word(spelling, stem, position) for position, (spelling, stem) in enumerate(pairs)]
        return [word for word in words if word.spelling not in _STOP_WORDS] or words

    def near_stems(self, word: str) -> list[str]:
        """The stems of what is one slip of the fingers away: a letter missed, added, changed or swapped."""
        if not re.fullmatch("[a-z]{4,24}", word):
            return []
        near = set()
        for at in range(1, len(word) + 1):  # the first letter is seldom wrong
            head, tail = word[:at], word[at:]
            near |= {head + tail[1:], head + tail[1:2] + tail[:1] + tail[2:]}
            near |= {head + letter + rest for letter in string.ascii_lowercase for rest in (tail, tail[1:])}
        return sorted(set(self._split("stems", " ".join(near - _STOP_WORDS))))

    def close(self) -> None:
        self._database.close()

    def _split(self, table: str, text: str) -> list[str]:
        try:
            self._database.execute(f"INSERT INTO {table} VALUES (?)", (text,))
            found = self._database.execute(f"SELECT CAST(term AS BLOB) FROM {table}_found ORDER BY offset")
            return [term.decode(errors="replace") for (term,) in found]
        finally:
            self._database.rollback()
