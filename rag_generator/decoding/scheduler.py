"""Continuous batching: one thread drives the engines, and rows join and leave between its turns."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from itertools import groupby
from typing import Any, TypeVar

from rag_generator.decoding.admission import Queue, Row, SchedulingPolicy, Submission
from rag_generator.decoding.guessing import CHEAP_ROWS
from rag_generator.decoding.job import Job
from rag_generator.engines.interface import Engine, Pair, Reranker
from rag_generator.errors import EngineError, UnavailableError

_T = TypeVar("_T")
_PAIR_TOKENS_A_TURN = 2048  # bounds how long the reranker holds up the rows that are decoding

_log = logging.getLogger(__name__)


class Scheduler:
    def __init__(self, engine: Engine, policy: SchedulingPolicy, reranker: Reranker | None = None) -> None:
        self._engine, self._reranker = engine, reranker
        self._changed = threading.Condition()  # guards the three fields below
        self._queue = Queue(policy)
        self._calls: list[tuple[Callable[[Engine], Any], Future[Any]]] = []
        self._closing = False
        self._running: list[Row] = []  # the decode thread's own, as are the two below
        self._pace = self._queue.pace
        self._owed = 0.0  # seconds that large requests have had more than small ones, which then catch up
        self._thread = threading.Thread(target=self._run, name="decode", daemon=True)
        self._thread.start()

    def check_room(self, rows: int) -> None:
        """Refuse before any work is spent on a request."""
        with self._changed:
            self._check_open()
            self._queue.check_room(rows)
            self._queue.check_wait()

    def turns_away(self, timeout: float, on_refusal: Callable[[Exception | None], None]) -> bool:
        """If so, `on_refusal` is called shortly, on the decode thread."""
        with self._changed:
            return self._queue.turns_away(timeout, on_refusal)

    def submit(self, submission: Submission) -> None:
        if not submission.unfinished:
            self._end(submission, None)
            return
        with self._changed:
            self._check_open()
            self._queue.add(submission)
            self._changed.notify()

    def call(self, function: Callable[[Engine], _T]) -> Future[_T]:
        """Run `function` on the decode thread before its next step, ahead of the queue."""
        future: Future[_T] = Future()
        with self._changed:
            self._check_open()
            self._calls.append((function, future))
            self._changed.notify()
        return future

    def stop(self) -> None:
        """The thread ends once it has finished all that was submitted."""
        with self._changed:
            self._closing = True
            self._changed.notify()

    def close(self) -> None:
        self.stop()
        self._thread.join()

    def _check_open(self) -> None:
        if self._closing:
            raise UnavailableError("The model is shutting down; try again.")

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._running or self._queue or self._calls or self._closing)
                if not (self._running or self._queue or self._calls):
                    return
            self._turn()

    def _turn(self) -> None:
        """Large requests take their turn like any other, but never more than half the time that both want."""
        with self._changed:
            calls, self._calls = self._calls, []
            shed = self._queue.shed(self._running)
        for function, future in calls:
            try:
                future.set_result(function(self._engine))
            except Exception as error:
                future.set_exception(error)
        for submission, refusal in shed:
            self._end(submission, refusal)
        self._let_go()
        with self._changed:
            if self._owed > 0 and self._running:
                self._running += self._queue.admit(self._running, with_large=False)
            with_large = self._owed <= 0 or all(submission.is_large for submission, _ in self._running)
            if with_large:
                self._owed = 0.0
                self._running += self._queue.admit(self._running, with_large=True)
        rows = [row for row in self._running if with_large or not row[0].is_large]
        self._guarded(self._rerank, [row for row in rows if row[1].unscored])
        self._guarded(self._encode, [row for row in rows if row[1].needs_encoding])
        self._guarded(self._step, [row for row in rows if row[1].is_decoding])
        self._let_go()

    def _let_go(self) -> None:
        self._running = [(s, job) for s, job in self._running if not s.is_over and not job.is_done]

    def _guarded(self, work: Callable[[list[Row]], None], rows: list[Row]) -> None:
        """An exception fails the rows at hand, and never the thread."""
        if not (rows := [(s, job) for s, job in rows if not s.is_over and not job.is_done]):
            return
        started = time.monotonic()
        try:
            work(rows)
        except Exception as error:
            for submission, _ in rows:
                self._end(submission, error)
        large = sum(submission.is_large for submission, _ in rows)
        self._owed += (time.monotonic() - started) * (large - (len(rows) - large)) / len(rows)

    def _rerank(self, rows: list[Row]) -> None:
        """Those with the least left go first, so that many long passages hold up nobody with a few."""
        assert self._reranker
        taken: list[tuple[Row, Pair]] = []
        tokens, started = 0, time.monotonic()
        for row in sorted(rows, key=lambda row: row[1].unscored_tokens):
            for pair in row[1].unscored:
                if tokens < _PAIR_TOKENS_A_TURN:
                    taken.append((row, pair))
                    tokens += len(pair.token_ids)
        for (submission, job), own in groupby(taken, key=lambda item: item[0]):
            try:
                job.take_scores(self._reranker.score([pair for _, pair in own]))
                job.proceed()
            except Exception as error:
                self._fail(submission, job, error)
            else:
                self._count(submission, job)
        self._pace.pair_token.add(time.monotonic() - started, tokens)

    def _encode(self, rows: list[Row]) -> None:
        prompts, started = [job.attempt.input_ids for _, job in rows], time.monotonic()
        results = self._engine.encode(prompts)
        self._pace.prompt_token.add(time.monotonic() - started, tokens := sum(map(len, prompts)))
        self._pace.prompt_tokens.add(tokens, len(rows))
        for (submission, job), result in zip(rows, results, strict=True):
            if isinstance(result, EngineError):
                self._fail(submission, job, result)
            elif not submission.is_over:
                job.attempt.encoded = result

    def _step(self, rows: list[Row]) -> None:
        started, advanced = time.monotonic(), 0
        spare = CHEAP_ROWS - sum(job.attempt.beams for _, job in rows)
        steps = [job.attempt.next_step(spare // len(rows)) for _, job in rows]
        for (submission, job), step, result in zip(rows, steps, self._engine.step(steps), strict=True):
            if submission.is_over:
                continue
            try:
                if isinstance(result, EngineError):
                    raise result
                for decoded in job.attempt.confirmed(step, result):
                    job.attempt.advance(decoded)
                    advanced += 1
                    if not job.attempt.is_done and submission.on_step:
                        submission.on_step()
                job.proceed()
            except Exception as error:
                self._fail(submission, job, error)
            else:
                self._count(submission, job)
        self._pace.step.add(time.monotonic() - started, max(advanced, len(rows)))

    def _count(self, submission: Submission, job: Job) -> None:
        if job.is_done:
            self._pace.steps.add(job.steps, 1)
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
            self._queue.remove(submission)
        for job in submission.jobs:
            job.release()
        try:
            submission.on_done(error)
        except Exception:
            _log.exception("A reply could not be sent")
