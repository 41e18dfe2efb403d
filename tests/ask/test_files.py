"""`ask --input`: order, bad rows, scores, spreadsheets and resuming."""

import csv
import io
import json
import re
import signal
import time
from dataclasses import asdict
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rag_generator.request import Answer
from rag_pipeline.batch.answering import answer_in_order
from rag_pipeline.batch.formats import format_for
from tests.support.commands import Running, wait_until
from tests.support.needs import ROOT
from tests.support.question_files import write_questions
from tests.support.rollouts import metrics_of, run

EXAMPLES = ROOT / "examples" / "questions.jsonl"
BLANK = ("ok", "", "", "stop", 0.0, (-1, -1, -1), False, 0, 0, "", "")


def years(count):
    return [
        {"id": f"q{year}", "question": "When did it open?", "context": f"The mill opened in {year}."}
        for year in range(1800, 1800 + count)
    ]


def read_results(path):
    if path.suffix in (".csv", ".tsv"):
        with path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file, delimiter="," if path.suffix == ".csv" else "\t"))
    text = path.read_text(encoding="utf-8")
    return json.loads(text) if path.suffix == ".json" else list(map(json.loads, text.splitlines()))


def rows_answered(server):
    return metrics_of(server)["rag_request_duration_seconds_count"]


@pytest.fixture
def ask(server):
    return lambda source, *more: run("ask", "--input", source, "--url", server.url, *more)


def test_answers_come_in_order_with_their_scores(ask):
    result = ask(EXAMPLES)
    assert [(row["id"], row["text_output"]) for row in map(json.loads, result.stdout.splitlines())] == [
        ("bridge", "July 2000"),
        ("island", "Peberholm"),
        ("tea", "Camellia sinensis"),
        ("orbit", "Michael Collins"),
    ]
    assert "Answered 4 of 4 rows. Exact match 100.0, F1 100.0" in result.stderr
    assert "4 of those are right" in result.stderr and "confidence was not fitted" in result.stderr


def test_a_file_without_passages_is_remarked_on(ask, tmp_path):
    (tmp_path / "q.csv").write_text(
        "question,notes\nWhen did it open?,It opened in 1800.\n", encoding="utf-8"
    )
    assert "1 had no context, so the model answered from memory" in ask(tmp_path / "q.csv").stderr


def test_a_bad_row_is_reported_and_loses_no_other(ask, tmp_path):
    first, last = map(json.dumps, years(2))
    too_long = json.dumps({"id": "long", "question": "why " * 600, "context": "Because."})
    (tmp_path / "q.jsonl").write_text(f'{first}\n{{"question": \n{too_long}\n{last}\n', encoding="utf-8")
    result = ask(tmp_path / "q.jsonl")
    rows = list(map(json.loads, result.stdout.splitlines()))
    assert [row.get("text_output") for row in rows] == ["1800", None, None, "1801"]
    assert "line 2: it is not valid JSON" in rows[1]["error"]
    assert "line 3: text_input takes" in rows[2]["error"]
    assert result.returncode == 2
    assert "2 of 4 rows failed" in result.stderr


def test_new_outputs_come_after_the_columns_that_programs_count_on():
    header = format_for(Path("answers.csv")).opening.decode("utf-8-sig")
    assert next(csv.reader([header]))[12:17] == [
        "bundle_id",
        "error",
        "confidence",
        "passages_read",
        "answer_type",
    ]


def test_a_formula_stays_text_in_a_spreadsheet(ask, tmp_path):
    row = {"id": '=HYPERLINK("x")', "question": "When?", "context": "In 1800."}
    ask(write_questions(tmp_path / "q.jsonl", [row]), "--output", tmp_path / "a.csv")
    [written] = read_results(tmp_path / "a.csv")
    assert written["id"] == '\'=HYPERLINK("x")'
    assert float(written["score"]) < 0  # a negative number stays one


@given(st.text("=+-@'\t\r\n \",;a1"))
def test_any_answer_stays_text_in_a_table_and_is_read_back(text):
    table, result = format_for(Path("a.csv")), {"id": "1", **asdict(Answer(text, *BLANK))}
    data = table.encode(result, is_first=True)
    [cells] = csv.reader(io.StringIO(data.decode(), newline=""))
    assert not cells[1].lstrip().startswith(("=", "+", "-", "@")) or float(cells[1]) < 0
    assert [table.decode(row)["text_output"] for row in table.split(io.BytesIO(data))] == [text]


@pytest.mark.parametrize("suffix", [".jsonl", ".json", ".csv", ".tsv"])
def test_a_file_cut_in_the_middle_of_a_row_is_completed(ask, server, tmp_path, suffix):
    source, output = write_questions(tmp_path / "q.jsonl", years(6)), tmp_path / f"a{suffix}"
    ask(source, "--output", output)
    whole, before = output.read_bytes(), rows_answered(server)
    output.write_bytes(whole[: whole.index(b"q1804") + 20])
    assert "Resuming: 4 of 6" in ask(source, "--output", output).stderr
    assert (output.read_bytes(), rows_answered(server) - before) == (whole, 2)
    assert [row["text_output"] for row in read_results(output)] == [str(year) for year in range(1800, 1806)]


def test_an_interrupted_run_goes_on_where_it_stopped(ask, server, tmp_path):
    source, output = write_questions(tmp_path / "q.jsonl", years(60)), tmp_path / "a.jsonl"
    with Running(
        "ask", "--input", source, "--output", output, "--url", server.url, "--concurrency", 2
    ) as first:
        wait_until(lambda: output.exists() and output.read_bytes().count(b"\n") >= 3)
        first.process.send_signal(signal.SIGINT)
        assert first.exit_status() != 0
    kept = output.read_bytes().count(b"\n")
    assert f"Resuming: {kept} of 60" in ask(source, "--output", output).stderr
    assert [row["id"] for row in read_results(output)] == [row["id"] for row in years(60)]


def test_only_a_row_that_was_edited_is_asked_again(ask, server, tmp_path):
    rows, output = years(4), tmp_path / "a.jsonl"
    ask(write_questions(tmp_path / "q.jsonl", rows), "--output", output)
    rows[1]["context"], before = "The mill opened in 1999.", rows_answered(server)
    ask(write_questions(tmp_path / "q.jsonl", rows), "--output", output)
    assert [row["text_output"] for row in read_results(output)] == ["1800", "1999", "1802", "1803"]
    assert rows_answered(server) - before == 1


def test_killing_a_run_over_edited_rows_loses_no_saved_answer(ask, server, tmp_path):
    rows, source, output = years(60), tmp_path / "q.jsonl", tmp_path / "a.jsonl"
    ask(write_questions(source, rows), "--output", output)
    for row in rows[1:40]:
        row["context"] += " It is red."
    whole = output.read_bytes()
    arguments = ("--output", output, "--url", server.url, "--concurrency", 1)
    with Running("ask", "--input", write_questions(source, rows), *arguments) as second:
        wait_until(lambda: output.read_bytes() != whole)
        second.process.kill()
        assert second.exit_status() != 0
    assert output.read_bytes().splitlines()[40:] == whole.splitlines()[40:]
    assert read_results(output)[39].get("text_output") is None
    assert int(re.search(r"Resuming: (\d+) of 60", ask(source, "--output", output).stderr)[1]) >= 21
    assert [row["id"] for row in read_results(output)] == [row["id"] for row in rows]


def test_columns_are_named_and_can_be_chosen(ask, tmp_path):
    text = "Kérdés,Szöveg,answer,label\nWhen did it open?,The mill at Győr opened in 1800.,no idea,1800\n"
    (tmp_path / "q.csv").write_bytes(text.encode("cp1250"))
    chosen = [f"--column={pair}" for pair in ("question=Kérdés", "context=Szöveg", "answers=label")]
    guessed, named = (ask(tmp_path / "q.csv", *chosen, *more) for more in ([], ["--encoding", "cp1250"]))
    assert guessed.stdout == named.stdout
    assert "question from 'Kérdés'; context from 'Szöveg'; answers from 'label'" in named.stderr
    assert "Not used: 'answer'" in named.stderr and "Exact match 100.0" in named.stderr


def test_somebody_elses_file_is_never_overwritten_unasked(ask, tmp_path):
    notes = tmp_path / "notes.csv"
    notes.write_text("my,notes\n", encoding="utf-8")
    for source, remedy in ((EXAMPLES, "--overwrite"), (write_questions(tmp_path / "q.jsonl", years(1)), "")):
        output = notes if remedy else source
        before = output.read_bytes()
        result = ask(source, "--output", output)
        assert (result.returncode, output.read_bytes()) == (2, before)
        assert (remedy or "is the input file") in result.stderr
    assert ask(EXAMPLES, "--output", notes, "--overwrite").returncode == 0
    assert len(read_results(notes)) == 4


def test_rows_are_read_only_a_little_ahead_of_the_results():
    read = 0

    def rows():
        nonlocal read
        for read in range(2000):
            yield read, None

    def answer(row):
        time.sleep(0.05 * (row == 0))  # all the others overtake it
        return {"id": row}

    for expected, (row, result) in enumerate(answer_in_order(rows(), answer, concurrency=4)):
        assert row == result["id"] == expected
        assert read - row <= 16
    assert expected == 1999
