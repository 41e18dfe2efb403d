"""`Reader` is the server without the server."""

import copy
import pickle
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace

import pytest

import rag_pipeline.reader
from rag_generator.engines.cpu import CpuEngine
from rag_generator.errors import BundleError
from rag_pipeline import Reader
from rag_pipeline.client import BadInputError
from tests.support.commands import run
from tests.support.pages import MARKUP, Page
from tests.support.rollouts import index_into
from tests.support.traffic import BRIDGE, ask, ask_streamed, concurrently, mixed_requests, own_questions

REQUESTS = list(mixed_requests(own_questions(), 8))


def test_threads_get_the_servers_answers_and_share_batches(reader, client, monkeypatch):
    sizes, step = [], CpuEngine.step
    monkeypatch.setattr(CpuEngine, "step", lambda self, steps: sizes.append(len(steps)) or step(self, steps))
    served = concurrently(lambda request: ask(client, request), REQUESTS, 4)
    assert concurrently(lambda request: ask(reader, request), REQUESTS, 8) == served
    assert max(sizes) > 1
    assert [ask_streamed(reader, request) for request in REQUESTS] == served


@pytest.mark.parametrize(
    ("method", "arguments", "options"),
    [
        ("ask", ("", BRIDGE), {}),
        ("ask", ("Why? " * 600, BRIDGE), {}),
        ("ask", ("Why?", ["a"] * 2049), {}),
        ("ask", ("Why?", [7]), {}),
        ("ask", ("Why?\ud800", BRIDGE), {}),
        ("ask", ("Why?", BRIDGE), {"beam_width": 9}),
        ("ask", ("Why?", BRIDGE), {"min_confidence": 1.1}),
        ("ask", ("Why?", BRIDGE), {"max_new_tokens": 9}),
        ("ask_many", (["Why?", "Why? " * 600], [BRIDGE] * 2), {}),
        ("ask_many", (["Why?"], [BRIDGE] * 2), {}),
        ("ask", ("Why?", BRIDGE), {"max_tokens": [1, 2]}),
        ("ask", ("Why?", BRIDGE), {"titles": ["One", "Two"]}),
        ("ask", ("Why?",), {"titles": "One"}),
        ("ask_many", (["Why?"] * 2, [BRIDGE] * 2), {"titles": [["One"]]}),
    ],
)
def test_errors_are_the_servers(reader, client, method, arguments, options):
    messages = []
    for pipeline in reader, client:
        with pytest.raises(BadInputError) as refusal:
            getattr(pipeline, method)(*arguments, **options)
        messages.append(str(refusal.value))
    assert messages[0] == messages[1]


def test_ask_many_takes_more_rows_than_one_request_may_and_shows_its_progress(reader, monkeypatch, capsys):
    contexts = [BRIDGE if row % 50 == 0 else [] for row in range(300)]
    monkeypatch.setattr(rag_pipeline.reader, "_QUIET_SECONDS", 0)
    answers = reader.ask_many(["When did it open?"] * 300, contexts)
    assert [answer.text_output for answer in answers] == ["July 2000" if one else "" for one in contexts]
    assert not capsys.readouterr().err  # nobody watches a pipe
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    assert reader.ask_many(["When did it open?"] * 2, contexts[:2]) == answers[:2]
    assert "2/2" in capsys.readouterr().err


def test_a_notebook_marks_the_citation_and_keeps_text_as_text(reader, client):
    passages = ["Tea is a plant.", f"The bridge opened in July 2000, {MARKUP} for $5 and $6."]
    question = "When did the bridge open?"
    for answer in (
        reader.ask(question, passages),
        client.ask(question, passages),
        *client.ask_many([question], [passages]),
        list(client.stream(question, passages))[-1],
    ):
        html = answer._repr_html_()
        assert "opened in <mark>July 2000</mark>," in html
        assert Page(html).is_inert()
        assert passages[1] in Page(html).text
        assert "Tea" not in repr(answer) + str(asdict(answer)) + html
        assert pickle.loads(pickle.dumps(answer)) == copy.copy(answer) == answer


@pytest.mark.parametrize(
    ("fields", "shown"),
    [
        ({"calibrated": True}, "confidence 0.57 · passage 0"),
        ({}, "token probability 0.57 (not calibrated)"),
        ({"calibrated": None}, "does not say if it is calibrated"),
        ({"threshold": 0.9}, "0.57 (not calibrated), under the threshold 0.90"),
        ({"threshold": 0.569, "calibrated": True}, "confidence 0.568, under the threshold 0.569"),
        ({"threshold": 0.9}, "The likeliest place: It opened in July 2000."),
        ({"method": "no_passages", "status": "no_answer"}, "no passages were sent"),
        ({"document": "a<b>.md", "location": "line 3"}, "a<b>.md, line 3"),
    ],
)
def test_a_notebook_says_how_sure_an_answer_is_and_why_there_is_none(reader, fields, shown):
    answer = reader.ask("When?", "It opened in July 2000.", min_confidence=int("threshold" in fields))
    assert shown in Page(replace(answer, confidence=0.568, **fields)._repr_html_()).text


def test_a_wrong_folder_and_a_closed_reader_say_so(repository, tmp_path):
    with pytest.raises(BadInputError, match="holds no bundle"):
        Reader(tmp_path)
    with Reader(repository, threads=1) as closed:
        closed.close()
    with pytest.raises(BadInputError, match="closed"):
        closed.ask("Why?", BRIDGE)


def test_rows_wait_however_many_and_however_long(repository, monkeypatch):
    monkeypatch.setenv("RAG_PIPELINE_MAX_QUEUE_ROWS", "1")
    monkeypatch.setenv("RAG_PIPELINE_MAX_QUEUE_SECONDS", "0.000001")
    with Reader(repository) as strict:
        calls = concurrently(lambda _: strict.ask_many(["When?"] * 8, ["In 1901."] * 8), range(16), 16)
    assert {answer.text_output for answers in calls for answer in answers} == {"1901"}


def test_closing_finishes_what_another_thread_has_asked(repository, monkeypatch):
    reader, started, step = Reader(repository, threads=1), threading.Event(), CpuEngine.step
    monkeypatch.setattr(CpuEngine, "step", lambda self, steps: started.set() or step(self, steps))
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(reader.ask_many, ["When?"] * 40, ["In 1901."] * 40)
        assert started.wait(120)
        reader.close()
    assert [answer.text_output for answer in asked.result()] == ["1901"] * 40


def test_another_process_refuses_a_repository_that_has_changed(repository, tmp_path):
    copy = shutil.copytree(repository, tmp_path / "copy")
    with Reader(copy) as first:
        sent = pickle.dumps(first)
    index_into(copy, {"bridge.txt": BRIDGE})
    with pytest.raises(BundleError, match="another bundle or index"):
        pickle.loads(sent).ask("When?")


FORKS = """
import multiprocessing, sys, threading
from rag_pipeline import Reader

reader, done = Reader(sys.argv[1]), threading.Event()

def ask(_):
    return reader.ask("When did it open?", "It opened in July 2000.")

def keep_busy():
    while not done.is_set():
        ask(0)

def ask_and_close(_):
    with reader:
        return ask(0)

expected, busy = ask(0), threading.Thread(target=keep_busy)
busy.start()  # so that locks are held at the fork
with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
    assert pool.map(ask_and_close, range(2)) == [expected] * 2
    assert pool.apply(reader.ask, ("When did it open?", "It opened in July 2000.")) == expected
done.set()
assert ask(0) == expected
"""
FREES = """
import sys, threading, psutil
from rag_pipeline import Reader

def used():
    return threading.active_count(), psutil.Process().memory_info().rss

for end in ("reader.close()", "del reader") * 2:
    reader = Reader(sys.argv[1], threads=2)
    reader.ask_many(["When did it open?"] * 2, ["It opened in July 2000."] * 2)
    _, loaded = used()
    exec(end)
    for thread in threading.enumerate()[1:]:
        thread.join(60)
    threads, left = used()
    print(threads, (loaded - left) >> 20, left >> 20)
"""


def test_a_fork_answers_and_leaves_its_parent_working(repository):
    result = run("-c", FORKS, repository, command=[sys.executable], timeout=300)
    assert result.returncode == 0, result.stderr


def test_closing_or_dropping_it_frees_its_threads_and_its_memory(repository):
    result = run("-c", FREES, repository, command=[sys.executable], timeout=300)
    assert result.returncode == 0, result.stderr
    threads, freed, left = zip(*(map(int, line.split()) for line in result.stdout.splitlines()), strict=True)
    assert threads == (1,) * 4
    assert min(freed) > 70  # MB; the weights alone
    assert left[-1] - left[0] < 25


SCRIPT = """
import sys, psutil, rag_pipeline
assert not {"numpy", "pydantic", "rag_generator"} & sys.modules.keys()
reader = rag_pipeline.Reader(sys.argv[1])
print(reader.ask("When did it open?", "It opened in July 2000.").text_output)
assert not {"tritonclient", "pytriton", "torch", "transformers"} & sys.modules.keys()
assert not psutil.Process().children() and not psutil.Process().net_connections()
"""


def test_it_imports_little_opens_no_port_and_lets_python_exit_unclosed(repository):
    result = run("-c", SCRIPT, repository, command=[sys.executable], timeout=120)
    assert (result.returncode, result.stdout, result.stderr) == (0, "July 2000\n", "")
