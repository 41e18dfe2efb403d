"""The one way in: a bundle, its engines proved, behind limits and a queue.

A server and a `Reader` both call this, so their answers, limits and errors cannot differ.
"""

import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol

from generator.bundle.golden_check import GoldenVerdict, check_golden_logits, run_cases
from generator.bundle.golden_results import LogitsCase
from generator.bundle.loading import open_bundle
from generator.decoding.answer import answer_of
from generator.decoding.generation import Generation
from generator.decoding.job import Job
from generator.decoding.options import RowOptions, check_logit_steps
from generator.decoding.scheduler import Scheduler, Submission
from generator.decoding.stream import AnswerStream, last_piece
from generator.engines.interface import Engine
from generator.engines.runtimes import RUNTIMES, PlanServer
from generator.errors import BundleError, EngineError, UnavailableError
from generator.limits import RowSize, check_sizes, naming_row
from generator.pipeline import Pipeline
from generator.platform import default_threads
from generator.request import Answer, Request
from generator.serving.description import describe
from generator.serving.settings import Settings

_BULKY_BYTES = 64 * 1024  # more text than this is read on a side thread, so that it holds nobody up
_BULKY_REQUESTS = 4  # the text waiting for that thread may be this many times limits.max_request_bytes

# (the unfinished generation, where the piece starts in the first try, the piece), on the decode thread
OnText = Callable[[Generation, int, str], None]


class Rows(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, row: int, /) -> Request: ...


class Service:
    """Any number of threads may call it at once, and their rows share batches."""

    def __init__(
        self,
        folder: Path,
        settings: Settings,
        plans: PlanServer | None = None,
        on_proved: Callable[[str, GoldenVerdict, Engine], None] | None = None,
    ) -> None:
        """`folder` is the bundle's. `on_proved` gets its id once its golden results have passed."""
        self.bundle = bundle = open_bundle(folder)
        manifest, runtime = bundle.manifest, RUNTIMES[bundle.manifest.target]
        threads = settings.threads or default_threads()
        engine = runtime.open_engine(folder, manifest.shape, manifest.platform, threads, plans)
        self.pipeline = Pipeline(engine, bundle.tokenizer, bundle.contract, manifest.bundle_id)
        self.verdict: GoldenVerdict | None = None
        self._settings, self._on_proved = settings, on_proved
        self._description = ""
        self._refusal: BundleError | None = None
        self._in_flight: set[Future[list[Job]]] = set()
        self._scheduler = Scheduler(engine, settings.capacity)
        self._bulky = ThreadPoolExecutor(1, "bulky")
        self._bulky_bytes = 0
        self._bulky_lock = threading.Lock()
        try:
            if not runtime.needs_server:  # plans cannot be called yet, so their first request proves them
                self._prove(engine)
        except BaseException:
            self.close()
            raise

    @property
    def in_flight(self) -> int:
        return len(self._in_flight)

    def ask(self, requests: Sequence[Request]) -> list[Answer]:
        """One call, whose rows succeed or fail together."""
        return [answer_of(job.generation) for job in self.submit(requests).result()]

    def stream(self, request: Request) -> Iterator[str | Answer]:
        """The answer's text in pieces, and last the Answer."""
        news: queue.SimpleQueue[tuple[Generation, str] | None] = queue.SimpleQueue()
        done = self.submit([request], on_text=lambda generation, _, text: news.put((generation, text)))
        done.add_done_callback(lambda _: news.put(None))
        stream, sent = None, []
        for generation, text in iter(news.get, None):
            stream = stream or AnswerStream(generation)
            if piece := stream.feed(text):
                sent.append(piece)
                yield piece
        answer = answer_of(done.result()[0].generation)
        if piece := last_piece(answer.text_output, "".join(sent)):
            yield piece
        yield answer

    def submit(
        self, requests: Rows, sizes: Sequence[RowSize] | None = None, on_text: OnText | None = None
    ) -> Future[list[Job]]:
        """Returns at once. With `sizes`, a row of `requests` is first touched when its turn comes.

        A refusal is raised here or by the future, whose callbacks may run on the decode thread.
        """
        arrived, limits = time.monotonic(), self.bundle.contract.limits
        self._require_proof()
        size = check_sizes(sizes or [RowSize.of(requests[row]) for row in range(len(requests))], limits)
        self._scheduler.check_room(len(requests))
        if (bulk := size if size > _BULKY_BYTES else 0) and not self._reserve(bulk):
            raise UnavailableError(
                f"The server is full: {self._bulky_bytes:,} bytes of text wait to be read, and it holds "
                f"{_BULKY_REQUESTS} x limits.max_request_bytes; try again shortly."
            )
        done: Future[list[Job]] = Future()
        self._in_flight.add(done)
        read = partial(self._read, requests, on_text, done, arrived, bulk)
        self._bulky.submit(read) if bulk else read()
        return done

    def describe(self) -> Future[str]:
        """What `check` and `compare` read, once the engine has shown that it is alive."""
        self._require_proof()
        end = [self.bundle.manifest.shape.end_token_id]

        def after_one_step(engine: Engine) -> str:
            run_cases(engine, [LogitsCase(input_ids=end, output_ids=end)])
            return self._description

        return self._scheduler.call(after_one_step)

    def close(self) -> None:
        """Finishes all that was submitted."""
        self._bulky.shutdown()
        self._scheduler.close()
        self.pipeline.engine.close()

    def _require_proof(self) -> None:
        if self._refusal:
            raise BundleError(str(self._refusal))
        if not self.verdict:
            self._scheduler.call(self._prove).result()

    def _prove(self, engine: Engine) -> None:
        try:
            verdict = check_golden_logits(self.bundle, engine, self._settings.require_same_bits)
        except BundleError as error:
            # Plans that could not be called may only be loading still, so the next request tries again.
            if not isinstance(error.__context__, EngineError):
                self._refusal = error
            raise
        self._description = describe(self.bundle, verdict, self._settings.model_dump())
        if self._on_proved:
            self._on_proved(self.bundle.manifest.bundle_id, verdict, engine)
        self.verdict = verdict

    def _reserve(self, size: int) -> bool:
        with self._bulky_lock:
            if self._bulky_bytes + size > _BULKY_REQUESTS * self.bundle.contract.limits.max_request_bytes:
                return False
            self._bulky_bytes += size
            return True

    def _read(
        self,
        requests: Rows,
        on_text: OnText | None,
        done: Future[list[Job]],
        arrived: float,
        bulk: int,
    ) -> None:
        checked: list[tuple[Request, RowOptions]] = []
        jobs: list[Job] = []
        finish = partial(self._finish, done, jobs, arrived)
        try:
            self._scheduler.check_age(arrived)
            for row in range(len(requests)):
                with naming_row(row, len(requests)):
                    checked.append((request := requests[row], self.pipeline.options(request)))
            check_logit_steps([options for _, options in checked], self.bundle.contract.limits)
            for row, (request, options) in enumerate(checked):
                with naming_row(row, len(requests)):
                    jobs.append(self.pipeline.job(request, options))
            self._scheduler.submit(Submission(jobs, finish, on_text and _reporter(jobs[0], on_text)))
        except Exception as error:
            finish(error)
        finally:
            self._reserve(-bulk)

    def _finish(
        self, done: Future[list[Job]], jobs: list[Job], arrived: float, error: Exception | None
    ) -> None:
        for job in jobs:
            job.generation = replace(job.generation, seconds=time.monotonic() - arrived)
        done.set_exception(error) if error else done.set_result(jobs)
        self._in_flight.discard(done)  # only now, since `serve` stops the server once none is left


def _reporter(job: Job, on_text: OnText) -> Callable[[], None]:
    reported = 0

    def report() -> None:
        nonlocal reported
        if piece := job.streamable_text[reported:]:
            on_text(job.generation, reported, piece)
            reported += len(piece)

    return report
