"""`serve` as a user runs it, on a real model: one life, from its key to its SIGTERM."""

import asyncio
import collections
import socket
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import grpc
import httpx
import openai
import pytest

from rag_pipeline.api_key import KEY_VARIABLE
from rag_pipeline.client import Client
from rag_pipeline.launcher.limits import prepare_for_front
from tests.support.commands import run, serving, wait_until
from tests.support.traffic import BRIDGE, STORY
from tests.support.witness import message, stock_stub

KEY = "a-long-secret"
QUESTION = "When did it open?"
CHAT = {"model": "rag_pipeline", "messages": [{"role": "user", "content": QUESTION}]}


def ask_until_refused(url, answers):
    with openai.OpenAI(base_url=url, api_key=KEY, max_retries=0) as api:
        while True:
            try:
                reply = api.chat.completions.create(**CHAT, extra_body={"documents": [BRIDGE]})
            except openai.APIError as error:
                return error
            answers.append(reply.choices[0].message.content)


def test_it_keeps_its_key_to_itself_and_loses_no_request_when_it_stops(repository):
    env = {KEY_VARIABLE: KEY, "RAG_PIPELINE_LOG_LEVEL": "debug"}
    answers, options = [], {"max_tokens": 100, "temperature": 1.5, "seed": 1}
    headers = {"Authorization": f"Bearer {KEY}"}
    with (
        ThreadPoolExecutor() as pool,
        serving(repository, "--openai-port=0", "--drain-seconds=600", "--verbose", env=env) as running,
        Client(running.ready().grpc_url, headers=headers, timeout=600, retries=0) as client,
    ):
        own_port = running.wait_for(r"OpenAI's routes: (http://127\.0\.0\.1:\d+)/v1")[1]
        assert httpx.get(f"{own_port}/v2", headers=headers).status_code == 404
        assert not any(KEY in str((child.cmdline(), child.environ())) for child in running.family)
        assert run("ask", QUESTION, "--url", running.url).returncode == 3
        assert run("check", running.url, "--quick", env=env).returncode == 0

        endings = [pool.submit(ask_until_refused, f"{url}/v1", answers) for url in (running.url, own_port)]
        wait_until(lambda: len(answers) > 3)
        # Left to itself, Triton fails gRPC calls in an ensemble with "Server is stopping".
        stream = client.stream(STORY, **options)
        pieces = [next(stream)]
        with socket.create_connection(("127.0.0.1", httpx.URL(own_port).port)) as stalled:
            head = f"POST /v1/completions HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {KEY}\r\n"
            stalled.sendall(f"{head}Content-Length: 9\r\n\r\n{{".encode())
            running.process.terminate()
            *rest, answer = stream
            assert running.exit_status() == 0  # with the channel still open
    assert "".join(pieces + rest) == answer.text_output
    assert set(answers) == {"July 2000"} and KEY not in running.output
    for error in (ending.result() for ending in endings):  # each in a way that is safe to retry
        assert getattr(error, "status_code", 0) == 503 or "refused" in str(error.__cause__)


@pytest.mark.acceptance
def test_1500_requests_at_once_get_an_answer_or_are_told_to_try_again(repository):
    async def over_openai(stream):
        async def ask():
            body = CHAT | {"documents": [BRIDGE], "stream": stream}
            async with session.post(f"{running.url}/v1/chat/completions", json=body) as reply:
                text = await reply.text()
            if reply.status == 200 and '"rag"' in text and "July 2000" in text:
                return "answered"
            return outcome(reply.status == 503 or "server_error" in text, text)  # a stream may have begun

        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            return await asyncio.gather(*(ask() for _ in range(1500)))

    def over_grpc():
        with stock_stub(running.grpc_url) as stub:
            calls = [stub.ModelInfer.future(message(QUESTION, "rag_pipeline")) for _ in range(1500)]
            return [
                outcome(call.code() == grpc.StatusCode.UNAVAILABLE, call.details())
                if call.exception()
                else "answered"
                for call in calls
            ]

    def outcome(is_unavailable, text):
        return "try again" if is_unavailable and "try again" in text.lower() and "reach" not in text else text

    prepare_for_front()  # this process needs as many sockets
    with serving(repository) as running:
        running.ready()
        for outcomes in (asyncio.run(over_openai(False)), asyncio.run(over_openai(True)), over_grpc()):
            print(counts := collections.Counter(outcomes))
            assert counts["answered"] and counts.keys() <= {"answered", "try again"}
        assert running.process.poll() is None
