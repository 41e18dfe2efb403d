"""Runs every port of the front on one event loop, in a thread of its own."""

import asyncio
import contextlib
import socket
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass, field
from typing import Self

from rag_generator.errors import PipelineError
from rag_pipeline.client import AsyncClient
from rag_pipeline.front.access import Access
from rag_pipeline.front.application import application
from rag_pipeline.front.bodies import BodyReader
from rag_pipeline.front.drain import Drain
from rag_pipeline.front.grpc_relay import GrpcRelay
from rag_pipeline.front.grpc_settings import GrpcSettings
from rag_pipeline.front.http_port import HttpPort
from rag_pipeline.front.openai.asking import Asker
from rag_pipeline.front.openai.routes import OpenAiRoutes
from rag_pipeline.front.page.routes import PageRoutes
from rag_pipeline.front.triton_routes import TritonRoutes
from rag_pipeline.launcher import Server


@dataclass(frozen=True, slots=True)
class FrontSettings:
    max_bytes: int
    access: Access = field(default_factory=Access)
    grpc: GrpcSettings = field(default_factory=GrpcSettings)
    is_ready: Callable[[], bool] = lambda: True  # as far as Triton's own readiness does not know


class Front:
    """A context manager. `holders` are bound sockets: "http", "grpc" and perhaps "openai".

    Leaving cuts off what `drain` has not finished.
    """

    def __init__(self, triton: Server, holders: Mapping[str, socket.socket], settings: FrontSettings) -> None:
        self._triton = triton
        self._holders = holders
        self._settings = settings
        self._started: Future[None] = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()), name="front", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        self._started.result()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join(timeout=5)

    def drain(self) -> None:
        """Refuse new requests in a way that is safe to retry, and return once the others are answered."""
        with contextlib.suppress(CancelledError):  # the front was closed first
            asyncio.run_coroutine_threadsafe(self._finish(), self._loop).result()

    async def _run(self) -> None:
        self._loop, self._closing = asyncio.get_running_loop(), asyncio.Event()
        async with contextlib.AsyncExitStack() as self._parts:
            try:
                await self._listen()
            except Exception as error:
                self._started.set_exception(error)
                return
            self._started.set_result(None)
            await self._closing.wait()

    async def _listen(self) -> None:
        settings, triton, self._drain = self._settings, self._triton, Drain()
        bodies = BodyReader(self._drain, settings.max_bytes)
        # One gRPC channel carries any number of calls, and our client never cancels one. A full server's
        # 503 goes straight to the caller, whose own client retries.
        client = AsyncClient(f"grpc://{triton.grpc_address}", retries=0)
        await self._parts.enter_async_context(client)
        self._v2 = TritonRoutes(triton.url, bodies, settings.access.key is not None, settings.is_ready)
        self._parts.push_async_callback(self._v2.close)
        asker = Asker(client, bodies)
        v1 = OpenAiRoutes(asker).routes()
        routes = {"http": [*self._v2.routes(), *v1, *PageRoutes(asker).routes()], "openai": v1}

        self._grpc = await self._open_grpc()
        self._ports: list[HttpPort] = []
        for kind in routes.keys() & self._holders.keys():
            port = HttpPort(application(routes[kind], settings.access, self._drain), self._holders[kind])
            self._parts.push_async_callback(port.close)
            try:
                await port.start()
            except OSError:
                raise self._taken(kind) from None
            self._ports.append(port)

    async def _open_grpc(self) -> GrpcRelay:
        settings, (host, port) = self._settings, self._holders["grpc"].getsockname()
        relay = GrpcRelay(self._triton.grpc_address, settings.access, self._drain, settings.is_ready)
        try:
            await relay.start(f"{host}:{port}", settings.max_bytes, settings.grpc)
        except RuntimeError:
            if settings.grpc.credentials:
                raise PipelineError(
                    f"Cannot serve TLS on port {port}; check the key and certificate."
                ) from None
            raise self._taken("grpc") from None
        self._parts.push_async_callback(relay.close)
        return relay

    async def _finish(self) -> None:
        # In this order, since a refused client connects again at once, and the closing port would reset it.
        await asyncio.gather(*(port.stop_listening() for port in self._ports))
        self._drain.begin()
        await self._drain.finished()
        await asyncio.gather(self._grpc.stop(), *(port.let_clients_leave() for port in self._ports))
        await asyncio.gather(self._v2.close(), *(port.close() for port in self._ports))

    def _taken(self, kind: str) -> PipelineError:
        host, port = self._holders[kind].getsockname()
        return PipelineError(
            f"Port {port} on {host} was taken while the models loaded. "
            f"Stop that program, or choose another port with --{kind}-port."
        )
