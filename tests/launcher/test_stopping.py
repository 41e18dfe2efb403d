"""Signals leave nothing behind. tests/front/test_drain.py has the requests in flight."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from rag_pipeline.client import Client
from rag_pipeline.launcher.shutdown import drain
from tests.support.commands import PATIENCE, Running, call_toy, serving, wait_until, write_toy
from tests.support.traffic import BRIDGE


@pytest.fixture
def toy(tmp_path):
    return write_toy(tmp_path / "models")


def leftovers(running):
    """The scratch folder and shared memory regions that the toy's process was told of."""
    _, model_file, region, *_ = running.model("toy").cmdline()
    paths = [Path(model_file).parents[3], Path("/dev/shm", region.lstrip("/"))]
    assert all(path.exists() for path in paths)
    return paths


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=lambda n: n.name)
def test_a_signal_leaves_no_process_file_or_shared_memory(toy, number):
    with serving(toy) as running:
        paths = leftovers(running.ready())
        running.process.send_signal(number)
        assert running.exit_status() == (-9 if number == signal.SIGKILL else 0)
    assert not any(path.exists() for path in paths)
    assert ("toy finalized" in running.output) == (number != signal.SIGKILL)


def test_a_signal_while_models_load_leaves_nothing(toy):
    with serving(toy, env={"TOY_LOAD_SECONDS": "600"}) as running:
        running.wait_for("toy loading")
        running.process.terminate()
        assert running.exit_status() == 0


def test_ask_takes_its_own_server_with_it(toy):
    with Running("ask", "Why?", "--repository", toy, env={"TOY_LOAD_SECONDS": "600"}) as running:
        wait_until(lambda: running.wait_for("Starting a server") and len(running.family) >= 3)
        running.process.send_signal(signal.SIGINT)
        assert running.exit_status() == 130


def test_a_second_signal_cuts_the_drain_short(toy):
    with ThreadPoolExecutor() as pool, serving(toy, "--drain-seconds=600") as running:
        reply = pool.submit(call_toy, running.ready().url, "sleep 600")
        running.wait_for("toy working")
        running.process.terminate()
        running.wait_for("Finishing the requests")
        running.process.terminate()
        assert running.exit_status() == 0
        assert isinstance(reply.exception(), httpx.TransportError)
    assert "were cut off" not in running.output


def test_a_drain_that_never_ends_is_given_up():
    never = threading.Event()
    assert not drain(None, never.wait, seconds=0)
    never.set()


@pytest.mark.acceptance
def test_our_busy_clients_ride_out_a_restart(repository):
    def keep_asking(url, streams):
        question = ("When did it open?", BRIDGE)
        with Client(url, timeout=PATIENCE, retries=1000) as client:
            while not stopped.is_set():
                answer = list(client.stream(*question))[-1] if streams else client.ask(*question)
                answers.append(answer.text_output)

    answers, stopped = [], threading.Event()
    with ThreadPoolExecutor() as pool, serving(repository, "--drain-seconds=600") as old:
        urls = (old.ready().url, old.grpc_url)
        clients = [pool.submit(keep_asking, url, streams) for url in urls for streams in (False, True)]
        try:
            wait_until(lambda: len(answers) > 12)
            old.process.terminate()
            assert old.exit_status() == 0
        finally:
            stopped.set()
        ports = [f"--{url[:4]}-port={url.rpartition(':')[2]}" for url in urls]
        with serving(repository, *ports):
            assert [client.exception() for client in clients] == [None] * 4
    assert set(answers) == {"July 2000"}
