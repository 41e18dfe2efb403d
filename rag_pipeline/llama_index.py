"""The pipeline as a LlamaIndex response synthesizer. Install the extra `llama-index`."""

from collections.abc import AsyncGenerator, Generator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Unpack

from rag_pipeline.answering import Answering, Pipeline, cited, shown, shown_piece
from rag_pipeline.client import Answer, Options
from rag_pipeline.conversation import title_of

try:
    from llama_index.core.base.response.schema import RESPONSE_TYPE
    from llama_index.core.callbacks import CallbackManager
    from llama_index.core.llms import MockLLM
    from llama_index.core.response_synthesizers import BaseSynthesizer
    from llama_index.core.schema import BaseNode, MetadataMode, NodeWithScore, QueryType
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}; pip install 'triton-rag-pipeline[llama-index]'.") from None

__all__ = ["RagPipelineSynthesizer"]


@dataclass(slots=True)
class _Reading:
    """One query's passages and outputs. LlamaIndex's own chunks have the metadata written into their text."""

    texts: Sequence[str]
    titles: Sequence[str] = ()
    node_ids: Sequence[str] = ()
    outputs: dict[str, Any] = field(default_factory=dict)  # a stream fills them in as it ends

    def note(self, item: str | Answer) -> None:
        if isinstance(item, Answer) and self.node_ids:
            index = cited(item)
            self.outputs.update(asdict(item), node_id=None if index is None else self.node_ids[index])

    def attached_to(self, response: RESPONSE_TYPE) -> RESPONSE_TYPE:
        if self.node_ids:
            response.metadata = (response.metadata or {}) | {"rag": self.outputs}
        return response


class RagPipelineSynthesizer(BaseSynthesizer):
    """Answers from the retrieved nodes. The response's text is the answer, or why there is none.

    Its `metadata["rag"]` has the pipeline's outputs by name, and the `node_id` that is cited.
    `pipeline` is a server's URL, a Client or a Reader.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        *,
        streaming: bool = False,
        callback_manager: CallbackManager | None = None,
        **options: Unpack[Options],
    ) -> None:
        # The base class wants an LLM, and would make OpenAI's. This one is never asked.
        super().__init__(llm=MockLLM(), callback_manager=callback_manager, streaming=streaming)
        self._answering, self._options = Answering(pipeline), options

    def synthesize(
        self,
        query: QueryType,
        nodes: list[NodeWithScore],
        additional_source_nodes: Sequence[NodeWithScore] | None = None,
        **response_kwargs: Any,
    ) -> RESPONSE_TYPE:
        reading = response_kwargs["reading"] = _reading(nodes)
        return reading.attached_to(
            super().synthesize(query, nodes, additional_source_nodes, **response_kwargs)
        )

    async def asynthesize(
        self,
        query: QueryType,
        nodes: list[NodeWithScore],
        additional_source_nodes: Sequence[NodeWithScore] | None = None,
        **response_kwargs: Any,
    ) -> RESPONSE_TYPE:
        reading = response_kwargs["reading"] = _reading(nodes)
        return reading.attached_to(
            await super().asynthesize(query, nodes, additional_source_nodes, **response_kwargs)
        )

    def get_response(
        self, query_str: str, text_chunks: Sequence[str], reading: _Reading | None = None, **_: Any
    ) -> str | Generator[str, None, None]:
        reading = reading or _Reading(text_chunks)
        if self._streaming:
            return self._pieces(query_str, reading)
        reading.note(answer := self._answering.ask(query_str, reading.texts, self._options, reading.titles))
        return shown(answer)

    async def aget_response(
        self, query_str: str, text_chunks: Sequence[str], reading: _Reading | None = None, **_: Any
    ) -> str | AsyncGenerator[str, None]:
        reading = reading or _Reading(text_chunks)
        if self._streaming:
            return self._awaited_pieces(query_str, reading)
        answer = await self._answering.aask(query_str, reading.texts, self._options, reading.titles)
        reading.note(answer)
        return shown(answer)

    def _pieces(self, question: str, reading: _Reading) -> Generator[str, None, None]:
        for item in self._answering.stream(question, reading.texts, self._options, reading.titles):
            reading.note(item)
            if piece := shown_piece(item):
                yield piece

    async def _awaited_pieces(self, question: str, reading: _Reading) -> AsyncGenerator[str, None]:
        async for item in self._answering.astream(question, reading.texts, self._options, reading.titles):
            reading.note(item)
            if piece := shown_piece(item):
                yield piece

    def _get_prompts(self) -> dict[str, Any]:
        return {}  # the bundle's contract holds the prompt

    def _update_prompts(self, prompts_dict: dict[str, Any]) -> None:
        pass


def _reading(found: Sequence[NodeWithScore]) -> _Reading:
    nodes = [one.node for one in found]
    texts = [node.get_content(MetadataMode.NONE) for node in nodes]
    return _Reading(texts, list(map(_title, nodes)), [node.node_id for node in nodes])


def _title(node: BaseNode) -> str:
    hidden = node.excluded_llm_metadata_keys
    return title_of({key: value for key, value in node.metadata.items() if key not in hidden})
