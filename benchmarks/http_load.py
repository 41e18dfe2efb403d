"""Clients that each send their next request when the last one returns. They share the server's cores."""

import http.client
import json
import time
from collections import deque
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

import psutil

from benchmarks.served import Served
from benchmarks.workload import Row, Run
from rag_generator.errors import PipelineError
from rag_pipeline.launcher import Server


def request_body(question: str, context: Sequence[str] | None, **integer_options: int) -> bytes:
    tensors: list[tuple[str, str, Sequence[object]]] = [("text_input", "BYTES", [question])]
    tensors += [] if context is None else [("context", "BYTES", context)]
    tensors += [(name, "INT32", [value]) for name, value in integer_options.items()]
    inputs = [
        {"name": name, "datatype": datatype, "shape": [1, len(data)], "data": data}
        for name, datatype, data in tensors
    ]
    outputs = [{"name": name} for name in ("text_output", "raw_output", "num_output_tokens")]
    return json.dumps({"inputs": inputs, "outputs": outputs}).encode()


class Connection:
    def __init__(self, server: Server | Served) -> None:
        self._http = http.client.HTTPConnection(server.local_host, server.ports["http"], timeout=300)

    def ask(self, body: bytes) -> tuple[float, dict[str, Any]]:
        """The seconds taken, and the outputs by name."""
        start = time.perf_counter()
        self._http.request("POST", "/v2/models/rag_pipeline/infer", body)
        response = self._http.getresponse()
        reply = json.load(response)
        if response.status != http.client.OK:
            raise PipelineError(f"The server answered {response.status}: {reply['error']}")
        return time.perf_counter() - start, {output["name"]: output["data"][0] for output in reply["outputs"]}

    def close(self) -> None:
        self._http.close()


def send(server: Server | Served, bodies: Sequence[bytes], clients: int) -> Run:
    """Timed from the first request to the last answer, so filling and draining the batch count against us."""
    waiting = deque(enumerate(bodies))
    latencies, answers = [0.0] * len(bodies), [""] * len(bodies)

    def client(_: int) -> None:
        with closing(Connection(server)) as connection:
            while True:
                try:
                    index, body = waiting.popleft()
                except IndexError:
                    return
                latencies[index], outputs = connection.ask(body)
                answers[index] = outputs["raw_output"]

    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(client, range(clients)))
    return Run(time.perf_counter() - start, latencies, answers)


def bodies_of(rows: Iterable[Row]) -> list[bytes]:
    return [request_body(row.question.question, row.question.context) for row in rows]


def pss_megabytes(processes: Iterable[psutil.Process]) -> float:
    return float(sum(process.memory_full_info().pss for process in processes)) / 1e6
