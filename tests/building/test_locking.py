"""One writer at a time, also for a folder that does not exist yet."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from build_engines.reporter import Notes
from build_engines.repository import atomic
from build_engines.repository import folder as repository
from rag_generator.errors import BadInputError


@pytest.mark.parametrize("is_posix", [True, False])
def test_a_writer_that_waited_for_a_failed_one_still_gets_the_folder(is_posix, tmp_path, monkeypatch):
    monkeypatch.setattr(atomic, "_IS_POSIX", is_posix)
    folder, waiting = tmp_path / "out", threading.Event()

    def write():
        with atomic.locked(folder, waiting.set):
            (folder / "file").touch()

    with ThreadPoolExecutor() as pool:
        with atomic.locked(folder, pytest.fail):
            written = pool.submit(write)
            assert waiting.wait(60) and not (folder / "file").exists()
        written.result()
    assert (folder / "file").exists()


def test_a_writer_that_made_the_folder_and_lost_the_lock_leaves_it_to_the_holder(tmp_path, monkeypatch):
    folder, real_open = tmp_path / "new" / "out", os.open
    holder, seen_while_waiting = atomic.locked(folder, pytest.fail), []

    def overtaken(*arguments):
        monkeypatch.undo()
        holder.__enter__()
        return real_open(*arguments)

    def waiting():
        seen_while_waiting.append(folder.is_dir())
        holder.__exit__(None, None, None)

    monkeypatch.setattr(os, "open", overtaken)
    with atomic.locked(folder, waiting):
        assert seen_while_waiting == [True]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("names", ["aaaa", "aabb"])
def test_writers_that_start_together_and_write_nothing_each_have_the_folder_alone(names, tmp_path):
    start = threading.Barrier(len(names))

    def hold(root):
        start.wait(60)
        with repository.writing(root, Notes()):
            (root / "held").mkdir()  # fails if the folder is gone or has a second holder
            alone = os.listdir(root) == ["held"]
            (root / "held").rmdir()
        return alone

    with ThreadPoolExecutor(len(names)) as pool:
        for turn in range(200):
            assert all(list(pool.map(hold, [tmp_path / str(turn) / "new" / name for name in names])))


def test_a_reader_that_waited_for_a_failed_first_build_is_told_that_there_is_no_folder(tmp_path):
    writer = atomic.locked(tmp_path / "out", pytest.fail)
    writer.__enter__()
    reporter = SimpleNamespace(note=lambda _: writer.__exit__(None, None, None))
    with pytest.raises(BadInputError, match="not a folder"), repository.reading(tmp_path / "out", reporter):
        pass


@pytest.mark.parametrize("name", ["/proc/out", "new/" + "x" * 300], ids=["proc", "long name"])
def test_a_folder_that_cannot_be_made_is_refused_and_leaves_no_parents(name, tmp_path):
    with pytest.raises(BadInputError, match="Cannot write"), repository.writing(tmp_path / name, Notes()):
        pass
    assert list(tmp_path.iterdir()) == []
