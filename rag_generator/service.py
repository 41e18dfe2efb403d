"""The one way in. A server, a `Reader` and a build all call this, so their answers cannot differ."""

import math
import queue
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Protocol

from rag_generator.answering.answer import answer_of
from rag_generator.answering.stream import AnswerStream, last_piece
from rag_generator.bundle.contract import BundleContract
from rag_generator.bundle.pair_tokenizer import PairTokenizer
from rag_generator.bundle.tokenizer import Tokenizer
from rag_generator.decoding.admission import SchedulingPolicy, Submission
from rag_generator.decoding.generation import Generation
from rag_generator.decoding.job import Job
from rag_generator.decoding.options import RowOptions, check_logit_steps
from rag_generator.decoding.scheduler import Scheduler
from rag_generator.decoding.setup import Setup
from rag_generator.engines.interface import Engine, Reranker
from rag_generator.errors import UnavailableError
from rag_generator.limits import RowSize, check_sizes, naming_row
from rag_generator.planning import Planner, Retriever
from rag_generator.reading.work import Work, finished
from rag_generator.request import Answer, Request
from rag_generator.serving.intake import Intake, Reading

_BULKY_BYTES, _BULKY_ROWS = 64 * 1024, 16  # a request with more than this is read on a side thread
_BULKY_REQUESTS = 4  # the text waiting for that thread may be this many times limits.max_request_bytes
_ROWS_AHEAD, _BYTES_AHEAD = 16, 256 * 1024  # what one `run` has in the queue: enough to fill batches
_IN_PROCESS = SchedulingPolicy().patient()

# (the unfinished generation, where the piece starts in the first try, the piece), on the decode thread
OnText = Callable[[Generation, int, str], None]


class Rows(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, row: int, /) -> Request: ...


class Service:
    """Any number of threads may call it at once, and their rows share batches. It closes no engine."""

    def __init__(
        self,
        engine: Engine,
        tokenizer: Tokenizer,
        contract: BundleContract,
        bundle_id: str = "",
        reranking: tuple[Reranker, PairTokenizer] | None = None,
        policy: SchedulingPolicy = _IN_PROCESS,
        index: Retriever | None = None,
    ) -> None:
        if bool(contract.reading.reranker) != bool(reranking):
            raise ValueError("a service takes a reranker exactly when its contract names one")
        self.engine, self.tokenizer, self.contract = engine, tokenizer, contract
        self.reranker = reranking[0] if reranking else None
        pair_tokenizer = reranking[1] if reranking else None
        self.planner = Planner(Setup(engine.shape, tokenizer, contract, bundle_id), pair_tokenizer, index)
        self._in_flight: set[Future[list[Job]]] = set()
        self._scheduler = Scheduler(engine, policy, self.reranker)
        most_bytes = _BULKY_REQUESTS * contract.limits.max_request_bytes
        self._intake = Intake(policy, most_bytes if policy.max_queue_seconds < math.inf else math.inf)
        for worker in (self._intake, self._scheduler):  # their threads would keep the engines for ever
            weakref.finalize(self, worker.stop).atexit = False

    @property
    def in_flight(self) -> int:
        return len(self._in_flight)

    def check(self, request: Request) -> None:
        """Raises what `submit` would for this row's own sake, without reading its passages."""
        check_sizes([RowSize.of(request)], self.contract.limits)
        self.planner.check(request)

    def run(self, requests: Iterable[Request]) -> Iterator[Job]:
        """Finished jobs, in order, for any number of rows."""
        pending: deque[tuple[int, Future[list[Job]]]] = deque()
        for request in requests:
            size = RowSize.of(request)
            pending.append((size.text_bytes, self.submit([request], [size])))
            while len(pending) >= _ROWS_AHEAD or sum(held for held, _ in pending) > _BYTES_AHEAD:
                yield from pending.popleft()[1].result()
        for _, done in pending:
            yield from done.result()

    def answer(self, requests: Iterable[Request]) -> Iterator[Answer]:
        return (answer_of(job.generation) for job in self.run(requests))

    def stream(self, request: Request) -> Iterator[str | Answer]:
        """The answer's text in pieces, and last the Answer."""
        news: queue.SimpleQueue[tuple[Generation, str] | None] = queue.SimpleQueue()
        done = self.submit([request], None, lambda generation, _, text: news.put((generation, text)))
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
        """Returns at once. The rows succeed or fail together.

        With `sizes`, a row of `requests` is first touched when its turn comes. A refusal is raised here or by
        the future, whose callbacks may run on the decode thread. Work that cannot end within `timeout`
        seconds is dropped.
        """
        arrived = time.monotonic()
        sizes = sizes or [RowSize.of(requests[row]) for row in range(len(requests))]
        size = check_sizes(sizes, self.contract.limits)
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

    def close(self) -> None:
        """Finishes all that was submitted."""
        self._intake.close()
        self._scheduler.close()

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
                    checked.append((request := requests[row], self.planner.options(request)))
                yield
            check_logit_steps([options for _, options in checked], self.contract.limits)
            for row, (request, options) in enumerate(checked):
                with naming_row(row, len(requests)):
                    jobs.append((yield from self.planner.job(request, options)))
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
                job.end(time.monotonic() - arrived)
            done.set_result(jobs)
        self._in_flight.discard(done)  # only now, since a drain ends once none is left


def _reporter(job: Job, on_text: OnText) -> Callable[[], None]:
    reported = 0

    def report() -> None:
        nonlocal reported
        if piece := job.attempt.streamable_text[reported:]:
            on_text(job.generation, reported, piece)
            reported += len(piece)

    return report
