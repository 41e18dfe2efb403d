"""OpenAI's error objects and statuses."""

import contextlib
import gzip
import json
from types import SimpleNamespace
from unittest import mock

import httpx
import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rag_generator.errors import SERVER_FAULT, BadInputError
from rag_pipeline.client import AsyncClient, Options
from rag_pipeline.client.tensors import request_tensors
from rag_pipeline.front.openai.bodies import Body
from rag_pipeline.front.openai.requests import read_request
from rag_pipeline.front.refusal import RefusalError
from tests.support.fronts import fronted
from tests.support.gateway import gateway
from tests.support.ports import free_port
from tests.support.traffic import BRIDGE

ASKED = {"model": "rag_pipeline", "messages": [{"role": "user", "content": "When did it open?"}]}
PICTURE = {"type": "image_url", "image_url": {"url": "data:,"}}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("fields", "param", "message"),
    [
        ({"n": 2}, "n", "n is 2, which is not supported; send 1"),
        ({"logprobs": True}, "logprobs", "not supported"),
        ({"frequency_penalty": 0.5}, "frequency_penalty", "not supported"),
        ({"tools": [{"type": "function"}], "tool_choice": "required"}, "tool_choice", "not supported"),
        ({"repetition_penalty": 1.2}, "repetition_penalty", "not supported; send 1"),
        ({"response_format": {"type": "json_object"}}, "response_format", "not supported"),
        ({"max_new_tokens": 5}, "max_new_tokens", "The options are documents, "),
        ({"stream_options": {"other": True}}, "stream_options", "only include_usage"),
        ({"max_tokens": 3, "max_completion_tokens": 4}, "max_tokens", "differ"),
        ({"max_tokens": 2**32 + 5}, "max_tokens", "fits int32"),
        ({"temperature": "hot"}, "temperature", "should be a valid number"),
        ({"top_p": 2}, "top_p", "top_p is 2; send more than 0"),
        ({"stop": "x" * 300}, "stop", "stop has an entry of 300 bytes"),
        ({"documents": "one"}, "documents", "should be a valid list"),
        ({"documents": [{"content": "a"}]}, "documents[0].text", "text is missing"),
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


def test_every_option_of_the_client_has_a_field():
    assert set(Options.__annotations__) - set(Body.model_fields) == {"stop_words"}  # which OpenAI calls stop


def test_the_codes_that_programs_branch_on(api):
    with pytest.raises(openai.NotFoundError) as unknown:
        api.chat.completions.create(**ASKED | {"model": "gpt-4o"})
    with pytest.raises(openai.BadRequestError, match=r"prompt takes.*passages in documents") as long:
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
    with contextlib.suppress(RefusalError, BadInputError):
        asked = read_request(json.dumps(ASKED | {name: value}).encode(), "messages")
        (row,) = asked.rows
        contexts = None if row.context is None else [row.context]
        assert request_tensors([row.question], contexts, asked.options, [row.titles])["text_input"].shape == (
            1,
            1,
        )


def test_a_gzip_body_is_read(base_url):
    body = gzip.compress(json.dumps(ASKED | {"documents": [BRIDGE]}).encode())
    reply = httpx.post(f"{base_url}/chat/completions", content=body, headers={"Content-Encoding": "gzip"})
    assert reply.json()["choices"][0]["message"]["content"] == "July 2000"


def test_an_oversized_body_gets_its_limit(api):
    with pytest.raises(openai.APIStatusError, match="over 32 MiB") as refusal:
        api.chat.completions.create(**ASKED, extra_body={"documents": ["a" * (33 << 20)]})
    assert (refusal.value.status_code, refusal.value.code) == (413, "request_too_large")


@contextlib.contextmanager
def before_a_gateway(*script):
    """The routes' own client speaks to a scripted server, which can fail as no real one does on demand."""
    with (
        gateway(None, *script) as (url, seen),
        mock.patch("rag_pipeline.front.server.AsyncClient", lambda _, **given: AsyncClient(url, **given)),
        fronted(SimpleNamespace(url=url, grpc_address=f"127.0.0.1:{free_port()}")) as front,
        openai.OpenAI(base_url=f"{front.url}/v1", api_key="unused", max_retries=0) as api,
    ):
        yield api, url, seen


@pytest.mark.parametrize(("step", "status"), [(503, 503), (500, 500), ("drop", 503)])
def test_the_servers_trouble_keeps_its_status_and_not_its_address(step, status):
    with before_a_gateway(step) as (api, url, seen):
        for stream in (False, True):
            with pytest.raises(openai.InternalServerError) as failure:
                api.chat.completions.create(**ASKED, stream=stream)
            assert (failure.value.status_code, failure.value.type) == (status, "server_error")
            assert url not in str(failure.value) and ("Try again" in str(failure.value)) == (status == 503)
    assert len(seen) == 2  # retrying is left to the caller's own client


@pytest.mark.parametrize("ending", [b"", f'data: {{"error": "It broke. {SERVER_FAULT}"}}\n\n'.encode()])
def test_a_stream_that_fails_after_its_first_piece_raises(ending):
    with before_a_gateway(b'data: {"text_output": "July", "status": ""}\n\n' + ending) as (api, _, _):
        chunks = api.chat.completions.create(**ASKED, stream=True)
        assert next(chunks).choices[0].delta.content == "July"
        with pytest.raises(openai.APIError, match="It broke" if ending else "ended without a status"):
            next(chunks)
