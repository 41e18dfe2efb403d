"""`rag-pipeline eval` on the default model."""

import dataclasses
import json

import pytest

from rag_evaluation.question_sets import default_questions
from rag_evaluation.scoring import token_f1
from tests.support import commands
from tests.support.needs import data_rows
from tests.support.pages import in_chromium
from tests.support.question_files import write_questions
from tests.support.rollouts import metrics_of, run

ANSWERABLE = default_questions("evaluation")[:80:5]
# Each with the passage of another question.
UNANSWERABLE = [
    dataclasses.replace(question, context=other.context, answers=())
    for question, other in zip(ANSWERABLE[:6], ANSWERABLE[8:], strict=False)
]


def answered(server, file, min_confidence):
    result = commands.run("ask", "--input", file, "--url", server.url, "--min-confidence", min_confidence)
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
    right = [token_f1(text, q.answers) >= 0.5 for text, q in zip(predicted, both, strict=True) if text]
    (chosen,) = (item for item in report["thresholds"] if item["min_confidence"] == least)
    assert (chosen["coverage"], chosen["precision"]) == (len(right) / 22, sum(right) / len(right))
    assert f"In {report['thresholds'][0]['answered'] - len(right)}, the answer was withheld" in said


def test_the_tables_say_what_was_left_out_and_that_no_threshold_will_do(server, tmp_path):
    file = write_questions(tmp_path / "q.jsonl", [*ANSWERABLE[:2], {"question": "Why?", "context": "So."}])
    result = run("eval", file, "--url", server.url, "--target-precision", "0.9")
    assert result.returncode == 0 and "1 of 3 rows have no answers" in result.stderr
    assert "2 answerable" in result.stdout and "No min_confidence is shown to reach" in result.stdout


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


@pytest.mark.acceptance
def test_a_threshold_holds_on_questions_that_it_was_not_chosen_on(server, tmp_path):
    rows = data_rows("squad.jsonl", 400) + data_rows("squad-unanswerable.jsonl", 80)
    seen, unseen = (write_questions(tmp_path / f"{half}.jsonl", rows[half::2]) for half in (0, 1))
    page = tmp_path / "eval.html"
    result = run("eval", seen, "--url", server.url, "--target-precision", "0.75", "--json", "--html", page)
    answers, _ = answered(server, unseen, json.loads(result.stdout)["min_confidence"])
    pairs = zip((answer["text_output"] for answer in answers), rows[1::2], strict=True)
    right = [token_f1(text, row["answers"]) >= 0.5 for text, row in pairs if text]
    print(f"{result.stderr} On the other half, {sum(right)} of {len(right)} are right.")
    assert sum(right) / len(right) >= 0.75
    shown = in_chromium(page)
    assert shown.is_inert() and shown.tags.count("svg") == 2 and "mark" in shown.tags
