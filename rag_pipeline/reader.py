"""The pipeline in the caller's own process."""

import os
import sys
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Self, Unpack
from warnings import warn

from tqdm import tqdm

from rag_generator.bundle.loading import BUNDLE_PATH
from rag_generator.errors import BadInputError
from rag_generator.limits import naming_row
from rag_generator.request import Answer, Options, Request
from rag_generator.serving.settings import read_settings
from rag_generator.stored_service import StoredService
from rag_pipeline.client.client import count_rows, one_row
from rag_pipeline.client.tensors import Context, request_tensors
from rag_pipeline.triton.inputs import TensorRows

_QUIET_SECONDS = 2


class Reader:
    """`Client`'s methods with no server: the same answers, digests, limits and errors.

    `repository` is a folder that `rag-pipeline build` wrote. With none, the default is built once and kept.
    Threads may share a Reader, and their rows then share batches. Close it, or use it in a `with` block.
    """

    def __init__(
        self, repository: str | os.PathLike[str] | None = None, *, threads: int | None = None
    ) -> None:
        if threads is not None and not (isinstance(threads, int) and 1 <= threads <= 1024):
            raise BadInputError(f"threads is {threads!r}; give 1 to 1024, or None for all usable cores.")
        if repository is None:
            from rag_pipeline.cli.default_repository import default_repository

            repository = default_repository()
        if not (folder := Path(repository).expanduser() / BUNDLE_PATH).is_dir():
            raise BadInputError(
                f"{repository} holds no bundle; name a folder that `rag-pipeline build --out` wrote, "
                "or use Client for a server's URL."
            )
        settings = read_settings({}, os.environ)
        self._service = StoredService(
            folder, settings.model_copy(update={"threads": threads or settings.threads})
        )
        self._is_closed = False
        if self._service.verdict and self._service.verdict.warning:
            warn(self._service.verdict.warning, stacklevel=2)

    def ask(self, question: str, context: Context = None, **options: Unpack[Options]) -> Answer:
        """`context` is a passage or a list of them. With None, `question` is the whole prompt."""
        [request] = self._requests(*one_row(question, context), options)
        return next(self._service.answer([request]))

    def ask_many(
        self, questions: Sequence[str], contexts: Sequence[Context] | None = None, **options: Unpack[Options]
    ) -> list[Answer]:
        """Any number of rows. All are checked before the first is answered, and a bad one fails the call."""
        requests = self._requests(questions, contexts, options)
        for row, request in enumerate(requests):
            with naming_row(row, len(requests)):
                self._service.check(request)
        is_watched = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        answers = self._service.answer(requests)
        return list(tqdm(answers, "Answering", len(requests), delay=_QUIET_SECONDS, disable=not is_watched))

    def stream(
        self, question: str, context: Context = None, **options: Unpack[Options]
    ) -> Generator[str | Answer, None, None]:
        """Yields the answer's text in pieces, and last the Answer, whose `text_output` is all of it."""
        [request] = self._requests(*one_row(question, context), options)
        yield from self._service.stream(request)

    def close(self) -> None:
        """Finishes what was asked, and frees the engines."""
        if not self._is_closed:
            self._is_closed = True
            self._service.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _requests(
        self, questions: Sequence[str], contexts: Sequence[Context] | None, options: Options
    ) -> list[Request]:
        """By way of the tensors, so that each value is checked and rounded as a server's would be."""
        if self._is_closed:
            raise BadInputError("This Reader is closed; make a new one.")
        if not count_rows(questions, contexts):
            return []
        rows = TensorRows(request_tensors(questions, contexts, options))
        return [rows[row] for row in range(len(rows))]
