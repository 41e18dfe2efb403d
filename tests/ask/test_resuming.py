"""The output file, stopped at each of its steps by a kill, by Ctrl-C and by a full disk."""

import csv
import errno
import itertools
import os
import shutil
from dataclasses import asdict, replace
from pathlib import Path

import pytest

from rag_evaluation.questions import Question
from rag_generator.errors import BadInputError
from rag_generator.request import Answer
from rag_pipeline.batch import saved_rows
from rag_pipeline.batch.output_file import OutputFile

BEFORE = [Question(f"q{n}", "When?", (f"In {1800 + n}.",)) for n in range(5)]
AFTER = [replace(row, context=("In 1999.",)) if n in (0, 2) else row for n, row in enumerate(BEFORE)]
AFTER.append(Question("added", "When?", ("In 2000.",)))


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def batch(path, rows, written=None, overwrite=False, index_id=""):
    """Gives the ids that had to be asked. `written` collects each id once its answer is saved."""
    asked = []
    with OutputFile(path, {}, overwrite) as output:
        output.check(rows, "bundle", index_id)
        for row, result in output.with_saved(rows):
            if result is None:
                asked.append(row.id)
                answer = Answer(
                    (row.context or ["Found."])[0],
                    "ok",
                    "",
                    "",
                    "stop",
                    0.0,
                    (0, 0, 1),
                    False,
                    0,
                    0,
                    "",
                    "bundle",
                )
                result = {"id": row.id, **asdict(answer), "index_id": index_id}
            output.write(row, result)
            (written if written is not None else []).append(row.id)
        output.finish()
    return asked


def at_each_step(patch, act):
    """Calls `act` in the middle of each write, and before each rename."""
    write, rename = saved_rows._write_all, Path.replace

    def in_halves(file, data):
        write(file, data[: len(data) // 2])
        act()
        write(file, data[len(data) // 2 :])

    patch.setattr(saved_rows, "_write_all", in_halves)
    patch.setattr(Path, "replace", lambda *paths: (act(), rename(*paths))[1])


def assert_nothing_was_lost(path, written, clean):
    assert all(path.read_bytes().count(b"In %d." % year) == 1 for year in (1801, 1803, 1804))
    back = shutil.copytree(path.parent, path.parent.with_suffix(".back")) / path.name
    assert set(batch(path, AFTER)) <= {"q0", "q2", "added"} - set(written)
    assert path.read_bytes() == clean
    assert sorted(os.listdir(path.parent)) == [f".{path.name}.resume", path.name]
    batch(back, [*BEFORE, AFTER[-1]])  # with the edit undone, no answer passes for another request's
    assert b"In 1999." not in back.read_bytes()


@pytest.fixture(params=[".jsonl", ".json", ".csv"])
def saved(request, tmp_path):
    """A finished output of BEFORE, and the bytes that AFTER should give."""
    (tmp_path / "saved").mkdir()
    batch(path := tmp_path / "saved" / f"a{request.param}", BEFORE)
    batch(clean := tmp_path / path.name, AFTER)
    return path, clean.read_bytes()


def test_a_kill_at_any_step_loses_nothing(saved, tmp_path):
    (path, clean), written, stops = saved, [], []

    def keep_what_a_kill_would_leave():
        stops.append((shutil.copytree(path.parent, tmp_path / str(len(stops))), list(written)))

    with pytest.MonkeyPatch.context() as patch:
        at_each_step(patch, keep_what_a_kill_would_leave)
        assert batch(path, AFTER, written) == ["q0", "q2", "added"]
    assert len(stops) > 15
    for folder, ids in stops:
        assert_nothing_was_lost(folder / path.name, ids, clean)


@pytest.mark.parametrize("is_full", [False, True])
def test_ctrl_c_or_a_full_disk_at_any_step_loses_nothing(saved, tmp_path, is_full):
    original, clean = saved
    for step in range(is_full, 29, 2):
        path, written = shutil.copytree(original.parent, tmp_path / str(step)) / original.name, []

        def stop(steps=itertools.count(-step)):  # noqa: B008
            if (now := next(steps)) >= 0 and is_full:
                raise OSError(errno.ENOSPC, "No space left on device")
            if now == 0:
                raise KeyboardInterrupt

        with pytest.MonkeyPatch.context() as patch, pytest.raises((KeyboardInterrupt, BadInputError)):
            at_each_step(patch, stop)
            batch(path, AFTER, written)
        assert_nothing_was_lost(path, written, clean)


def test_a_replaced_file_keeps_its_link_its_permissions_and_its_lock(tmp_path):
    (link := tmp_path / "a.jsonl").symlink_to(real := tmp_path / "real")
    batch(link, BEFORE)
    real.chmod(0o600)

    class SecondRun(list):
        def append(self, _):
            with pytest.raises(BadInputError, match="Another run is writing"):
                batch(link, AFTER)

    batch(link, AFTER, SecondRun())
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o600 and b"In 1999." in real.read_bytes()


def test_rows_without_their_digests_are_trusted_and_overwrite_starts_afresh(saved):
    path, clean = saved
    path.with_name(f".{path.name}.resume").unlink()
    assert batch(path, [*BEFORE, AFTER[-1]]) == ["added"]
    assert batch(path, AFTER) == ["q0", "q2"]
    assert len(batch(path, AFTER, overwrite=True)) == 6 and path.read_bytes() == clean


def test_an_edited_row_shows_no_old_answer_once_any_row_is_asked(saved):
    path, _ = saved
    with OutputFile(path, {}, overwrite=False) as output:
        assert output.check(AFTER, "bundle") == 3
        after_a_kill = path.read_bytes()
    for data in (after_a_kill, path.read_bytes()):
        assert [b"In %d." % year in data for year in range(1800, 1805)] == [False, True, False, True, True]
        assert data.count(b"has no answer yet") == 2


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.jsonl"])
def test_a_row_of_any_length_is_resumed(tmp_path, name):
    rows, limit = [replace(BEFORE[0], id="x" * 140_000)], csv.field_size_limit(131_072)  # as at the start
    try:
        assert batch(tmp_path / name, rows) and not batch(tmp_path / name, rows)
    finally:
        csv.field_size_limit(limit)


def test_new_titles_and_a_new_index_have_only_their_rows_asked_again(tmp_path):
    path, rows = tmp_path / "a.jsonl", [*BEFORE[:2], Question("searches", "When?")]
    batch(path, rows, index_id="one")
    assert batch(path, rows, index_id="one") == []
    assert batch(path, rows, index_id="two") == ["searches"]
    assert batch(path, [replace(rows[0], titles=("Mill",)), *rows[1:]], index_id="two") == ["q0"]
