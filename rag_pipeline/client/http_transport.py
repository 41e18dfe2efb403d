"""Triton over HTTP, carried by httpx."""

import contextlib
import ssl
import time
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator, Mapping
from typing import Any
from urllib.parse import SplitResult

import httpx

from rag_generator.errors import BadInputError
from rag_pipeline.client.base_transport import Inference, Tensors, Transport
from rag_pipeline.client.http_messages import (
    Events,
    Post,
    infer_post,
    read_outputs,
    read_refusal,
    stream_post,
)


class HttpTransport(Transport):
    def __init__(
        self,
        address: SplitResult,
        headers: Mapping[str, str],
        roots: str | None,
        timeout: float,
        retries: int,
    ) -> None:
        super().__init__(address, timeout, retries)
        self._settings: dict[str, Any] = {
            "base_url": address.geturl(),
            "headers": dict(headers),
            "verify": ssl.create_default_context(cadata=roots),
            "trust_env": not self._is_loopback,
            "limits": httpx.Limits(max_connections=None, max_keepalive_connections=64),
        }
        try:
            self._http = httpx.Client(**self._settings)
        except httpx.InvalidURL as error:
            raise BadInputError(f"{self.url!r} is not a server's URL ({error}); correct it.") from None

    def close(self) -> None:
        self._http.close()

    def _infer(self, call: Inference) -> Tensors:
        with self._post(call, infer_post(call)) as response:
            return read_outputs(response, b"".join(self._chunks(call, response)), self._failures)

    def _stream(self, call: Inference) -> Generator[Tensors, None, None]:
        events = Events(self._failures)
        with self._post(call, stream_post(call)) as response:
            for chunk in self._chunks(call, response):
                yield from events.completed_by(chunk)

    async def _ainfer(self, call: Inference) -> Tensors:
        async with self._apost(call, infer_post(call)) as response:
            return read_outputs(response, await response.aread(), self._failures)

    async def _astream(self, call: Inference) -> AsyncGenerator[Tensors, None]:
        events = Events(self._failures)
        async with self._apost(call, stream_post(call)) as response:
            async for chunk in response.aiter_bytes():
                for event in events.completed_by(chunk):
                    yield event

    @contextlib.contextmanager
    def _post(self, call: Inference, post: Post) -> Iterator[httpx.Response]:
        steps = _Steps()
        with (
            self._translating_errors(call, steps),
            self._http.stream(
                "POST", **post, timeout=_timeout(call), extensions={"trace": steps.note}
            ) as response,
        ):
            if response.status_code != 200:
                raise read_refusal(response, b"".join(self._chunks(call, response)), self._failures)
            yield response

    @contextlib.asynccontextmanager
    async def _apost(self, call: Inference, post: Post) -> AsyncIterator[httpx.Response]:
        http, steps = await self._for_this_loop(lambda: httpx.AsyncClient(**self._settings)), _Steps()
        with self._translating_errors(call, steps):
            async with http.stream(
                "POST", **post, timeout=_timeout(call), extensions={"trace": steps.anote}
            ) as response:
                if response.status_code != 200:
                    raise read_refusal(response, await response.aread(), self._failures)
                yield response

    def _chunks(self, call: Inference, response: httpx.Response) -> Iterator[bytes]:
        for chunk in response.iter_bytes():  # httpx times each read, not their sum
            if time.monotonic() > call.deadline:
                raise self._failures.late(call.timeout)
            yield chunk

    @contextlib.contextmanager
    def _translating_errors(self, call: Inference, steps: "_Steps") -> Iterator[None]:
        try:
            yield
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise self._failures.unreachable(_root_cause(error)) from None
        except httpx.TimeoutException:
            raise self._failures.late(call.timeout) from None
        except httpx.HTTPError as error:
            if steps.left_unread(error):
                raise self._failures.unread() from None
            raise self._failures.broken(_root_cause(error)) from None


class _Steps:
    """How far one exchange got, from httpcore's `trace` extension."""

    def __init__(self) -> None:
        self._names: set[str] = set()

    def note(self, name: str, _: object) -> None:
        self._names.add(name)

    async def anote(self, name: str, details: object) -> None:
        self.note(name, details)

    def left_unread(self, error: BaseException) -> bool:
        """TCP answers bytes that nobody will read with a reset. A close after reading them is a plain end."""
        if "http11.receive_response_body.started" in self._names:
            return False
        was_sent = "http11.send_request_body.complete" in self._names
        return not was_sent or isinstance(_root_cause(error), ConnectionResetError | BrokenPipeError)


def _timeout(call: Inference) -> httpx.Timeout:
    return httpx.Timeout(call.seconds_left, connect=min(call.seconds_left, 5))


def _root_cause(error: BaseException) -> BaseException:
    """The system's own error, if there was one. Awaited, httpx wraps it in others that say nothing."""
    cause: BaseException | None = error
    while cause is not None and not (isinstance(cause, OSError) and cause.errno):
        cause = cause.__cause__ or cause.__context__
    return cause or error
