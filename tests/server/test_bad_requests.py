"""A bad request gets a 400 that names the input, and fails alone."""

import numpy as np
import pytest

from rag_generator.errors import BadInputError
from rag_pipeline.client.tensors import request_tensors
from tests.support.traffic import BRIDGE, concurrently

GOOD = {"text_input": "When did the bridge open?", "context": BRIDGE}
BAD = [
    ({"text_input": ""}, "text_input is empty"),
    ({"text_input": " \n\ufeff"}, "text_input is empty"),
    ({"text_input": "why " * 600}, "limits.max_input_tokens is 512"),
    ({"max_tokens": 0}, "max_tokens is 0"),
    ({"beam_width": 0}, "beam_width is 0"),
    ({"beam_width": 9}, "beam_width is 9; send 1 to 8"),
    ({"temperature": -1}, "temperature is -1"),
    ({"temperature": 1e300}, "temperature is inf"),
    ({"temperature": 0.5, "beam_width": 2}, "send temperature 0 or beam_width 1"),
    ({"top_k": -1}, "top_k is -1"),
    ({"top_p": 0}, "top_p is 0"),
    ({"top_p": 1.5}, "top_p is 1.5"),
    ({"stop_token_ids": [32128]}, "stop_token_ids holds 32128"),
    ({"stop_token_ids": [-2]}, "stop_token_ids holds -2"),
    ({"stop_words": ["x" * 257]}, "limits.max_stop_bytes is 256"),
    ({"stop_words": ["x"] * 257}, "limits.max_stops is 256"),
    ({"stop_token_ids": [5] * 257}, "limits.max_stops is 256"),
    ({"context": ["x"] * 2049}, "limits.max_passages is 2,048"),
    ({"context": ["x" * 2**21] * 2}, "limits.max_text_bytes is 4,194,304"),
    ({"max_new_tokens": 5}, "input tensor max_tokens"),
    ({"max_token": 5}, "input tensor max_tokens"),
    ({"stop": "."}, "input tensor stop_words"),
    ({"use_beam_search": True}, "input tensor beam_width"),
    ({"parameters": {"random_seed": 5}}, "input tensor seed"),
    ({"min_confidence": 1.5}, "min_confidence is 1.5"),
    ({"min_score": -1}, "send the input min_confidence"),
    ({"parameters": {"template": "{question}"}}, "build with template under [prompt]"),
    ({"limits.max_rows": 5}, "build with max_rows under [limits]"),
    ({"repetition_penalty": 2}, "repetition_penalty is not supported"),
]


def tensor(name, datatype, *data):
    return {"name": name, "datatype": datatype, "shape": [1, len(data)], "data": list(data)}


QUESTION = tensor("text_input", "BYTES", "Why?")


@pytest.mark.parametrize(("fields", "message"), BAD, ids=[message for _, message in BAD])
def test_the_refusal_names_the_input(http, fields, message):
    reply = http.post("/rag_pipeline/generate", json=GOOD | fields)
    assert reply.status_code == 400
    assert message in reply.json()["error"]
    assert "Traceback" not in reply.text
    assert ".py" not in reply.text
    assert message in http.post("/rag_pipeline_stream/generate_stream", json=GOOD | fields).text


def test_neighbours_of_bad_requests_are_answered(http):
    alone = http.post("/rag_pipeline/generate", json=GOOD).json()
    bodies = [body for fields, _ in BAD[:8] for body in (GOOD, GOOD | fields)]
    replies = concurrently(lambda body: http.post("/rag_pipeline/generate", json=body), bodies, 16)
    assert [reply.json() for reply in replies[::2]] == [alone] * 8
    assert {reply.status_code for reply in replies[1::2]} == {400}


@pytest.mark.parametrize("name", ["text_input", "context", "stop_words"])
def test_invalid_utf8_is_named_with_its_row(client, grpc_client, name):
    inputs = request_tensors(["Why?"] * 3, [BRIDGE] * 3, {"stop_words": ["."]})
    inputs[name][1, 0] = b"caf\xe9"
    for connected in (client, grpc_client):
        with pytest.raises(BadInputError, match=rf"Row 1: {name}\S* is not valid UTF-8: byte 3 is 0xe9"):
            connected.transport.infer("rag_pipeline", inputs)


def test_a_temperature_that_is_not_a_number_is_refused(client):
    inputs = {**request_tensors(["Why?"], None, {}), "temperature": np.full((1, 1), np.nan, dtype=np.float32)}
    with pytest.raises(BadInputError, match="temperature is nan"):
        client.transport.infer("rag_pipeline", inputs)


@pytest.mark.parametrize(
    "wrong",
    [
        tensor("max_tokens", "INT64", 5),
        tensor("seed", "INT32", 5),
        tensor("temperature", "FP64", 0.5),
        tensor("context", "INT32", 5),
        tensor("stop_token_ids", "BYTES", "5"),
        tensor("beam_width", "INT32", 1, 2),
    ],
    ids=lambda wrong: wrong["name"],
)
def test_a_wrong_datatype_or_shape_is_refused(http, wrong):
    reply = http.post("/rag_pipeline/infer", json={"inputs": [QUESTION, wrong]})
    assert reply.status_code == 400
    assert wrong["name"] in reply.text


def test_our_own_option_as_a_parameter_is_refused_and_other_parameters_pass(http):
    def infer(**parameters):
        return http.post("/rag_pipeline/infer", json={"inputs": [QUESTION], "parameters": parameters})

    assert (infer(max_tokens=5).status_code, infer(stream=True, tenant="blue").status_code) == (400, 200)


def test_too_many_rows_or_logits_are_refused(client):
    with pytest.raises(BadInputError, match=r"257 rows, and limits\.max_rows is 256"):
        client.transport.infer("rag_pipeline", request_tensors(["Why?"] * 257, None, {}))
    inputs = {**request_tensors(["Why?"] * 17, None, {}), "return_logits": np.ones((17, 1), dtype=bool)}
    with pytest.raises(BadInputError, match=r"limits\.max_logit_steps is 1,024"):
        client.transport.infer("rag_t5", inputs)


def test_a_stream_of_two_rows_is_refused(grpc_client):
    with pytest.raises(BadInputError, match="2 rows, and a stream takes 1"):
        list(grpc_client.transport.stream("rag_pipeline_stream", request_tensors(["Why?"] * 2, None, {})))
