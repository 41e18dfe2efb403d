"""Searches an index.

SQLite's FTS5 holds the inverted index. Its own `bm25()` rests on the C library's logarithm and on how the
compiler fused the arithmetic, so the scores are added up here, in operations that IEEE 754 rounds exactly.
Nothing depends on row ids, so an index that was updated ranks as a fresh one does.
"""

import collections
import dataclasses
import decimal
import itertools
import os
import sqlite3
import threading
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rag_documents.errors import BadIndexError
from rag_documents.manifest import DATABASE, IndexManifest, damaged
from rag_documents.passages import Passage
from rag_documents.terms import Tokenizer, Word

K1, B = 0.9, 0.5  # BM25's
TITLE_WEIGHT = 1.0
PAIR_WEIGHT = 0.3
_MAX_WORDS = 48
_MAX_TYPOS = 3
_MAX_OCCURRENCES = 120_000  # that one search adds up, rarest word first
_COMMON, _MAX_HELD = 2_000, 12_000_000  # occurrences: of one word, and of all that are held in memory
# An occurrence is row << _ROW | in the body << _IN_BODY | its word's number. FTS5 lists them in that order.
_ROW, _IN_BODY = 21, 20

# No thread is inside SQLite at a fork, and an immutable database holds no lock, so a child can use it.
_LOCK = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release)


class Index:
    """Keeps the files that it opened, whatever replaces them. Threads and forks may share it."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        """Raises `BadIndexError`."""
        folder = Path(folder)
        while True:
            manifest = IndexManifest.read(folder)
            try:
                self._open(folder, manifest)
                break
            except BadIndexError:
                if IndexManifest.read(folder) == manifest:  # or a new index was swapped in meanwhile
                    raise
        self.index_id, self.files = manifest.index_id, manifest.files

    def _open(self, folder: Path, manifest: IndexManifest) -> None:
        manifest.check_database(folder)
        with _LOCK:
            try:
                uri = f"{(folder / DATABASE).absolute().as_uri()}?immutable=1"
                self._database = sqlite3.connect(uri, uri=True, check_same_thread=False)
                self._tokenizer = Tokenizer()
                listed = self._database.execute("SELECT id, length FROM passages ORDER BY document, position")
                rows, lengths = np.fromiter(itertools.chain.from_iterable(listed), np.int64).reshape(-1, 2).T
                self._hold_common_words()
            except sqlite3.Error as error:
                raise damaged(folder, f"SQLite {sqlite3.sqlite_version} says {error}") from None
        if IndexManifest.read(folder) != manifest:
            self.close()
            raise damaged(folder, "it changed while it was opened")
        # A passage's number is its place in the order of path and position, which is what breaks ties.
        self._rows = rows
        self._numbers = np.zeros(rows.max(initial=0) + 1, np.int64)
        self._numbers[rows] = np.arange(len(rows))
        self._damping = K1 * (1 - B + B * (lengths * len(rows) / max(int(lengths.sum()), 1)))

    def _hold_common_words(self) -> None:
        """FTS5 takes a third of a microsecond to list an occurrence, which would be most of a search."""
        is_ascii = "term NOT GLOB '*[^a-z0-9]*'"  # the stemmer may cut another character in half
        query = f"SELECT term, cnt FROM term_counts WHERE cnt > ? AND {is_ascii} ORDER BY cnt DESC"
        self._common: dict[str, int] = dict(self._database.execute(query, (_COMMON,)))
        self._held: dict[str, NDArray[np.int64]] = {}
        room = _MAX_HELD
        for stem, count in self._common.items():
            if count <= min(room, _MAX_OCCURRENCES):
                self._held[stem], room = self._occurrences(stem), room - count

    def search(self, question: str, count: int) -> list[Passage]:
        """The best passages, best first. Only an index of at most `count` gives any that share no word."""
        with _LOCK:
            scores = self._scores(self._tokenizer.words(question)[:_MAX_WORDS])
            found = np.arange(len(scores)) if len(scores) <= count else np.flatnonzero(scores)
            if len(found) > count > 0:
                found = found[scores[found] >= np.partition(scores[found], -count)[-count]]
            best = found[np.argsort(-scores[found], kind="stable")[: max(count, 0)]]
            passages = [
                Passage.from_json(self._one("SELECT passage FROM passages WHERE id = ?", row))
                for row in self._rows[best].tolist()
            ]
        return _told_apart(passages)

    def close(self) -> None:
        with _LOCK:
            self._database.close()
            self._tokenizer.close()
            self._held = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _scores(self, words: list[Word]) -> NDArray[np.float64]:
        """BM25 of each word, and of each pair that stands as it does in the question, such as db.t3."""
        counts = {stem: self._count(stem) for stem in {word.stem for word in words}}
        unknown = [at for at, word in enumerate(words) if not counts[word.stem]]
        for at in unknown[:_MAX_TYPOS]:
            if near := {
                stem: n for stem in self._tokenizer.near_stems(words[at].spelling) if (n := self._count(stem))
            }:
                words[at] = words[at]._replace(stem=(stem := max(near, key=near.__getitem__)))
                counts[stem] = near[stem]
        scores = np.zeros(len(self._rows))
        occurrences: dict[str, NDArray[np.int64]] = {}
        room = _MAX_OCCURRENCES
        for count, stem in sorted((count, stem) for stem, count in counts.items() if count):
            if occurrences and count > room:
                break
            occurrences[stem], room = self._occurrences(stem), room - count
            self._add(scores, occurrences[stem], 1.0)
        for first, second in itertools.pairwise(words):
            if first.stem in occurrences and second.stem in occurrences:
                expected = occurrences[first.stem] + (second.position - first.position)
                nearest = (after := occurrences[second.stem]).take(after.searchsorted(expected), mode="clip")
                self._add(scores, expected[nearest == expected], PAIR_WEIGHT)
        return scores

    def _add(self, scores: NDArray[np.float64], occurrences: NDArray[np.int64], weight: float) -> None:
        firsts = np.flatnonzero(np.diff(occurrences >> _ROW, prepend=-1))  # of each passage
        numbers, in_body = self._numbers[occurrences[firsts] >> _ROW], occurrences >> _IN_BODY & 1
        in_title = 1 - in_body[firsts]
        frequency = np.add.reduceat(in_body, firsts) / self._damping[numbers] + TITLE_WEIGHT * in_title
        exact = decimal.Context(prec=17, rounding=decimal.ROUND_HALF_EVEN, traps=[])
        rarity = float(exact.ln(exact.divide(2 * len(scores) + 2, 2 * len(numbers) + 1)))
        scores[numbers] += weight * rarity * (frequency / (frequency + 1))

    def _count(self, stem: str) -> int:
        query = "SELECT total(cnt) FROM term_counts WHERE term = ?"
        return self._common.get(stem) or int(self._one(query, stem))

    def _occurrences(self, stem: str) -> NDArray[np.int64]:
        if stem in self._held:
            return self._held[stem]
        packed = f"(doc << {_ROW}) + ((col = 'body') << {_IN_BODY}) + offset"
        listed = self._one(f"SELECT group_concat({packed}) FROM term_places WHERE term = ?", stem)
        return np.fromstring(listed, np.int64, sep=",")

    def _one(self, query: str, value: str | int) -> str:
        found: str = self._database.execute(query, (value,)).fetchone()[0]
        return found


def _told_apart(passages: list[Passage]) -> list[Passage]:
    """Where two documents have the same title, such as "Lease", their paths say which is which."""
    documents = collections.defaultdict(set)
    for passage in passages:
        documents[passage.title].add(passage.document)
    return [
        dataclasses.replace(passage, title=f"{passage.document} > {passage.title}")
        if len(documents[passage.title]) > 1
        else passage
        for passage in passages
    ]
