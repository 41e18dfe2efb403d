"""HTTP passes through `serve` in every form that Triton takes, but for the bodies that would crash it."""

import gzip
import json
import re
import socket
import zlib
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
import tritonclient.http
from hypothesis import given
from hypothesis import strategies as st

from rag_pipeline.front import drain, json_guards
from tests.support.commands import PATIENCE
from tests.support.fronts import fronted
from tests.support.gateway import gateway
from tests.support.ports import free_port

PATH = "/v2/models/witness/generate"
BODY = b'{"text_input": "hello"}'
POST = b"POST %s HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n" % (PATH.encode(), len(BODY))
LAST = POST + b"Connection: close\r\n\r\n" + BODY
CHUNKED = b"POST %s HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n" % (
    PATH.encode()
)


def post(front, content, path=PATH, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return httpx.post(front.url + path, content=content, headers=headers, timeout=PATIENCE)


def connect(front):
    return socket.create_connection(("127.0.0.1", httpx.URL(front.url).port), PATIENCE)


def statuses(connection):
    with connection.makefile("rb") as replies:
        return [int(status) for status in re.findall(rb"HTTP/1\.[01] (\d+)", replies.read())]


@pytest.mark.parametrize(
    ("encoding", "encode"),
    [
        ("identity", bytes),
        ("gzip", gzip.compress),
        ("X-GZip", gzip.compress),
        ("gzip", lambda body: gzip.compress(body[:9]) + gzip.compress(body[9:])),
        ("deflate", zlib.compress),
        ("deflate, gzip", lambda body: gzip.compress(zlib.compress(body))),
    ],
    ids=["plain", "gzip", "its other name", "two members", "deflate", "two codings"],
)
@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_body_arrives_however_it_is_sent(front, encoding, encode, is_chunked):
    body = encode(BODY)
    reply = post(front, iter([body[:5], body[5:]]) if is_chunked else body, content_encoding=encoding)
    assert json.loads(reply.json()["text_output"])["text"] == "hello"


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_binary_tensors_may_hold_any_brackets(front, compression):
    text = "[" * (1 << 20)
    tensor = tritonclient.http.InferInput("text_input", [1, 1], "BYTES")
    tensor.set_data_from_numpy(np.array([[text.encode()]], dtype=object))
    with tritonclient.http.InferenceServerClient(front.url.removeprefix("http://")) as client:
        options = {f"{way}_compression_algorithm": compression for way in ("request", "response")}
        result = client.infer("witness", [tensor], timeout=7, **options)
    assert json.loads(result.as_numpy("text_output").item()) == {"text": text, "timeout": 7}


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        ((POST + b"\r\n" + BODY) * 2 + LAST, [200, 200, 200]),
        (b"GET /v2/health/ready HTTP/1.0\r\n\r\n", [200]),
        (b"HEAD /v2/health/ready HTTP/1.1\r\nHost: x\r\n\r\n", [405]),
        (b"GET /v2/logging HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n", [403]),
        (b"\x16\x03\x01 a TLS handshake", [400]),
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", [400]),
        (POST + b"Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n", [400]),
        (POST + b"Content-Length: 1\r\n\r\n" + BODY, [400]),
        (POST + b"Host: y\r\n\r\n" + BODY, [400]),
        (CHUNKED.replace(b"chunked", b"gzip, chunked") + b"0\r\n\r\n", [501]),
        (POST + b"X: " + b"x" * 70_000, [400]),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_each_request_gets_one_status(front, sent, expected):
    with connect(front) as connection:
        connection.sendall(sent)
        assert statuses(connection) == expected


def test_an_offer_of_http_2_is_declined_and_its_connection_goes_on(front):
    """Java's client makes one."""
    with connect(front) as connection:
        connection.sendall(POST + b"Connection: Upgrade\r\nUpgrade: h2c\r\n\r\n" + BODY)
        assert connection.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 200"
        connection.sendall(LAST)
        assert statuses(connection) == [200, 200]


def test_trailers_are_not_taken_for_headers(front):
    trailers = b"Content-Encoding: gzip\r\nX-Late: 1\r\nInference-Header-Content-Length: 0\r\n"
    with connect(front) as connection:
        connection.sendall(CHUNKED + b"%x\r\n%s\r\n0\r\n%s\r\n" % (len(BODY), BODY, trailers))
        with connection.makefile("rb") as replies:
            reply = replies.read()
    assert reply.startswith(b"HTTP/1.1 200") and b"hello" in reply and b"X-Late" not in reply


def test_repeated_headers_all_count_and_those_of_one_hop_stop_here(witness):
    sent = [("Content-Encoding", "deflate"), ("Content-Encoding", "gzip"), ("X-Tag", "a"), ("X-Tag", "b")]
    sent += [("Connection", "X-Hop"), ("X-Hop", "1"), ("TE", "trailers")]
    with (
        gateway(witness.url, "pass") as (url, seen),
        fronted(SimpleNamespace(url=url, grpc_address=witness.grpc_address)) as front,
    ):
        reply = httpx.post(front.url + PATH, content=gzip.compress(zlib.compress(BODY)), headers=sent)
    (headers,) = seen
    assert reply.is_success and headers.body == BODY and headers.get_all("X-Tag") == ["a", "b"]
    assert not {"X-Hop", "TE", "Content-Encoding"} & set(headers)


def test_a_triton_that_is_gone_or_breaks_off_is_named(witness):
    with gateway(None, "drop") as (dropping, _):
        for url, status, words in [
            (f"http://127.0.0.1:{free_port()}", 503, "try again"),
            (dropping, 502, "log"),
        ]:
            with fronted(SimpleNamespace(url=url, grpc_address=witness.grpc_address)) as front:
                reply = post(front, BODY)
            assert reply.status_code == status and words in reply.json()["error"]


def test_a_body_that_stalls_is_given_up(front, monkeypatch):
    monkeypatch.setattr(drain, "_STALLED_SECONDS", 0)
    with connect(front) as connection:
        connection.sendall(POST + b"\r\n" + BODY[:5])
        assert connection.recv(12) == b"HTTP/1.1 408"


@pytest.mark.parametrize(
    ("route", "fields", "name"),
    [
        ("generate", {"max_tokens": 2**32 + 1}, "max_tokens"),
        ("generate_stream", {"parameters": {"top_k": -(2**32) + 1}}, "top_k"),
        ("generate", {"stop_token_ids": [1, 2**31]}, "stop_token_ids"),
        (
            "infer",
            {"inputs": [{"name": "beam_width", "datatype": "INT32", "data": [[2**32 + 1]]}]},
            "beam_width",
        ),
    ],
)
def test_an_integer_that_triton_would_wrap_is_refused(front, route, fields, name):
    reply = post(front, json.dumps({"text_input": "é", **fields}), f"/v2/models/rag_pipeline/{route}")
    assert reply.status_code == 400 and re.match(rf"{name} is -?\d+; .* int32", reply.json()["error"])


@pytest.mark.parametrize(
    "body",
    [
        b'{"seed": 18446744073709551615, "max_tokens": 2147483647, "parameters": {"timeout": 3600000000}}',
        b'{"text_input": "Call: 4294967297, \\"max_tokens\\": 4294967297"}',
        b'{"inputs": [1, 4294967297]}',
        b"[4294967297",
    ],
)
def test_other_long_numbers_are_left_to_triton(front, body):
    assert "unknown model" in post(front, body, "/v2/models/rag_pipeline/generate").json()["error"]


def test_a_client_that_asks_is_told_to_continue(front):
    """curl asks before it sends a large body."""
    with connect(front) as connection:
        connection.sendall(POST + b"Expect: 100-continue\r\nConnection: close\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        connection.sendall(BODY)
        assert statuses(connection) == [200]


@pytest.mark.parametrize(
    ("body", "encoding", "status", "words"),
    [
        (b"[" * 1_000_000, "identity", 400, "nested"),
        (gzip.compress(b'{"a":' * 1_000_000), "gzip", 400, "nested"),
        (b" " * (9 << 20), "identity", 413, "--max-request-mib"),
        (gzip.compress(b" " * (9 << 20)), "gzip", 413, "--max-request-mib"),
        (b"plain", "gzip", 400, "Content-Encoding"),
        (gzip.compress(BODY)[:-4], "gzip", 400, "not the whole gzip"),
        (zlib.compress(BODY)[:-2], "deflate", 400, "not the whole deflate"),
        (BODY, "br", 415, "gzip, deflate"),
    ],
    ids=["deep", "deep and gzipped", "large", "large once inflated", "not gzip", "cut", "cut too", "brotli"],
)
def test_a_body_that_would_harm_triton_is_refused(front, body, encoding, status, words):
    reply = post(front, body, content_encoding=encoding)
    assert reply.status_code == status and words in reply.json()["error"]
    assert post(front, BODY).is_success


def depth_of(value):
    if not isinstance(value, list | dict):
        return 0
    return 1 + max(map(depth_of, value.values() if isinstance(value, dict) else value), default=0)


TEXTS = st.text('[]{}"\\x', max_size=6)


@given(
    st.recursive(TEXTS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=8),
    st.integers(1, 9),
)
def test_depth_is_counted_as_a_parser_would_wherever_the_body_is_sliced(value, slice_bytes):
    body, depth = json.dumps([value]).encode() + b"[" * 50, depth_of([value])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_guards, "SLICE_BYTES", slice_bytes)
        for limit in (depth - 1, depth):
            patch.setattr(json_guards, "MAX_JSON_DEPTH", limit)
            assert json_guards.is_too_deep(body) == (depth > limit)
