"""What the front of `serve` adds to a request, beside the same request sent straight to its Triton."""

import argparse
import http.client
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import grpc

from benchmarks.http_load import request_body
from benchmarks.overload import grpc_message
from benchmarks.served import Served
from benchmarks.workload import built_repository, cpu_name
from rag_generator.errors import PipelineError
from rag_pipeline.front.grpc_messages import INFER

_CALLS = 1000
# With no passages the model is not asked, so that the answer's own time hides little. 1 kB is a usual size.
_QUESTION = ("When did it open? " * 56, ())


def _over_http(port: int) -> Callable[[], object]:
    connection, body = http.client.HTTPConnection("127.0.0.1", port), request_body(*_QUESTION)

    def call() -> None:
        connection.request("POST", "/v2/models/rag_pipeline/infer", body)
        response = connection.getresponse()
        if (reply := response.read()) and response.status != http.client.OK:
            raise PipelineError(f"The server answered {response.status}: {reply.decode()}")

    return call


def _over_grpc(port: int) -> Callable[[], object]:
    infer = grpc.insecure_channel(f"127.0.0.1:{port}").unary_unary(INFER)
    message = grpc_message(*_QUESTION)
    return lambda: infer(message, timeout=60)


def _milliseconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repository", type=Path, help="by default, flan-t5-small is built")
    with Served(parser.parse_args().repository or built_repository("google/flan-t5-small")) as served:
        serve, *others = served.processes()
        words = " ".join(word for process in others for word in process.cmdline())
        inner = dict(re.findall(r"--(\w+)-port=(\d+)", words))
        print(f"On {cpu_name()}\n\n| Port | p50 to Triton | Added by the front | CPU time in the front |")
        print("|---|---|---|---|")
        for name, connect in (("HTTP", _over_http), ("gRPC", _over_grpc)):
            calls = connect(int(inner[name.lower()])), connect(served.ports[name.lower()])
            before = sum(serve.cpu_times()[:2])
            turns = [[_milliseconds(call) for call in calls] for _ in range(_CALLS)]
            cpu = (sum(serve.cpu_times()[:2]) - before) * 1000 / _CALLS
            direct, relayed = map(statistics.median, zip(*turns, strict=True))
            print(f"| {name} | {direct:.2f} ms | {relayed - direct:.2f} ms | {cpu:.2f} ms |")


if __name__ == "__main__":
    main()
