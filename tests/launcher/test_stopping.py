"""Signals: requests in flight finish, and nothing is left behind."""

import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from rag_pipeline.client import Client
from tests.support.commands import Running, call_toy, serving, wait_until, write_toy
from tests.support.traffic import STORY


@pytest.fixture
def toy(tmp_path):
    return write_toy(tmp_path / "models")


def leftovers(running):
    """The scratch folder and shared memory regions that the toy's process was told of."""
    _, model_file, region, *_ = running.model("toy").cmdline()
    paths = [Path(model_file).parents[3], Path("/dev/shm", region.lstrip("/"))]
    assert all(path.exists() for path in paths)
    return paths


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda n: n.name)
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


def test_a_slow_upload_and_a_slow_model_finish_but_an_idle_connection_holds_nothing_up(toy):
    body = b'{"text_input": "sleep 1.5"}'
    head = b"POST /v2/models/toy/generate HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n" % len(body)
    with serving(toy, "--drain-seconds", "600") as running, httpx.Client() as idle:
        idle.get(f"{running.ready().url}/v2/health/ready")
        address = ("127.0.0.1", httpx.URL(running.url).port)
        with socket.create_connection(address), socket.create_connection(address) as uploading:
            time.sleep(0.1)
            uploading.sendall(head + body[:5])
            running.process.terminate()
            running.wait_for("Finishing the requests")
            time.sleep(1.5)
            with pytest.raises(httpx.TransportError):
                call_toy(running.url, "a new connection is refused")
            uploading.sendall(body[5:])
            assert uploading.recv(1000).startswith(b"HTTP/1.1 200")
            assert running.exit_status() == 0


@pytest.mark.parametrize(("seconds", "signals"), [("1", 1), ("600", 2)], ids=["deadline", "second signal"])
def test_draining_can_be_cut_short(toy, seconds, signals):
    with ThreadPoolExecutor() as pool, serving(toy, "--drain-seconds", seconds) as running:
        reply = pool.submit(call_toy, running.ready().url, "sleep 600")
        running.wait_for("toy working")
        for expected in ["Finishing the requests", ""][:signals]:
            running.process.terminate()
            running.wait_for(expected) if expected else None
        assert running.exit_status() == 0
        assert isinstance(reply.exception(), httpx.TransportError)
    assert ("were cut off" in running.output) == (signals == 1)


def test_grpc_calls_and_streams_through_the_ensembles_finish(repository):
    """Left to itself, Triton fails these with "Server is stopping"."""
    options = {"max_tokens": 200, "temperature": 1.5, "seed": 1}
    stories = [f"{STORY} {'Go on. ' * 100} {number}" for number in range(48)]
    with (
        ThreadPoolExecutor() as pool,
        serving(repository, "--drain-seconds", "600") as running,
        Client(running.ready().grpc_url, timeout=600, retries=0) as client,
    ):
        many = pool.submit(client.ask_many, stories, **options)
        stream = pool.submit(lambda: list(client.stream(stories[0], **options)))
        statistics = f"{running.url}/v2/models/rag_t5/stats"
        wait_until(lambda: httpx.get(statistics).json()["model_stats"][0]["inference_count"] > len(stories))
        assert not many.done()
        running.process.terminate()
        assert len(many.result()) == len(stories)
        assert stream.result()[-1] == many.result()[0]
        assert running.exit_status() == 0  # with the channel still open
