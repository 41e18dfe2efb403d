"""Deadlines, retries and errors. A scripted gateway stands before the real server."""

import json
import socket

import pytest

from rag_pipeline.client import BadInputError, Client, EngineError, UnavailableError
from tests.support.gateway import gateway
from tests.support.ports import free_port
from tests.support.traffic import BRIDGE

QUESTION = "When did it open?"


def last_of_stream(client, *asked, **options):
    return list(client.stream(*asked, **options))[-1]


def ask(client, *asked, **options):
    return client.ask(*asked, **options)


CALLS = [ask, last_of_stream]


@pytest.mark.parametrize("call", CALLS)
def test_a_full_server_is_asked_again_with_the_headers_and_the_time_left(server, connect, call):
    with gateway(server.url, 503, 429, "pass") as (url, seen), connect(url, headers={"X-Key": "k"}) as client:
        assert call(client, QUESTION, BRIDGE).text_output == "July 2000"
    assert [headers["X-Key"] for headers in seen] == ["k"] * 3
    first, second, third = (
        json.loads(headers.body[: int(headers.get("Inference-Header-Content-Length", len(headers.body)))])[
            "parameters"
        ]["timeout"]
        for headers in seen
    )
    # What is left of the deadline, in microseconds. The pauses last at least 0.1 s and 0.2 s.
    assert 120e6 >= first > second + 1e5 > third + 3e5 > 1e6


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("step", "error", "message", "tries"),
    [
        (503, UnavailableError, "cannot take the request now", 2),
        ("unread", UnavailableError, "before it read the request", 2),
        (400, BadInputError, "Bad Request", 1),
        (401, UnavailableError, "denied access", 1),
        (500, EngineError, "failed", 1),
        (504, UnavailableError, "status 504", 1),
        ("drop", UnavailableError, "broke", 1),
        ("stall", UnavailableError, "no answer within", 1),
    ],
)
def test_only_what_no_model_is_working_on_is_sent_again(connect, call, step, error, message, tries):
    timeout = 0.5 if step == "stall" else 120
    with (
        gateway(None, step) as (url, seen),
        connect(url, retries=1, timeout=timeout) as client,
        pytest.raises(error, match=message),
    ):
        call(client, QUESTION, BRIDGE)
    assert len(seen) == tries


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("scheme", ["http", "grpc"])
def test_an_absent_server_and_a_silent_one_both_end_the_call(connect, call, scheme):
    with (
        connect(f"{scheme}://user:secret@127.0.0.1:{free_port()}", retries=0) as client,
        pytest.raises(UnavailableError, match="Cannot reach") as refusal,
    ):
        call(client, QUESTION)
    assert "secret" not in str(refusal.value)
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        connect(f"{scheme}://127.0.0.1:{silent.getsockname()[1]}", timeout=0.3) as client,
        pytest.raises(UnavailableError, match="no answer within"),
    ):
        call(client, QUESTION)


@pytest.mark.parametrize("call", CALLS)
def test_the_servers_refusal_keeps_its_words_on_every_route(server, connect, call):
    for url in (server.url, f"grpc://{server.grpc_address}"):
        with connect(url) as client, pytest.raises(BadInputError, match=r"^top_p is 2; send more than 0"):
            call(client, QUESTION, BRIDGE, top_p=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_tokens": 2**32 + 5}, "fits int32"),
        ({"max_tokens": 2.5}, "a whole number"),
        ({"max_tokens": [1, 2]}, "a whole number"),
        ({"titles": [5]}, "send text"),
        ({"seed": -1}, "fits uint64"),
        ({"temperature": 1e300}, "a finite number"),
        ({"max_new_tokens": 5}, "There is no option max_new_tokens"),
        ({"stop_words": [5]}, "send text"),
    ],
)
def test_a_value_that_a_tensor_would_change_is_never_sent(options, message):
    with Client(f"http://127.0.0.1:{free_port()}") as client, pytest.raises(BadInputError, match=message):
        client.ask(QUESTION, BRIDGE, **options)
