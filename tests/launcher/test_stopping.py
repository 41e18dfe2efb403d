"""Signals: requests in flight finish, and nothing is left behind."""

import contextlib
import itertools
import queue
import re
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import httpx
import pytest

from rag_pipeline.client import Client
from tests.launcher.witness import message, seen, stock_stub, write_witness
from tests.support.commands import PATIENCE, Running, call_toy, serving, wait_until, write_toy
from tests.support.ports import is_listening
from tests.support.traffic import BRIDGE, STORY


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
    stories = [f"{STORY} {'Go on. ' * 100} {number}" for number in range(16)]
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


def over_http(running, path):
    """Yields a call that gives True for an answer and False for a refusal that is safe to retry."""
    with httpx.Client(base_url=running.url, timeout=PATIENCE) as client:

        def call(text):
            try:
                reply = client.post(path, json={"text_input": text})
            except httpx.ConnectError:
                return False
            assert reply.status_code in (200, 503)
            return reply.is_success

        yield call


def over_grpc(running, model):
    with stock_stub(running.grpc_url) as stub:

        def call(text):
            try:
                if model == "witness":
                    return bool(stub.ModelInfer(message(text)))
                response, *_ = stub.ModelStreamInfer(iter([message(text, model)]))
            except grpc.RpcError as error:
                assert error.code() == grpc.StatusCode.UNAVAILABLE, error
                return False
            assert "try again" in response.error_message or not response.error_message
            return not response.error_message

        yield call


def test_busy_stock_clients_lose_nothing_and_no_refused_request_has_run(tmp_path):
    ways = [(over_http, "/v2/models/witness/generate"), (over_grpc, "witness"), (over_grpc, "witness_stream")]
    ways.append((over_http, "/v2/models/witness_stream/generate_stream"))
    outcomes = {}

    def keep_calling(number, connection, target):
        with contextlib.contextmanager(connection)(running, target) as call:
            for text in (f"{number}-{count}" for count in itertools.count()):
                if running.process.poll() is not None:
                    return
                outcomes[text] = call(text)
                time.sleep(0 if outcomes[text] else 0.005)

    with ThreadPoolExecutor(8) as pool, serving(write_witness(tmp_path), "--drain-seconds=600") as running:
        running.ready()
        clients = [pool.submit(keep_calling, number, *way) for number, way in enumerate(ways * 2)]
        wait_until(lambda: all(f"{number}-5" in outcomes for number in range(8)))
        running.process.terminate()
        assert running.exit_status() == 0
    assert [client.exception() for client in clients] == [None] * 8
    answered = {text for text, outcome in outcomes.items() if outcome}
    assert set(re.findall(r"took (\S+)", running.output)) == answered != set(outcomes)


def test_an_open_stream_gets_its_answer_and_then_ends_as_unavailable(tmp_path):
    requests = queue.SimpleQueue()
    with (
        serving(write_witness(tmp_path / "models"), "--drain-seconds=600") as running,
        stock_stub(running.ready().grpc_url) as stub,
    ):
        responses = stub.ModelStreamInfer(iter(requests.get, None))
        requests.put(message(f"await {tmp_path / 'go'}", "witness_stream"))
        running.wait_for("took await")
        running.process.terminate()
        wait_until(lambda: not is_listening(httpx.URL(running.url).port))
        requests.put(message("too late", "witness_stream"))
        refusal = next(responses)
        assert refusal.infer_response.id == "too late" and "try again" in refusal.error_message
        (tmp_path / "go").touch()
        assert seen(next(responses).infer_response)["text"].startswith("await")
        assert running.exit_status() == 0
        assert responses.code() == grpc.StatusCode.UNAVAILABLE
        requests.put(None)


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
