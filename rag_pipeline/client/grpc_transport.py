"""Triton over gRPC, with tritonclient's messages and stub.

Two races in Triton 2.51 crash the whole server, and this client stays out of both. It never sends the header
`triton_grpc_error`, so a stream's error is bare text. And it cancels no call until `close`: one that is
late or abandoned runs to its end unseen. The server knows the deadline from Triton's `timeout` parameter.
"""

import asyncio
import contextlib
import queue
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Generator, Iterator, Mapping
from typing import Any
from urllib.parse import SplitResult

import grpc
from tritonclient.grpc import InferResult, service_pb2, service_pb2_grpc
from tritonclient.utils import np_to_triton_dtype, serialize_byte_tensor

from rag_pipeline.client.base_transport import Inference, Tensors, Transport
from rag_pipeline.client.failures import Failures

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
        credentials = [grpc.ssl_channel_credentials(roots and roots.encode())] * (address.scheme == "grpcs")

        def open_channel(api: Any) -> Any:
            return (api.secure_channel if credentials else api.insecure_channel)(
                target, *credentials, options
            )

        self._open_channel = open_channel
        self._channel = open_channel(grpc)
        self._stub = service_pb2_grpc.GRPCInferenceServiceStub(self._channel)
        self._metadata = tuple((name.lower(), value) for name, value in headers.items())
        self._unfinished: set[Any] = set()  # gRPC cancels a call that nothing refers to

    def close(self) -> None:
        self._channel.close()

    def _infer(self, call: Inference) -> Tensors:
        reply = self._keep(self._stub.ModelInfer.future(_request(call), **self._settings(call)))
        with self._translating_errors(call):
            return _tensors(reply.result(timeout=call.seconds_left))

    def _stream(self, call: Inference) -> Generator[Tensors, None, None]:
        responses = self._stub.ModelStreamInfer(iter([_request(call)]), **self._settings(call))
        arrived: queue.SimpleQueue[Any] = queue.SimpleQueue()

        def read_to_the_end() -> None:
            try:
                for response in responses:
                    arrived.put(response)
            except Exception as error:
                arrived.put(error)
            arrived.put(None)

        threading.Thread(target=read_to_the_end, name="grpc-stream", daemon=True).start()
        stream = _Stream(self._failures)
        with self._translating_errors(call):
            while not stream.has_ended:
                yield from stream.take(arrived.get(timeout=call.seconds_left))

    async def _ainfer(self, call: Inference) -> Tensors:
        reply = (await self._async_stub()).ModelInfer(_request(call), **self._settings(call))
        outcome = self._keep(asyncio.create_task(_outcome(reply)))
        with self._translating_errors(call):
            if isinstance(response := await asyncio.shield(outcome), Exception):
                raise response
        return _tensors(response)

    async def _astream(self, call: Inference) -> AsyncGenerator[Tensors, None]:
        responses = (await self._async_stub()).ModelStreamInfer(
            iter([_request(call)]), **self._settings(call)
        )
        arrived: asyncio.Queue[Any] = asyncio.Queue()

        async def forward() -> None:
            async for response in responses:
                arrived.put_nowait(response)

        async def read_to_the_end() -> None:
            arrived.put_nowait(await _outcome(forward()))

        self._keep(asyncio.create_task(read_to_the_end()))
        stream = _Stream(self._failures)
        with self._translating_errors(call):
            while not stream.has_ended:
                for outputs in stream.take(await arrived.get()):
                    yield outputs

    async def _async_stub(self) -> Any:
        @contextlib.asynccontextmanager
        async def connect() -> AsyncIterator[Any]:
            async with self._open_channel(grpc.aio) as channel:
                yield service_pb2_grpc.GRPCInferenceServiceStub(channel)

        return await self._for_this_loop(connect)

    def _settings(self, call: Inference) -> dict[str, Any]:
        return {"metadata": self._metadata, "timeout": call.seconds_left + _GRACE_SECONDS}

    def _keep(self, future: Any) -> Any:
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        return future

    @contextlib.contextmanager
    def _translating_errors(self, call: Inference) -> Iterator[None]:
        failures = self._failures
        try:
            yield
        except (grpc.FutureTimeoutError, queue.Empty):
            raise failures.late(call.timeout) from None
        except _ChannelClosedError:
            raise failures.broken("the client was closed") from None
        except grpc.RpcError as error:
            code, details = error.code().name, error.details() or ""
            if code == "DEADLINE_EXCEEDED":
                raise failures.late(call.timeout) from None
            # gRPC gives a full server, an absent one and a broken connection the same code. A call that
            # the server never saw, gRPC sends again by itself.
            if code == "UNAVAILABLE" and details.startswith(
                ("failed to connect", "DNS resolution", "errors res")
            ):
                raise failures.unreachable(details) from None
            if code == "CANCELLED" or (code == "UNAVAILABLE" and any(sign in details for sign in _BROKEN)):
                raise failures.broken(details) from None
            raise failures.refusal(_HTTP_STATUS.get(code, 500), details) from None


class _ChannelClosedError(Exception):
    pass


async def _outcome(step: Awaitable[Any]) -> Any:
    """The result or the error, as a value: the caller may have left, and asyncio logs an unread error."""
    try:
        return await step
    except Exception as error:
        return error
    except asyncio.CancelledError:  # how grpc.aio ends the calls of a channel that is closed
        return _ChannelClosedError()


class _Stream:
    """Turns what a stream's reader hands over into outputs: responses, and last an exception or None."""

    def __init__(self, failures: Failures) -> None:
        self.has_ended = False
        self._failures = failures
        self._has_begun = False
        self._refusal: Exception | None = None

    def take(self, item: Any) -> Iterator[Tensors]:
        if item is None or isinstance(item, Exception):
            self.has_ended = True
            # A refusal waits until the call has ended, since the caller may then close the channel.
            if error := self._refusal or item:
                raise error
        elif self._refusal:
            return
        elif item.error_message:
            self._refusal = self._failures.stream_refusal(item.error_message, 500 if self._has_begun else 400)
        elif item.infer_response.outputs:
            self._has_begun = True
            yield _tensors(item.infer_response)


def _request(call: Inference) -> Any:
    request = service_pb2.ModelInferRequest(model_name=call.model, id=call.trace.request_id)
    for name, value in call.trace.parameters.items():
        request.parameters[name].string_param = value
    request.parameters["timeout"].int64_param = call.microseconds_left
    for name, array in call.inputs.items():
        request.inputs.add(name=name, datatype=np_to_triton_dtype(array.dtype), shape=array.shape)
        is_text = array.dtype == object and array.size > 0
        request.raw_input_contents.append(serialize_byte_tensor(array).item() if is_text else array.tobytes())
    for name in call.outputs:
        request.outputs.add(name=name)
    return request


def _tensors(response: Any) -> Tensors:
    result = InferResult(response)
    return {output.name: result.as_numpy(output.name) for output in response.outputs}
