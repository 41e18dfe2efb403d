"""The pipeline as a Haystack reader. Install the extra `haystack`."""

from typing import Any

from rag_generator.errors import BadInputError
from rag_pipeline.answering import Answering, Pipeline
from rag_pipeline.client import Answer, Options

try:
    from haystack import Document, component, default_to_dict
    from haystack.dataclasses import ExtractedAnswer
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}; pip install 'triton-rag-pipeline[haystack]'.") from None

__all__ = ["RagPipelineReader"]


@component
class RagPipelineReader:
    """Takes an extractive reader's place. It gives one answer, whose `score` is the pipeline's confidence.

    Where there is no answer, `data` is None and `score` is the chance that there is no right one.
    `pipeline` is a server's URL, a Client or a Reader. `score_threshold` is `min_confidence`.
    """

    def __init__(
        self, pipeline: Pipeline, score_threshold: float | None = None, options: Options | None = None
    ) -> None:
        self._answering, self._pipeline = Answering(pipeline), pipeline
        self._score_threshold, self._options = score_threshold, options or {}

    @component.output_types(answers=list[ExtractedAnswer])
    def run(
        self,
        query: str,
        documents: list[Document],
        top_k: int | None = None,  # a most, which one answer never exceeds
        score_threshold: float | None = None,
    ) -> dict[str, list[ExtractedAnswer]]:
        answer = self._answering.ask(query, _texts(documents), self._with(score_threshold))
        return {"answers": [_extracted(query, answer, documents)]}

    @component.output_types(answers=list[ExtractedAnswer])
    async def run_async(
        self,
        query: str,
        documents: list[Document],
        top_k: int | None = None,
        score_threshold: float | None = None,
    ) -> dict[str, list[ExtractedAnswer]]:
        answer = await self._answering.aask(query, _texts(documents), self._with(score_threshold))
        return {"answers": [_extracted(query, answer, documents)]}

    def to_dict(self) -> dict[str, Any]:
        if not isinstance(self._pipeline, str):
            raise BadInputError("Only a RagPipelineReader that was given a URL can be saved; give it one.")
        return default_to_dict(
            self, pipeline=self._pipeline, score_threshold=self._score_threshold, options=dict(self._options)
        )

    def _with(self, score_threshold: float | None) -> Options:
        least = self._score_threshold if score_threshold is None else score_threshold
        return self._options if least is None else self._options | {"min_confidence": least}


def _texts(documents: list[Document]) -> list[str]:
    return [document.content or "" for document in documents]


def _extracted(query: str, answer: Answer, documents: list[Document]) -> ExtractedAnswer:
    if answer.confidence is None:
        raise BadInputError("This repository is from 0.1.0, and gives no confidence; pull or build it again.")
    index, start, end = answer.source
    meta: dict[str, Any] = {"status": answer.status, "method": answer.method, "bundle_id": answer.bundle_id}
    document = documents[index] if index >= 0 else None
    if document and isinstance(page := document.meta.get("page_number"), int):
        meta["answer_page_number"] = page + (document.content or "").count("\f", 0, start)
    return ExtractedAnswer(
        query=query,
        data=answer.text_output or None,
        score=answer.confidence if answer.text_output else 1 - answer.confidence,
        document=document,
        document_offset=ExtractedAnswer.Span(start, end) if document else None,
        meta=meta,
    )
