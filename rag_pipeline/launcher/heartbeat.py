"""Keeps asking one of the pipeline's models whether it still runs."""

import contextlib
import threading
from typing import Any

import grpc
import numpy as np
from tritonclient.grpc import model_config_pb2, service_pb2, service_pb2_grpc
from tritonclient.utils import triton_to_np_dtype

from rag_generator.errors import SERVER_FAULT
from rag_pipeline.triton.counting import PROBE_REQUEST_ID

# For our own channels to Triton.
CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
)
_PAUSE_SECONDS = 2


class Heartbeat(threading.Thread):
    """Each model answers it at once, and rag_t5 after one real step.

    It asks over gRPC, because over HTTP a call to load a model blocks the others on its thread.
    """

    def __init__(self, channel: grpc.Channel, model: str, stop: threading.Event) -> None:
        super().__init__(daemon=True)
        self.replies = 0
        self.has_passed = threading.Event()
        self.is_waiting = False
        self.failures: list[str] = []  # rag_t5's errors, since it last answered
        self._stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        self._model = model
        self._request: Any = None
        self._stop_asking = stop

    def run(self) -> None:
        with contextlib.suppress(ValueError):  # the channel was closed
            while not self._stop_asking.is_set():
                self.beat()
                self._stop_asking.wait(_PAUSE_SECONDS)

    def beat(self) -> None:
        try:
            self._request = self._request or self._blank_request()
            self.is_waiting = True
            if self._model == "rag_t5":
                self._stub.ModelInfer(self._request)
            else:
                list(self._stub.ModelStreamInfer(iter([self._request])))
            self.failures = []
            self.has_passed.set()
        except grpc.RpcError as error:
            # Once it has passed, other codes tell of a full queue, or of a model unloaded on purpose.
            is_fault = error.code() == grpc.StatusCode.INTERNAL or not self.has_passed.is_set()
            if is_fault and self._model == "rag_t5":
                self.failures = [*self.failures, error.details().removesuffix(SERVER_FAULT).strip()]
        self.is_waiting = False
        self.replies += 1

    def _blank_request(self) -> Any:
        """Zeros and empty texts for the inputs that the model demands."""
        tensors = self._stub.ModelConfig(service_pb2.ModelConfigRequest(name=self._model)).config.input
        request = service_pb2.ModelInferRequest(model_name=self._model, id=PROBE_REQUEST_ID)
        for tensor in [tensor for tensor in tensors if not tensor.optional] or tensors[:1]:
            kind = model_config_pb2.DataType.Name(tensor.data_type).removeprefix("TYPE_")
            is_text, shape = kind == "STRING", [1, *map(abs, tensor.dims)]
            request.inputs.add(name=tensor.name, datatype="BYTES" if is_text else kind, shape=shape)
            zeros = np.zeros(shape, np.uint32 if is_text else triton_to_np_dtype(kind))  # a text's length
            request.raw_input_contents.append(zeros.tobytes())
        if self._model == "rag_t5":
            request.inputs.add(name="describe", datatype="BOOL", shape=[1, 1])
            request.raw_input_contents.append(b"\1")
            request.outputs.add(name="description")
        return request
