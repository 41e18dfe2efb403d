import itertools

import pytest

from rag_documents.index import Index
from rag_documents.sources import find_sources
from rag_documents.writing import write_index


@pytest.fixture
def folder_of(tmp_path):
    """`folder_of({name: text or bytes})` is a new folder that holds those files."""
    numbers = itertools.count()

    def write(files):
        (folder := tmp_path / f"folder-{next(numbers)}").mkdir()
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder

    return write


@pytest.fixture
def indexed(folder_of):
    """`indexed(files, previous)` is the folder of a new index."""

    def write(files, previous=None):
        folder = folder_of({})
        assert not write_index(folder, find_sources([folder_of(files)]).files.items(), previous).problems
        return folder

    return write


@pytest.fixture
def index_of(indexed):
    return lambda files: Index(indexed(files))
