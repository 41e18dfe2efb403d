"""Continuous batching: one thread drives the engine, and rows join and leave between its steps."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

from generator.decoding.job import Job
from generator.engines.interface import USUAL_BATCH_ROWS, Engine
from generator.errors import EngineError, UnavailableError

_T = TypeVar("_T")
_ENCODED_TOKENS_A_TURN = 1024  # bounds how long new rows hold up the running ones

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Capacity:
    max_batch_rows: int = USUAL_BATCH_ROWS
    max_queue_rows: int = 1024
    max_queue_seconds: float = 10.0


@dataclass(eq=False, slots=True)
class Submission:
    """The rows of one request. They succeed or fail together, and `on_done` is called exactly once."""

    jobs: list[Job]
    on_done: Callable[[Exception | None], None]
    on_step: Callable[[], None] | None = None  # after each step that leaves a row unfinished
    arrived: float = field(default_factory=time.monotonic)
    waiting: deque[Job] = field(init=False)
    unfinished: int = field(init=False)
    has_started: bool = False
    is_over: bool = False

    def __post_init__(self) -> None:
        self.waiting = deque(job for job in self.jobs if not job.is_done)
        self.unfinished = len(self.waiting)


class Scheduler:
    def __init__(self, engine: Engine, capacity: Capacity) -> None:
        self._engine = engine
        self._capacity = capacity
        self._changed = threading.Condition()  # guards the four fields below
        self._queue: deque[Submission] = deque()  # those with waiting rows, taking turns
        self._queued_rows = 0
        self._calls: list[tuple[Callable[[Engine], Any], Future[Any]]] = []
        self._closing = False
        self._running: list[tuple[Submission, Job]] = []  # the decode thread's own
        self._thread = threading.Thread(target=self._run, name="decode", daemon=True)
        self._thread.start()

    def check_room(self, rows: int) -> None:
        """Refuse before any work is spent on a request. An empty queue takes a request of any size."""
        queued, most = self._queued_rows, self._capacity.max_queue_rows
        if self._closing:
            raise UnavailableError("The model is shutting down; try again.")
        if queued and queued + rows > most:
            raise UnavailableError(
                f"The server is full: {queued:,} rows wait, this request has {rows:,}, and max_queue_rows is "
                f"{most:,}; try again shortly, or add replicas."
            )

    def check_age(self, arrived: float) -> None:
        if time.monotonic() - arrived > self._capacity.max_queue_seconds:
            raise self._too_old(arrived)

    def submit(self, submission: Submission) -> None:
        if not submission.unfinished:
            self._end(submission, None)
            return
        with self._changed:
            self.check_room(submission.unfinished)
            self._queue.append(submission)
            self._queued_rows += submission.unfinished
            self._changed.notify()

    def call(self, function: Callable[[Engine], _T]) -> Future[_T]:
        """Run `function` on the decode thread before its next step, ahead of the queue."""
        future: Future[_T] = Future()
        with self._changed:
            self._calls.append((function, future))
            self._changed.notify()
        return future

    def close(self) -> None:
        """Finish all that was submitted, then stop."""
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._thread.join()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._running or self._queue or self._calls or self._closing)
                if not (self._running or self._queue or self._calls):
                    return
                calls, self._calls = self._calls, []
                expired, admitted = self._expire(), self._admit()
            for function, future in calls:
                try:
                    future.set_result(function(self._engine))
                except Exception as error:
                    future.set_exception(error)
            for submission in expired:
                self._end(submission, self._too_old(submission.arrived))
            self._running += admitted
            self._guarded(self._encode, admitted)
            self._guarded(self._step, self._running)
            del admitted, expired, calls  # an idle thread holds no request

    def _expire(self) -> list[Submission]:
        """Shed what has waited too long: its client has probably left, and Triton does not say so."""
        oldest = time.monotonic() - self._capacity.max_queue_seconds
        expired = [s for s in self._queue if not s.has_started and s.arrived < oldest]
        for submission in expired:
            self._dequeue(submission)
        return expired

    def _admit(self) -> list[tuple[Submission, Job]]:
        """One row from each request in turn, so that a request of many rows does not hold up the others."""
        most = self._capacity.max_batch_rows
        free = most - len(self._running)
        free_for_heavy = most - most // 4 - sum(not job.is_light for _, job in self._running)
        admitted: list[tuple[Submission, Job]] = []
        passed_over: list[Submission] = []
        tokens = 0
        while self._queue and len(admitted) < free and tokens < _ENCODED_TOKENS_A_TURN:
            submission = self._queue.popleft()
            if not submission.waiting[0].is_light and free_for_heavy <= 0:
                passed_over.append(submission)
                continue
            job = submission.waiting.popleft()
            submission.has_started = True
            admitted.append((submission, job))
            self._queued_rows -= 1
            tokens += len(job.input_ids)
            free_for_heavy -= not job.is_light
            if submission.waiting:
                self._queue.append(submission)
        self._queue.extendleft(reversed(passed_over))
        return admitted

    def _dequeue(self, submission: Submission) -> None:
        if submission.waiting:
            self._queue.remove(submission)
            self._queued_rows -= len(submission.waiting)
            submission.waiting.clear()

    def _guarded(
        self, work: Callable[[list[tuple[Submission, Job]]], None], rows: list[tuple[Submission, Job]]
    ) -> None:
        """An exception fails the rows at hand, and never the thread."""
        try:
            if rows:
                work(rows)
        except Exception as error:
            for submission, _ in rows:
                self._end(submission, error)
        self._running = [(s, job) for s, job in self._running if not s.is_over and not job.is_done]

    def _encode(self, rows: list[tuple[Submission, Job]]) -> None:
        results = self._engine.encode([job.input_ids for _, job in rows])
        for (submission, job), result in zip(rows, results, strict=True):
            if isinstance(result, EngineError):
                self._fail(submission, job, result)
            elif not submission.is_over:
                job.encoded = result

    def _step(self, rows: list[tuple[Submission, Job]]) -> None:
        results = self._engine.step([job.next_step() for _, job in rows])
        for (submission, job), result in zip(rows, results, strict=True):
            if submission.is_over:
                continue
            try:
                if isinstance(result, EngineError):
                    raise result
                job.advance(result)
                if not job.is_done:
                    if submission.on_step:
                        submission.on_step()
                    continue
            except Exception as error:
                self._fail(submission, job, error)
                continue
            submission.unfinished -= 1
            if not submission.unfinished:
                self._end(submission, None)

    def _fail(self, submission: Submission, job: Job, error: Exception) -> None:
        if isinstance(error, EngineError) and len(submission.jobs) > 1:
            error = type(error)(f"Row {submission.jobs.index(job)}: {error}")
        self._end(submission, error)

    def _end(self, submission: Submission, error: Exception | None) -> None:
        if submission.is_over:
            return
        submission.is_over = True
        with self._changed:
            self._dequeue(submission)
        for job in submission.jobs:
            job.release()
        try:
            submission.on_done(error)
        except Exception:
            _log.exception("A reply could not be sent")

    def _too_old(self, arrived: float) -> UnavailableError:
        return UnavailableError(
            f"The server is overloaded: this request waited {time.monotonic() - arrived:.1f} s, and "
            f"max_queue_seconds is {self._capacity.max_queue_seconds:g}; try again shortly, or add replicas."
        )
