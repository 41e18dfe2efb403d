"""The two clients. They differ only in how they wait."""

import contextlib
import dataclasses
import json
from collections.abc import AsyncGenerator, Generator, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, Unpack

import numpy as np

from rag_generator.errors import BadInputError, UnavailableError
from rag_generator.request import Answer, Options, Request
from rag_generator.serving.values import Texts, checked_request, checked_requests
from rag_pipeline.client.tensors import read_answer, tensors_of, text_of
from rag_pipeline.client.transport import Tensors, open_transport

DEFAULT_TIMEOUT = 120.0
_DESCRIBE = {**tensors_of([Request("describe")]), "describe": np.ones((1, 1), dtype=bool)}


class _Connected:
    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        *,
        headers: Mapping[str, str] | None = None,
        cacert: str | Path | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        retries: int = 3,
    ) -> None:
        self.transport = open_transport(url, headers or {}, cacert, timeout, retries)  # internal


class Client(_Connected):
    """Asks one server. Safe to share between threads; close it, or use it in a `with` block.

    `url` is http(s)://HOST:PORT[/PREFIX] or grpc(s)://HOST:PORT. `timeout` is each call's deadline in
    seconds, retries included. A call is sent again, up to `retries` times, only where no model can be
    working on it: the server was full or stopping (503, 429), or never read the request.

    Calls raise BadInputError (change the request), UnavailableError (try later) or EngineError.
    """

    def ask(
        self, question: str, context: Texts = None, *, titles: Texts = None, **options: Unpack[Options]
    ) -> Answer:
        """`context` is a passage or a list of them, and `titles` has a title for each.

        With no `context`, the server searches its index. If it has none, `question` is the whole prompt.
        """
        return (self._answers([checked_request(question, context, titles, options)]))[0]

    def ask_many(
        self,
        questions: Sequence[str],
        contexts: Sequence[Texts] | None = None,
        *,
        titles: Sequence[Texts] | None = None,
        **options: Unpack[Options],
    ) -> list[Answer]:
        """One request with a row for each question, so a bad row fails them all."""
        requests = checked_requests(questions, contexts, titles, options)
        return self._answers(requests) if requests else []

    def stream(
        self, question: str, context: Texts = None, *, titles: Texts = None, **options: Unpack[Options]
    ) -> Generator[str | Answer, None, None]:
        """Yields the answer's text in pieces, and last the Answer, whose `text_output` is all of it."""
        request = checked_request(question, context, titles, options)
        pieces = _Pieces(self.transport.url, request)
        responses = self.transport.stream("rag_pipeline_stream", tensors_of([request]))
        with _naming_lacked_inputs(), contextlib.closing(responses):
            while not pieces.are_complete:
                yield from pieces.take(next(responses, None))

    def describe(self) -> dict[str, Any]:
        """The server's bundle, contract, index and runtime."""
        return _description(self.transport.infer("rag_t5", _DESCRIBE, ["description"]))

    def close(self) -> None:
        self.transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _answers(self, requests: Sequence[Request]) -> list[Answer]:
        with _naming_lacked_inputs():
            outputs = self.transport.infer("rag_pipeline", tensors_of(requests))
        return [read_answer(outputs, row, request) for row, request in enumerate(requests)]


class AsyncClient(_Connected):
    """`Client` for asyncio, with the same arguments, deadlines, retries and errors.

    Any number of tasks may share it. Await `close()`, or use it in an `async with` block.
    """

    async def ask(
        self, question: str, context: Texts = None, *, titles: Texts = None, **options: Unpack[Options]
    ) -> Answer:
        """`context` is a passage or a list of them, and `titles` has a title for each.

        With no `context`, the server searches its index. If it has none, `question` is the whole prompt.
        """
        return (await self._answers([checked_request(question, context, titles, options)]))[0]

    async def ask_many(
        self,
        questions: Sequence[str],
        contexts: Sequence[Texts] | None = None,
        *,
        titles: Sequence[Texts] | None = None,
        **options: Unpack[Options],
    ) -> list[Answer]:
        """One request with a row for each question, so a bad row fails them all."""
        requests = checked_requests(questions, contexts, titles, options)
        return await self._answers(requests) if requests else []

    async def stream(
        self, question: str, context: Texts = None, *, titles: Texts = None, **options: Unpack[Options]
    ) -> AsyncGenerator[str | Answer, None]:
        """Yields the answer's text in pieces, and last the Answer, whose `text_output` is all of it."""
        request = checked_request(question, context, titles, options)
        pieces = _Pieces(self.transport.url, request)
        responses = self.transport.astream("rag_pipeline_stream", tensors_of([request]))
        with _naming_lacked_inputs():
            async with contextlib.aclosing(responses):
                while not pieces.are_complete:
                    for item in pieces.take(await anext(responses, None)):
                        yield item

    async def describe(self) -> dict[str, Any]:
        """The server's bundle, contract, index and runtime."""
        return _description(await self.transport.ainfer("rag_t5", _DESCRIBE, ["description"]))

    async def close(self) -> None:
        await self.transport.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _answers(self, requests: Sequence[Request]) -> list[Answer]:
        with _naming_lacked_inputs():
            outputs = await self.transport.ainfer("rag_pipeline", tensors_of(requests))
        return [read_answer(outputs, row, request) for row, request in enumerate(requests)]


class NoTitlesError(BadInputError):
    """The server's repository has no input `titles`."""


@contextlib.contextmanager
def _naming_lacked_inputs() -> Iterator[None]:
    try:
        yield
    except BadInputError as error:
        if "'titles'" not in str(error):  # Triton's own refusals quote the name, and ours do not
            raise
        raise NoTitlesError(
            "The server has no input titles; leave them out, or upgrade it and build or pull its repository "
            "again."
        ) from None


def _description(outputs: Tensors) -> dict[str, Any]:
    return dict(json.loads(outputs["description"][0, 0]))


class _Pieces:
    """A stream's responses, as pieces of text and then the whole answer."""

    def __init__(self, url: str, request: Request) -> None:
        self.are_complete = False
        self._url, self._request = url, request
        self._pieces: list[str] = []

    def take(self, outputs: Tensors | None) -> Iterator[str | Answer]:
        """None stands for the end of the responses."""
        if outputs is None:
            raise UnavailableError(f"The stream from {self._url} ended without a status; ask again.")
        if "text_output" in outputs and (piece := text_of(outputs["text_output"][0, 0])):
            self._pieces.append(piece)
            yield piece
        if "status" in outputs and outputs["status"][0, 0]:
            self.are_complete = True
            last = read_answer(outputs, 0, self._request)
            yield dataclasses.replace(last, text_output="".join(self._pieces))
