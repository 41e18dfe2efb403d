"""Requests at the limits are answered, and those far past them are refused within a memory cap."""

import itertools
import resource

import numpy as np
import psutil
import pytest

from rag_generator.bundle.contract import load_preset
from rag_generator.errors import BadInputError
from rag_pipeline.client import Client
from rag_pipeline.client.tensors import request_tensors
from rag_pipeline.launcher import Server
from tests.support.traffic import BRIDGE

LIMITS = load_preset("direct").limits
QUESTION = "When did the bridge open?"
FILLER = "Barley lay fallow that year, and the miller sold his mule. "


def passages(size, count):
    """`count` passages, the last about the bridge, that hold `size` bytes together with the question."""
    each, spare = divmod(size - len(QUESTION) - len(BRIDGE.encode()), count - 1)
    text = "".join(itertools.islice(itertools.cycle(FILLER), each + spare))
    return [text, *[text[:each]] * (count - 2), BRIDGE]


@pytest.mark.parametrize("count", [2, LIMITS.max_passages])
def test_the_largest_row_is_answered_and_one_byte_more_is_not(client, count):
    context = passages(LIMITS.max_text_bytes, count)
    answer = client.ask(QUESTION, context)
    assert (answer.text_output, answer.source[0], answer.input_truncated) == ("July 2000", count - 1, True)
    with pytest.raises(BadInputError, match=r"4,194,305 bytes, and limits\.max_text_bytes"):
        client.ask(QUESTION + "?", context)


@pytest.mark.acceptance
@pytest.mark.parametrize("rows", [LIMITS.max_logit_steps // LIMITS.max_output_tokens, LIMITS.max_rows])
def test_every_limit_at_once(server, rows):
    """Rows trade against text and logits, so this takes each end: the largest rows, and the most."""
    stops = [f"{number:03}".ljust(LIMITS.max_stop_bytes, "z") for number in range(LIMITS.max_stops)]
    size = min(LIMITS.max_text_bytes, LIMITS.max_request_bytes // rows - len("".join(stops)))
    options = {
        "max_tokens": LIMITS.max_logit_steps // rows,
        "beam_width": LIMITS.max_beam_width,
        "stop_words": stops,
        "stop_token_ids": list(range(31000, 31000 + LIMITS.max_stops)),
    }
    inputs = request_tensors([QUESTION] * rows, [passages(size, LIMITS.max_passages)] * rows, options)
    with Client(f"grpc://{server.grpc_address}", timeout=500) as client:
        traced = client.transport.infer("rag_t5", {**inputs, "return_logits": np.ones((rows, 1), dtype=bool)})
        answers = client.transport.infer("rag_pipeline", inputs)
    assert traced["logits"].shape[0] == rows
    assert traced["logits_digest"].tolist() == answers["logits_digest"].tolist()
    assert set(answers["text_output"][:, 0]) == {b"July 2000"}


@pytest.mark.acceptance
def test_refusals_under_a_memory_cap(repository):
    oversized = {
        "max_text_bytes": ([QUESTION], [["x" * 10 * LIMITS.max_text_bytes]]),
        "max_passages": ([QUESTION], [["x"] * 100 * LIMITS.max_passages]),
        "max_request_bytes": ([QUESTION] * 16, [["x" * (LIMITS.max_text_bytes - 100)]] * 16),
        "max_input_tokens": (["why " * 1_000_000], None),
        "max_rows": ([QUESTION] * 1024, None),
    }
    with Server(repository) as server, Client(server.url) as client:
        expected = client.ask(QUESTION, BRIDGE)
        model = psutil.Process(server.model_pid("rag_t5"))
        model.rlimit(resource.RLIMIT_DATA, (model.memory_info().data + 256 * 2**20,) * 2)
        for limit, (questions, contexts) in list(oversized.items()) * 3:
            with pytest.raises(BadInputError, match=limit):
                client.transport.infer("rag_pipeline", request_tensors(questions, contexts, {}))
        assert client.ask(QUESTION, BRIDGE) == expected
