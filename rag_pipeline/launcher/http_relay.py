"""Passes HTTP between clients and Triton, one connection for one, and can stop without losing a request."""

import asyncio
import contextlib
import json
import socket
import time
from http import HTTPStatus

import httptools

from rag_pipeline.launcher.http_request import RefusalError, Request, RequestParser

STOPPING = "The server is stopping, and did not start this request; try again."
_READ_BYTES = 1 << 16
_NEXT_REQUEST_SECONDS = 0.25  # a client that is silent this long after a reply is idle
_STALLED_SECONDS = 5  # one that is silent this long within a request is not waited for


class HttpRelay:
    def __init__(self, listener: socket.socket, triton: tuple[str, int], max_bytes: int) -> None:
        self.triton = triton
        self.max_bytes = max_bytes
        self.is_stopping = False
        self._listener = listener
        self._connections: dict[asyncio.Task[None], _Connection] = {}
        self._loop = asyncio.get_running_loop()
        listener.setblocking(False)
        self._resume_accepting()

    async def drain(self) -> None:
        """Refuse new connections and new requests, and return once the others have their replies."""
        self._accept()  # closing the port would reset the connections that wait in its backlog
        self.is_stopping = True
        self._loop.remove_reader(self._listener)
        self._listener.close()
        while any(connection.is_busy() for connection in self._connections.values()):
            await asyncio.sleep(0.02)
        # An idle client may be sending at this very moment. It reads this as its reply; the others drop it.
        for connection in self._connections.values():
            connection.refuse(RefusalError(HTTPStatus.SERVICE_UNAVAILABLE, STOPPING))
        if self._connections:
            await asyncio.wait(self._connections, timeout=_NEXT_REQUEST_SECONDS)
        for task in self._connections:
            task.cancel()

    def _resume_accepting(self) -> None:
        if not self.is_stopping:
            self._loop.add_reader(self._listener, self._accept)

    def _accept(self) -> None:
        try:
            while True:
                client, _ = self._listener.accept()
                connection = _Connection(self)
                task = asyncio.create_task(connection.serve(client))
                self._connections[task] = connection
                task.add_done_callback(self._connections.pop)
        except BlockingIOError:
            pass
        except OSError:  # out of files: the backlog waits for some to close
            self._loop.remove_reader(self._listener)
            self._loop.call_later(0.1, self._resume_accepting)


class _Connection:
    def __init__(self, relay: HttpRelay) -> None:
        self._relay = relay
        self._requests = RequestParser(relay.max_bytes)
        self._triton: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._is_waiting_for_client = False
        self._is_refused = False
        self._last_active = time.monotonic()

    def is_busy(self) -> bool:
        patience = _STALLED_SECONDS if self._requests.partial else _NEXT_REQUEST_SECONDS
        return not self._is_waiting_for_client or time.monotonic() - self._last_active < patience

    async def serve(self, client: socket.socket) -> None:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._reader, self._writer = await asyncio.open_connection(sock=client)
        self._writer.transport.set_write_buffer_limits(0)  # so that drain() means "handed to the kernel"
        try:
            with contextlib.suppress(OSError, httptools.HttpParserError):  # the client or Triton is gone
                await self._answer_requests()
        finally:
            self._writer.close()
            if self._triton:
                self._triton[1].close()

    def refuse(self, refusal: RefusalError) -> None:
        if not self._is_refused and not self._writer.is_closing():
            body = json.dumps({"error": str(refusal)})
            head = f"HTTP/1.1 {refusal.status.value} {refusal.status.phrase}\r\nConnection: close\r\n"
            head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
            with contextlib.suppress(OSError):
                self._writer.write((head + body).encode())
                self._writer.write_eof()
        self._is_refused = True

    async def _answer_requests(self) -> None:
        try:
            while await self._read_request() and await self._forward(self._requests.whole.popleft()):
                pass
        except RefusalError as refusal:
            self.refuse(refusal)
            self._requests = RequestParser(0)  # which frees what was read
            # Closing with bytes unread would reset the connection, and the client might lose the reply.
            async with asyncio.timeout(_STALLED_SECONDS):
                while await self._receive():
                    pass

    async def _receive(self) -> bytes:
        self._is_waiting_for_client, self._last_active = True, time.monotonic()
        data = await self._reader.read(_READ_BYTES)
        self._is_waiting_for_client = False
        return data

    async def _read_request(self) -> bool:
        """False once the client has left."""
        requests = self._requests
        while not requests.whole:
            if not (data := await self._receive()):
                return False
            if self._is_refused or (self._relay.is_stopping and not requests.partial):
                raise RefusalError(HTTPStatus.SERVICE_UNAVAILABLE, STOPPING)
            requests.feed(data)
            if requests.owes_continue and not requests.whole:
                self._writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
                requests.owes_continue = False
        return True

    async def _forward(self, request: Request) -> bool:
        """Whether the connection may carry another request."""
        if request.is_quick_to_check:
            request.check(self._relay.max_bytes)
        else:
            await asyncio.to_thread(request.check, self._relay.max_bytes)
        try:
            reader, writer = self._triton = self._triton or await asyncio.open_connection(*self._relay.triton)
        except OSError as error:
            message = f"The server cannot take this request now ({error.strerror}); try again."
            raise RefusalError(HTTPStatus.SERVICE_UNAVAILABLE, message) from None
        writer.write(request.for_triton())
        response = _ResponseParser(has_body=request.method != b"HEAD")
        # To its end even if the client leaves, because dropped streams have crashed Triton.
        while not response.is_complete:
            if not (data := await reader.read(_READ_BYTES)):
                return False
            if not self._writer.is_closing():
                self._writer.write(data)
                with contextlib.suppress(OSError):
                    await self._writer.drain()
            response.feed(data)
        return response.keeps_alive


class _ResponseParser:
    """Finds the end of one response. httptools calls the `on_` methods."""

    def __init__(self, has_body: bool) -> None:
        self.is_complete = False
        self.keeps_alive = False
        self._has_body = has_body
        self._parser = httptools.HttpResponseParser(self)

    def feed(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_headers_complete(self) -> None:
        self.keeps_alive = self._has_body and self._parser.should_keep_alive()
        self.is_complete = not self._has_body

    def on_message_complete(self) -> None:
        self.is_complete = True
