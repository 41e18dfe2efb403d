"""Reads a request's body whole and plain. Triton takes one of any size, before and after inflating it."""

import asyncio
import gzip
import io
import zlib

from aiohttp import web
from aiohttp.http import HttpProcessingError

from rag_pipeline.front.drain import Drain
from rag_pipeline.front.refusal import RefusalError

_MAX_CODINGS = 2


class BodyReader:
    def __init__(self, drain: Drain, max_bytes: int, limit_name: str = "serve --max-request-mib") -> None:
        self._drain = drain
        self._max_bytes = max_bytes
        self._limit_name = limit_name

    def at_most(self, max_bytes: int, limit_name: str) -> "BodyReader":
        return self if self._max_bytes <= max_bytes else BodyReader(self._drain, max_bytes, limit_name)

    async def read(self, request: web.Request) -> bytes:
        codings = _content_codings(request)
        self._check_size(request.content_length or 0)
        body, stream = io.BytesIO(), request.content
        try:
            while not stream.is_eof():
                async with self._drain.waiting_for_body():
                    body.write(await stream.readany())
                self._check_size(body.tell())
            body.write(stream.read_nowait())
        except (ConnectionError, HttpProcessingError, web.RequestPayloadError):
            raise RefusalError(400, "The body was cut off; send it again.") from None
        self._check_size(len(plain := body.getvalue()))
        for coding in reversed(codings) if plain else ():
            self._check_size(len(plain := await asyncio.to_thread(self._decoded, plain, coding)))
        return plain

    def _decoded(self, body: bytes, coding: str) -> bytes:
        """At most one byte over the limit. aiohttp's own decoder would pass a gzip body that is cut off."""
        try:
            if coding != "deflate":
                return gzip.GzipFile(fileobj=io.BytesIO(body)).read(self._max_bytes + 1)
            plain = (stream := zlib.decompressobj()).decompress(body, self._max_bytes + 1)
            if len(plain) <= self._max_bytes and (stream.unused_data or not stream.eof):
                raise EOFError("the compressed data and the body do not end together")
        except (OSError, EOFError, zlib.error) as error:
            message = f"The body is not the whole {coding} data that its Content-Encoding says ({error})."
            raise RefusalError(400, message) from None
        return plain

    def _check_size(self, size: int) -> None:
        if size > self._max_bytes:
            message = (
                f"The request is over {self._max_bytes >> 20} MiB ({self._limit_name}); send less at once."
            )
            raise RefusalError(413, message, code="request_too_large")


def listed(request: web.Request, header: str) -> list[str]:
    """The members of a header that is a list, over all its lines (RFC 9110, 5.3)."""
    members = ",".join(request.headers.getall(header, ())).lower().split(",")
    return [member.strip() for member in members if member.strip()]


def callers_id(request: web.Request) -> str:
    """In ASCII, since a header may hold bytes that are no text."""
    return request.headers.get("X-Request-Id", "").encode("ascii", "backslashreplace").decode()


def _content_codings(request: web.Request) -> list[str]:
    if listed(request, "Transfer-Encoding") not in ([], ["chunked"]):
        raise RefusalError(501, "The only Transfer-Encoding is chunked; compress with Content-Encoding.")
    codings = [coding for coding in listed(request, "Content-Encoding") if coding != "identity"]
    if len(codings) > _MAX_CODINGS or not set(codings) <= {"gzip", "x-gzip", "deflate"}:
        message = f"The Content-Encoding is {', '.join(codings):.80}; send gzip, deflate or none."
        raise RefusalError(415, message, headers={"Accept-Encoding": "gzip, deflate"})
    return codings
