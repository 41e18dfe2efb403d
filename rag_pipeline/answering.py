"""What the LangChain and Haystack components share: one question to a URL, a Client or a Reader."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

from rag_generator.errors import BadInputError
from rag_pipeline.client import Answer, AsyncClient, Client, Options

if TYPE_CHECKING:
    from rag_pipeline.reader import Reader

Pipeline: TypeAlias = "str | Client | Reader"


class Answering:
    def __init__(self, pipeline: Pipeline) -> None:
        if not isinstance(pipeline, str) and not hasattr(pipeline, "__enter__"):
            raise BadInputError(f"The pipeline is a {type(pipeline).__name__}; give a URL, Client or Reader.")
        self._blocking = Client(pipeline) if isinstance(pipeline, str) else pipeline
        self._awaited = AsyncClient(pipeline) if isinstance(pipeline, str) else None

    def ask(self, question: str, passages: Sequence[str], options: Options) -> Answer:
        return self._blocking.ask(question, passages, **options)

    async def aask(self, question: str, passages: Sequence[str], options: Options) -> Answer:
        if self._awaited:
            return await self._awaited.ask(question, passages, **options)
        return await asyncio.to_thread(self.ask, question, passages, options)
