import dataclasses
import json
import re
import shutil

import pytest

from rag_generator.request import Answer
from tests.support.commands import run
from tests.support.needs import ROOT
from tests.support.ports import free_port

PASSAGE = ROOT / "examples" / "passage.txt"
QUESTION = "When did the bridge open?"


def test_stdout_holds_the_answer_alone_and_stderr_its_quotation_and_place(server, tmp_path):
    other = tmp_path / "tea.txt"
    other.write_text("Green tea is steamed.", encoding="utf-16")
    result = run("ask", QUESTION, "--context", other, "--context", PASSAGE, "--url", server.url)
    assert (result.returncode, result.stdout) == (0, "July 2000\n")
    quotation, place, caution = result.stderr.splitlines()
    assert "July 2000" in quotation and quotation.removeprefix("> ") in PASSAGE.read_text("utf-8")
    assert re.fullmatch(rf"Quoted from {PASSAGE}, line 1\. Confidence 0\.[5-9]\d\.", place)
    assert caution.startswith("The confidence was not fitted")


def test_a_folder_is_searched_and_a_file_that_cannot_be_read_loses_no_other(server, tmp_path):
    folder = shutil.copytree(ROOT / "examples" / "documents", tmp_path / "library")
    (folder / "rules.pdf").write_bytes(b"")
    result = run("ask", "What is the late fee?", "--context", "library", "--url", server.url, cwd=tmp_path)
    assert (result.returncode, result.stdout[:2]) == (2, "£2")
    assert 'Quoted from library/returns.html, line 11, under "Late returns".' in result.stderr
    assert "Cannot read library/rules.pdf: it is damaged" in result.stderr


def test_a_refusal_gives_both_figures_and_the_likeliest_place(server):
    result = run("ask", QUESTION, "--context", PASSAGE, "--url", server.url, "--min-confidence", "1")
    assert (result.returncode, result.stdout) == (0, "\n")
    assert re.match(r"No answer: .* withheld, .* of 0\.\d\d is under the threshold of 1.00 ", result.stderr)
    assert f"The likeliest place is {PASSAGE}, line 1:\n> " in result.stderr


def test_json_has_the_output_tensors_names_over_either_protocol(server):
    http, grpc = (
        json.loads(
            run("ask", QUESTION, "--context", "-", "--json", "--url", url, input="It opened in 1932.").stdout
        )
        for url in (server.url, f"grpc://{server.grpc_address}")
    )
    assert list(http) == ["id", *(field.name for field in dataclasses.fields(Answer))]
    assert (http["text_output"], http["source"]) == ("1932", [0, 13, 17])
    assert http == grpc


def test_no_answer_comes_with_its_reason(server):
    result = run("ask", QUESTION, "--context", "-", "--url", server.url, input="\n")
    assert (result.stdout, result.stderr) == ("\n", "No answer: the passages are empty (empty_context).\n")


def test_an_answer_is_utf8_in_any_locale(server):
    arguments = ("Near which city is the Swedish coast?", "--context", PASSAGE, "--url", server.url)
    assert run("ask", *arguments, env={"LC_ALL": "C", "PYTHONIOENCODING": "ascii"}).stdout == "Malmö\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give either a question"),
        ([" "], "The question is empty"),
        ([QUESTION, "--context", "absent.txt"], "Cannot read absent.txt"),
        ([QUESTION, "--beam-width", "99"], "beam_width is 99; send 1 to 8"),
        ([QUESTION, "--min-confidence", "80"], "give a share from 0 to 1"),
        ([QUESTION, "--output", "a.csv"], "--output goes with --input"),
    ],
)
def test_bad_usage_is_one_line_and_status_2(server, arguments, message):
    result = run("ask", *arguments, "--url", server.url)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


def test_an_absent_server_is_status_3():
    result = run("ask", QUESTION, "--url", f"http://127.0.0.1:{free_port()}")
    assert result.returncode == 3
    assert "Cannot reach the server" in result.stderr
