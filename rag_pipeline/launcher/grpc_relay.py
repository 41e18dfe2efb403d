"""Passes gRPC calls between clients and Triton, as bytes.

Two races crash Triton 2.51: the header `triton_grpc_error` on a stream that it refuses, and a call that is
cancelled just as its answer comes. So the header is dropped, and a call to Triton always runs to its end.
A client's deadline would cancel it, and is sent as the request's `timeout` parameter instead.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from functools import partial
from typing import Any, TypeVar

import grpc

from rag_pipeline.launcher import kserve
from rag_pipeline.launcher.grpc_settings import CHANNEL_OPTIONS, GrpcSettings
from rag_pipeline.launcher.http_relay import STOPPING

T = TypeVar("T")

_DROPPED_HEADERS = ("triton_grpc_error", "user-agent", "grpc-")
_GOAWAY_SECONDS = 0.1  # for a client to learn that the server has closed
_BUFFERED_RESPONSES = 16  # for each stream; Triton holds the rest until a slow client catches up


class GrpcRelay:
    def __init__(self, address: str, triton: str, max_bytes: int, settings: GrpcSettings) -> None:
        """Raises RuntimeError if it cannot listen on `address`."""
        self._channel = grpc.aio.insecure_channel(triton, CHANNEL_OPTIONS)
        self._infer = self._channel.unary_unary(kserve.INFER)
        self._tasks: set[asyncio.Task[Any]] = set()  # gRPC cancels a call that nothing refers to
        self._in_flight = 0  # calls whose clients are still there
        self._stopping = asyncio.Event()
        self._may_refuse = asyncio.Event()
        self._may_refuse.set()
        options = [("grpc.max_receive_message_length", max_bytes), ("grpc.so_reuseport", 0)]
        self._server = grpc.aio.server(handlers=[self], options=[*options, *settings.server_options])
        if settings.credentials:
            self._server.add_secure_port(address, settings.credentials)
        else:
            self._server.add_insecure_port(address)

    async def start(self) -> None:
        await self._server.start()

    async def drain(self) -> None:
        """Refuse new calls, and return once the others have their answers."""
        self._stopping.set()
        while self._in_flight:
            await asyncio.sleep(0.02)
        # gRPC cancels a call that arrives as its server stops, and CANCELLED does not say "try again".
        # A client that waits for its refusal sends nothing, so the last refusals are held until then.
        self._may_refuse.clear()
        await asyncio.sleep(_GOAWAY_SECONDS)
        asyncio.get_running_loop().call_later(_GOAWAY_SECONDS, self._may_refuse.set)
        await self._server.stop(grace=10 * _GOAWAY_SECONDS)

    async def close(self) -> None:
        await self._server.stop(grace=None)
        await self._channel.close()

    def service(self, call: grpc.HandlerCallDetails) -> grpc.RpcMethodHandler:
        """gRPC asks this for each call's handler."""
        headers = [(k, v) for k, v in call.invocation_metadata if not k.startswith(_DROPPED_HEADERS)]
        if call.method == kserve.STREAM_INFER:
            return grpc.stream_stream_rpc_method_handler(partial(self._relay_stream, headers))
        return grpc.unary_unary_rpc_method_handler(partial(self._relay_call, call.method, headers))

    async def _relay_call(self, method: str, headers: Any, request: bytes, context: Any) -> bytes:
        await self._refuse_if_stopping(context)
        if method == kserve.INFER:
            call = self._infer(kserve.with_timeout(request, context.time_remaining()), metadata=headers)
        else:
            call = self._channel.unary_unary(method)(request, metadata=headers)
        with self._counted():
            reply = await asyncio.shield(self._detached(_outcome(call)))
        if isinstance(reply, grpc.aio.AioRpcError):
            await context.abort(reply.code(), reply.details())
        return bytes(reply)

    async def _relay_stream(self, headers: Any, requests: AsyncIterator[bytes], context: Any) -> None:
        await self._refuse_if_stopping(context)
        call = self._channel.stream_stream(kserve.STREAM_INFER)(metadata=headers)
        stream = _Stream(call, self._stopping, context.time_remaining)
        self._detached(stream.exchange())
        reading = asyncio.create_task(stream.take_requests(requests))
        try:
            with self._counted():
                while (response := await stream.responses.get()) is not None:
                    await context.write(response)
            was_cut_short = not (reading.done() and stream.responses.empty())
        finally:
            reading.cancel()
            stream.abandon()
        if (code := await call.code()) != grpc.StatusCode.OK:
            await context.abort(code, await call.details())
        if was_cut_short:
            await self._refuse_if_stopping(context)

    async def _refuse_if_stopping(self, context: Any) -> None:
        if self._stopping.is_set():
            await self._may_refuse.wait()
            await context.abort(grpc.StatusCode.UNAVAILABLE, STOPPING)

    def _detached(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    @contextlib.contextmanager
    def _counted(self) -> Iterator[None]:
        self._in_flight += 1
        try:
            yield
        finally:
            self._in_flight -= 1


async def _outcome(call: Any) -> Any:
    try:
        return await call
    except grpc.aio.AioRpcError as error:
        return error


class _Stream:
    """One ModelStreamInfer call to Triton. Once told that no more will come, it answers the rest and ends."""

    def __init__(
        self, call: Any, stopping: asyncio.Event, time_remaining: Callable[[], float | None]
    ) -> None:
        self.responses: asyncio.Queue[bytes | None] = asyncio.Queue(_BUFFERED_RESPONSES)  # None ends them
        self._call = call
        self._stopping = stopping
        self._time_remaining = time_remaining
        self._writing = asyncio.Lock()
        self._no_more_requests = asyncio.Event()
        self._is_abandoned = False

    async def take_requests(self, requests: AsyncIterator[bytes]) -> None:
        try:
            async for request in requests:
                if self._stopping.is_set():
                    await self.responses.put(kserve.stream_error(request, STOPPING))
                else:
                    await self._writing.acquire()
                    # Cancelling a write would cancel the call.
                    await asyncio.shield(self._write(kserve.with_timeout(request, self._time_remaining())))
        finally:
            self._no_more_requests.set()

    def abandon(self) -> None:
        """Nobody reads the responses any more."""
        self._is_abandoned = True
        self._no_more_requests.set()
        while not self.responses.empty():
            self.responses.get_nowait()

    async def exchange(self) -> None:
        closing = asyncio.create_task(self._half_close())
        with contextlib.suppress(grpc.aio.AioRpcError):  # the caller passes the call's status on
            async for response in self._call:
                if not self._is_abandoned:
                    await self.responses.put(response)
        closing.cancel()
        await self.responses.put(None)

    async def _write(self, request: bytes) -> None:
        with contextlib.suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):  # the call has ended
            await self._call.write(request)
        self._writing.release()

    async def _half_close(self) -> None:
        waits = [asyncio.create_task(event.wait()) for event in (self._no_more_requests, self._stopping)]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()
        async with self._writing:
            with contextlib.suppress(grpc.aio.AioRpcError):
                await self._call.done_writing()
