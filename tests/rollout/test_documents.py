"""A change of documents is a drift with a name, and each changed answer is tied to its file."""

import dataclasses
import shutil

import pytest

from rag_pipeline.rollout.description import Description
from tests.support.local_slots import LocalSlot, compare_locally, local_url
from tests.support.pages import Page
from tests.support.question_files import write_questions
from tests.support.rollouts import index_into, report_of, run

MARCH = {
    "returns.md": "# Returns\n\nGoods can be returned within 30 days.",
    "warranty.md": "# Warranty\n\nThe warranty lasts two years.",
    "hours.md": "# Hours\n\nThe shop opens at nine.",
}
APRIL = {
    "returns.md": "# Returns\n\nGoods can be returned within 14 days.",
    "hours.md": MARCH["hours.md"],
    "parking.md": "# Parking\n\nParking costs 3 euros.",
}
ASKED = [
    {"id": "returns", "question": "Within how many days can goods be returned?", "answers": ["14 days"]},
    {"id": "warranty", "question": "How long does the warranty last?", "answers": ["two years"]},
    {"id": "hours", "question": "When does the shop open?", "answers": ["nine"]},
]
ONE = ("--sample", "1")


def indexed(source, folder, documents):
    repository = shutil.copytree(source, folder)
    return repository, index_into(repository, documents)


@pytest.fixture(scope="module")
def march(tiny, tmp_path_factory):
    return indexed(tiny("blue"), tmp_path_factory.mktemp("march") / "repository", MARCH)


@pytest.fixture(scope="module")
def april(tiny, tmp_path_factory):
    return indexed(tiny("blue"), tmp_path_factory.mktemp("april") / "repository", APRIL)


def test_each_changed_answer_is_tied_to_its_file(repository, tmp_path):
    blue, green = (
        indexed(repository, tmp_path / name, docs)[0] for name, docs in (("b", MARCH), ("g", APRIL))
    )
    options = "--input", write_questions(tmp_path / "q.jsonl", ASKED), *ONE
    with local_url(blue) as one, local_url(green) as other:
        report = report_of("compare", one, other, *options, "--html", tmp_path / "page.html")
    assert (report["verdict"], report["causes"]) == ("drift", ["documents"])
    assert "Removed: warranty.md. Changed: returns.md. Added: parking.md." in report["summary"]
    changed = {item["id"]: item for item in report["changed_answers"] if item["mode"] == "defaults"}
    assert {name: item["change"] for name, item in changed.items()} == {
        "returns": "better",
        "warranty": "worse",
    }
    # With its page gone, green answers the warranty's question from the page on returns.
    assert {name: item["files"] for name, item in changed.items()} == {
        "returns": ["returns.md"],
        "warranty": ["warranty.md", "returns.md"],
    }
    assert {file["name"]: file["changed_answers"] for file in report["changed_files"]} == {
        "returns.md": 2,
        "warranty.md": 1,
        "parking.md": 0,
    }
    assert sorted(trace["id"] for trace in report["traces"]) == ["hours", "returns", "warranty"]
    assert "Because of warranty.md" in Page((tmp_path / "page.html").read_text("utf-8")).text


@pytest.mark.parametrize(
    ("options", "verdict"),
    [((), "drift"), (("--min-agreement", "1"), "unknown"), (("--max-loss", "100"), "unknown")],
)
def test_questions_that_never_search_cannot_accept_new_documents(march, april, briefly, options, verdict):
    report = compare_locally(march[0], april[0], *briefly, *options)
    assert (report["verdict"], report["causes"], report["agreement"]) == (verdict, ["documents"], 1)
    assert report["exit_status"] and "that have no context" in report["summary"]


def test_losing_the_index_removes_every_file(march, tiny, briefly):
    report = compare_locally(march[0], tiny("blue"), *briefly)
    assert report["causes"] == ["documents"]
    assert {file["name"]: file["change"] for file in report["changed_files"]} == dict.fromkeys(
        MARCH, "removed"
    )


def test_twins_are_made_to_search(march):
    with local_url(march[0]) as blue, local_url(march[0], edit=ranked_backwards) as green:
        report = report_of("compare", blue, green, *ONE)
    assert (report["verdict"], list(report["differing_outputs"])) == ("drift", ["retrieved"])
    assert (report["causes"], report["searches"], report["green"]["index_id"]) == ([], 3, march[1])


def ranked_backwards(answer):
    return dataclasses.replace(answer, retrieved=answer.retrieved[::-1])


def test_check_holds_a_server_to_its_index(march, april, tiny):
    def outcomes(url, *options):
        return {item["subject"]: item["outcome"] for item in report_of("check", url, *options)["findings"]}

    with local_url(march[0]) as url, local_url(tiny("blue")) as bare:
        bundle_id = report_of("check", url, "--quick")["bundle_id"]
        found = outcomes(url, "--bundle", f"{bundle_id}+{march[1]}")
        assert set(found.values()) == {"ok"} and {"index", "search"} <= found.keys()
        assert run("check", url, "--quick", "--bundle", f"{bundle_id[:4]}+{march[1][:4]}").returncode == 0
        for served, wanted in ((url, april[1]), (url, ""), (bare, march[1])):
            assert outcomes(served, "--quick", "--bundle", f"{bundle_id}+{wanted}")["index"] == "failed"


@pytest.mark.parametrize(("release", "outcome"), [(None, "failed"), ("0.0.1", "warning")])
def test_with_an_index_the_tokenizer_is_held_to_the_recorded_prompts(march, monkeypatch, release, outcome):
    def altered(slot, probe=LocalSlot.probe):
        fields = probe(slot).model_dump()
        fields["golden"]["answers"] = fields["golden"]["answers"][:1]
        fields["golden"]["answers"][0]["input_ids"][2] = 0
        fields["golden"]["product_version"] = release or fields["runtime"]["product_version"]
        return Description.model_validate(fields)

    monkeypatch.setattr(LocalSlot, "probe", altered)
    with local_url(march[0]) as url:
        findings = report_of("check", url)["findings"]
    assert {item["subject"]: item["outcome"] for item in findings if item["outcome"] != "ok"} == {
        "tokenizer": outcome
    }


def test_a_replica_with_another_index_fails_both_commands(march, april, tmp_path):
    searching = "--input", write_questions(tmp_path / "q.jsonl", ASKED[:1])

    def from_april(answer):
        return dataclasses.replace(answer, index_id=answer.index_id and april[1])

    with local_url(march[0]) as blue, local_url(march[0], edit=from_april) as green:
        checked = run("check", green)
        compared = report_of("compare", blue, green, *searching, "--min-agreement", "0")
    assert checked.returncode == 1 and f"Index {april[1]} answers at this URL too" in checked.stdout
    assert compared["exit_status"] == 1 and "another index" in compared["inconsistencies"][0]["problem"]
