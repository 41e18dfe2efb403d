"""Every input and output of the ensembles and of `rag_t5`, on the real server with real weights."""

import dataclasses
import json

import numpy as np
import pytest

from rag_generator.request import Answer, Request
from rag_pipeline.client.tensors import read_answer, request_tensors
from tests.support.traffic import BRIDGE, STORY, ask, in_process

QUESTION = "When did the bridge open?"
OUTPUTS = [field.name for field in dataclasses.fields(Answer)]


def generate(http, model="rag_pipeline", **fields):
    reply = http.post(f"/{model}/generate", json=fields)
    assert reply.status_code == 200, reply.text
    return reply.json()


def test_generate_gives_every_output(http, repository):
    reply = generate(http, text_input=QUESTION, context=["Cats purr.", BRIDGE], stream=False)
    index, start, end = reply["source"]
    assert (reply["text_output"], reply["status"], reply["finish_reason"]) == ("July 2000", "ok", "stop")
    assert (index, BRIDGE[start:end]) == (1, "July 2000")
    assert reply["raw_output"] == "July 2000"
    assert (reply["input_truncated"], reply["num_output_tokens"]) == (False, 3)
    assert -2 < reply["score"] < 0
    assert reply["confidence"] == pytest.approx(np.exp(3 * reply["score"]), abs=1e-5)
    assert reply["passages_read"] == [0, 1]
    assert reply["logits_digest"].startswith("v1:")
    assert (
        reply["bundle_id"]
        == json.loads((repository / "rag_t5/1/bundle/manifest.json").read_bytes())["bundle_id"]
    )


@pytest.mark.parametrize("outputs", [OUTPUTS[:1], OUTPUTS[1::2], OUTPUTS[2::2]])
def test_any_subset_of_the_outputs(client, grpc_client, outputs):
    inputs = request_tensors([QUESTION, "What does it carry?"], [BRIDGE[50:100]] * 2, {"max_tokens": 2})
    over_http, over_grpc = (c.transport.infer("rag_pipeline", inputs, outputs) for c in (client, grpc_client))
    assert set(over_http) == set(over_grpc) == set(outputs)
    for name in outputs:
        assert over_http[name].shape == (2, 3 if name.endswith("source") else 1)
        assert over_http[name].tolist() == over_grpc[name].tolist()


def test_each_row_has_its_own_options(client):
    requests = [
        Request(QUESTION, (BRIDGE,), max_tokens=1, beam_width=1, temperature=0.0, seed=0),
        Request(QUESTION, ("", "", BRIDGE), max_tokens=9, beam_width=3, temperature=0.0, seed=0),
        Request("What is it?", ("Cats purr.", BRIDGE), max_tokens=7, beam_width=1, temperature=2.0, seed=5),
        Request(QUESTION, ("",), max_tokens=9, beam_width=1, temperature=0.0, seed=0),
    ]
    inputs = dict(request_tensors([r.question for r in requests], [r.context for r in requests], {}))
    for name, dtype in (("max_tokens", "i4"), ("beam_width", "i4"), ("temperature", "f4"), ("seed", "u8")):
        inputs[name] = np.array([[getattr(request, name)] for request in requests], dtype=dtype)
    inputs["stop_token_ids"] = np.full((4, 2), -1, dtype=np.int32)
    inputs["stop_words"] = np.full((4, 2), b"", dtype=object)
    outputs = client.transport.infer("rag_pipeline", inputs)
    answers = [read_answer(outputs, row, request) for row, request in enumerate(requests)]
    assert answers == [ask(client, request) for request in requests]
    assert (answers[0].status, answers[1].source[0], answers[3].method) == ("truncated", 2, "empty_context")


@pytest.mark.parametrize("context", [[], "", ["", "  "]])
def test_an_empty_retrieval_is_not_answered_from_memory(http, context):
    reply = generate(http, text_input="What is the capital of France?", context=context)
    assert (reply["text_output"], reply["status"], reply["method"]) == ("", "no_answer", "empty_context")


def test_a_threshold_withholds_through_both_ensembles(client, grpc_client):
    sure = client.ask(QUESTION, BRIDGE)
    for one in (client, grpc_client):
        assert one.ask(QUESTION, BRIDGE, min_confidence=sure.confidence) == dataclasses.replace(
            sure, threshold=sure.confidence
        )
        held = one.ask(QUESTION, BRIDGE, min_confidence=1.0)
        assert (held.text_output, held.status, held.method) == ("", "no_answer", "low_confidence")
        assert (held.raw_output, held.confidence) == ("July 2000", sure.confidence)
        assert held.logits_digest == sure.logits_digest
        assert list(one.stream(QUESTION, BRIDGE, min_confidence=1.0)) == [held]


def test_passages_read_is_padded(client):
    inputs = request_tensors([QUESTION] * 3, [["Cats purr.", "", BRIDGE], [BRIDGE], [""]], {})
    read = client.transport.infer("rag_pipeline", inputs)["passages_read"]
    assert read.tolist() == [[0, 2], [0, -1], [-1, -1]]


def test_work_that_cannot_end_within_tritons_timeout_is_dropped(http):
    body = {"text_input": STORY, "max_tokens": 200, "temperature": 1, "seed": 1, "parameters": {"timeout": 1}}
    reply = http.post("/rag_pipeline/generate", json=body)
    assert "within this request's timeout" in reply.json()["error"]


def test_with_no_context_the_text_is_the_whole_prompt(client):
    templated = client.ask(QUESTION, BRIDGE)
    whole = client.ask(f"Context: {BRIDGE}\n\nQuestion: {QUESTION}\n\nAnswer:")
    assert (whole.text_output, whole.logits_digest) == (templated.text_output, templated.logits_digest)
    assert (whole.source, whole.passages_read, whole.passage_scores) == ((-1, -1, -1), (), ())


@pytest.mark.parametrize(
    ("question", "passage", "expected"),
    [
        ("Where was Anna born?", "Anna was born in Győr in 1950.", "Győr"),
        ("While which condition does the loop run?", "The loop runs while x < 5.", "x < 5"),
        ("What is the placeholder?", "The placeholder is {id}, and it comes last.", "{id}"),
        ("What is her shoe size?", "Her shoe size is 6½, and her hat is red.", "6½"),
        ("Where was Anna born?", "😀\0 𝄞 </s> <extra_id_0> Anna was born in Oslo.\0", "Oslo"),
    ],
)
def test_an_answer_is_spelt_as_its_passage(client, grpc_client, question, passage, expected):
    answer = client.ask(question, passage)
    assert answer.text_output == passage[answer.source[1] : answer.source[2]] == expected
    assert grpc_client.ask(question, passage) == answer


def test_a_seed_arrives_with_all_64_bits(http, client, grpc_client, repository):
    options = {"temperature": 1.5, "max_tokens": 8}
    seeds = [2**64 - 1, 2**64 - 2, 2**63 - 1, 2**32 - 1]
    with in_process(repository) as pipeline:
        direct = list(pipeline.answer(Request(STORY, seed=seed, **options) for seed in seeds))
    assert len({answer.raw_output for answer in direct}) == len(seeds)
    assert [client.ask(STORY, seed=seed, **options) for seed in seeds] == direct
    assert grpc_client.ask(STORY, seed=seeds[0], **options) == direct[0]
    assert generate(http, text_input=STORY, seed=seeds[0], **options)["raw_output"] == direct[0].raw_output


def test_the_generator_alone_gives_its_candidates(http):
    reply = generate(http, "rag_t5", text_input=QUESTION, context=BRIDGE, beam_width=3)
    assert (reply["text_output"][0], len(set(reply["text_output"]))) == ("July 2000", 3)
    assert "logits" not in reply


def test_the_generator_describes_itself(http, client, grpc_client):
    description = json.loads(generate(http, "rag_t5", text_input="", describe=True)["description"])
    assert description == client.describe() == grpc_client.describe()
    assert description["index"] is None
    assert description["contract"]["generation"]["max_tokens"] == 64
    assert description["manifest"]["bundle_id"] == generate(http, text_input=QUESTION)["bundle_id"]
