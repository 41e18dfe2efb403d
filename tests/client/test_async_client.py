"""What only `AsyncClient` can get wrong. The other files here test it beside `Client`."""

import asyncio
import inspect

import pytest

from rag_pipeline.client import AsyncClient, BadInputError, Client
from tests.support.ports import free_port
from tests.support.traffic import BRIDGE, STORY

QUESTIONS = ["When did it open?", "What is on the upper deck?", "Which city is in Sweden?"]


@pytest.fixture(params=["http", "grpc"])
def url(server, request):
    return server.url if request.param == "http" else f"grpc://{server.grpc_address}"


@pytest.mark.parametrize("name", ["__init__", "ask", "ask_many", "stream", "close"])
def test_it_takes_the_clients_arguments(name):
    blocking, awaited = (inspect.signature(getattr(kind, name)).parameters for kind in (Client, AsyncClient))
    assert awaited == blocking


def test_tasks_that_share_it_get_the_clients_answers_and_a_bad_one_fails_alone(url):
    async def streamed(client):
        return [item async for item in client.stream(STORY, max_tokens=8)]

    async def ask_at_once():
        async with AsyncClient(url) as client:
            return await asyncio.gather(
                *(client.ask(question, BRIDGE) for question in QUESTIONS),
                client.ask_many(QUESTIONS, [BRIDGE] * 3),
                streamed(client),
                client.ask("Why?", top_p=2),
                return_exceptions=True,
            )

    *singly, together, (*pieces, story), refusal = asyncio.run(ask_at_once())
    with Client(url) as client:
        assert singly == together == client.ask_many(QUESTIONS, [BRIDGE] * 3)
        assert story == client.ask(STORY, max_tokens=8)
    assert "".join(pieces) == story.text_output != ""
    assert isinstance(refusal, BadInputError)


def test_one_client_outlives_the_loops_that_use_it_and_keeps_none(url):
    client = AsyncClient(url)
    for _ in range(2):
        assert asyncio.run(client.ask(QUESTIONS[0], BRIDGE)).text_output == "July 2000"
        assert not client.transport._by_loop


@pytest.mark.parametrize(
    ("questions", "contexts", "message"),
    [
        ("Why?", None, "for one, use ask"),
        (["Why?", "How?"], ["a"], "2 questions and 1 contexts"),
        (["Why?", "How?"], ["a", None], "contexts\\[1\\] is None"),
        (["Why?"], ["a", None], "1 questions and 2 contexts"),
    ],
)
def test_questions_and_contexts_must_pair_up(connect, questions, contexts, message):
    with connect(f"127.0.0.1:{free_port()}") as client, pytest.raises(BadInputError, match=message):
        client.ask_many(questions, contexts)
