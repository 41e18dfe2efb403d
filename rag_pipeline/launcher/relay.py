"""The HTTP and gRPC ports that clients call, relayed to a Triton that listens on loopback alone."""

import asyncio
import contextlib
import socket
import threading
from concurrent.futures import CancelledError, Future
from typing import Self

from rag_generator.errors import PipelineError
from rag_pipeline.launcher.grpc_relay import GrpcRelay
from rag_pipeline.launcher.grpc_settings import GrpcSettings
from rag_pipeline.launcher.http_relay import HttpRelay
from rag_pipeline.launcher.server import Server

_BACKLOG = 4096


class Relay:
    """A context manager that relays, on a thread of its own, from two bound sockets to `server`."""

    def __init__(
        self, server: Server, http: socket.socket, grpc: socket.socket, max_bytes: int, settings: GrpcSettings
    ) -> None:
        self._server = server
        self._http_socket, self._grpc_socket = http, grpc
        self._max_bytes = max_bytes
        self._settings = settings
        self._started: Future[None] = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()), name="relay", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        self._started.result()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join(timeout=5)

    def drain(self) -> None:
        """Refuse new requests in a way that is safe to retry, and return once the others are answered."""

        async def drain_both() -> None:
            await asyncio.gather(self._http.drain(), self._grpc.drain())

        with contextlib.suppress(CancelledError):  # the relay was closed first
            asyncio.run_coroutine_threadsafe(drain_both(), self._loop).result()

    async def _run(self) -> None:
        self._loop, self._closing = asyncio.get_running_loop(), asyncio.Event()
        try:
            await self._listen()
        except Exception as error:
            self._started.set_exception(error)
            return
        self._started.set_result(None)
        await self._closing.wait()
        await self._grpc.close()

    async def _listen(self) -> None:
        server, (host, port) = self._server, self._grpc_socket.getsockname()
        try:
            self._http_socket.listen(_BACKLOG)
        except OSError:
            raise _taken("http", self._http_socket) from None
        try:
            self._grpc = GrpcRelay(f"{host}:{port}", server.grpc_address, self._max_bytes, self._settings)
        except RuntimeError:
            if self._settings.credentials:
                raise PipelineError(
                    f"Cannot serve TLS on port {port}; check the key and certificate."
                ) from None
            raise _taken("grpc", self._grpc_socket) from None
        await self._grpc.start()
        self._http = HttpRelay(self._http_socket, (server.local_host, server.ports["http"]), self._max_bytes)


def _taken(kind: str, holder: socket.socket) -> PipelineError:
    host, port = holder.getsockname()
    return PipelineError(
        f"Port {port} on {host} was taken while the models loaded. "
        f"Stop that program, or choose another port with --{kind}-port."
    )
