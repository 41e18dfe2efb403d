"""The pipeline as a LangChain Runnable. Install the extra `langchain`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, Unpack

from rag_generator.errors import BadInputError
from rag_pipeline.answering import Answering, Pipeline
from rag_pipeline.client import Answer, Options

try:
    from langchain_core.documents import Document
    from langchain_core.runnables import Runnable, RunnableConfig
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}; pip install 'triton-rag-pipeline[langchain]'.") from None

__all__ = ["RagPipelineRunnable"]

_Inputs = Mapping[str, Any]


class RagPipelineRunnable(Runnable[_Inputs, dict[str, Any]]):
    """From `question` and `documents` to the pipeline's outputs by name, and the `document` that is cited.

    `pipeline` is a server's URL, a Client or a Reader. Options may also be given to `invoke` or `bind`.
    """

    def __init__(self, pipeline: Pipeline, **options: Unpack[Options]) -> None:
        self._answering, self._options = Answering(pipeline), options

    def invoke(self, input: _Inputs, config: RunnableConfig | None = None, **options: Any) -> dict[str, Any]:
        def answer(inputs: _Inputs) -> dict[str, Any]:
            return _outputs(self._answering.ask(*_row(inputs), self._with(options)), inputs["documents"])

        return self._call_with_config(answer, input, config)

    async def ainvoke(
        self, input: _Inputs, config: RunnableConfig | None = None, **options: Any
    ) -> dict[str, Any]:
        async def answer(inputs: _Inputs) -> dict[str, Any]:
            found = await self._answering.aask(*_row(inputs), self._with(options))
            return _outputs(found, inputs["documents"])

        return await self._acall_with_config(answer, input, config)

    def _with(self, options: Any) -> Options:
        merged: Options = self._options | options
        return merged


def _row(inputs: _Inputs) -> tuple[str, list[str]]:
    if not isinstance(inputs, Mapping) or not {"question", "documents"} <= inputs.keys():
        given = f"has {', '.join(inputs)}" if isinstance(inputs, Mapping) else f"is a {type(inputs).__name__}"
        raise BadInputError(f"The input {given}; give a dict with question and documents.")
    if not isinstance(documents := inputs["documents"], list | tuple):
        raise BadInputError(f"documents is a {type(documents).__name__}; give a list of Documents or texts.")
    return inputs["question"], [one.page_content if isinstance(one, Document) else one for one in documents]


def _outputs(answer: Answer, documents: Sequence[Document | str]) -> dict[str, Any]:
    index = answer.source[0]
    return asdict(answer) | {"document": documents[index] if index >= 0 else None}
