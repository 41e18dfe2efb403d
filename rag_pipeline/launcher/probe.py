"""Keeps asking one of the pipeline's models whether it still runs."""

import threading
from typing import Any

import httpx

from rag_pipeline.launcher.activity import local_http
from rag_pipeline.triton.counting import PROBE_REQUEST_ID

# Each answers a request with this id at once, and rag_t5 after one real step. Other people's models
# get no request that their owners did not send.
PROBED_MODELS = ("rag_t5", "rag_t5_stream", "answer_extractor", "answer_extractor_stream")
IN_FLIGHT_REQUEST = {  # for rag_t5: how many requests it has taken and not yet answered
    "id": PROBE_REQUEST_ID,
    "inputs": [
        {"name": "text_input", "datatype": "BYTES", "shape": [1, 1], "data": ["probe"]},
        {"name": "describe", "datatype": "BOOL", "shape": [1, 1], "data": [True]},
    ],
    "outputs": [{"name": "in_flight"}],
}
_PAUSE_SECONDS = 2


class Probe(threading.Thread):
    def __init__(self, server_url: str, model: str, stop: threading.Event) -> None:
        super().__init__(daemon=True)
        self.replies = 0
        self.is_waiting = False
        self.failures: list[str] = []  # rag_t5's own errors, since it last answered
        self._model = model
        self._url = f"{server_url}/v2/models/{model}"
        self._stop_asking = stop

    def run(self) -> None:
        with local_http(timeout=None) as http:
            while not self._stop_asking.wait(_PAUSE_SECONDS):
                self.is_waiting = True
                try:
                    self._ask(http)
                except (httpx.HTTPError, ValueError, LookupError):
                    continue  # a model unloaded on purpose, or a server whose end the watch will see
                finally:
                    self.is_waiting = False
                    self.replies += 1

    def _ask(self, http: httpx.Client) -> None:
        if self._model == "rag_t5":
            reply = http.post(f"{self._url}/infer", json=IN_FLIGHT_REQUEST)
            self.failures = [*self.failures, reply.json()["error"]] if reply.status_code == 500 else []
            return
        inputs = http.get(f"{self._url}/config").json()["input"]
        required = [tensor for tensor in inputs if not tensor["optional"]] or inputs[:1]
        fields = {tensor["name"]: _blank(tensor) for tensor in required}
        http.post(f"{self._url}/generate_stream", json={"id": PROBE_REQUEST_ID, **fields})


def _blank(tensor: dict[str, Any]) -> Any:
    value = {"TYPE_STRING": "", "TYPE_BOOL": False}.get(tensor["data_type"], 0)
    return [value] * size if (size := int(tensor["dims"][-1])) > 1 else value
