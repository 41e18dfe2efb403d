"""The pipeline as a LangChain Runnable. Install the extra `langchain`."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple, Unpack

from rag_generator.errors import BadInputError
from rag_pipeline.answering import Answering, Pipeline, cited, shown, shown_piece
from rag_pipeline.client import Answer, Options
from rag_pipeline.conversation import read_conversation, title_of

try:
    from langchain_core.documents import Document
    from langchain_core.messages import convert_to_openai_messages
    from langchain_core.runnables import Runnable, RunnableConfig
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}; pip install 'triton-rag-pipeline[langchain]'.") from None

__all__ = ["RagPipelineRunnable"]

_Inputs = Mapping[str, Any]
_Output = str | dict[str, Any]

_HISTORY = 100  # messages; a follow-up leans on far fewer


class RagPipelineRunnable(Runnable[_Inputs, _Output]):
    """Answers `input` or `question`, which may lean on `chat_history`.

    From `context` it gives text, as a chain that combines documents does: the answer, or why there is none.
    From `documents` it gives the pipeline's outputs by name, and the `document` that is cited.
    `pipeline` is a server's URL, a Client or a Reader. Options may also be given to `invoke` or `bind`.
    """

    def __init__(self, pipeline: Pipeline, **options: Unpack[Options]) -> None:
        self._answering, self._options = Answering(pipeline), options

    def invoke(self, input: _Inputs, config: RunnableConfig | None = None, **options: Any) -> _Output:
        def answer(inputs: _Inputs) -> _Output:
            return _output(self._answering.ask(*self._row(inputs, options)), inputs)

        return self._call_with_config(answer, input, config)

    async def ainvoke(self, input: _Inputs, config: RunnableConfig | None = None, **options: Any) -> _Output:
        async def answer(inputs: _Inputs) -> _Output:
            return _output(await self._answering.aask(*self._row(inputs, options)), inputs)

        return await self._acall_with_config(answer, input, config)

    def stream(
        self, input: _Inputs, config: RunnableConfig | None = None, **options: Any
    ) -> Iterator[_Output]:
        def pieces(whole: Iterator[_Inputs]) -> Iterator[_Output]:
            for inputs in whole:
                row = self._row(inputs, options)
                if "documents" in inputs:
                    yield _output(self._answering.ask(*row), inputs)
                else:
                    yield from filter(None, map(shown_piece, self._answering.stream(*row)))

        return self._transform_stream_with_config(iter([input]), pieces, config)

    async def astream(
        self, input: _Inputs, config: RunnableConfig | None = None, **options: Any
    ) -> AsyncIterator[_Output]:
        async def only() -> AsyncIterator[_Inputs]:
            yield input

        async def pieces(whole: AsyncIterator[_Inputs]) -> AsyncIterator[_Output]:
            async for inputs in whole:
                row = self._row(inputs, options)
                if "documents" in inputs:
                    yield _output(await self._answering.aask(*row), inputs)
                else:
                    async for item in self._answering.astream(*row):
                        if piece := shown_piece(item):
                            yield piece

        async for piece in self._atransform_stream_with_config(only(), pieces, config):
            yield piece

    def _row(self, inputs: _Inputs, options: Any) -> "_Row":
        question, documents = _question(inputs), _documents(inputs)
        texts = [one.page_content if isinstance(one, Document) else one for one in documents]
        titles = [title_of(one.metadata) if isinstance(one, Document) else "" for one in documents]
        if history := inputs.get("chat_history"):
            if not isinstance(history, list | tuple):
                raise BadInputError(f"chat_history is a {type(history).__name__}; give a list of messages.")
            messages = convert_to_openai_messages([*history[-_HISTORY:], ("user", question)])
            headed = [f"{title}\n{text}" for title, text in zip(titles, texts, strict=True)]
            question = read_conversation(messages, headed).question
        return _Row(question, texts, self._options | options, titles)


class _Row(NamedTuple):
    question: str
    passages: list[str]
    options: Options
    titles: list[str]


def _question(inputs: _Inputs) -> Any:
    keys = inputs.keys() if isinstance(inputs, Mapping) else set()
    if not (keys & {"question", "input"} and keys & {"documents", "context"}):
        given = f"has {', '.join(keys)}" if keys else f"is {inputs!r:.60}"
        raise BadInputError(
            f"The input {given}; give a dict with input and context, or with question and documents."
        )
    return inputs["question" if "question" in inputs else "input"]


def _documents(inputs: _Inputs) -> Sequence[Document | str]:
    documents = inputs[name := "documents" if "documents" in inputs else "context"]
    if name == "context" and isinstance(documents, str):  # a chain has joined them for a prompt
        return [documents]
    if not isinstance(documents, list | tuple):
        raise BadInputError(f"{name} is a {type(documents).__name__}; give a list of Documents or texts.")
    return documents


def _output(answer: Answer, inputs: _Inputs) -> _Output:
    if "documents" not in inputs:
        return shown(answer)
    index = cited(answer)
    return asdict(answer) | {"document": None if index is None else inputs["documents"][index]}
