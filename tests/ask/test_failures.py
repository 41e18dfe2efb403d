"""A full disk, a memory limit and hostile text end a command with one plain message."""

import resource
import subprocess

import pytest

from tests.support import rollouts
from tests.support.commands import COMMAND, run
from tests.support.needs import ROOT
from tests.support.ports import free_port

EXAMPLES = ROOT / "examples"
ESCAPE = "\x1b]0;title\x07\x1b[2J"


def assert_one_message(result, status, cause):
    assert result.returncode == status and "Traceback" not in result.stderr, result.stderr
    assert result.stderr.splitlines()[-1].startswith("rag-pipeline: ") and cause in result.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ["ask", "--input", EXAMPLES / "questions.jsonl", "--url", "URL"],
        ["extract", EXAMPLES / "passage.txt"],
        ["--version"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_a_full_disk_under_stdout(server, arguments):
    command = [COMMAND, *(server.url if word == "URL" else word for word in arguments)]
    with open("/dev/full", "wb") as full:
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, encoding="utf-8")
    assert_one_message(result, 2, "No space left on device")


def capped(*arguments):
    return run(
        *arguments,
        "--url",
        f"http://127.0.0.1:{free_port()}",
        env={"OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (200 << 20,) * 2),
    )


def test_an_oversized_passage_is_refused_unread(tmp_path):
    with (tmp_path / "big.txt").open("wb") as file:
        file.truncate(400 << 20)
    assert_one_message(capped("ask", "When?", "--context", tmp_path / "big.txt"), 2, "holds 419,430,400")


def test_running_out_of_memory(tmp_path):
    with (tmp_path / "big.json").open("wb") as file:
        file.write(b'[{"question": "Q", "context": "')
        file.truncate(400 << 20)
    assert_one_message(capped("ask", "--input", tmp_path / "big.json"), 3, "not enough memory")


@pytest.mark.parametrize(
    "arguments",
    [
        ["ask", "When?", "--context", f"{ESCAPE}.txt"],
        ["ask", "When?", "--context", EXAMPLES / "passage.txt", "--encoding", ESCAPE],
        ["ask", "--input", "FILE"],
        ["list", ESCAPE],
        ["ask", "When?", ESCAPE],
        ["ask", f"--{ESCAPE}"],
        [ESCAPE],
    ],
    ids=range(7),
)
def test_no_message_acts_on_the_terminal(arguments, tmp_path):
    (file := tmp_path / f"{ESCAPE}.csv").write_text(f"question,context{ESCAPE}\nQ,c\n", encoding="utf-8")
    result = rollouts.run(*(file if word == "FILE" else word for word in arguments))
    assert result.returncode == 2 and "]0;title" in result.stderr
    assert not {"\x1b", "\x07"} & set(result.stderr + result.stdout)
