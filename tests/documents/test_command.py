"""`rag-pipeline index`."""

import os
import resource
import signal

import pytest

from rag_documents import writing
from rag_documents.index import Index
from rag_documents.manifest import INDEX_PATH
from rag_documents.sources import find_sources
from tests.support.commands import Running, run, wait_until

FILES = {"fees.md": "# Fees\n\nThe late fee is £2.\n", "hours/desk.txt": "The desk opens at nine.\n"}
LARGE = {f"{number}.md": f"# Part {number}\n\nIt weighs a little.\n\n" * 500 for number in range(40)}


def test_only_the_id_goes_to_stdout_and_a_bad_file_loses_no_other(folder_of, indexed, tmp_path):
    folder = folder_of({**FILES, "scan.pdf": b"%PDF-1.4\n", "logo.png": b"", ".git/notes.md": "Hidden."})
    result = run("index", folder, "--repository", tmp_path / "repository")
    assert (result.returncode, result.stdout) == (2, f"{Index(indexed(FILES)).index_id}\n")
    for words in ("scan.pdf: it is damaged", "not read: 1 .png", "2 passages of 2 files: 2 added"):
        assert words in result.stderr
    assert list(Index(tmp_path / "repository" / INDEX_PATH).files) == list(FILES)


def test_an_empty_folder_a_full_disk_or_a_kill_leaves_the_old_index_whole(folder_of, indexed, tmp_path):
    (installed := tmp_path / "repository" / INDEX_PATH).parent.mkdir(parents=True)
    index_id = Index(indexed(FILES).rename(installed)).index_id
    into = ("--repository", tmp_path / "repository")

    empty = run("index", folder_of({}), *into)
    assert empty.returncode == 2 and "The index is left as it was" in empty.stderr

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000,) * 2)

    full = run("index", large := folder_of(LARGE), *into, preexec_fn=limit_files)
    assert full.returncode == 3 and "There is no room" in full.stderr

    with Running("index", large, *into) as running:
        wait_until(lambda: list(installed.parent.glob(".staging-*/*/*.sqlite")))
        running.process.kill()
        assert running.exit_status() == -signal.SIGKILL
    assert Index(installed).index_id == index_id

    again = run("index", folder_of({**FILES, "fees.md": "It is £3."}), *into)
    assert again.returncode == 0 and "0 added, 1 changed, 0 removed" in again.stderr
    assert os.listdir(installed.parent) == ["index"]
    assert Index(installed).search("£3", 1)[0].text == "It is £3."


def test_a_second_run_reads_only_what_changed_whatever_its_time(folder_of, indexed):
    previous, folder = indexed(FILES), folder_of(FILES)
    times = (folder / "fees.md").stat()
    (folder / "fees.md").write_bytes(FILES["fees.md"].replace("2", "3").encode())
    os.utime(folder / "fees.md", ns=(times.st_atime_ns, times.st_mtime_ns))
    written = writing.write_index(folder_of({}), find_sources([folder]).files.items(), previous)
    assert written.files_read == 1 and written.manifest.index_id != Index(previous).index_id


def test_links_out_of_the_folder_are_not_followed_and_a_loop_ends(folder_of):
    folder, outside = folder_of(FILES), folder_of({"secret.md": "Secret."})
    for name, target in [("a.md", outside / "secret.md"), ("b", outside), ("c.md", "fees.md"), ("d", ".")]:
        (folder / name).symlink_to(target)
    sources = find_sources([folder])
    assert (list(sources.files), sources.links_out) == (list(FILES), [folder / "a.md", folder / "b"])


@pytest.mark.parametrize("order", [list, reversed])
def test_several_paths_keep_namesakes_apart_in_any_order(folder_of, order):
    folder = folder_of({"north/docs/a.md": "A.", "south/docs/a.md": "B.", "c.md": "C."})
    paths = [folder / name for name in order(["north/docs", "south/docs", "c.md", "north/docs/a.md"])]
    assert list(find_sources(paths).files) == ["c.md", "north/docs/a.md", "south/docs/a.md"]


def test_an_oversized_file_and_a_pipe_are_named_unread(folder_of):
    folder = folder_of({**FILES, "big.md": ""})
    os.truncate(folder / "big.md", 1 << 30)
    os.mkfifo(folder / "pipe.txt")
    manifest, problems, _ = writing.write_index(folder_of({}), find_sources([folder]).files.items())
    assert list(manifest.files) == list(FILES)
    assert "holds 1,073,741,824 bytes" in problems["big.md"] and "a pipe" in problems["pipe.txt"]
