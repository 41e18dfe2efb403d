"""Two models that report what Triton handed them, and stock gRPC calls to them."""

import contextlib
import json
import re

import grpc
from tritonclient.grpc import InferResult, service_pb2, service_pb2_grpc

from tests.support.commands import wait_until

_CONFIG = """backend: "python"
max_batch_size: 8
input [{ name: "text_input" data_type: TYPE_STRING dims: [1] }]
output [{ name: "text_output" data_type: TYPE_STRING dims: [1] }]
instance_group [{ kind: KIND_CPU }]
"""
_MODEL = '''
import json, os, time
import numpy as np
import triton_python_backend_utils as pb_utils

class TritonPythonModel:
    """Fails on "fail", waits on "await FILE" until that exists, and prints each short text that it took."""

    def initialize(self, args):
        self.streams = args["model_name"].endswith("stream")

    def execute(self, requests):
        (request,) = requests
        text = pb_utils.get_input_tensor_by_name(request, "text_input").as_numpy().item().decode()
        os.write(1, f"took {text[:200]}\\n".encode())
        if text.startswith("await "):
            while not os.path.exists(text[6:]):
                time.sleep(0.01)
            os.write(1, f"{text} cancelled: {request.is_cancelled()}\\n".encode())
        seen = {"text": text, "timeout": request.timeout(), **json.loads(request.parameters())}
        tensor = pb_utils.Tensor("text_output", np.array([[json.dumps(seen).encode()]], dtype=object))
        error = pb_utils.TritonError("It failed.", pb_utils.TritonError.INVALID_ARG)
        response = pb_utils.InferenceResponse([tensor], error=error if text == "fail" else None)
        if not self.streams:
            return [response]
        request.get_response_sender().send(response, pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
'''


def write_witness(repository):
    for name, policy in (("witness", ""), ("witness_stream", "model_transaction_policy { decoupled: true }")):
        (repository / name / "1").mkdir(parents=True)
        (repository / name / "config.pbtxt").write_text(_CONFIG + policy, encoding="utf-8")
        (repository / name / "1" / "model.py").write_text(_MODEL, encoding="utf-8")
    return repository


def logged(server, pattern):
    """The match in the server's log, once it is there."""
    return wait_until(lambda: re.search(pattern, server.log_text()))


@contextlib.contextmanager
def stock_stub(url):
    options = [("grpc.max_receive_message_length", -1), ("grpc.use_local_subchannel_pool", 1)]
    with grpc.insecure_channel(url.removeprefix("grpc://"), options) as channel:
        yield service_pb2_grpc.GRPCInferenceServiceStub(channel)


def message(text, model="witness", timeout=None):
    request = service_pb2.ModelInferRequest(model_name=model, id=text[:20])
    request.inputs.add(name="text_input", datatype="BYTES", shape=[1, 1])
    request.raw_input_contents.append(len(text).to_bytes(4, "little") + text.encode())
    if timeout is not None:
        request.parameters["timeout"].int64_param = timeout
    return request


def seen(response):
    return json.loads(InferResult(response).as_numpy("text_output").item())
