"""Reads a client's HTTP requests whole, and refuses those that would crash Triton 2.51.

Triton's stack overflows on deeply nested JSON, and it takes a body of any size, before and after inflating
it. So it is sent only plain bodies of a known length, within the limits.
"""

import zlib
from collections import deque
from dataclasses import dataclass, field, replace
from http import HTTPStatus

import httptools

MAX_JSON_DEPTH = 100
_MAX_HEAD_BYTES = 1 << 20
_SLICE_BYTES = 1 << 16
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_OWN_HEADERS = (b"transfer-encoding", b"expect", b"upgrade")


class RefusalError(Exception):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(slots=True)
class Request:
    method: bytes = b""
    target: bytes = b""
    version: bytes = b""
    headers: dict[bytes, bytes] = field(default_factory=dict)  # by name in lower case
    body: bytearray = field(default_factory=bytearray)

    @property
    def is_quick_to_check(self) -> bool:
        return len(self.body) <= _SLICE_BYTES and b"content-encoding" not in self.headers

    def check(self, max_bytes: int) -> None:
        """Inflate the body, and raise `RefusalError` if Triton must not see it."""
        if self.headers.get(b"content-encoding") in (b"gzip", b"deflate"):
            self.body = _inflated(self.body, max_bytes)
            del self.headers[b"content-encoding"]
        is_raw = self.headers.get(b"inference-header-content-length") == b"0"
        if not (is_raw and self.target.partition(b"?")[0].endswith(b"/infer")) and is_too_deep(self.body):
            raise RefusalError(
                HTTPStatus.BAD_REQUEST, f"The JSON is nested over {MAX_JSON_DEPTH} levels deep; flatten it."
            )

    def head(self) -> bytes:
        lines = [b"%s %s HTTP/%s" % (self.method, self.target, self.version)]
        return b"\r\n".join([*lines, *(b"%s: %s" % header for header in self.headers.items()), b"", b""])

    def for_triton(self) -> bytes:
        kept = {name: value for name, value in self.headers.items() if name not in _OWN_HEADERS}
        return replace(self, headers={**kept, b"content-length": b"%d" % len(self.body)}).head() + self.body


class RequestParser:
    """Turns one connection's bytes into `whole` requests. httptools calls the `on_` methods."""

    def __init__(self, max_bytes: int) -> None:
        self.whole: deque[Request] = deque()
        self.partial: Request | None = None
        self.owes_continue = False  # the client waits for "100 Continue" before it sends the body
        self._max_bytes = max_bytes
        self._bytes_without_body = 0
        self._parser = httptools.HttpRequestParser(self)

    def feed(self, data: bytes) -> None:
        self._bytes_without_body += len(data)
        try:
            while data:
                data = self._parse(data)
        except httptools.HttpParserError as error:
            raise RefusalError(HTTPStatus.BAD_REQUEST, f"This is not valid HTTP/1.1 ({error}).") from None
        if self._bytes_without_body > _MAX_HEAD_BYTES:
            raise RefusalError(
                HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, "The headers are over 1 MiB; send fewer."
            )
        for request in filter(None, [*self.whole, self.partial]):
            if max(len(request.body), int(request.headers.get(b"content-length", 0))) > self._max_bytes:
                raise _too_large(self._max_bytes)

    def _parse(self, data: bytes) -> bytes:
        """Returns what must be parsed again. httptools stops at an offer of HTTP/2, such as Java sends."""
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            if not self.whole or not self.whole[-1].headers.pop(b"upgrade", None):
                raise RefusalError(HTTPStatus.BAD_REQUEST, "This port speaks HTTP/1.1 only.") from None
            self._parser = httptools.HttpRequestParser(self)
            return self.whole.pop().head() + data[upgrade.args[0] :]
        return b""

    def on_message_begin(self) -> None:
        self.partial = self._request = Request()

    def on_url(self, piece: bytes) -> None:
        self._request.target += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        self._request.headers.setdefault(name.lower(), value.strip())  # Triton reads the first of a name

    def on_headers_complete(self) -> None:
        self._request.method = self._parser.get_method()
        self._request.version = self._parser.get_http_version().encode()
        self.owes_continue = self._request.headers.get(b"expect", b"").lower() == b"100-continue"

    def on_body(self, piece: bytes) -> None:
        self._request.body += piece
        self._bytes_without_body = 0

    def on_message_complete(self) -> None:
        self.whole.append(self._request)
        self._request = Request()  # so that an idle connection holds no body
        self.partial, self.owes_continue, self._bytes_without_body = None, False, 0


def is_too_deep(body: bytes | bytearray) -> bool:
    """Whether the JSON at the start of `body` nests too deeply. Binary tensors may follow it.

    It counts the brackets outside strings, since parsing would take many times the body's size in memory.
    """
    depth, is_in_string, backslash = 0, False, b""
    for start in range(0, len(body), _SLICE_BYTES):
        text = (backslash + body[start : start + _SLICE_BYTES]).replace(b"\\\\", b"").replace(b'\\"', b"")
        backslash = b"\\" if text.endswith(b"\\") else b""
        pieces = text.split(b'"')
        for bracket in b"".join(pieces[is_in_string::2]).translate(None, _NOT_BRACKETS):
            depth += 1 if bracket in b"[{" else -1
            if not 0 < depth <= MAX_JSON_DEPTH:
                return depth > 0
        is_in_string ^= len(pieces) % 2 == 0
    return False


def _inflated(body: bytearray, max_bytes: int) -> bytearray:
    try:
        plain = zlib.decompressobj(wbits=32 + zlib.MAX_WBITS).decompress(body, max_bytes + 1)  # either header
    except zlib.error as error:
        raise RefusalError(
            HTTPStatus.BAD_REQUEST, f"The body is not what its Content-Encoding says ({error})."
        ) from None
    if len(plain) > max_bytes:
        raise _too_large(max_bytes)
    return bytearray(plain)


def _too_large(max_bytes: int) -> RefusalError:
    return RefusalError(
        HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
        f"The request is over {max_bytes >> 20} MiB (serve --max-request-mib); send less at once.",
    )
