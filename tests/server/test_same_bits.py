"""Nothing that a request gets depends on its neighbours, its row, its protocol, threads or a restart."""

import random

import numpy as np
import pytest

from rag_generator.engines.interface import Step
from rag_generator.request import Request
from rag_pipeline import Reader
from rag_pipeline.client import Client
from rag_pipeline.client.tensors import read_answer, request_tensors
from rag_pipeline.launcher import Server
from tests.support.needs import data_rows
from tests.support.per_batch_scales import per_batch_scales
from tests.support.scripted import prompt_ids
from tests.support.traffic import ask, ask_streamed, concurrently, in_process, mixed_requests, own_questions


def under_load(server, requests, seed):
    """Shuffled, from 24 clients, each request by one of the four ways to call."""
    order = random.Random(seed).sample(range(len(requests)), len(requests))
    with Client(server.url) as http, Client(f"grpc://{server.grpc_address}") as grpc:
        ways = [(call, client) for call in (ask, ask_streamed) for client in (http, grpc)]

        def send(turn):
            call, client = ways[turn % len(ways)]
            return order[turn], call(client, requests[order[turn]])

        answers = dict(concurrently(send, range(len(order)), 24))
    return [answers[index] for index in range(len(requests))]


def differences(first, second):
    return [index for index, (a, b) in enumerate(zip(first, second, strict=True)) if a != b]


@pytest.fixture(scope="module")
def requests():
    return list(mixed_requests(own_questions(), 32))


@pytest.fixture(scope="module")
def alone(server, requests):
    with Client(server.url) as client:
        return [ask(client, request) for request in requests]


def test_under_load(server, requests, alone):
    assert differences(alone, under_load(server, requests, seed=1)) == []


def test_in_another_process_with_other_threads_and_batches(repository, requests, alone, monkeypatch):
    monkeypatch.setenv("RAG_PIPELINE_MAX_BATCH_ROWS", "5")
    with Reader(repository, threads=3) as reader:
        assert differences(alone, concurrently(lambda request: ask(reader, request), requests, 12)) == []


def test_per_batch_scales_break_it(repository, requests, alone):
    with per_batch_scales(), in_process(repository) as faulty:
        assert list(faulty.answer(requests[:1])) == alone[:1]
        assert len(differences(alone[:8], list(faulty.answer(requests[:8])))) > 2


def test_in_any_row_of_a_ragged_batch(client, requests, alone):
    greedy = [index for index in range(len(requests)) if index % 8 in (0, 3)]
    for seed in range(2):
        rows = random.Random(seed).sample(greedy, len(greedy))
        inputs = request_tensors(
            [requests[i].question for i in rows], [requests[i].context for i in rows], {}
        )
        outputs = client.transport.infer("rag_pipeline", inputs)
        assert [read_answer(outputs, row, requests[i]) for row, i in enumerate(rows)] == [
            alone[i] for i in rows
        ]


def engine_logits(engine, input_ids, output_ids):
    [encoded], cache, logits = engine.encode([input_ids]), None, []
    for token in (engine.shape.start_token_id, *output_ids[:-1]):
        [decoded] = engine.step([Step(encoded, cache, np.array([token], np.int32), np.zeros(1, np.int32))])
        cache = decoded.cache
        logits.append(decoded.logits[0])
    return np.stack(logits)


@pytest.mark.parametrize(
    ("lengths", "options"),
    [
        # The engine pads keys to blocks of 16, and splits rows at 48 and 264. 2 is the least, 512 the most.
        ([2, 15, 16, 17, 47, 48, 49, 210, 263, 264, 265, 511, 512], {"max_tokens": 3}),
        ([9, 30], {"max_tokens": 1}),
        ([12, 70], {"max_tokens": 18, "beam_width": 8}),
        ([5], {"max_tokens": 256, "temperature": 100.0}),
    ],
)
def test_logits_through_triton_equal_the_engines(repository, grpc_client, lengths, options):
    prompts = [" ".join(["river"] * (length - 1)) for length in lengths]
    inputs = {
        **request_tensors(prompts, None, options),
        "return_logits": np.ones((len(prompts), 1), dtype=bool),
    }
    outputs = grpc_client.transport.infer("rag_t5", inputs, ["input_ids", "output_ids", "logits"])
    if "temperature" in options:
        assert outputs["output_ids"].shape == (1, 256)
    with in_process(repository) as pipeline:
        for row, length in enumerate(lengths):
            input_ids, output_ids = (outputs[name][row] for name in ("input_ids", "output_ids"))
            input_ids, output_ids = input_ids[input_ids >= 0], output_ids[output_ids >= 0]
            assert input_ids.tolist() == prompt_ids(pipeline, Request(prompts[row])).tolist()
            assert len(input_ids) == length
            expected = engine_logits(pipeline.engine, input_ids, output_ids)
            np.testing.assert_array_equal(outputs["logits"][row, : len(output_ids)], expected)
            assert not outputs["logits"][row, len(output_ids) :].any()


@pytest.mark.acceptance
@pytest.mark.timeout(1800)
def test_a_thousand_requests(repository):
    requests = list(mixed_requests(data_rows("squad.jsonl"), 1000))
    with Server(repository, threads=2) as first, Client(first.url) as client:
        alone = [ask(client, request) for request in requests]
        loaded = differences(alone, under_load(first, requests, seed=1))
    with Server(repository, threads=1) as second:
        restarted = differences(alone, under_load(second, requests, seed=2))
    print(f"\nOf 1,000: {len(loaded)} differ under load, {len(restarted)} after a restart on one thread")
    assert loaded == restarted == []
