"""The client."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self, Unpack

from generator.errors import BadInputError, UnavailableError
from generator.request import Answer
from rag_pipeline.client.tensors import Context, Options, read_answer, request_tensors, text_of
from rag_pipeline.client.transport import open_transport

DEFAULT_TIMEOUT = 120.0


class Client:
    """Asks one server. Safe to share between threads; close it, or use it in a `with` block.

    `url` is http(s)://HOST:PORT[/PREFIX] or grpc(s)://HOST:PORT. `timeout` is each call's deadline in
    seconds, retries included. A call is sent again, up to `retries` times, only where no model can be
    working on it: the server was full (503, 429), or no connection was made.

    Calls raise BadInputError (change the request), UnavailableError (try later) or EngineError.
    """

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

    def ask(self, question: str, context: Context = None, **options: Unpack[Options]) -> Answer:
        """`context` is a passage or a list of them. With None, `question` is the whole prompt."""
        return self.ask_many([question], None if context is None else [context], **options)[0]

    def ask_many(
        self, questions: Sequence[str], contexts: Sequence[Context] | None = None, **options: Unpack[Options]
    ) -> list[Answer]:
        """One request with a row for each question, so a bad row fails them all."""
        if isinstance(questions, str) or isinstance(contexts, str):
            raise BadInputError("ask_many takes a list of questions and one of contexts; for one, use ask.")
        if contexts is not None and (given := sum(item is not None for item in contexts)) != len(questions):
            raise BadInputError(f"There are {len(questions)} questions and {given} contexts; give one each.")
        if len(questions) == 0:
            return []
        outputs = self.transport.infer("rag_pipeline", request_tensors(questions, contexts, options))
        return [read_answer(outputs, row) for row in range(len(questions))]

    def stream(
        self, question: str, context: Context = None, **options: Unpack[Options]
    ) -> Iterator[str | Answer]:
        """Yields the answer's text in pieces, and last the Answer, whose `text_output` is all of it."""
        inputs = request_tensors([question], None if context is None else [context], options)
        pieces: list[str] = []
        for outputs in self.transport.stream("rag_pipeline_stream", inputs):
            if "text_output" in outputs and (piece := text_of(outputs["text_output"][0, 0])):
                pieces.append(piece)
                yield piece
            if "status" in outputs and outputs["status"][0, 0]:
                yield dataclasses.replace(read_answer(outputs, 0), text_output="".join(pieces))
                return
        raise UnavailableError(f"The stream from {self.transport.url} ended without a status; ask again.")

    def close(self) -> None:
        self.transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
