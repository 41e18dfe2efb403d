"""The two clients. They differ only in how they wait."""

import contextlib
import dataclasses
from collections.abc import AsyncGenerator, Generator, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self, Unpack

from rag_generator.errors import BadInputError, UnavailableError
from rag_generator.request import Answer
from rag_pipeline.client.tensors import Context, Options, read_answer, request_tensors, text_of
from rag_pipeline.client.transport import Tensors, open_transport

DEFAULT_TIMEOUT = 120.0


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

    def ask(self, question: str, context: Context = None, **options: Unpack[Options]) -> Answer:
        """`context` is a passage or a list of them. With None, `question` is the whole prompt."""
        return self.ask_many(*one_row(question, context), **options)[0]

    def ask_many(
        self, questions: Sequence[str], contexts: Sequence[Context] | None = None, **options: Unpack[Options]
    ) -> list[Answer]:
        """One request with a row for each question, so a bad row fails them all."""
        if not (rows := count_rows(questions, contexts)):
            return []
        outputs = self.transport.infer("rag_pipeline", request_tensors(questions, contexts, options))
        return _answers(outputs, rows, contexts)

    def stream(
        self, question: str, context: Context = None, **options: Unpack[Options]
    ) -> Generator[str | Answer, None, None]:
        """Yields the answer's text in pieces, and last the Answer, whose `text_output` is all of it."""
        inputs = request_tensors(*one_row(question, context), options)
        pieces = _Pieces(self.transport.url)
        with contextlib.closing(self.transport.stream("rag_pipeline_stream", inputs)) as responses:
            while not pieces.are_complete:
                yield from pieces.take(next(responses, None))

    def close(self) -> None:
        self.transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Connected):
    """`Client` for asyncio, with the same arguments, deadlines, retries and errors.

    Any number of tasks may share it. Await `close()`, or use it in an `async with` block.
    """

    async def ask(self, question: str, context: Context = None, **options: Unpack[Options]) -> Answer:
        """`context` is a passage or a list of them. With None, `question` is the whole prompt."""
        return (await self.ask_many(*one_row(question, context), **options))[0]

    async def ask_many(
        self, questions: Sequence[str], contexts: Sequence[Context] | None = None, **options: Unpack[Options]
    ) -> list[Answer]:
        """One request with a row for each question, so a bad row fails them all."""
        if not (rows := count_rows(questions, contexts)):
            return []
        outputs = await self.transport.ainfer("rag_pipeline", request_tensors(questions, contexts, options))
        return _answers(outputs, rows, contexts)

    async def stream(
        self, question: str, context: Context = None, **options: Unpack[Options]
    ) -> AsyncGenerator[str | Answer, None]:
        """For `async for`: the answer's text in pieces, and last the Answer."""
        inputs = request_tensors(*one_row(question, context), options)
        pieces = _Pieces(self.transport.url)
        async with contextlib.aclosing(self.transport.astream("rag_pipeline_stream", inputs)) as responses:
            while not pieces.are_complete:
                for item in pieces.take(await anext(responses, None)):
                    yield item

    async def close(self) -> None:
        await self.transport.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def one_row(question: str, context: Context) -> tuple[list[str], list[Context] | None]:
    return [question], None if context is None else [context]


def count_rows(questions: Sequence[str], contexts: Sequence[Context] | None) -> int:
    """Checks that `ask_many`'s arguments pair up."""
    if isinstance(questions, str) or isinstance(contexts, str):
        raise BadInputError("ask_many takes a list of questions and one of contexts; for one, use ask.")
    if contexts is not None:
        given = sum(item is not None for item in contexts)
        if not given == len(contexts) == len(questions):
            count = given if len(contexts) == len(questions) else len(contexts)
            raise BadInputError(f"There are {len(questions)} questions and {count} contexts; give one each.")
    return len(questions)


def _answers(outputs: Tensors, rows: int, contexts: Sequence[Context] | None) -> list[Answer]:
    given = [None] * rows if contexts is None else contexts
    return [read_answer(outputs, row) for row in range(len(given))]


class _Pieces:
    """A stream's responses, as pieces of text and then the whole answer."""

    def __init__(self, url: str) -> None:
        self.are_complete = False
        self._url = url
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
            whole = dataclasses.replace(read_answer(outputs, 0), text_output="".join(self._pieces))
            yield whole
