"""The client stays out of the two races that crash Triton 2.51's gRPC side."""

import asyncio
import contextlib
import gc
import queue
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from tritonclient.grpc import service_pb2, service_pb2_grpc

from rag_pipeline.client import AsyncClient, BadInputError, Client, EngineError, UnavailableError
from rag_pipeline.client.tensors import request_tensors
from rag_pipeline.client.transport import DeadlineError, ServerFullError
from rag_pipeline.launcher import Server
from tests.support.traffic import BRIDGE, concurrently

INPUTS = request_tensors(["Why?"], None, {})
PIECE = {"infer_response": {"outputs": [{"name": "n", "datatype": "INT32", "shape": [0]}]}}


class Held(service_pb2_grpc.GRPCInferenceServiceServicer):
    """Holds each call until `release` is set, and then reports whether its client had cancelled it."""

    def __init__(self, *responses):
        self.responses, self.release, self.cancelled = responses, threading.Event(), queue.Queue()
        self.arrived = threading.Event()

    def ModelInfer(self, _, context):
        self.arrived.set()
        self.release.wait(120)
        self.cancelled.put(not context.is_active() or context.time_remaining() < 60)
        return service_pb2.ModelInferResponse()

    def ModelStreamInfer(self, _, context):
        self.headers = dict(context.invocation_metadata())
        yield from (service_pb2.ModelStreamInferResponse(**fields) for fields in self.responses)
        self.ModelInfer(None, context)

    @contextlib.contextmanager
    def transport(self, connect, timeout, retries=0):
        listener = grpc.server(ThreadPoolExecutor(2))
        service_pb2_grpc.add_GRPCInferenceServiceServicer_to_server(self, listener)
        port = listener.add_insecure_port("127.0.0.1:0")
        listener.start()
        try:
            with connect(f"grpc://127.0.0.1:{port}", timeout=timeout, retries=retries) as client:
                yield client.transport
        finally:
            self.release.set()
            listener.stop(None).wait()

    def was_cancelled(self):
        gc.collect()
        self.release.set()
        return self.cancelled.get(timeout=120)


@pytest.mark.parametrize("call", ["infer", "stream"])
def test_a_late_call_is_given_up_but_not_cancelled(connect, call):
    held = Held()
    with held.transport(connect, timeout=0.2) as transport:
        with pytest.raises(DeadlineError, match="no answer within"):
            list(getattr(transport, call)("model", INPUTS))
        assert not held.was_cancelled()


def test_an_abandoned_stream_is_not_cancelled(connect):
    held = Held(PIECE, PIECE)
    with held.transport(connect, timeout=120) as transport:
        with contextlib.closing(transport.stream("model", INPUTS)) as stream:
            next(stream)
        assert not held.was_cancelled()


@pytest.mark.parametrize(
    ("before", "message", "error"),
    [
        ([], "top_p is 2; send less.", BadInputError),
        ([], "The server is full; try again shortly.", ServerFullError),
        ([], "Server is stopping", ServerFullError),
        ([], "It broke; try again. The server's log has more.", EngineError),
        ([], "Request for unknown model: 'model' is not found", UnavailableError),
        ([PIECE], "Anything else.", EngineError),
    ],
)
def test_a_streams_error_is_known_by_its_words_without_the_header(connect, before, message, error):
    held = Held(*before, {"error_message": message})
    held.release.set()
    with held.transport(connect, timeout=120) as transport, pytest.raises(error):
        list(transport.stream("model", INPUTS))
    assert "triton_grpc_error" not in held.headers


class Stopping(Held):
    """Refuses the first call, as `serve` does once it drains."""

    def __init__(self):
        super().__init__()
        self.timeouts = []

    def ModelInfer(self, request, context):
        self.timeouts.append(request.parameters["timeout"].int64_param)
        if len(self.timeouts) == 1:
            context.abort(grpc.StatusCode.UNAVAILABLE, "The server is stopping; try again.")
        return service_pb2.ModelInferResponse(**PIECE["infer_response"])

    def ModelStreamInfer(self, requests, context):
        yield service_pb2.ModelStreamInferResponse(infer_response=self.ModelInfer(next(requests), context))


@pytest.mark.parametrize("call", ["infer", "stream"])
def test_a_stopping_server_is_asked_again_with_the_time_left(connect, call):
    stopping = Stopping()
    with stopping.transport(connect, timeout=100, retries=1) as transport:
        assert len(list(getattr(transport, call)("model", INPUTS))) == 1
    first, second = stopping.timeouts
    assert 100e6 >= first > second + 1e5 > 1e6


def test_a_cancelled_task_does_not_cancel_its_call():
    held = Held()

    async def give_up(url):
        async with AsyncClient(url) as client:
            task = asyncio.create_task(client.ask("Why?"))
            await asyncio.to_thread(held.arrived.wait, 120)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            return await asyncio.to_thread(held.was_cancelled)

    with held.transport(Client, timeout=120) as transport:
        assert not asyncio.run(give_up(transport.url))


@pytest.mark.acceptance
def test_the_server_outlives_refused_streams_whose_clients_then_leave(repository):
    """With the header, it crashed about once in 1,000 of these."""

    def send(_):
        with Client(url, retries=0) as client, pytest.raises(BadInputError, match="2 rows"):
            list(client.transport.stream("rag_pipeline_stream", request_tensors(["Why?"] * 2, None, {})))

    with Server(repository) as server, Client(url := f"grpc://{server.grpc_address}") as last:
        concurrently(send, range(10_000), 3)
        assert last.ask("When did it open?", BRIDGE).text_output == "July 2000"


@pytest.mark.acceptance
def test_the_server_outlives_calls_that_are_just_too_late(repository):
    """With cancelling, it crashed once in some thousands of these."""
    empty = request_tensors(["Why?"], [[]], {})  # answered without the model, and so within milliseconds

    def count_late(seed):
        choice, seconds, late = random.Random(seed), 0.005, 0
        with Client(url, retries=0) as client:
            for _ in range(10_000):
                try:
                    client.transport.infer("rag_pipeline", empty, timeout=seconds * choice.uniform(0.5, 1.5))
                    seconds *= 0.95  # so that the deadline stays near the answer on any machine
                except DeadlineError:
                    seconds, late = seconds / 0.95, late + 1
        return late

    with Server(repository) as server, Client(url := f"grpc://{server.grpc_address}") as last:
        late = sum(concurrently(count_late, range(3), 3))
        print(f"\n{late} of 30,000 calls were late.")
        assert late > 10_000 and last.ask("When did it open?", BRIDGE).text_output == "July 2000"
