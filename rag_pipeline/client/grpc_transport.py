"""Triton over gRPC, with tritonclient's messages and stub.

Two races in Triton 2.51 crash the whole server, and this client stays out of both. It never sends the header
`triton_grpc_error`, so a stream's error is bare text. And it cancels no call until `close`: one that is
late or abandoned runs to its end unseen, which costs nothing, since the models would not stop either.
"""

import contextlib
import queue
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import SplitResult

import grpc
from tritonclient.grpc import InferResult, service_pb2, service_pb2_grpc
from tritonclient.utils import np_to_triton_dtype, serialize_byte_tensor

from rag_pipeline.client.base_transport import Tensors, Transport

# Added to gRPC's own deadline, which cancels, so that it ends only a hung server's calls.
_GRACE_SECONDS = 600
_HTTP_STATUS = {
    "INVALID_ARGUMENT": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "UNIMPLEMENTED": 404,
    "RESOURCE_EXHAUSTED": 413,
    "UNAVAILABLE": 503,
}
_BROKEN = (
    "Socket closed",
    "Connection reset",
    "recvmsg",
    "sendmsg",
    "Stream removed",
    "Cancelling all calls",
)


class GrpcTransport(Transport):
    def __init__(
        self,
        address: SplitResult,
        headers: Mapping[str, str],
        roots: str | None,
        timeout: float,
        retries: int,
    ) -> None:
        super().__init__(address, timeout, retries)
        target = address.netloc.rpartition("@")[2]
        options = [
            ("grpc.max_send_message_length", -1),
            ("grpc.max_receive_message_length", -1),
            ("grpc.initial_reconnect_backoff_ms", 200),
            ("grpc.max_reconnect_backoff_ms", 2000),
            ("grpc.enable_http_proxy", int(not self._is_loopback)),
        ]
        if address.scheme == "grpcs":
            credentials = grpc.ssl_channel_credentials(roots and roots.encode())
            self._channel = grpc.secure_channel(target, credentials, options)
        else:
            self._channel = grpc.insecure_channel(target, options)
        self._stub = service_pb2_grpc.GRPCInferenceServiceStub(self._channel)
        self._metadata = [(name.lower(), value) for name, value in headers.items()]
        self._unfinished: set[grpc.Future] = set()  # gRPC cancels a call that nothing refers to

    def close(self) -> None:
        self._channel.close()

    def _infer(
        self, model: str, inputs: Tensors, outputs: Sequence[str] | None, seconds: float, request_id: str
    ) -> Tensors:
        request = _request(model, inputs, outputs, request_id)
        call = self._stub.ModelInfer.future(
            request, metadata=self._metadata, timeout=seconds + _GRACE_SECONDS
        )
        self._unfinished.add(call)
        call.add_done_callback(self._unfinished.discard)
        with self._translating_errors(seconds):
            return _tensors(call.result(timeout=seconds))

    def _stream(self, model: str, inputs: Tensors, seconds: float, request_id: str) -> Iterator[Tensors]:
        requests = iter([_request(model, inputs, None, request_id)])
        call = self._stub.ModelStreamInfer(
            requests, metadata=self._metadata, timeout=seconds + _GRACE_SECONDS
        )
        responses, has_begun = _read_ahead(call, seconds), False
        with self._translating_errors(seconds):
            for response in responses:
                if response.error_message:
                    list(responses)  # let the call end first, since the caller may now close the channel
                    raise self._stream_refusal(response.error_message, 500 if has_begun else 400)
                if response.infer_response.outputs:
                    has_begun = True
                    yield _tensors(response.infer_response)

    @contextlib.contextmanager
    def _translating_errors(self, seconds: float) -> Iterator[None]:
        try:
            yield
        except (grpc.FutureTimeoutError, queue.Empty):
            raise self._late(seconds) from None
        except grpc.RpcError as error:
            code, details = error.code().name, error.details() or ""
            if code == "DEADLINE_EXCEEDED":
                raise self._late(seconds) from None
            # gRPC gives a full server, an absent one and a broken connection the same code.
            if code == "UNAVAILABLE" and details.startswith(
                ("failed to connect", "DNS resolution", "errors res")
            ):
                raise self._unreachable(details) from None
            if code == "CANCELLED" or (code == "UNAVAILABLE" and any(sign in details for sign in _BROKEN)):
                raise self._broken(details) from None
            raise self._refusal(_HTTP_STATUS.get(code, 500), details) from None


def _read_ahead(call: Iterator[Any], seconds: float) -> Iterator[Any]:
    """The call's responses, which a thread reads to the end. Raises `queue.Empty` after `seconds`."""
    deadline = time.monotonic() + seconds
    arrived: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def read() -> None:
        try:
            for response in call:
                arrived.put(response)
        except Exception as error:
            arrived.put(error)
        arrived.put(None)

    threading.Thread(target=read, name="grpc-stream", daemon=True).start()
    while (item := arrived.get(timeout=max(deadline - time.monotonic(), 0))) is not None:
        if isinstance(item, Exception):
            raise item
        yield item


def _request(model: str, inputs: Tensors, outputs: Sequence[str] | None, request_id: str) -> Any:
    request = service_pb2.ModelInferRequest(model_name=model, id=request_id)
    for name, array in inputs.items():
        request.inputs.add(name=name, datatype=np_to_triton_dtype(array.dtype), shape=array.shape)
        is_text = array.dtype == object and array.size > 0
        request.raw_input_contents.append(serialize_byte_tensor(array).item() if is_text else array.tobytes())
    for name in outputs or ():
        request.outputs.add(name=name)
    return request


def _tensors(response: Any) -> Tensors:
    result = InferResult(response)
    return {output.name: result.as_numpy(output.name) for output in response.outputs}
