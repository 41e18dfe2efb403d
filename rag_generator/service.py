"""The one way in: a bundle, its engines proved, behind limits and a queue.

A server and a `Reader` both call this, so their answers, limits and errors cannot differ.
"""

import math
import queue
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol

from rag_generator.answering.answer import answer_of
from rag_generator.answering.stream import AnswerStream, last_piece
from rag_generator.bundle.golden_check import (
    GoldenVerdict,
    check_golden_logits,
    check_golden_scores,
    run_cases,
)
from rag_generator.bundle.golden_results import LogitsCase
from rag_generator.bundle.loading import open_bundle, open_reranker
from rag_generator.decoding.admission import Submission
from rag_generator.decoding.generation import Generation
from rag_generator.decoding.job import Job
from rag_generator.decoding.options import RowOptions, check_logit_steps
from rag_generator.decoding.scheduler import Scheduler
from rag_generator.engines.interface import Engine
from rag_generator.engines.runtimes import RUNTIMES, PlanServer
from rag_generator.errors import BadInputError, BundleError, EngineError, UnavailableError
from rag_generator.limits import RowSize, check_sizes, naming_row
from rag_generator.pipeline import Pipeline
from rag_generator.platform import default_threads
from rag_generator.reading.prompt import Work, finished
from rag_generator.request import Answer, Request
from rag_generator.serving.description import describe
from rag_generator.serving.intake import Intake, Reading
from rag_generator.serving.settings import Settings

_BULKY_BYTES, _BULKY_ROWS = 64 * 1024, 16  # a request with more than this is read on a side thread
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
        if runtime.needs_server and plans is None:
            raise BadInputError(
                f"This bundle is for {manifest.target}, whose plans only tritonserver can run. Serve it and "
                "use Client, or build with --target cpu."
            )
        threads = settings.threads or default_threads()
        engine = runtime.open_engine(folder, manifest.shape, manifest.platform, threads, plans)
        reranker = open_reranker(bundle, threads)
        reranking = (reranker, bundle.reranker.tokenizer) if reranker and bundle.reranker else None
        self.pipeline = Pipeline(engine, bundle.tokenizer, bundle.contract, manifest.bundle_id, reranking)
        self.verdict: GoldenVerdict | None = None
        self._settings, self._on_proved = settings, on_proved
        self._description = ""
        self._refusal: BundleError | None = None
        self._in_flight: set[Future[list[Job]]] = set()
        capacity = settings.capacity(None if runtime.needs_server else threads)
        self._scheduler = Scheduler(engine, capacity, reranker)
        self._intake = Intake(capacity, _BULKY_REQUESTS * bundle.contract.limits.max_request_bytes)
        try:
            if not runtime.needs_server:  # plans cannot be called yet, so their first request proves them
                self._prove(engine)
        except BaseException:
            self.close()
            raise

    @property
    def in_flight(self) -> int:
        return len(self._in_flight)

    def check(self, request: Request) -> None:
        """Raises what `submit` would for this row's own sake, without reading its passages."""
        check_sizes([RowSize.of(request)], self.bundle.contract.limits)
        self.pipeline.check(request)

    def ask(self, requests: Sequence[Request], timeout: float = math.inf) -> list[Answer]:
        """One call, whose rows succeed or fail together."""
        return [answer_of(job.generation) for job in self.submit(requests, timeout=timeout).result()]

    def stream(self, request: Request, timeout: float = math.inf) -> Iterator[str | Answer]:
        """The answer's text in pieces, and last the Answer."""
        news: queue.SimpleQueue[tuple[Generation, str] | None] = queue.SimpleQueue()
        done = self.submit([request], None, lambda generation, _, text: news.put((generation, text)), timeout)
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
        self,
        requests: Rows,
        sizes: Sequence[RowSize] | None = None,
        on_text: OnText | None = None,
        timeout: float = math.inf,
    ) -> Future[list[Job]]:
        """Returns at once. With `sizes`, a row of `requests` is first touched when its turn comes.

        A refusal is raised here or by the future, whose callbacks may run on the decode thread. Work that
        cannot end within `timeout` seconds is dropped.
        """
        arrived = time.monotonic()
        self._require_proof()
        sizes = sizes or [RowSize.of(requests[row]) for row in range(len(requests))]
        size = check_sizes(sizes, self.bundle.contract.limits)
        self._scheduler.check_room(len(requests))
        done: Future[list[Job]] = Future()
        done.set_running_or_notify_cancel()  # the rows run to their end, whoever still waits for them
        jobs: list[Job] = []
        finish = partial(self._finish, done, jobs, arrived)
        reading = Reading(size, finish, arrived + timeout, arrived)
        work = self._read(requests, jobs, reading, finish, on_text)
        self._in_flight.add(done)
        if self._scheduler.turns_away(timeout, finish):
            return done
        try:
            if size > _BULKY_BYTES or len(sizes) > _BULKY_ROWS:
                self._intake.add(reading, work)
            else:
                finished(work)
        except UnavailableError as error:
            finish(error)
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
        self._intake.close()
        self._scheduler.close()
        self.pipeline.engine.close()
        if self.pipeline.reranker:
            self.pipeline.reranker.close()

    def _require_proof(self) -> None:
        if self._refusal:
            raise BundleError(str(self._refusal))
        if not self.verdict:
            self._scheduler.call(self._prove).result()

    def _prove(self, engine: Engine) -> None:
        try:
            verdict = check_golden_logits(self.bundle, engine, self._settings.require_same_bits)
            scores = check_golden_scores(
                self.bundle, self.pipeline.reranker, self._settings.require_same_bits
            )
        except BundleError as error:
            # Plans that could not be called may only be loading still, so the next request tries again.
            if not isinstance(error.__context__, EngineError):
                self._refusal = error
            raise
        if scores and scores.warning:
            verdict = replace(verdict, warning=" ".join(filter(None, (verdict.warning, scores.warning))))
        self._description = describe(self.bundle, verdict, scores, self._settings.model_dump())
        if self._on_proved:
            self._on_proved(self.bundle.manifest.bundle_id, verdict, engine)
        self.verdict = verdict

    def _read(
        self,
        requests: Rows,
        jobs: list[Job],
        reading: Reading,
        finish: Callable[[Exception | None], None],
        on_text: OnText | None,
    ) -> Work[None]:
        """Every row's options are checked before any row's passages are read."""
        checked: list[tuple[Request, RowOptions]] = []
        try:
            for row in range(len(requests)):
                with naming_row(row, len(requests)):
                    checked.append((request := requests[row], self.pipeline.options(request)))
                yield
            check_logit_steps([options for _, options in checked], self.bundle.contract.limits)
            for row, (request, options) in enumerate(checked):
                with naming_row(row, len(requests)):
                    jobs.append((yield from self.pipeline.read(request, options)))
                yield
            on_step = on_text and _reporter(jobs[0], on_text)
            self._scheduler.submit(Submission(jobs, finish, on_step, reading.arrived, reading.deadline))
        except Exception as error:
            finish(error)

    def _finish(
        self, done: Future[list[Job]], jobs: list[Job], arrived: float, error: Exception | None
    ) -> None:
        if error:
            done.set_exception(error)
        else:
            for job in jobs:
                job.generation = replace(job.generation, seconds=time.monotonic() - arrived)
            done.set_result(jobs)
        self._in_flight.discard(done)  # only now, since a drain ends once none is left


def _reporter(job: Job, on_text: OnText) -> Callable[[], None]:
    reported = 0

    def report() -> None:
        nonlocal reported
        if piece := job.streamable_text[reported:]:
            on_text(job.generation, reported, piece)
            reported += len(piece)

    return report
