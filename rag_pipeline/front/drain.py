"""The requests in flight on every port, which a server that is told to stop still answers."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator

from rag_pipeline.front.refusal import RefusalError

STOPPING = "The server is stopping, and did not start this request; try again."
_STALLED_SECONDS = 60  # for the next piece of a body
_LAST_UPLOAD_SECONDS = 2  # for the whole rest of a body, once the server is stopping


class Drain:
    def __init__(self) -> None:
        self.stopping = asyncio.Event()
        self._in_flight = 0
        self._idle = asyncio.Event()
        self._uploads: set[asyncio.Timeout] = set()
        self._uploads_end: float | None = None

    def begin(self) -> None:
        self.stopping.set()
        self._uploads_end = asyncio.get_running_loop().time() + _LAST_UPLOAD_SECONDS
        for upload in self._uploads:
            if not upload.expired():
                upload.reschedule(self._uploads_end)

    async def finished(self) -> None:
        while self._in_flight:
            await self._idle.wait()

    @contextlib.contextmanager
    def in_flight(self) -> Iterator[None]:
        self._in_flight += 1
        self._idle.clear()
        try:
            yield
        finally:
            self._in_flight -= 1
            if not self._in_flight:
                self._idle.set()

    @contextlib.asynccontextmanager
    async def waiting_for_body(self) -> AsyncIterator[None]:
        """Around each read, so that a client which has stalled holds nothing up."""
        end = self._uploads_end or asyncio.get_running_loop().time() + _STALLED_SECONDS
        self._uploads.add(upload := asyncio.timeout_at(end))
        try:
            async with upload:
                yield
        except TimeoutError:
            if self.stopping.is_set():
                raise RefusalError(503, STOPPING) from None
            raise RefusalError(
                408, f"No more of the body came for {_STALLED_SECONDS} s; send it again."
            ) from None
        finally:
            self._uploads.discard(upload)
