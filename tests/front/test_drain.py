"""A front that is told to stop answers what it has, and refuses the rest in a way that is safe to retry."""

import contextlib
import itertools
import queue
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import httpx
import pytest

from rag_pipeline.front import drain, http_port
from tests.support.commands import PATIENCE, wait_until
from tests.support.fronts import fronted
from tests.support.ports import is_listening
from tests.support.witness import logged, message, seen, stock_stub

GENERATE = "/v2/models/witness/generate"
BODY = b'{"text_input": "hello"}'


@pytest.fixture
def pool():
    with ThreadPoolExecutor(10) as threads:
        yield threads


@pytest.fixture
def front(witness, pool):
    with fronted(witness) as running:
        yield running


def begin_drain(front, pool):
    drained = pool.submit(front.drain)
    wait_until(front._drain.stopping.is_set)
    assert not is_listening(httpx.URL(front.url).port)
    return drained


@contextlib.contextmanager
def half_sent(front, url, path):
    with socket.create_connection(("127.0.0.1", httpx.URL(url).port), PATIENCE) as connection:
        head = b"POST %s HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n" % (path.encode(), len(BODY))
        connection.sendall(head + BODY[:5])
        wait_until(lambda: front._drain._in_flight)
        yield connection


def test_a_slow_upload_finishes_and_an_idle_connection_holds_nothing_up(front, pool, monkeypatch):
    monkeypatch.setattr(drain, "_LAST_UPLOAD_SECONDS", PATIENCE)
    with httpx.Client(base_url=front.url) as idle, half_sent(front, front.url, GENERATE) as uploading:
        idle.get("/v2/health/ready")
        drained = begin_drain(front, pool)
        uploading.sendall(BODY[5:])
        assert uploading.recv(12) == b"HTTP/1.1 200"
        drained.result(PATIENCE)


@pytest.mark.parametrize(("port", "path"), [("url", GENERATE), ("openai_url", "/v1/chat/completions")])
def test_half_a_body_holds_nothing_up(front, monkeypatch, port, path):
    monkeypatch.setattr(drain, "_LAST_UPLOAD_SECONDS", 0)
    with half_sent(front, getattr(front, port), path) as stalled:
        front.drain()
        with stalled.makefile("rb") as replies:
            assert re.match(rb"(?s)HTTP/1.1 503.*try again", replies.read())


def test_a_slow_model_finishes_while_an_open_connection_is_told_to_try_again(witness, front, pool, tmp_path):
    text = f"await {tmp_path / 'go'}"
    with httpx.Client(base_url=front.url) as other:
        other.get("/v1/models")
        slow = pool.submit(httpx.post, front.url + GENERATE, json={"text_input": text}, timeout=PATIENCE)
        try:
            logged(witness, f"took {text}")
            drained = begin_drain(front, pool)
            refusal = other.get("/v1/models")
            assert refusal.status_code == 503 and "try again" in refusal.json()["error"]["message"]
            assert not drained.done()
        finally:
            (tmp_path / "go").touch()
    assert slow.result().is_success
    drained.result(PATIENCE)


def test_an_open_stream_gets_its_answer_and_then_ends_as_unavailable(witness, front, pool, tmp_path):
    requests, text = queue.SimpleQueue(), f"await {tmp_path / 'go'}"
    with stock_stub(front.grpc_url) as stub:
        responses = stub.ModelStreamInfer(iter(requests.get, None))
        requests.put(message(text, "witness_stream"))
        try:
            logged(witness, f"took {text}")
            drained = begin_drain(front, pool)
            requests.put(message("too late", "witness_stream"))
            refusal = next(responses)
            assert refusal.infer_response.id == "too late" and "try again" in refusal.error_message
        finally:
            (tmp_path / "go").touch()
        assert seen(next(responses).infer_response)["text"] == text
        drained.result(PATIENCE)
        assert responses.code() == grpc.StatusCode.UNAVAILABLE
        requests.put(None)


def over_http(front, path):
    """Yields a call that gives True for an answer and False for a refusal that is safe to retry."""
    with httpx.Client(base_url=front.url, timeout=PATIENCE) as client:

        def call(text):
            try:
                reply = client.post(path, json={"text_input": text})
            except httpx.ConnectError:
                return False
            assert reply.status_code in (200, 503)
            return reply.is_success

        yield call


def over_grpc(front, model):
    with stock_stub(front.grpc_url) as stub:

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


def test_busy_stock_clients_lose_nothing_and_no_refused_request_has_run(witness, front, pool, monkeypatch):
    monkeypatch.setattr(http_port, "_NEXT_REQUEST_SECONDS", PATIENCE)  # a busy client is never taken for idle
    ways = [(over_http, GENERATE), (over_grpc, "witness"), (over_grpc, "witness_stream")]
    ways.append((over_http, "/v2/models/witness_stream/generate_stream"))
    outcomes, over = {}, threading.Event()

    def keep_calling(number, connection, target):
        with contextlib.contextmanager(connection)(front, target) as call:
            for text in (f"busy-{number}-{count}" for count in itertools.count()):
                outcomes[text] = call(text)
                if not outcomes[text] and over.wait(0.005):
                    return

    clients = [pool.submit(keep_calling, number, *way) for number, way in enumerate(ways * 2)]
    try:
        wait_until(lambda: all(f"busy-{number}-5" in outcomes for number in range(8)))
    finally:
        front.drain()
        over.set()
    assert [client.exception() for client in clients] == [None] * 8
    httpx.post(witness.url + GENERATE, json={"text_input": "the last"})
    logged(witness, "took the last")
    answered = {text for text, outcome in outcomes.items() if outcome}
    assert set(re.findall(r"took (busy-\S+)", witness.log_text())) == answered != set(outcomes)
