"""Passes gRPC calls between clients and Triton, as bytes.

Two races crash Triton 2.51: the header `triton_grpc_error` on a stream that it refuses, and a call that is
cancelled just as its answer comes. So the header is dropped, and a call to Triton always runs to its end.
A client's deadline would cancel it, and is sent as the request's `timeout` parameter instead.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Coroutine
from functools import partial
from typing import Any, TypeVar

import grpc

from rag_pipeline.front.access import NO_KEY, Access
from rag_pipeline.front.drain import STOPPING, Drain
from rag_pipeline.front.grpc_messages import INFER, SERVICE, STREAM_INFER, stream_error, with_timeout
from rag_pipeline.front.grpc_settings import GrpcSettings
from rag_pipeline.launcher.heartbeat import CHANNEL_OPTIONS

T = TypeVar("T")

_READINESS = (f"{SERVICE}/ServerReady", f"{SERVICE}/ModelReady", "/grpc.health.v1.Health/Check")
_HEALTH = (f"{SERVICE}/ServerLive", *_READINESS)
_NOT_READY = b""  # in each of those replies, every field at its default says so
_DROPPED_HEADERS = ("triton_grpc_error", "user-agent", "grpc-")
_GOAWAY_SECONDS = 0.1  # for a client to learn that the server has closed
_BUFFERED_RESPONSES = 16  # for each stream; Triton holds the rest until a slow client catches up
# By default gRPC cancels calls at random once 1,000 wait for Python. The models' queues say "try again".
_NO_SHEDDING = [
    (f"grpc.server{limit}", 2**31 - 1)
    for limit in (
        ".max_pending_requests",
        ".max_pending_requests_hard_limit",
        "_max_unrequested_time_in_server",
    )
]


class GrpcRelay:
    def __init__(self, triton: str, access: Access, drain: Drain, is_ready: Callable[[], bool]) -> None:
        self._channel = grpc.aio.insecure_channel(triton, CHANNEL_OPTIONS)
        self._infer = self._channel.unary_unary(INFER)
        self._access, self._drain, self._is_ready = access, drain, is_ready
        self._dropped = (*_DROPPED_HEADERS, "authorization") if access.key else _DROPPED_HEADERS
        self._tasks: set[asyncio.Task[Any]] = set()  # gRPC cancels a call that nothing refers to
        self._may_refuse = asyncio.Event()
        self._may_refuse.set()

    async def start(self, address: str, max_bytes: int, settings: GrpcSettings) -> None:
        """Raises RuntimeError if it cannot listen on `address`."""
        options = [("grpc.max_receive_message_length", max_bytes), ("grpc.so_reuseport", 0), *_NO_SHEDDING]
        self._server = grpc.aio.server(handlers=[self], options=[*options, *settings.server_options])
        if settings.credentials:
            self._server.add_secure_port(address, settings.credentials)
        else:
            self._server.add_insecure_port(address)
        await self._server.start()

    async def stop(self) -> None:
        """For when the drain has finished."""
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
        authorization = dict(call.invocation_metadata).get("authorization", "")
        if call.method not in _HEALTH and not self._access.admits(authorization):
            return grpc.stream_stream_rpc_method_handler(_refuse_for_its_key)  # which reads no message
        headers = [
            (name, value) for name, value in call.invocation_metadata if not name.startswith(self._dropped)
        ]
        if call.method == STREAM_INFER:
            return grpc.stream_stream_rpc_method_handler(partial(self._relay_stream, headers))
        return grpc.unary_unary_rpc_method_handler(partial(self._relay_call, call.method, headers))

    async def _relay_call(self, method: str, headers: Any, request: bytes, context: Any) -> bytes:
        await self._refuse_if_stopping(context)
        if method in _READINESS and not self._is_ready():
            return _NOT_READY
        if method == INFER:
            call = self._infer(with_timeout(request, context.time_remaining()), metadata=headers)
        else:
            call = self._channel.unary_unary(method)(request, metadata=headers)
        with self._drain.in_flight():
            reply = await asyncio.shield(self._detached(_outcome(call)))
        if isinstance(reply, grpc.aio.AioRpcError):
            await _pass_on(reply.code(), reply.details(), context)
        return bytes(reply)

    async def _relay_stream(self, headers: Any, requests: AsyncIterator[bytes], context: Any) -> None:
        await self._refuse_if_stopping(context)
        call = self._channel.stream_stream(STREAM_INFER)(metadata=headers)
        stream = _Stream(call, self._drain.stopping, context.time_remaining)
        self._detached(stream.exchange())
        reading = asyncio.create_task(stream.take_requests(requests))
        try:
            with self._drain.in_flight():
                while (response := await stream.responses.get()) is not None:
                    await context.write(response)
            was_cut_short = not (reading.done() and stream.responses.empty())
        finally:
            reading.cancel()
            stream.abandon()
        if (code := await call.code()) != grpc.StatusCode.OK:
            await _pass_on(code, await call.details(), context)
        if was_cut_short:
            await self._refuse_if_stopping(context)

    async def _refuse_if_stopping(self, context: Any) -> None:
        if self._drain.stopping.is_set():
            await self._may_refuse.wait()
            await context.abort(grpc.StatusCode.UNAVAILABLE, STOPPING)

    def _detached(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


async def _refuse_for_its_key(_: AsyncIterator[bytes], context: Any) -> None:
    await context.abort(grpc.StatusCode.UNAUTHENTICATED, NO_KEY)


async def _pass_on(code: grpc.StatusCode, details: str, context: Any) -> None:
    if code == grpc.StatusCode.CANCELLED:  # never by us, so Triton's own gRPC server has shed it
        code, details = grpc.StatusCode.UNAVAILABLE, "The server has too many calls waiting; try again."
    await context.abort(code, details)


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
                    await self.responses.put(stream_error(request, STOPPING))
                else:
                    await self._writing.acquire()
                    # Cancelling a write would cancel the call.
                    await asyncio.shield(self._write(with_timeout(request, self._time_remaining())))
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
