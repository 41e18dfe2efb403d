"""`rag-pipeline extract`."""

import json

import pytest

from tests.support.commands import run


def test_files_as_windows_saves_them(tmp_path):
    prompt = "Où? Answer: là.\r\nAnswer:"
    (tmp_path / "prompt.txt").write_bytes(prompt.encode("utf-8-sig"))
    (tmp_path / "out.txt").write_bytes(f"{prompt} Besançon\r\n\r\nmore".encode("utf-16"))
    options = "--prompt", tmp_path / "prompt.txt", "--stop", r"\n\n", "--pick", "first"
    done = run("extract", tmp_path / "out.txt", *options, env={"LC_ALL": "C", "PYTHONUTF8": "0"})
    assert (done.returncode, done.stdout, done.stderr) == (0, "Besançon\n", "")


@pytest.mark.parametrize(
    ("text", "options", "status", "output", "message"),
    [
        ("Oslo", [], 0, "Oslo\n", "guess"),
        ("Oslo", ["--strict"], 1, "", "guess"),
        ("Oslo", ["--no-require-delimiter", "--strict"], 0, "Oslo\n", ""),
        ("Oslo", ["--contract", "direct", "--strict"], 0, "Oslo\n", ""),
        ("Answer: Os", ["--finish-reason", "length"], 0, "Os\n", "cut off"),
        ("Answer:", [], 1, "", "nothing follows the delimiter"),
        ("Answer: a\x1b[2Jb", [], 0, "a\\x1b[2Jb\n", ""),
        ("Oslo", ["-d", " "], 2, "", "no visible character"),
        ("Oslo", ["absent.txt"], 2, "", "Cannot read absent.txt"),
    ],
)
def test_exit_status_and_message(text, options, status, output, message):
    done = run("extract", *options, input=text)
    assert (done.returncode, done.stdout) == (status, output)
    assert message in done.stderr and "Traceback" not in done.stderr


def test_a_bad_line_loses_no_other():
    rows = [
        '{"id": "a", "text": ["hm", "Answer: 1"]}',
        "{broken",
        '{"text": "A: 2", "delimiters": ["A:"], "finish_reason": "length"}',
        '{"id": "d", "text": "x", "delimiters": "A:"}',
    ]
    done = run("extract", "--lines", input="\n".join(rows))
    first, broken, third, fourth = map(json.loads, done.stdout.splitlines())
    assert (first["id"], first["answer"], first["candidate"]) == ("a", "1", 1)
    assert broken["error"].startswith("line 2: not JSON")
    assert (third["id"], third["answer"], third["status"]) == (3, "2", "truncated")
    assert "list of strings" in fourth["error"]
    assert done.returncode == 2 and "2 of the 4 rows" in done.stderr
