"""Puts an index into a model repository, beside its bundle: whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from build_engines.repository import atomic
from build_engines.repository.folder import Repository
from rag_documents.manifest import INDEX_PATH

_PREVIOUS = ".previous-index"


@contextmanager
def staged_index(repository: Repository) -> Iterator[Path]:
    """An empty folder for `install_index`. What is left in it is removed, by the next writer after a kill."""
    _recover(repository.root / INDEX_PATH)
    with repository.staged_bundle() as staged:
        yield staged


def install_index(repository: Repository, staged: Path) -> None:
    """No file is written in place, so a running server keeps the index that it has opened."""
    index = repository.root / INDEX_PATH
    with suppress(FileNotFoundError):  # whoever closed the folder to others meant the documents
        shutil.copymode(index, staged)
    atomic.sync_tree(staged)
    if not os.path.lexists(index):
        staged.rename(index)
    elif not atomic.exchange(staged, index):
        index.rename(index.with_name(_PREVIOUS))
        try:
            staged.rename(index)
        finally:
            _recover(index)
    atomic.sync(index.parent)


def _recover(index: Path) -> None:
    previous = index.with_name(_PREVIOUS)
    if previous.exists() and not index.exists():
        previous.rename(index)
    shutil.rmtree(previous, ignore_errors=True)
