"""Resumes a file of answers that a release began."""

import csv
import json
import shutil

from tests.compatibility.observing import broken
from tests.compatibility.record_0_1_0 import SAVED_OPTIONS
from tests.support.rollouts import run


def saved_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        if path.suffix in (".csv", ".tsv"):
            return list(csv.DictReader(file, delimiter="," if path.suffix == ".csv" else "\t"))
        return json.load(file) if path.suffix == ".json" else [json.loads(line) for line in file]


def assert_resumed(saved, asked, url, tmp_path):
    """Of its four rows, the second has another question now, and the fourth was cut off. A fifth is new."""
    output = shutil.copytree(saved.parent, tmp_path / "saved") / saved.name
    before = saved_rows(output)
    marked = output.read_bytes()  # so that a row which is answered again shows it
    for method in {row["method"] for row in before}:
        marked = marked.replace(method.encode(), b"saved_before")
    output.write_bytes(marked[:-30])
    questions = asked.read_text(encoding="utf-8").replace("was Birch", "is Birch")
    (tmp_path / "questions.jsonl").write_text(questions, encoding="utf-8")
    files = ("--input", tmp_path / "questions.jsonl", "--output", output)
    result = run("ask", *files, "--url", url, *SAVED_OPTIONS)
    assert result.returncode == 0, result.stderr
    after = saved_rows(output)
    assert [row["method"] == "saved_before" for row in after] == [True, False, True, False, False]
    assert broken(before[0] | {"method": "saved_before"}, after[0]) == []
    assert broken(before[3], after[3]) == []
    old_columns = list(before[0])
    assert list(after[4])[: len(old_columns)] == old_columns
    assert all(None not in row and None not in row.values() for row in after if saved.suffix.endswith("sv"))
