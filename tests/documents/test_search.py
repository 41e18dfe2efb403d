import json
import os
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from rag_documents.errors import BadIndexError
from rag_documents.index import Index
from rag_documents.manifest import DATABASE, MANIFEST
from rag_documents.passages import Passage

FILES = {
    "warranty.md": "# Warranty\n\nIt lasts two years.\n\n## Batteries\n\nEach is covered for six months.\n",
    "metrics.md": "# Metrics\n\nWatch `CPUCreditBalance` on a db.t3.micro, and max_open_files.\n",
    "sizes.md": "# Sizes\n\nThe t3 is small, and a db of any micro size is cheap. All meet ISO 9001.\n",
    "cafe.txt": "The café in Malmö opens at nine. See [the map](https://example.com/zeppelin).\n",
    "brandt/terms.md": "# Lease\n\nThe notice period is six months.\n",
    "corvin/terms.md": "# Lease\n\nThe notice period is two weeks.\n",
}


@pytest.mark.parametrize(
    ("question", "document", "words"),
    [
        ("What about a battery?", "warranty.md", "six months"),
        ("What about a battrey?", "warranty.md", "six months"),
        ("What is the credit balance?", "metrics.md", "Watch"),
        ("cpucreditbalance", "metrics.md", "Watch"),
        ("db.t3.micro", "metrics.md", "Watch"),
        ("the most open files", "metrics.md", "Watch"),
        ("ISO9001", "sizes.md", "ISO 9001"),
        ("CAFE, malmo", "cafe.txt", "nine"),
        ("What is the notice period in the Corvin lease?", "corvin/terms.md", "two weeks"),
    ],
)
def test_the_answering_passage_comes_first(index_of, question, document, words):
    best = index_of(FILES).search(question, 3)[0]
    assert best.document == document and words in best.text


def test_a_passage_has_its_titles_and_place_and_survives_json(index_of):
    (found,) = index_of(FILES).search("batteries", 3)
    assert (found.title, found.location_at(5)) == ("Warranty > Batteries", 'line 7, under "Batteries"')
    assert Passage.from_json(found.to_json()) == found
    assert json.loads(found.to_json())["location"] == found.location_at(0)


def test_documents_with_one_title_are_told_apart(index_of):
    titles = sorted(passage.title for passage in index_of(FILES).search("notice period", 3))
    assert titles == ["brandt/terms.md > Lease", "corvin/terms.md > Lease"]


def test_only_an_index_that_fits_gives_passages_that_share_no_word(index_of):
    index = index_of(FILES)
    assert index.search("zeppelin", 6) == [] and len(index.search("zeppelin", 7)) == 7


@pytest.mark.parametrize(
    "syntax",
    ['"', "NOT", "body: * AND (", "NEAR(x y) ^", "'; DROP TABLE passages; --", "\0", "\ud800", "é" * 3000],
    ids=range(8),
)
def test_a_question_is_only_text(index_of, syntax):
    index = index_of(FILES)
    assert index.search(f"{syntax} batteries {syntax}", 3)[0].heading == "Batteries"
    assert len(index.search(syntax, 3)) <= 3 and index.search("", 3) == []


def test_an_updated_index_is_a_fresh_one_to_the_order_of_ties(indexed):
    draw = random.Random(1)
    words = ["river", "bridge", "tower", "stone", "ferry", "mill"]
    files, previous = {}, None
    for _ in range(8):
        for name in draw.sample([f"{number}.md" for number in range(30)], 10):
            files[name] = "".join(f"# T\n\n{' '.join(draw.choices(words, k=2))}\n\n" for _ in range(3))
        del files[draw.choice(sorted(files))]
        previous = indexed(files, previous)
        updated, fresh = Index(previous), Index(indexed(dict(reversed(files.items()))))
        assert (updated.index_id, updated.files) == (fresh.index_id, fresh.files)
        for question in ("river", "stone bridge", "mill ferry tower"):
            assert updated.search(question, 5) == fresh.search(question, 5) != []


def test_words_held_in_memory_rank_as_those_on_disk(indexed, monkeypatch):
    on_disk = Index(folder := indexed(FILES))
    monkeypatch.setattr("rag_documents.index._COMMON", 1)
    held = Index(folder)
    for question in ("notice period of the lease", "six months", "db.t3.micro"):
        assert held.search(question, 4) == on_disk.search(question, 4) != []


def test_ties_go_by_path(index_of):
    index = index_of(dict.fromkeys(["d.md", "b.md", "c.md", "a.md"], "# Mill\n\nIt grinds."))
    assert [passage.document for passage in index.search("mill", 3)] == ["a.md", "b.md", "c.md"]


def test_a_removed_file_leaves_none_of_its_words(indexed):
    first = indexed({**FILES, "secret.md": "The password is xylophonist."})
    assert b"xylophon" in (first / DATABASE).read_bytes()
    assert b"xylophon" not in (indexed(FILES, first) / DATABASE).read_bytes()


def test_an_open_index_outlives_its_files_a_fork_and_threads(indexed):
    index = Index(folder := indexed(FILES))
    shutil.rmtree(folder)
    questions = ["battery", "notice period", "malmo"] * 30
    expected = [index.search(question, 3) for question in questions]
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(index.search, questions, [3] * 90)
        if not (child := os.fork()):
            os._exit(int(index.search("battery", 3) != expected[0]))
        assert list(found) == expected and all(expected)
    assert os.waitpid(child, 0)[1] == 0


def _flip_a_bit(folder):
    data = bytearray((folder / DATABASE).read_bytes())
    data[len(data) // 2] ^= 1
    (folder / DATABASE).write_bytes(data)


def _edit(**fields):
    return lambda folder: (folder / MANIFEST).write_bytes(
        json.dumps(json.loads((folder / MANIFEST).read_bytes()) | fields).encode()
    )


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (_flip_a_bit, "does not have the SHA-256"),
        (lambda folder: (folder / DATABASE).unlink(), "passages.sqlite cannot be read"),
        (lambda folder: (folder / MANIFEST).unlink(), "index.json cannot be read"),
        (lambda folder: (folder / MANIFEST).write_bytes(b"[1"), "is not an index's manifest"),
        (_edit(files={}), "does not match its id"),
        (_edit(format_version=2), "format version 2, and this release reads version 1"),
    ],
)
def test_a_damaged_or_newer_index_is_refused_and_never_built_on(indexed, damage, cause):
    index_id = Index(folder := indexed(FILES)).index_id
    damage(folder)
    with pytest.raises(BadIndexError, match=cause):
        Index(folder)
    assert Index(indexed(FILES, folder)).index_id == index_id


def test_searching_imports_no_reader_of_files():
    code = (
        "import sys, rag_documents.passages; assert not {'numpy', 'sqlite3'} & set(sys.modules);"
        "import rag_documents.index; assert not {'chardet', 'rag_documents.formats'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
