"""Deadlines, retries and errors. A scripted gateway stands before the real server."""

import contextlib
import http.server
import socket
import threading

import httpx
import pytest

from rag_pipeline.client import BadInputError, Client, EngineError, UnavailableError
from tests.support.ports import free_port
from tests.support.traffic import BRIDGE

QUESTION = "When did it open?"


@contextlib.contextmanager
def gateway(upstream, *script):
    """Yields its URL and the requests' headers. A step is a status, "drop", "stall" or "pass"."""
    seen, over = [], threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            seen.append(self.headers)
            step = script[min(len(seen), len(script)) - 1]
            if step == "stall":
                over.wait()
            elif step == "pass":
                reply = httpx.post(
                    upstream + self.path, content=body, headers=dict(self.headers), timeout=120
                )
                self.reply(reply.status_code, reply.content, reply.headers)
            elif step != "drop":
                self.reply(step, b"<html>a proxy's page</html>", {})

        def reply(self, status, body, headers):
            self.send_response(status)
            if length := headers.get("Inference-Header-Content-Length"):
                self.send_header("Inference-Header-Content-Length", length)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{listener.server_port}", seen
        finally:
            over.set()
            listener.shutdown()


def last_of_stream(client, *asked, **options):
    return list(client.stream(*asked, **options))[-1]


CALLS = [Client.ask, last_of_stream]


@pytest.mark.parametrize("call", CALLS)
def test_a_full_server_is_asked_again_with_the_headers(server, call):
    with gateway(server.url, 503, 429, "pass") as (url, seen), Client(url, headers={"X-Key": "k"}) as client:
        assert call(client, QUESTION, BRIDGE).text_output == "July 2000"
    assert [headers["X-Key"] for headers in seen] == ["k"] * 3


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("step", "error", "message", "tries"),
    [
        (503, UnavailableError, "cannot take the request now", 2),
        (400, BadInputError, "Bad Request", 1),
        (401, UnavailableError, "denied access", 1),
        (500, EngineError, "failed", 1),
        (504, UnavailableError, "status 504", 1),
        ("drop", UnavailableError, "broke", 1),
        ("stall", UnavailableError, "no answer within", 1),
    ],
)
def test_only_what_no_model_is_working_on_is_sent_again(call, step, error, message, tries):
    timeout = 1 if step == "stall" else 120
    with (
        gateway(None, step) as (url, seen),
        Client(url, retries=1, timeout=timeout) as client,
        pytest.raises(error, match=message),
    ):
        call(client, QUESTION, BRIDGE)
    assert len(seen) == tries


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("scheme", ["http", "grpc"])
def test_an_absent_server_and_a_silent_one_both_end_the_call(call, scheme):
    with (
        Client(f"{scheme}://user:secret@127.0.0.1:{free_port()}", retries=0) as client,
        pytest.raises(UnavailableError, match="Cannot reach") as refusal,
    ):
        call(client, QUESTION)
    assert "secret" not in str(refusal.value)
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        Client(f"{scheme}://127.0.0.1:{silent.getsockname()[1]}", timeout=0.3) as client,
        pytest.raises(UnavailableError, match="no answer within"),
    ):
        call(client, QUESTION)


@pytest.mark.parametrize("call", CALLS)
def test_the_servers_refusal_keeps_its_words_on_every_route(server, call):
    for url in (server.url, f"grpc://{server.grpc_address}"):
        with Client(url) as client, pytest.raises(BadInputError, match=r"^top_p is 2; send more than 0"):
            call(client, QUESTION, BRIDGE, top_p=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_tokens": 2**32 + 5}, "fits int32"),
        ({"max_tokens": 2.5}, "a whole number"),
        ({"seed": -1}, "fits uint64"),
        ({"temperature": 1e300}, "a finite number"),
        ({"max_new_tokens": 5}, "There is no option max_new_tokens"),
        ({"stop_words": [5]}, "send text"),
    ],
)
def test_a_value_that_a_tensor_would_change_is_never_sent(options, message):
    with Client(f"http://127.0.0.1:{free_port()}") as client, pytest.raises(BadInputError, match=message):
        client.ask(QUESTION, BRIDGE, **options)
