"""Reads an OpenAI request and asks the pipeline, for /v1 and for the question page."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Iterator
from functools import partial
from typing import Any

from aiohttp import web

from rag_pipeline.client import Answer, AsyncClient, PipelineError
from rag_pipeline.client.client import NoTitlesError
from rag_pipeline.client.tracing import traced
from rag_pipeline.front.bodies import BodyReader, callers_id
from rag_pipeline.front.openai.errors import as_refusal
from rag_pipeline.front.openai.requests import MAX_BODY_BYTES, ApiRequest, read_request

_QUICK_BYTES = 4096  # a longer body is read off the event loop


class Asker:
    def __init__(self, client: AsyncClient, bodies: BodyReader) -> None:
        self._client = client
        self._bodies = bodies.at_most(MAX_BODY_BYTES, "the most that /v1 takes")

    async def read(self, request: web.Request, question_field: str) -> ApiRequest:
        body = await self._bodies.read(request)
        read = partial(read_request, body, question_field, callers_id(request))
        return read() if len(body) <= _QUICK_BYTES else await asyncio.to_thread(read)

    async def answers(self, asked: ApiRequest) -> list[Answer]:
        with self._refusing(asked), traced(asked.id, asked.callers_id):
            try:
                return await self._answers(asked)
            except NoTitlesError:
                asked.write_titles_into_text()
                return await self._answers(asked)

    async def stream(self, asked: ApiRequest) -> AsyncGenerator[str | Answer, None]:
        with self._refusing(asked):
            with traced(asked.id, asked.callers_id):
                try:
                    first = await anext(items := self._stream(asked))
                except NoTitlesError:
                    asked.write_titles_into_text()
                    first = await anext(items := self._stream(asked))
            async with contextlib.aclosing(items):
                yield first
                async for item in items:
                    yield item

    async def describe(self) -> dict[str, Any]:
        with self._refusing(None):
            return await self._client.describe()

    async def _answers(self, asked: ApiRequest) -> list[Answer]:
        """The rows of one call all have passages, or none has."""
        bare = [row for row in asked.rows if row.context is None]
        others = [row for row in asked.rows if row.context is not None]
        of_bare = iter(await self._client.ask_many([row.question for row in bare], **asked.options))
        questions, contexts = [row.question for row in others], [row.context for row in others]
        titles = [row.titles for row in others]
        of_others = iter(await self._client.ask_many(questions, contexts, titles=titles, **asked.options))
        return [next(of_bare if row.context is None else of_others) for row in asked.rows]

    def _stream(self, asked: ApiRequest) -> AsyncGenerator[str | Answer, None]:
        (row,) = asked.rows
        return self._client.stream(row.question, row.context, titles=row.titles, **asked.options)

    @contextlib.contextmanager
    def _refusing(self, asked: ApiRequest | None) -> Iterator[None]:
        try:
            yield
        except PipelineError as error:
            raise as_refusal(error, asked, self._client.transport.url) from None
