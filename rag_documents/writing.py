"""Writes an index, reading only the files that an earlier one does not already hold."""

import contextlib
import errno
import hashlib
import importlib.metadata
import itertools
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from rag_documents.cutting import passages_of
from rag_documents.errors import BadIndexError, DocumentError
from rag_documents.formats import LIBRARIES, read_document
from rag_documents.manifest import DATABASE, IndexManifest, hash_database
from rag_documents.passages import Passage
from rag_documents.sources import read_bytes
from rag_documents.terms import TOKENIZER, searchable

_SCHEMA = f"""
CREATE TABLE passages (id INTEGER PRIMARY KEY, document TEXT, position INT, length INT, passage TEXT);
CREATE INDEX passages_in_order ON passages (document, position, length);
CREATE VIRTUAL TABLE terms USING fts5(title, body, content='', columnsize=0, tokenize='{TOKENIZER}');
CREATE VIRTUAL TABLE term_counts USING fts5vocab(terms, row);
CREATE VIRTUAL TABLE term_places USING fts5vocab(terms, instance);
INSERT INTO terms (terms, rank) VALUES ('automerge', 0);  -- all is merged once, at the end
"""
# Nobody reads the folder before it is finished, so it needs no journal. Removed text is overwritten.
_SETTINGS = (
    "PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; PRAGMA secure_delete=ON; PRAGMA temp_store=MEMORY;"
)


class Written(NamedTuple):
    manifest: IndexManifest
    problems: dict[str, str]  # name -> why it is not in the index
    files_read: int  # the others were as the previous index held them


def write_index(
    folder: Path, files: Iterable[tuple[str, Path]], previous: Path | None = None, encoding: str | None = None
) -> Written:
    """Writes into the empty `folder`. A disk that fails raises `OSError`.

    `previous` is left as it is, and saves work only if it is whole.
    """
    problems = {}
    with _as_os_error(folder), contextlib.closing(_Writer(folder, previous, encoding)) as writer:
        for name, path in files:
            try:
                writer.add(name, read_bytes(path))
            except DocumentError as error:
                problems[name] = str(error)
        return Written(writer.finish(), problems, writer.files_read)


class _Writer:
    def __init__(self, folder: Path, previous: Path | None, encoding: str | None) -> None:
        self._folder, self._encoding = folder, encoding
        self._read_with = _read_with(encoding)
        self._files: dict[str, str] = {}
        self._held: dict[str, tuple[str, str]] = {}  # name -> the hashes of the file and of its passages
        self._unread: dict[str, str] = {}
        self.files_read = 0
        is_copied = previous is not None and self._copy(previous)
        self._database = sqlite3.connect(folder / DATABASE)
        self._database.executescript(f"PRAGMA page_size=16384; {_SETTINGS} {'' if is_copied else _SCHEMA}")
        used = {row for (row,) in self._database.execute("SELECT id FROM passages")}
        self._free_rows = (row for row in itertools.count(1) if row not in used)

    def add(self, name: str, data: bytes) -> None:
        """Raises `DocumentError`, and the file is then not in the index, even if it was before."""
        file_hash = hashlib.sha256(data).hexdigest()
        if name not in self._held or self._held[name][0] != file_hash:
            document = read_document(name, data, self._encoding)
            self.files_read += 1
            self._unread[name] = document.unread
            passages_hash = hashlib.sha256()
            if name in self._held:
                self._remove(name)
            for position, passage in enumerate(passages_of(document, name)):
                row, (title, body), stored = next(self._free_rows), searchable(passage), passage.to_json()
                passages_hash.update(stored.encode())
                self._database.execute(
                    "INSERT INTO passages VALUES (?, ?, ?, ?, ?)", (row, name, position, len(body), stored)
                )
                self._database.execute(
                    "INSERT INTO terms (rowid, title, body) VALUES (?, ?, ?)", (row, title, body)
                )
            self._held[name] = file_hash, passages_hash.hexdigest()
        self._files[name] = file_hash

    def finish(self) -> IndexManifest:
        for name in self._held.keys() - self._files.keys():
            self._remove(name)
        self._database.execute("INSERT INTO terms (terms) VALUES ('optimize')")  # which drops removed words
        (count,) = self._database.execute("SELECT count(*) FROM passages").fetchone()
        self._database.commit()
        self.close()
        files = dict(sorted(self._files.items()))
        passages = {name: self._held[name][1] for name in files}
        unread = {name: self._unread[name] for name in files if self._unread.get(name)}
        manifest = IndexManifest(files, passages, count, hash_database(self._folder), self._read_with, unread)
        manifest.write(self._folder)
        return manifest

    def close(self) -> None:
        self._database.close()

    def _copy(self, previous: Path) -> bool:
        try:
            manifest = IndexManifest.read(previous)
            if manifest.read_with != self._read_with:
                return False
            manifest.check_database(previous)
        except BadIndexError:
            return False
        shutil.copyfile(previous / DATABASE, self._folder / DATABASE)
        self._unread = dict(manifest.unread)
        self._held = {
            name: (file_hash, manifest.passages[name]) for name, file_hash in manifest.files.items()
        }
        return True

    def _remove(self, name: str) -> None:
        held = self._database.execute("SELECT id, passage FROM passages WHERE document = ?", (name,))
        self._database.executemany(
            "INSERT INTO terms (terms, rowid, title, body) VALUES ('delete', ?, ?, ?)",
            ((row, *searchable(Passage.from_json(stored))) for row, stored in held),
        )
        self._database.execute("DELETE FROM passages WHERE document = ?", (name,))


def _read_with(encoding: str | None) -> str:
    """Changes with anything that could make other passages of the same file."""
    digest = hashlib.sha256(repr([encoding, *map(importlib.metadata.version, LIBRARIES)]).encode())
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


@contextlib.contextmanager
def _as_os_error(folder: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        is_full = error.sqlite_errorcode in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)
        raise OSError(errno.ENOSPC if is_full else errno.EIO, str(error), str(folder / DATABASE)) from None
