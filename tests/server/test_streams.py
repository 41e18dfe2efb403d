import json

import pytest

from tests.support.commands import wait_until
from tests.support.traffic import BRIDGE, STORY, concurrently, in_flight


def events(http, model, **fields):
    reply = http.post(f"/{model}/generate_stream", json=fields)
    return [json.loads(line.removeprefix("data:")) for line in reply.text.splitlines() if line]


def test_text_flows_and_only_the_last_event_has_a_status(http):
    *pieces, last = events(
        http, "rag_pipeline_stream", text_input=STORY, max_tokens=200, temperature=1, seed=1
    )
    whole = http.post(
        "/rag_pipeline/generate", json={"text_input": STORY, "max_tokens": 200, "temperature": 1, "seed": 1}
    ).json()
    assert len(pieces) > 1
    assert all(piece["text_output"] and not piece["status"] for piece in pieces)
    joined = "".join(event["text_output"] for event in (*pieces, last))
    assert last | {"text_output": joined, "model_name": "rag_pipeline"} == whole


@pytest.mark.parametrize("model", ["rag_pipeline", "rag_pipeline_stream"])
def test_beams_come_as_one_event(http, model):
    [event] = events(http, model, text_input="When did it open?", context=BRIDGE, beam_width=2, stream=True)
    assert (event["text_output"], event["status"]) == ("July 2000", "ok")


def test_a_stream_with_no_answer_still_ends_with_a_status(http):
    [event] = events(http, "rag_pipeline_stream", text_input="When?", context=[])
    assert (event["text_output"], event["status"]) == ("", "no_answer")


def test_more_streams_than_the_backend_has_threads_never_mix(client, grpc_client):
    options = {"temperature": 1.0, "max_tokens": 10}

    def stream(seed):
        *pieces, last = (client, grpc_client)[seed % 2].stream(STORY, seed=seed, **options)
        return "".join(pieces), last.logits_digest

    wholes = concurrently(lambda seed: client.ask(STORY, seed=seed, **options), range(48), 16)
    assert concurrently(stream, range(48), 48) == [
        (whole.text_output, whole.logits_digest) for whole in wholes
    ]
    assert len({whole.text_output for whole in wholes}) > 24


def test_abandoned_streams_hold_nothing_once_they_end(http, server):
    def abandon(seed):
        body = {"text_input": STORY, "max_tokens": 48, "temperature": 1, "seed": seed}
        with http.stream("POST", "/rag_pipeline_stream/generate_stream", json=body) as reply:
            return next(reply.iter_lines())

    assert all(line.startswith("data:") for line in concurrently(abandon, range(6), 6))
    wait_until(lambda: in_flight(server) == 0)
    assert (
        events(http, "rag_pipeline_stream", text_input="When did it open?", context=BRIDGE)[-1]["status"]
        == "ok"
    )
