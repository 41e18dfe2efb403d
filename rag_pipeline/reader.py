"""The pipeline in the caller's own process."""

import ctypes
import gc
import json
import os
import sys
import threading
import weakref
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, Unpack
from warnings import warn

from tqdm import tqdm

from rag_generator.bundle.loading import BUNDLE_PATH
from rag_generator.errors import BadInputError, BundleError
from rag_generator.limits import naming_row
from rag_generator.request import Answer, Options
from rag_generator.serving.settings import read_settings
from rag_generator.serving.values import Texts, checked_request, checked_requests
from rag_generator.stored_service import StoredService

_QUIET_SECONDS = _CLOSING_SECONDS = 2


class Reader:
    """`Client`'s methods with no server: the same answers, digests, limits and errors.

    `repository` is a folder that `rag-pipeline build` wrote. With none, the default is built once and kept.
    Threads may share a Reader. Their rows share batches, and wait as long as it takes. In another process,
    forked or unpickled, it loads the repository again at its first call.
    """

    def __init__(
        self, repository: str | os.PathLike[str] | None = None, *, threads: int | None = None
    ) -> None:
        if threads is not None and not (isinstance(threads, int) and 1 <= threads <= 1024):
            raise BadInputError(f"threads is {threads!r}; give 1 to 1024, or None for all usable cores.")
        if repository is None:
            from rag_pipeline.cli.default_repository import default_repository

            repository = default_repository()
        self.repository = Path(repository).expanduser().absolute()
        self._folder = self.repository / BUNDLE_PATH
        if not self._folder.is_dir():
            raise BadInputError(
                f"{repository} holds no bundle; name a folder that `rag-pipeline build --out` wrote, "
                "or use Client for a server's URL."
            )
        settings = read_settings({}, os.environ)
        self._settings = settings.model_copy(update={"threads": threads or settings.threads})
        self._is_closed = False
        self._ids: tuple[str, str] | None = None  # of the bundle and the index, as first loaded
        # By process id. A fork inherits its parent's without their threads, and must never touch those.
        self._loaded: dict[int, _Loaded] = {}
        with self._service() as service:
            if service.verdict and service.verdict.warning:
                warn(service.verdict.warning, stacklevel=2)

    def ask(
        self, question: str, context: Texts = None, *, titles: Texts = None, **options: Unpack[Options]
    ) -> Answer:
        """`context` is a passage or a list of them, and `titles` has a title for each.

        With no `context`, it searches the repository's index. With none, `question` is the whole prompt.
        """
        with self._service() as service:
            [answer] = service.answer([checked_request(question, context, titles, options)])
        return answer

    def ask_many(
        self,
        questions: Sequence[str],
        contexts: Sequence[Texts] | None = None,
        *,
        titles: Sequence[Texts] | None = None,
        **options: Unpack[Options],
    ) -> list[Answer]:
        """Any number of rows. All are checked before the first is answered, and a bad one fails the call."""
        requests = checked_requests(questions, contexts, titles, options)
        with self._service() as service:
            for row, request in enumerate(requests):
                with naming_row(row, len(requests)):
                    service.check(request)
            answers = service.answer(requests)
            if "ipykernel" not in sys.modules and not (sys.stderr and sys.stderr.isatty()):
                return list(answers)  # nobody watches
            return list(tqdm(answers, "Answering", len(requests), delay=_QUIET_SECONDS))

    def stream(
        self, question: str, context: Texts = None, *, titles: Texts = None, **options: Unpack[Options]
    ) -> Generator[str | Answer, None, None]:
        """Yields the answer's text in pieces, and last the Answer, whose `text_output` is all of it."""
        with self._service() as service:  # not while yielding, since a stream may never be read to its end
            pieces = service.stream(checked_request(question, context, titles, options))
            first = next(pieces)
        yield first
        yield from pieces

    def describe(self) -> dict[str, Any]:
        """The bundle, contract, index and runtime, as a server gives them."""
        with self._service() as service:
            return dict(json.loads(service.describe().result()))

    def close(self) -> None:
        """Finishes what was asked, and frees the engines. Dropping the Reader does so too."""
        self._is_closed = True
        if loaded := self._loaded.get(os.getpid()):
            loaded.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_loaded": {}}

    @contextmanager
    def _service(self) -> Iterator[StoredService]:
        """`close` waits for the block to end."""
        loaded = self._loaded.setdefault(os.getpid(), _Loaded())
        with loaded.changed:
            if self._is_closed:
                raise BadInputError("This Reader is closed; make a new one.")
            if not loaded.service:
                loaded.service = self._load()
                weakref.finalize(self, loaded.close_soon).atexit = False
            loaded.calls += 1
        try:
            yield loaded.service
        finally:
            with loaded.changed:
                loaded.calls -= 1
                loaded.changed.notify_all()

    def _load(self) -> StoredService:
        service = StoredService(self._folder, self._settings)
        ids = service.bundle.manifest.bundle_id, service.index.index_id if service.index else ""
        if ids != (self._ids or ids):
            service.close()
            raise BundleError(
                f"{self._folder.parent} has another bundle or index than when this Reader was made, so this "
                "process would answer differently; make a new Reader."
            )
        self._ids = ids
        return service


class _Loaded:
    """One process's service."""

    def __init__(self) -> None:
        self.changed, self._pid = threading.Condition(), os.getpid()
        self.service: StoredService | None = None
        self.calls = 0  # that are using it

    def close(self) -> None:
        with self.changed:
            self.changed.wait_for(lambda: not self.calls)
            if not self.service:
                return
            self.service.close()
            self.service = None
        gc.collect()
        if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
            trim(0)  # glibc would keep what was freed

    def close_soon(self) -> None:
        """For the garbage collector, which may run on a thread that `close` has to wait for."""
        if os.getpid() != self._pid:
            _INHERITED.append(self)
        elif self.service:
            closing = threading.Thread(target=self.close, name="closing", daemon=True)
            closing.start()
            closing.join(_CLOSING_SECONDS)


_INHERITED: list[_Loaded] = []  # whose locks may have been held at the fork
