"""What the frameworks' components share: one question to a URL, a Client or a Reader."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, TypeAlias
from warnings import warn

from rag_generator.errors import BadInputError
from rag_generator.serving.values import Texts
from rag_pipeline.client import Answer, AsyncClient, Client, Options
from rag_pipeline.client.client import NoTitlesError
from rag_pipeline.front.wording import refusal_of

if TYPE_CHECKING:
    from rag_pipeline.reader import Reader

Pipeline: TypeAlias = "str | Client | Reader"

# A component sends its documents' titles unasked, so a server that takes none must still answer.
_NO_TITLES = "The server has no input titles, so documents are read without theirs; upgrade it."


class Answering:
    def __init__(self, pipeline: Pipeline) -> None:
        if not isinstance(pipeline, str) and not hasattr(pipeline, "__enter__"):
            raise BadInputError(f"The pipeline is a {type(pipeline).__name__}; give a URL, Client or Reader.")
        self._blocking = Client(pipeline) if isinstance(pipeline, str) else pipeline
        self._awaited = AsyncClient(pipeline) if isinstance(pipeline, str) else None

    def ask(self, question: str, passages: Texts, options: Options, titles: Texts = None) -> Answer:
        try:
            return self._blocking.ask(question, passages, titles=titles, **options)
        except NoTitlesError:
            warn(_NO_TITLES, stacklevel=2)
            return self.ask(question, passages, options)

    async def aask(self, question: str, passages: Texts, options: Options, titles: Texts = None) -> Answer:
        if not self._awaited:
            return await asyncio.to_thread(self.ask, question, passages, options, titles)
        try:
            return await self._awaited.ask(question, passages, titles=titles, **options)
        except NoTitlesError:
            warn(_NO_TITLES, stacklevel=2)
            return await self.aask(question, passages, options)

    def stream(
        self, question: str, passages: Texts, options: Options, titles: Texts = None
    ) -> Iterator[str | Answer]:
        try:
            yield from self._blocking.stream(question, passages, titles=titles, **options)
        except NoTitlesError:  # which comes before any piece
            warn(_NO_TITLES, stacklevel=2)
            yield from self.stream(question, passages, options)

    async def astream(
        self, question: str, passages: Texts, options: Options, titles: Texts = None
    ) -> AsyncIterator[str | Answer]:
        if not self._awaited:
            items = self.stream(question, passages, options, titles)
            while (item := await asyncio.to_thread(next, items, None)) is not None:
                yield item
            return
        try:
            async for item in self._awaited.stream(question, passages, titles=titles, **options):
                yield item
        except NoTitlesError:
            warn(_NO_TITLES, stacklevel=2)
            async for item in self.astream(question, passages, options):
                yield item


def cited(answer: Answer) -> int | None:
    """The passage that holds the answer or, for one such as "yes", its quotation."""
    places = (answer.source, answer.quote_source) if answer.text_output else ()
    return next((place[0] for place in places if place and place[0] >= 0), None)


def shown(answer: Answer) -> str:
    """For a framework that shows only a text: the answer, or why there is none."""
    return refusal_of(answer) or answer.text_output


def shown_piece(item: str | Answer) -> str:
    """The same for one item of a stream. It may be empty."""
    return item if isinstance(item, str) else refusal_of(item) or ""
