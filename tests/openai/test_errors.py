"""OpenAI's error objects and statuses, and the drain."""

import contextlib
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx
import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rag_generator.errors import SERVER_FAULT, BadInputError
from rag_pipeline.client import Options
from rag_pipeline.client.tensors import request_tensors
from rag_pipeline.openai import serving
from rag_pipeline.openai.errors import ApiError
from rag_pipeline.openai.requests import read_request
from tests.support.commands import wait_until
from tests.support.gateway import gateway
from tests.support.ports import free_port, is_listening
from tests.support.traffic import BRIDGE

ASKED = {"model": "rag_pipeline", "messages": [{"role": "user", "content": "When did it open?"}]}
PICTURE = {"type": "image_url", "image_url": {"url": "data:,"}}


def connect(url):
    return openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("fields", "param", "message"),
    [
        ({"n": 2}, "n", "n is 2, which is not supported; send 1"),
        ({"logprobs": True}, "logprobs", "not supported"),
        ({"frequency_penalty": 0.5}, "frequency_penalty", "not supported"),
        ({"tools": [{"type": "function"}]}, "tools", "not supported"),
        ({"response_format": {"type": "json_object"}}, "response_format", "not supported"),
        ({"max_new_tokens": 5}, "max_new_tokens", "The options are documents, "),
        ({"stream_options": {"other": True}}, "stream_options", "only include_usage"),
        ({"max_tokens": 3, "max_completion_tokens": 4}, "max_tokens", "differ"),
        ({"max_tokens": 2**32 + 5}, "max_tokens", "fits int32"),
        ({"temperature": "hot"}, "temperature", "send a number"),
        ({"top_p": 2}, "top_p", "top_p is 2; send more than 0"),
        ({"stop": "x" * 300}, "stop", "stop has an entry of 300 bytes"),
        ({"documents": "one"}, "documents", "send a list"),
        ({"documents": [{"content": "a"}]}, "documents[0].text", "the passage as text"),
        ({"documents": ["a"] * 2049}, "documents", "limits.max_passages"),
        ({"messages": [{"role": "system", "content": "a"}]}, "messages", "role user"),
        ({"messages": [{"role": "user", "content": [PICTURE]}]}, "messages", "only parts of the type text"),
        ({"messages": [{"role": "user", "content": " "}]}, "messages", "messages is empty"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_its_own_name(api, stream, fields, param, message):
    with pytest.raises(openai.BadRequestError, match=message) as refusal:
        api.chat.completions.create(**ASKED, stream=stream, extra_body=fields)
    assert (refusal.value.param, refusal.value.type) == (param, "invalid_request_error")


def test_the_codes_that_programs_branch_on(api):
    with pytest.raises(openai.NotFoundError) as unknown:
        api.chat.completions.create(**ASKED | {"model": "gpt-4o"})
    with pytest.raises(openai.BadRequestError, match="prompt takes") as long:
        api.completions.create(model="rag_pipeline", prompt="word " * 600)
    with pytest.raises(openai.NotFoundError, match="There is no POST /v1/embeddings") as absent:
        api.embeddings.create(model="rag_pipeline", input="a")
    codes = [caught.value.code for caught in (unknown, long, absent)]
    assert codes == ["model_not_found", "context_length_exceeded", "unknown_url"]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"{", 400),
        (b"\xff", 400),
        (b"[]", 400),
        (b"[" * 50_000, 400),
        (b'{"model": "rag_pipeline"}', 400),
        (b'{"model": "rag_pipeline", "prompt": "\\ud800"}', 400),
        (b'{"model": "rag_pipeline", "prompt": [[1, 2]]}', 400),
        (b'{"model": "rag_pipeline", "prompt": "a", "top_p": NaN}', 400),
        (b'{"model": "rag_pipeline", "prompt": ["a", "b"], "stream": true}', 400),
        (json.dumps({"model": "rag_pipeline", "prompt": ["a"] * 9000, "documents": ["a" * 9000]}), 413),
    ],
    ids=lambda value: str(value)[:60],
)
def test_a_malformed_body_gets_an_error_object(base_url, body, status):
    reply = httpx.post(f"{base_url}/completions", content=body, trust_env=False)
    assert (reply.status_code, set(reply.json()["error"])) == (status, {"message", "type", "param", "code"})


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "user", "text", "\ud800"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["role", "content", "type", "text", "title", "include_usage"]), inner
        )
    ),
    max_leaves=5,
)
NAMES = ["messages", "documents", "stop", "stream", "stream_options", "n", "max_completion_tokens"]


@settings(max_examples=200)
@given(st.sampled_from([*NAMES, *Options.__annotations__]), JSON)
def test_any_value_of_any_field_is_read_or_refused(name, value):
    with contextlib.suppress(ApiError, BadInputError):
        asked = read_request(json.dumps(ASKED | {name: value}).encode(), "messages")
        contexts = None if asked.passages is None else [asked.passages]
        assert request_tensors(asked.questions, contexts, asked.options)["text_input"].shape == (1, 1)


def test_an_oversized_body_gets_its_limit():
    with (
        serving(f"127.0.0.1:{free_port()}", max_body_bytes=1000) as routes,
        connect(routes.url) as api,
        pytest.raises(openai.APIStatusError, match="limit of 1,000 bytes") as refusal,
    ):
        api.chat.completions.create(**ASKED, extra_body={"documents": ["a" * 2_000_000]})
    assert refusal.value.status_code == 413


@pytest.mark.parametrize(("step", "status"), [(503, 503), (500, 500), ("drop", 503)])
def test_the_servers_trouble_keeps_its_status_and_not_its_address(step, status):
    with gateway(None, step) as (url, seen), serving(url) as routes, connect(routes.url) as api:
        for stream in (False, True):
            with pytest.raises(openai.InternalServerError) as failure:
                api.chat.completions.create(**ASKED, stream=stream)
            assert (failure.value.status_code, failure.value.type) == (status, "server_error")
            assert url not in str(failure.value)
    assert len(seen) == 2  # retrying is left to the caller's own client


@pytest.mark.parametrize("ending", [b"", f'data: {{"error": "It broke. {SERVER_FAULT}"}}\n\n'.encode()])
def test_a_stream_that_fails_after_its_first_piece_raises(ending):
    events = b'data: {"text_output": "July", "status": ""}\n\n' + ending
    with gateway(None, events) as (url, _), serving(url) as routes, connect(routes.url) as api:
        chunks = api.chat.completions.create(**ASKED, stream=True)
        assert next(chunks).choices[0].delta.content == "July"
        with pytest.raises(openai.APIError, match="It broke" if ending else "ended without a status"):
            next(chunks)


def test_it_listens_on_loopback_and_names_a_taken_port():
    with serving(f"127.0.0.1:{free_port()}") as routes:
        address = urlsplit(routes.url)
        assert address.hostname == "127.0.0.1"
        with socket.create_server(("127.0.0.2", address.port)):  # which a wildcard listener would hold
            pass
        with pytest.raises(BadInputError, match="choose another"), serving(routes.url, port=address.port):
            pass


def test_the_drain_finishes_what_it_has_and_refuses_the_rest_safely(server):
    release, stack = threading.Event(), contextlib.ExitStack()
    with gateway(server.url, release) as (url, seen), stack, ThreadPoolExecutor(2) as pool:
        routes = stack.enter_context(serving(url))
        with connect(routes.url) as first, connect(routes.url) as second:
            try:
                second.models.list()  # so that it holds a connection
                held = pool.submit(first.chat.completions.create, **ASKED, extra_body={"documents": [BRIDGE]})
                wait_until(lambda: seen)
                drained = pool.submit(routes.drain)
                wait_until(lambda: not is_listening(urlsplit(routes.url).port))
                with pytest.raises(openai.InternalServerError, match="stopping") as refusal:
                    second.chat.completions.create(**ASKED)
                assert (refusal.value.status_code, drained.done()) == (503, False)
            finally:
                release.set()
            assert held.result().choices[0].message.content == "July 2000"
            drained.result()
    assert len(seen) == 1
