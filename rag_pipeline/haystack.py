"""The pipeline as a Haystack reader. Install the extra `haystack`."""

from dataclasses import asdict
from typing import Any, Self

from rag_generator.errors import BadInputError
from rag_pipeline.answering import Answering, Pipeline, cited
from rag_pipeline.client import Answer, Client, Options
from rag_pipeline.conversation import title_of

try:
    from haystack import Document, component, default_from_dict, default_to_dict
    from haystack.dataclasses import ExtractedAnswer
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}; pip install 'triton-rag-pipeline[haystack]'.") from None

__all__ = ["RagPipelineReader"]


@component
class RagPipelineReader:
    """Takes an extractive reader's place. It finds one answer at most, whose `score` is the confidence.

    `pipeline` is a server's URL, a Client or a Reader. `no_answer` adds an entry whose `data` is None, and
    whose `score` is the chance that there is no right answer. `score_threshold` only drops entries; the
    option `min_confidence` changes what the pipeline withholds.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        score_threshold: float | None = None,
        options: Options | None = None,
        *,
        top_k: int = 20,
        no_answer: bool = True,
    ) -> None:
        self._answering, self._pipeline, self._options = Answering(pipeline), pipeline, options or {}
        self.score_threshold, self.top_k, self.no_answer = score_threshold, top_k, no_answer

    def warm_up(self) -> None:
        """Programs call this on an extractive reader. Here the model is loaded already."""

    @component.output_types(answers=list[ExtractedAnswer])
    def run(
        self,
        query: str,
        documents: list[Document],
        top_k: int | None = None,
        score_threshold: float | None = None,
        no_answer: bool | None = None,
    ) -> dict[str, list[ExtractedAnswer]]:
        if not documents:
            return {"answers": []}
        answer = self._answering.ask(query, _texts(documents), self._options, _titles(documents))
        return self._chosen(_entries(query, answer, documents), top_k, score_threshold, no_answer)

    @component.output_types(answers=list[ExtractedAnswer])
    async def run_async(
        self,
        query: str,
        documents: list[Document],
        top_k: int | None = None,
        score_threshold: float | None = None,
        no_answer: bool | None = None,
    ) -> dict[str, list[ExtractedAnswer]]:
        if not documents:
            return {"answers": []}
        answer = await self._answering.aask(query, _texts(documents), self._options, _titles(documents))
        return self._chosen(_entries(query, answer, documents), top_k, score_threshold, no_answer)

    def to_dict(self) -> dict[str, Any]:
        if isinstance(pipeline := self._pipeline, Client):
            raise BadInputError(
                "A RagPipelineReader with a Client is not saved, since its headers may hold secrets; give it "
                "a URL or a Reader."
            )
        return default_to_dict(
            self,
            pipeline=pipeline if isinstance(pipeline, str) else {"repository": str(pipeline.repository)},
            score_threshold=self.score_threshold,
            options=dict(self._options),
            top_k=self.top_k,
            no_answer=self.no_answer,
        )

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        parameters = data.get("init_parameters", {})
        if isinstance(saved := parameters.get("pipeline"), dict):
            from rag_pipeline.reader import Reader  # which loads the engines' libraries

            data = data | {"init_parameters": parameters | {"pipeline": Reader(saved["repository"])}}
        return default_from_dict(cls, data)

    def _chosen(
        self, entries: list[ExtractedAnswer], top_k: int | None, least: float | None, no_answer: bool | None
    ) -> dict[str, list[ExtractedAnswer]]:
        """As in Haystack's reader, `top_k` does not count the entry for no answer, and the threshold does."""
        *found, nothing = entries
        least = self.score_threshold if least is None else least
        has_nothing = self.no_answer if no_answer is None else no_answer
        chosen = found[: top_k or self.top_k] + [nothing] * has_nothing
        kept = (one for one in chosen if least is None or one.score >= least)
        return {"answers": sorted(kept, key=lambda one: -one.score)}


def _texts(documents: list[Document]) -> list[str]:
    return [document.content or "" for document in documents]


def _titles(documents: list[Document]) -> list[str]:
    return [title_of(document.meta) for document in documents]


def _entries(query: str, answer: Answer, documents: list[Document]) -> list[ExtractedAnswer]:
    """The answer, if there is one, and last the entry for no answer."""
    if answer.confidence is None:
        raise BadInputError("The server gives no confidence; pull or build its repository again.")
    meta = asdict(answer)
    if not answer.text_output:
        return [ExtractedAnswer(query, 1 - answer.confidence, meta=meta)]
    document = offset = quote_offset = None
    if (index := cited(answer)) is not None:
        document = documents[index]
        holder, start, end = answer.source
        quoted, quote_start, quote_end = answer.quote_source or (-1, -1, -1)
        # An answer that the document does not spell out, such as "yes", points at its quotation.
        start, end = (start, end) if holder == index else (quote_start, quote_end)
        offset = ExtractedAnswer.Span(start, end)
        if quoted == index and quote_start <= start and end <= quote_end:
            quote_offset = ExtractedAnswer.Span(start - quote_start, end - quote_start)
        if isinstance(page := document.meta.get("page_number"), int):
            meta["answer_page_number"] = page + (document.content or "").count("\f", 0, start)
    found = ExtractedAnswer(
        query=query,
        score=answer.confidence,
        data=answer.text_output,
        document=document,
        context=answer.quote or None,
        document_offset=offset,
        context_offset=quote_offset,
        meta=meta,
    )
    return [found, ExtractedAnswer(query, 1 - answer.confidence)]
