"""Keeps asking one of the pipeline's models whether it still runs."""

import contextlib
import threading

import httpx
import numpy as np
from tritonclient.utils import triton_to_np_dtype

from generator.errors import EngineError, PipelineError
from rag_pipeline.client.transport import Tensors, Transport
from rag_pipeline.launcher.metrics import local_http
from rag_pipeline.triton.counting import PROBE_REQUEST_ID

# Each answers a probe at once, and rag_t5 after one real step. Other people's models get no request
# that their owners did not send.
PROBED_MODELS = ("rag_t5", "rag_t5_stream", "answer_extractor", "answer_extractor_stream")
_DESCRIBE = {"text_input": np.array([[b"probe"]], dtype=object), "describe": np.array([[True]])}
_PAUSE_SECONDS = 2


def requests_in_flight(transport: Transport) -> int:
    """How many requests rag_t5 has taken and not yet answered, which Triton's own counts lose sight of."""
    reply = transport.infer("rag_t5", _DESCRIBE, ["in_flight"], request_id=PROBE_REQUEST_ID)
    return int(reply["in_flight"].item())


class Probe(threading.Thread):
    """`transport` must be gRPC: over HTTP, a call to load a model blocks the others on its thread."""

    def __init__(self, transport: Transport, http_url: str, model: str, stop: threading.Event) -> None:
        super().__init__(daemon=True)
        self.replies = 0
        self.is_waiting = False
        self.failures: list[str] = []  # rag_t5's own errors, since it last answered
        self._transport = transport
        self._config_url = f"{http_url}/v2/models/{model}/config"
        self._model = model
        self._stop_asking = stop

    def run(self) -> None:
        inputs: Tensors = _DESCRIBE if self._model == "rag_t5" else {}
        while not self._stop_asking.wait(_PAUSE_SECONDS):
            # A model unloaded on purpose, a closed channel, or a server whose end the watch will see.
            with contextlib.suppress(PipelineError, httpx.HTTPError, ValueError, LookupError):
                inputs = inputs or self._blank_inputs()
                self.is_waiting = True
                self._ask(inputs)
            self.is_waiting = False
            self.replies += 1

    def _ask(self, inputs: Tensors) -> None:
        if self._model != "rag_t5":
            list(self._transport.stream(self._model, inputs, request_id=PROBE_REQUEST_ID))
            return
        try:
            requests_in_flight(self._transport)
            self.failures = []
        except EngineError as error:
            self.failures = [*self.failures, str(error)]

    def _blank_inputs(self) -> Tensors:
        with local_http(timeout=None) as http:
            tensors = http.get(self._config_url).json()["input"]
        blank = {}
        for tensor in [tensor for tensor in tensors if not tensor["optional"]] or tensors[:1]:
            kind = tensor["data_type"].removeprefix("TYPE_").replace("STRING", "BYTES")
            shape = [1, *(abs(int(size)) for size in tensor["dims"])]
            blank[tensor["name"]] = np.full(shape, b"" if kind == "BYTES" else 0, triton_to_np_dtype(kind))
        return blank
