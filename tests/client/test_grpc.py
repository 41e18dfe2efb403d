"""The client stays out of the two races that crash Triton 2.51's gRPC side."""

import contextlib
import gc
import queue
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from tritonclient.grpc import service_pb2, service_pb2_grpc

from rag_pipeline.client import BadInputError, Client, EngineError, UnavailableError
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

    def ModelInfer(self, _, context):
        self.release.wait(120)
        self.cancelled.put(not context.is_active() or context.time_remaining() < 60)
        return service_pb2.ModelInferResponse()

    def ModelStreamInfer(self, _, context):
        self.headers = dict(context.invocation_metadata())
        yield from (service_pb2.ModelStreamInferResponse(**fields) for fields in self.responses)
        self.ModelInfer(None, context)

    @contextlib.contextmanager
    def transport(self, timeout):
        listener = grpc.server(ThreadPoolExecutor(2))
        service_pb2_grpc.add_GRPCInferenceServiceServicer_to_server(self, listener)
        port = listener.add_insecure_port("127.0.0.1:0")
        listener.start()
        try:
            with Client(f"grpc://127.0.0.1:{port}", timeout=timeout, retries=0) as client:
                yield client.transport
        finally:
            self.release.set()
            listener.stop(None).wait()

    def was_cancelled(self):
        gc.collect()
        self.release.set()
        return self.cancelled.get(timeout=120)


@pytest.mark.parametrize("call", ["infer", "stream"])
def test_a_late_call_is_given_up_but_not_cancelled(call):
    held = Held()
    with held.transport(timeout=0.2) as transport:
        with pytest.raises(DeadlineError, match="no answer within"):
            list(getattr(transport, call)("model", INPUTS))
        assert not held.was_cancelled()


def test_an_abandoned_stream_is_not_cancelled():
    held = Held(PIECE, PIECE)
    with held.transport(timeout=120) as transport:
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
def test_a_streams_error_is_known_by_its_words_without_the_header(before, message, error):
    held = Held(*before, {"error_message": message})
    held.release.set()
    with held.transport(timeout=120) as transport, pytest.raises(error):
        list(transport.stream("model", INPUTS))
    assert "triton_grpc_error" not in held.headers


@pytest.mark.acceptance
@pytest.mark.parametrize(("kind", "count"), [("refused", 10_000), ("late", 30_000), ("late stream", 30_000)])
def test_the_server_outlives_refused_and_late_calls(repository, kind, count):
    """With the header, or with cancelling, it crashed once in some thousands of these."""
    empty = request_tensors(["Why?"], [[]], {})  # answered without the model, so near any short deadline

    def send(seed):
        choice = random.Random(seed)
        client.transport.timeout = 120 if kind == "refused" else choice.uniform(0.001, 0.01)
        try:
            if kind == "refused":
                list(client.stream("Why?", top_p=2))
            elif kind == "late":
                client.transport.infer("rag_pipeline", empty)
            else:
                list(client.transport.stream("rag_pipeline_stream", empty))
        except (BadInputError, DeadlineError) as error:
            if isinstance(error, DeadlineError):
                client.transport.infer("rag_pipeline", empty, timeout=120)  # so that no queue builds up
            return True
        return False

    with Server(repository) as server, Client(f"grpc://{server.grpc_address}", retries=0) as client:
        failed = sum(concurrently(send, range(count), 3))
        print(f"\n{failed} of {count} calls were {kind.split()[0]}.")
        client.transport.timeout = 120
        assert failed > 100 and client.ask("When did it open?", BRIDGE).text_output == "July 2000"
