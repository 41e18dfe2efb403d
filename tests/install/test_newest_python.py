"""The newest Python, with NumPy 2 and no embedded server, builds, indexes and answers with the same bits."""

import json
import shutil
import sys

import pytest

from tests.support.building import arguments, quick_options
from tests.support.commands import COMMAND, run
from tests.support.needs import ROOT, absent
from tests.support.traffic import BRIDGE

NEWEST = ROOT / ".tools" / "newest" / "bin"
ANSWERS = """
import dataclasses, json, sys
from rag_pipeline import Reader
from rag_pipeline.client import Client
from tests.support.traffic import ask, mixed_requests, own_questions

for place in sys.argv[1:]:
    with (Client if "://" in place else Reader)(place) as pipeline:
        for request in mixed_requests(own_questions(), 8):
            print(json.dumps(dataclasses.asdict(ask(pipeline, request))))
"""
SUMS = """
import numpy as np
from rag_generator.portable_math import add_up

random = np.random.RandomState(0)
sizes = (100, 8193, 32128, 250112) * 10
print([{}(random.rand(size).astype(kind)) for size in sizes for kind in ("f4", "f8")])
"""


@pytest.fixture(autouse=True)
def newest():
    if not (NEWEST / "rag-pipeline").exists():
        absent("`sh scripts/newest-python.sh .tools/newest` has not been run")


def printed(program, *words):
    result = run(*words, command=[program], cwd=ROOT)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_it_is_another_python_and_says_what_serve_needs(repository):
    versions = printed(NEWEST / "python", "-c", "import sys, numpy; print(sys.version, numpy.__version__)")
    assert versions.startswith("3.14.") and versions.split()[-1].startswith("2.")
    result = run("serve", "--repository", repository, command=[NEWEST / "rag-pipeline"])
    assert result.returncode and "3.12" in result.stderr and "Traceback" not in result.stderr


def test_a_vocabulary_adds_up_as_in_the_numpy_that_stored_bundles_were_built_with():
    released = printed(sys.executable, "-c", SUMS.format("(lambda terms: float(terms.sum()))"))
    for python in (NEWEST / "python", sys.executable):
        assert printed(python, "-c", SUMS.format("add_up")) == released


def test_a_build_has_the_same_id(tmp_path):
    words = [*arguments(quick_options(tmp_path)), "--force"]
    assert printed(NEWEST / "rag-pipeline", *words) == printed(COMMAND, *words) != ""


def test_the_reader_and_the_clients_give_the_same_answers(grounded_repository, server):
    words = ("-c", ANSWERS, grounded_repository, server.url, f"grpc://{server.grpc_address}")
    assert printed(NEWEST / "python", *words) == printed(sys.executable, *words) != ""


def test_index_ask_and_eval_give_the_same_results(grounded_repository, tmp_path):
    (tmp_path / "bridge.md").write_text(f"# The bridge\n\n{BRIDGE}\n", encoding="utf-8")
    results = []
    for name, program in (("newest", NEWEST / "rag-pipeline"), ("ours", COMMAND)):
        where = ("--repository", shutil.copytree(grounded_repository, tmp_path / name))
        index_id = printed(program, "index", tmp_path / "bridge.md", *where).strip()
        answer = json.loads(printed(program, "ask", "When did the bridge open?", "--json", *where))
        assert (answer["text_output"], answer["index_id"]) == ("July 2000", index_id)
        results.append(answer)
    assert results[0] == results[1]
    questions = ROOT / "examples" / "questions.jsonl"
    rows = printed(NEWEST / "rag-pipeline", "ask", "--input", questions, *where)
    assert rows == printed(COMMAND, "ask", "--input", questions, *where) != ""
    assert json.loads(printed(NEWEST / "rag-pipeline", "eval", questions, "--json", *where))["f1"]
