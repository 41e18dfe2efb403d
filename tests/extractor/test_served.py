"""`answer_extractor` on a real server with no bundle: alone, and in the ensembles that its page shows."""

import base64
import json
import re
import shutil

import httpx
import numpy as np
import pytest

from rag_generator.errors import BadInputError
from rag_pipeline.launcher import Server
from rag_pipeline.triton.standalone_extraction import StandaloneExtraction
from tests.support.extraction import gpt2_encoding, gpt2_ranks, hub_file
from tests.support.needs import ROOT

PAGE = (ROOT / "docs" / "extractor.md").read_text(encoding="utf-8")
PARAMETERS, *ENSEMBLES = re.findall(r"```protobuf\n(.*?)```", PAGE, re.DOTALL)
(VLLM_REQUEST,) = map(json.loads, re.findall(r"```json\n(.*?)```", PAGE, re.DOTALL))

# Each stand-in declares the tensors of the backend that it is named after.
VLLM_CONFIG = """backend: "python"
max_batch_size: 0
model_transaction_policy { decoupled: true }
input [
  { name: "text_input" data_type: TYPE_STRING dims: [1] },
  { name: "sampling_parameters" data_type: TYPE_STRING dims: [1] optional: true },
  { name: "exclude_input_in_output" data_type: TYPE_BOOL dims: [1] optional: true },
  { name: "return_finish_reason" data_type: TYPE_BOOL dims: [1] optional: true }
]
output [
  { name: "text_output" data_type: TYPE_STRING dims: [-1] },
  { name: "finish_reason" data_type: TYPE_STRING dims: [-1] }
]
instance_group [{ kind: KIND_CPU }]
"""
VLLM_MODEL = """
import numpy as np
import triton_python_backend_utils as pb_utils

class TritonPythonModel:
    def execute(self, requests):
        outputs = {"text_output": ["Answer: Os", "Hm.\\nAnswer: Oslo"], "finish_reason": ["length", "stop"]}
        for request in requests:
            tensors = [pb_utils.Tensor(name, np.array(values, object)) for name, values in outputs.items()]
            flags = pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL
            request.get_response_sender().send(pb_utils.InferenceResponse(tensors), flags)
"""
TRTLLM_CONFIG = """backend: "python"
max_batch_size: 8
input [
  { name: "text_input" data_type: TYPE_STRING dims: [1] },
  { name: "max_tokens" data_type: TYPE_INT32 dims: [1] },
  { name: "exclude_input_in_output" data_type: TYPE_BOOL dims: [1] optional: true },
  { name: "return_num_output_tokens" data_type: TYPE_BOOL dims: [1] reshape: { shape: [] } optional: true }
]
output [
  { name: "text_output" data_type: TYPE_STRING dims: [-1] },
  { name: "num_output_tokens" data_type: TYPE_INT32 dims: [1] }
]
instance_group [{ kind: KIND_CPU }]
"""
TRTLLM_MODEL = """
import numpy as np
import triton_python_backend_utils as pb_utils

class TritonPythonModel:
    def execute(self, requests):
        # The real model takes one prompt, and its output has no axis of rows, whatever its config says.
        given = {tensor.name(): tensor.as_numpy().item() for tensor in requests[0].inputs()}
        echo = [] if given["exclude_input_in_output"] else given["text_input"].split()
        words = echo + b"Mo i Rana [2]".split()[: given["max_tokens"]]  # a word is a token here
        tensors = [pb_utils.Tensor("text_output", np.array([b" ".join(words)], object))]
        if given["return_num_output_tokens"]:
            tensors.append(pb_utils.Tensor("num_output_tokens", np.array([[len(words)]], np.int32)))
        return [pb_utils.InferenceResponse(tensors)]
"""


def write_model(folder, config, code=None):
    (folder / "1").mkdir(parents=True)
    (folder / "config.pbtxt").write_text(config, encoding="utf-8")
    if code:
        (folder / "1" / "model.py").write_text(code, encoding="utf-8")


def copy_extractor(folder, parameters):
    shutil.copytree(ROOT / "model_repository" / "answer_extractor", folder)
    config = (folder / "config.pbtxt").read_text(encoding="utf-8")
    config = re.sub(r"^parameters .*\n", "", config, flags=re.MULTILINE) + parameters
    (folder / "config.pbtxt").write_text(config.replace('"answer_extractor"', f'"{folder.name}"'), "utf-8")


@pytest.fixture(scope="module")
def post(tmp_path_factory):
    root = tmp_path_factory.mktemp("alone")
    copy_extractor(root / "answer_extractor", PARAMETERS)
    shutil.copy(hub_file("openai-community/gpt2", "tokenizer.json"), root / "answer_extractor")
    copy_extractor(
        root / "on_tiktoken", 'parameters { key: "tokenizer" value { string_value: "g.tiktoken" } }'
    )
    ranks = b"".join(b"%s %d\n" % (base64.b64encode(token), rank) for token, rank in gpt2_ranks().items())
    (root / "on_tiktoken" / "g.tiktoken").write_bytes(ranks)
    copy_extractor(root / "one_row_extractor", PARAMETERS.splitlines()[0])
    config = root / "one_row_extractor" / "config.pbtxt"
    config.write_text(config.read_text("utf-8").replace("max_batch_size: 1024", "max_batch_size: 0"), "utf-8")
    write_model(root / "vllm_model", VLLM_CONFIG, VLLM_MODEL)
    write_model(root / "tensorrt_llm_bls", TRTLLM_CONFIG, TRTLLM_MODEL)
    for config in ENSEMBLES:
        write_model(root / re.match(r'name: "(\w+)"', config)[1], config)
    with Server(root) as server, httpx.Client(base_url=f"{server.url}/v2/models/", timeout=120) as http:
        yield lambda path, body: http.post(path, json=body)


def infer(post, model="answer_extractor", **inputs):
    tensors = [
        {
            "name": name,
            "datatype": "INT32" if "token" in name else "BYTES",
            "shape": np.shape(rows),
            "data": rows,
        }
        for name, rows in inputs.items()
    ]
    reply = post(f"{model}/infer", {"inputs": tensors})
    if not reply.is_success:
        return reply.status_code, reply.json()["error"]
    return {output["name"]: output["data"] for output in reply.json()["outputs"]}


def test_each_row_has_its_own_options(post):
    assert infer(
        post,
        text_input=[["hm", "Answer: a ### b"], ["R: c; d", ""], [" e", ""], ["Answer: f", ""], ["", ""]],
        prompt=[[""], [""], ["Why?\nAnswer:"], [""], [""]],
        finish_reason=[["length", "stop"], ["", ""], ["stop", ""], ["length", ""], ["stop", ""]],
        delimiters=[[""], ["R:"], [""], [""], [""]],
        stop_words=[[""], [";"], [""], [""], [""]],
    ) == {
        "text_output": ["a", "c", "e", "f", ""],
        "status": ["ok", "ok", "ok", "truncated", "no_answer"],
        "method": ["delimiter", "delimiter", "after_prompt", "delimiter", "empty_output"],
        "citations": [""] * 5,
    }


def test_generate_with_text_alone(post):
    reply = post("answer_extractor/generate", {"text_input": "Hm.\nAns\nwer: Київ"}).json()
    assert (reply["text_output"], reply["status"]) == ("Київ", "ok")


@pytest.mark.parametrize("model", ["answer_extractor", "on_tiktoken"])
def test_token_ids(post, model):
    rows = [[*gpt2_encoding().encode("Answer: Київ 🙂"), 50256, 7], gpt2_encoding().encode("Answer: 4")]
    rows[1] += [-1] * (len(rows[0]) - len(rows[1]))
    reply = infer(post, model, token_ids=rows, stop_token_ids=[[50256], [-1]])
    assert (reply["text_output"], reply["status"]) == (["Київ 🙂", "4"], ["ok", "ok"])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"prompt": [["a"]]}, "neither text_input nor token_ids"),
        ({"text_input": [["a"]], "token_ids": [[1]]}, "both text_input and token_ids"),
        ({"text_input": [["a"]], "stop_token_ids": [[1]]}, "stop_token_ids has no effect"),
        (
            {"text_input": [["a"], ["b"]], "finish_reason": [["stop"], ["why"]]},
            "Row 1: finish_reason is 'why'",
        ),
        ({"text_input": [["a"], ["b"]], "delimiters": [[" "], [""]]}, "Row 0: delimiters holds ' '"),
        ({"token_ids": [[1, 2], [-1, 2]]}, "Row 1: token_ids: Token 0 has the id -1"),
        ({"text_input": [["a"]], "max_tokens": [[1]]}, "send max_tokens and num_output_tokens"),
        ({"text_input": [["a"]], "max_tokens": [[0]], "num_output_tokens": [[1]]}, "max_tokens is 0"),
        ({"text_input": [["a"] * 65]}, "above the limit of 64"),
        ({"text_input": [["a"]], "stop_words": [["x"] * 1001]}, "above the limit of 1,000"),
        ({"text_input": [["a"]], "stop_words": [["x" * 257]]}, "above the limit of 256"),
        ({"text_input": [["a" * (4 << 20), "a"]]}, "above the limit of 4,194,304"),
        ({"text_input": [["a" * (3 << 20)]] * 3}, "above the limit of 8,388,608"),
        ({"text_input": [["a"]] * 99, "delimiters": [[f"{n}:"] for n in range(99)]}, "limit of 2,048"),
    ],
)
def test_a_bad_request_gets_a_400_that_names_the_cause(post, inputs, message):
    status, error = infer(post, **inputs)
    assert status == 400
    assert message in error


def test_after_vllm(post):
    reply = post("vllm_answer/generate", VLLM_REQUEST).json()
    assert (reply.get("text_output"), reply.get("status")) == ("Oslo", "ok"), reply


@pytest.mark.parametrize(
    ("most", "excludes", "expected"),
    [
        (5, True, ["Mo i Rana", "ok", "[2]"]),
        (2, True, ["Mo i", "truncated", ""]),
        (50, False, ["Mo i Rana", "ok", "[2]"]),
    ],
)
def test_after_tensorrt_llm(post, most, excludes, expected):
    body = {"text_input": "Is it Answer: Rome?\nAnswer:", "max_tokens": most}
    body |= {"exclude_input_in_output": excludes, "return_num_output_tokens": True}
    reply = post("trtllm_answer/generate", body).json()
    assert [reply.get(name) for name in ("text_output", "status", "citations")] == expected, reply


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (9, ["Mo i Rana, in the north of", "ok"]),
        (14, ["Bod", "ok"]),
        (20, ["Mo i Rana, in the north of", "truncated"]),
    ],
)
def test_a_count_of_tokens_is_the_sum_over_the_beams(post, written, expected):
    beams = [["Answer: Mo i Rana, in the north of", "Answer: Bod"]]
    reply = infer(post, text_input=beams, max_tokens=[[10]], num_output_tokens=[[written]])
    assert reply["text_output"] + reply["status"] == expected


def test_citations_are_padded(post):
    reply = infer(post, "answer_extractor", text_input=[["Answer: Oslo [1][4]"], ["Answer: a[1]"]])
    assert (reply["text_output"], reply["citations"]) == (["Oslo", "a[1]"], ["[1]", "[4]", "", ""])


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"contract": "pick=first"}, "is not JSON"),
        ({"contract": '{"delimiter": ["A:"]}'}, "Did you mean delimiters?"),
        ({"contract": '{"pick": "best"}'}, "The parameter contract: pick is 'best'"),
        ({"tokenizer": "absent.json"}, "absent.json, which cannot be loaded"),
        ({"tokenizer": "tiktoken:absent"}, "Unknown encoding absent"),
        ({"tokenizer": ".", "contract": '{"stop": ["\\n"]}'}, r"'\n', which the tokenizer cannot write"),
    ],
)
def test_a_bad_config_does_not_load(parameters, message):
    with pytest.raises(BadInputError, match=re.escape(message)):
        StandaloneExtraction(parameters, hub_file("google/flan-t5-small", "tokenizer.json").parent)


def test_token_ids_need_a_tokenizer(tmp_path):
    with pytest.raises(BadInputError, match="set the parameter tokenizer"):
        StandaloneExtraction({}, tmp_path).extract_rows({"token_ids": np.ones((1, 1), np.int32)})
