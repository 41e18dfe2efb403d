"""HTTP passes through `serve` in every form that Triton takes, but for the bodies that would crash it."""

import gzip
import json
import re
import socket
import zlib

import httpx
import numpy as np
import pytest
import tritonclient.http
from hypothesis import given
from hypothesis import strategies as st

from rag_pipeline.launcher import http_request
from tests.support.commands import PATIENCE

PATH = "/v2/models/witness/generate"
BODY = b'{"text_input": "hello"}'
POST = b"POST %s HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n" % (PATH.encode(), len(BODY))
LAST = POST + b"Connection: close\r\n\r\n" + BODY


def post(relayed, content, path=PATH, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return httpx.post(relayed.url + path, content=content, headers=headers, timeout=PATIENCE)


def connect(relayed):
    return socket.create_connection(("127.0.0.1", httpx.URL(relayed.url).port), PATIENCE)


def statuses(connection):
    with connection.makefile("rb") as replies:
        return [int(status) for status in re.findall(rb"HTTP/1\.[01] (\d+)", replies.read())]


@pytest.mark.parametrize(
    ("encoding", "encode"),
    [("identity", bytes), ("gzip", gzip.compress), ("deflate", zlib.compress)],
)
@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_body_arrives_however_it_is_sent(relayed, encoding, encode, is_chunked):
    body = encode(BODY)
    reply = post(relayed, iter([body[:5], body[5:]]) if is_chunked else body, content_encoding=encoding)
    assert json.loads(reply.json()["text_output"])["text"] == "hello"


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_binary_tensors_may_hold_any_brackets(relayed, compression):
    text = "[" * (1 << 20)
    tensor = tritonclient.http.InferInput("text_input", [1, 1], "BYTES")
    tensor.set_data_from_numpy(np.array([[text.encode()]], dtype=object))
    with tritonclient.http.InferenceServerClient(relayed.url.removeprefix("http://")) as client:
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
        (POST + b"Connection: Upgrade\r\nUpgrade: h2c\r\n\r\n" + BODY + LAST, [200, 200]),
        (b"\x16\x03\x01 a TLS handshake", [400]),
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", [400]),
        (POST + b"Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n", [400]),
        (POST + b"X: " + b"x" * (2 << 20), [431]),
    ],
    ids=["pipelined", "1.0", "HEAD", "closed", "h2c offer", "TLS", "HTTP/2", "two lengths", "endless header"],
)
def test_each_request_gets_one_status(relayed, sent, expected):
    with connect(relayed) as connection:
        connection.sendall(sent)
        assert statuses(connection) == expected


def test_a_client_that_asks_is_told_to_continue(relayed):
    """curl asks before it sends a large body."""
    with connect(relayed) as connection:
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
    ],
    ids=["deep", "deep and gzipped", "large", "large once inflated", "not gzip"],
)
def test_a_body_that_would_harm_triton_is_refused(relayed, body, encoding, status, words):
    reply = post(relayed, body, content_encoding=encoding)
    assert reply.status_code == status and words in reply.json()["error"]
    assert post(relayed, BODY).is_success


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
        patch.setattr(http_request, "_SLICE_BYTES", slice_bytes)
        for limit in (depth - 1, depth):
            patch.setattr(http_request, "MAX_JSON_DEPTH", limit)
            assert http_request.is_too_deep(body) == (depth > limit)
