"""`rag-pipeline eval` on a real model."""

import csv
import dataclasses
import json
import shutil

import pytest

from rag_evaluation.judging import is_right
from rag_evaluation.question_sets import default_questions
from rag_evaluation.questions import read_questions
from rag_generator.errors import EngineError, UnavailableError
from rag_pipeline import Reader
from rag_pipeline.rollout.description import Description
from rag_pipeline.rollout.slot import Slot
from tests.support.needs import data_rows
from tests.support.pages import in_chromium
from tests.support.question_files import write_questions
from tests.support.rollouts import index_into, metrics_of, run

ANSWERABLE = default_questions("evaluation")[:80:5]
# Each with the passage of another question.
UNANSWERABLE = [
    dataclasses.replace(question, context=other.context, answers=())
    for question, other in zip(ANSWERABLE[:6], ANSWERABLE[8:], strict=False)
]


def answered(server, file, min_confidence):
    result = run("ask", "--input", file, "--url", server.url, "--min-confidence", min_confidence)
    return [json.loads(line) for line in result.stdout.splitlines()], result.stderr


def test_asking_with_the_threshold_gives_exactly_the_predicted_rows(server, tmp_path):
    files = [
        write_questions(tmp_path / name, rows) for name, rows in (("a", ANSWERABLE), ("b", UNANSWERABLE))
    ]
    before = metrics_of(server)["rag_request_duration_seconds_count"]
    result = run("eval", *files, "--url", server.url, "--target-precision", "0.65", "--json")
    assert metrics_of(server)["rag_request_duration_seconds_count"] - before <= 22 + 3  # and the probes
    report = json.loads(result.stdout)
    least = report["min_confidence"]
    assert (report["questions"], report["unanswerable"]) == (22, 6)
    assert report["f1"] > 70 and report["auroc"] > 0.7 and report["passage_read"]["share"] == 1
    assert least > 0 and f"set min_confidence to {least}." in result.stderr

    both = ANSWERABLE + UNANSWERABLE
    rows, said = answered(server, write_questions(tmp_path / "both", both), least)
    predicted = [row["text_output"] * (row["confidence"] >= least) for row in report["rows"]]
    assert [row["text_output"] for row in rows] == predicted
    right = [is_right(q, text) for text, q in zip(predicted, both, strict=True) if text]
    (chosen,) = (item for item in report["thresholds"] if item["min_confidence"] == least)
    assert (chosen["coverage"], chosen["precision"]) == (len(right) / 22, sum(right) / len(right))
    assert f"In {report['thresholds'][0]['answered'] - len(right)}, the answer was withheld" in said


def test_the_tables_say_what_was_left_out_and_that_no_threshold_will_do(server, tmp_path):
    file = write_questions(tmp_path / "q.jsonl", [*ANSWERABLE[:2], {"question": "Why?", "context": "So."}])
    result = run("eval", file, "--url", server.url, "--target-precision", "0.9")
    assert result.returncode == 0 and "1 of 3 rows have no answers" in result.stderr
    assert "2 answerable" in result.stdout and "No min_confidence is shown to reach" in result.stdout
    assert result.stdout.startswith("google/flan-t5-small (int8)") and "was not fitted" in result.stdout


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ({}, [], "has no answers to judge by"),
        ({"answers": ["a"]}, ["--target-precision", "90"], "give a share from 0 to 1"),
        ({"answers": ["a"]}, ["--html", "q.jsonl"], "--html names the question file"),
        ({"answers": ["a"]}, ["--repository", "."], "not for a server at --url"),
        ({"answers": ["a"], "question": "why " * 900}, [], "q.jsonl, line 1"),
    ],
)
def test_bad_input_is_status_2_with_no_report(server, tmp_path, monkeypatch, row, options, message):
    monkeypatch.chdir(tmp_path)
    write_questions(tmp_path / "q.jsonl", [{"question": "Why?", "context": "So."} | row])
    result = run("eval", "q.jsonl", "--url", server.url, *options)
    assert (result.returncode, result.stdout) == (2, "") and message in result.stderr


MILL = {"question": "When did the mill open?", "context": "The mill opened in 1887.", "answers": ["1887"]}


def test_every_row_over_a_limit_is_named_before_any_is_answered(server, tmp_path):
    (page := tmp_path / "eval.html").write_text("The earlier page", encoding="utf-8")
    rows = [*[MILL] * 95, MILL | {"question": "why " * 900}, MILL, MILL | {"context": ["a"] * 5000}]
    file, before = write_questions(tmp_path / "q.jsonl", rows), metrics_of(server)
    result = run("eval", file, "--url", server.url, "--html", page)
    assert (result.returncode, result.stdout) == (2, "")
    assert all(told in result.stderr for told in ("2 of 98 rows", "line 96", "line 98"))
    count = "rag_request_duration_seconds_count"
    assert metrics_of(server)[count] - before[count] < 10
    assert page.read_text(encoding="utf-8") == "The earlier page" and len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(("fault", "status", "right"), [(EngineError, 1, 3), (UnavailableError, 3, 2)])
def test_a_failure_costs_no_earlier_row_its_answer(server, tmp_path, monkeypatch, fault, status, right):
    answer = Slot.answer

    def failing_once(slot, question, options):
        if question.id == 3:
            raise fault("It broke.")
        return answer(slot, question, options)

    monkeypatch.setattr(Slot, "answer", failing_once)
    result = run("eval", write_questions(tmp_path / "q.jsonl", [MILL] * 4), "--url", server.url, "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["right"]["count"], report["failed"]) == (
        status,
        right,
        ["It broke."] * (4 - right),
    )
    assert f"{4 - right} of 4 rows" in result.stderr


def test_whole_prompts_are_counted_as_they_are_served(grounded_repository, tmp_path, monkeypatch):
    """A bare question is refused, and a prompt with its own passage is held to no threshold."""
    monkeypatch.setattr(Description, "min_confidence", 1.0)
    for command in ("evaluate", "ask"):
        chosen = f"rag_pipeline.cli.{command}.chosen_server"
        monkeypatch.setattr(chosen, lambda *_, **__: Reader(grounded_repository))
    rows = [
        {"question": "What is the capital of France?", "answers": ["Paris"]},
        {"question": f"{MILL['context']} {MILL['question']}", "answers": ["1887"]},
    ]
    file = write_questions(tmp_path / "q.jsonl", rows)
    served = [json.loads(line)["text_output"] for line in run("ask", "--input", file).stdout.splitlines()]
    report = json.loads(run("eval", file, "--json").stdout)
    assert [row["text_output"] for row in report["rows"]] == served == ["", "1887"]
    assert (report["at_contract"]["right"]["count"], report["uncalibrated"]) == (1, 1)


def test_a_row_that_lacks_its_passage_gets_no_invented_answer(server, tmp_path):
    file = write_questions(tmp_path / "q.jsonl", [MILL, MILL | {"context": None}])
    rows, _ = answered(server, file, 0)
    assert [(row["text_output"], row["method"] == "empty_context") for row in rows] == [
        ("1887", False),
        ("", True),
    ]


def test_rows_without_passages_are_answered_from_the_index(repository, tmp_path, monkeypatch):
    """Through a Reader, which the commands use where no server can run."""
    copy = shutil.copytree(repository, tmp_path / "models")
    first = index_into(copy, {"mill.md": "The mill opened in 1887.", "ferry.md": "The ferry is red."})
    for command in ("evaluate", "ask"):
        monkeypatch.setattr(f"rag_pipeline.cli.{command}.chosen_server", lambda *_, **__: Reader(copy))
    searching = {"question": MILL["question"], "answers": ["1887"]}
    titled = {"context": ["It opened in 1950.", "It opened in 1900."], "titles": ["The ferry", "The mill"]}
    rows = [searching | {"document": "mill.md"}, searching | {"document": "gone.md"}, searching | titled]
    file, output = write_questions(tmp_path / "q.jsonl", rows), tmp_path / "a.csv"
    report = json.loads(run("eval", file, "--json").stdout)
    assert [row["text_output"] for row in report["rows"]] == ["1887", "1887", "1900"]
    assert (report["index_id"], report["document_retrieved"]["share"]) == (first, 0.5)

    assert "from memory" not in run("ask", "--input", file, "--output", output).stderr
    assert "Resuming: 3 of 3" in run("ask", "--input", file, "--output", output).stderr
    index_into(copy, {"mill.md": "The mill opened in 1999."})
    assert "Resuming: 1 of 3" in run("ask", "--input", file, "--output", output).stderr
    with output.open(encoding="utf-8-sig", newline="") as table:
        found = [(row["text_output"], row["document"]) for row in csv.DictReader(table)]
    assert found == [("1999", "mill.md"), ("1999", "mill.md"), ("1900", "")]


@pytest.mark.acceptance
def test_a_threshold_holds_on_questions_that_it_was_not_chosen_on(server, tmp_path):
    rows = data_rows("squad.jsonl", 400) + data_rows("squad-unanswerable.jsonl", 80)
    seen, unseen = (write_questions(tmp_path / f"{half}.jsonl", rows[half::2]) for half in (0, 1))
    page = tmp_path / "eval.html"
    result = run("eval", seen, "--url", server.url, "--target-precision", "0.75", "--json", "--html", page)
    answers, _ = answered(server, unseen, json.loads(result.stdout)["min_confidence"])
    pairs = zip(answers, read_questions(unseen), strict=True)
    right = [is_right(q, a["text_output"], a["quote"]) for a, q in pairs if a["text_output"]]
    print(f"{result.stderr} On the other half, {sum(right)} of {len(right)} are right.")
    assert sum(right) / len(right) >= 0.75
    shown = in_chromium(page)
    assert shown.is_inert() and shown.tags.count("svg") == 2 and "mark" in shown.tags
