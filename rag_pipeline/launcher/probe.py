"""Keeps asking one of the pipeline's models whether it still runs."""

import contextlib
import json
import math
import re
import threading

import grpc

from rag_generator.errors import SERVER_FAULT
from rag_pipeline.launcher import kserve
from rag_pipeline.launcher.metrics import get
from rag_pipeline.triton.counting import PROBE_REQUEST_ID

_PAUSE_SECONDS = 2


class Probe(threading.Thread):
    """Each model answers it at once, and rag_t5 after one real step.

    It asks over gRPC, because over HTTP a call to load a model blocks the others on its thread.
    """

    def __init__(self, channel: grpc.Channel, http_url: str, model: str, stop: threading.Event) -> None:
        super().__init__(daemon=True)
        self.replies = 0
        self.has_passed = threading.Event()
        self.is_waiting = False
        self.failures: list[str] = []  # rag_t5's own errors, since it last answered
        self._infer = channel.unary_unary(kserve.INFER)
        self._stream_infer = channel.stream_stream(kserve.STREAM_INFER)
        self._config_url = f"{http_url}/v2/models/{model}/config"
        self._model = model
        self._stop_asking = stop

    def run(self) -> None:
        request = b""
        while not self._stop_asking.is_set():
            # A model unloaded on purpose, a closed channel, or a server whose end the watch will see.
            with contextlib.suppress(grpc.RpcError, OSError, ValueError, LookupError):
                request = request or self._blank_request()
                self.is_waiting = True
                self._ask(request)
            self.is_waiting = False
            self.replies += 1
            if not self.failures:
                self.has_passed.set()
            self._stop_asking.wait(_PAUSE_SECONDS)

    def _ask(self, request: bytes) -> None:
        if self._model != "rag_t5":
            list(self._stream_infer(iter([request])))
            return
        try:
            self._infer(request)
            self.failures = []
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.INTERNAL:
                self.failures = [*self.failures, error.details().removesuffix(SERVER_FAULT).strip()]

    def _blank_request(self) -> bytes:
        """Zeros and empty texts for the inputs that the model demands."""
        tensors = json.loads(get(self._config_url, timeout=None))["input"]
        request = kserve.Request(model_name=self._model.encode(), id=PROBE_REQUEST_ID.encode())
        for tensor in [tensor for tensor in tensors if not tensor["optional"]] or tensors[:1]:
            kind = tensor["data_type"].removeprefix("TYPE_").replace("STRING", "BYTES")
            shape = [1, *(abs(int(size)) for size in tensor["dims"])]
            bits = {"BYTES": 32, "BOOL": 8}.get(kind) or int(re.sub(r"\D", "", kind))  # a text's length
            request.inputs.add(name=tensor["name"].encode(), datatype=kind.encode(), shape=shape)
            request.raw_input_contents.append(bytes(math.prod(shape) * bits // 8))
        if self._model == "rag_t5":
            request.inputs.add(name=b"describe", datatype=b"BOOL", shape=[1, 1])
            request.raw_input_contents.append(b"\1")
            request.outputs.add(name=b"description")
        return bytes(request.SerializeToString())
