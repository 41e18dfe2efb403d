"""One port that serves an application, and that can stop without losing a request."""

import asyncio
import contextlib
import logging
import socket

from aiohttp import web
from aiohttp.http import HttpProcessingError

_BACKLOG = 4096
_MAX_HEADER_BYTES = 1 << 16
_NEXT_REQUEST_SECONDS = 0.25  # a client that is silent this long after the last reply is idle
_TICK = 0.01

# aiohttp logs a malformed request with the line at fault, which may hold the key. Its sender gets a 400.
_log = logging.getLogger(__name__)
_log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


class HttpPort:
    def __init__(self, app: web.Application, listener: socket.socket) -> None:
        self._listener = listener
        self._runner = web.AppRunner(
            app,
            access_log=None,
            logger=_log,
            auto_decompress=False,
            max_field_size=_MAX_HEADER_BYTES,
            shutdown_timeout=_TICK,
        )

    async def start(self) -> None:
        """Raises OSError if another program listens there."""
        await self._runner.setup()
        self._site = web.SockSite(self._runner, self._listener, backlog=_BACKLOG)
        await self._site.start()

    async def stop_listening(self) -> None:
        """Closing the port would reset the connections that wait in its backlog, so they are taken first."""
        loop, waiting = asyncio.get_running_loop(), []
        loop.remove_reader(self._listener)
        await asyncio.sleep(_TICK)  # asyncio drops what it has just accepted, if the port closes first
        with contextlib.suppress(OSError):
            while True:
                waiting.append(self._listener.accept()[0])
        await self._site.stop()
        assert self._runner.server
        await asyncio.gather(*(loop.connect_accepted_socket(self._runner.server, one) for one in waiting))

    async def let_clients_leave(self) -> None:
        """A busy client's next request may be on its way. It gets a 503, where closing would break it."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_NEXT_REQUEST_SECONDS):
                while self._runner.server and self._runner.server.connections:
                    await asyncio.sleep(_TICK)

    async def close(self) -> None:
        await self._runner.cleanup()
