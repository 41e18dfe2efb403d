"""Runs the routes under uvicorn, in a background thread."""

import asyncio
import contextlib
import socket
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import uvicorn

from rag_generator.errors import BadInputError, PipelineError
from rag_pipeline.client import AsyncClient
from rag_pipeline.openai.requests import MAX_BODY_BYTES
from rag_pipeline.openai.routes import Routes

_KEEP_ALIVE_SECONDS = 120  # longer than clients and proxies keep an idle connection, so that they close first
_LINGER_SECONDS = 0.25


@dataclass(frozen=True, slots=True)
class Serving:
    url: str  # http://HOST:PORT, to which an OpenAI client's base URL adds /v1
    drain: Callable[[], None]  # stops taking requests, and returns once the rest are answered


@contextlib.contextmanager
def serving(
    client_url: str, host: str = "127.0.0.1", port: int = 0, max_body_bytes: int = MAX_BODY_BYTES
) -> Iterator[Serving]:
    """Serves the routes for the server at `client_url`. Leaving cuts off what `drain` has not finished."""
    # A full server's 503 goes straight to the caller, whose own client retries.
    client = AsyncClient(client_url, retries=0)
    routes = Routes(client, min(max_body_bytes, MAX_BODY_BYTES))
    server = _DrainingServer(
        uvicorn.Config(
            routes,
            http="h11",  # it bounds the size of a request's headers
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        )
    )

    async def serve() -> None:
        async with client:
            await server.serve([listener])

    with _listen(host, port) as listener:
        shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
        url = f"http://{shown}:{listener.getsockname()[1]}"
        thread = threading.Thread(target=lambda: asyncio.run(serve()), name="openai", daemon=True)
        thread.start()

        def drain() -> None:
            routes.is_stopping = server.should_exit = True
            thread.join()

        try:
            while not server.started:
                if not thread.is_alive():
                    raise PipelineError("The OpenAI routes did not start; the error above says why.")
                time.sleep(0.01)
            yield Serving(url, drain)
        finally:
            routes.is_stopping = server.should_exit = server.force_exit = True
            thread.join(_LINGER_SECONDS * 4)


class _DrainingServer(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """uvicorn closes idle connections at once, and a busy client's next request may be on its way.

        So they stay open until all is quiet, and that request gets a 503, which is safe to retry.
        """
        for listener in self.servers:
            listener.close()
        last_busy = time.monotonic()
        while self.server_state.connections and time.monotonic() - last_busy < _LINGER_SECONDS:
            await asyncio.sleep(0.02)
            if self.server_state.tasks:
                last_busy = time.monotonic()
        await super().shutdown(sockets)


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError) as error:
        raise BadInputError(
            f"Cannot listen on {host}:{port} ({error}); choose another --openai-port."
        ) from None
    # Connections inherit it. Without it, a reply's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
