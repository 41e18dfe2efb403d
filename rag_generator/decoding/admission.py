"""Who waits, who joins the batch next, and who is turned away. The scheduler's lock guards all of it."""

import math
import sys
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from rag_generator.decoding.job import Job
from rag_generator.engines.interface import USUAL_BATCH_ROWS
from rag_generator.errors import UnavailableError

_MOST_RERANKING = 4  # rows at a time; the others wait in the queue, where they can be shed
_LARGE_BEAMS = 8  # a request with more beams than this, over all its rows, is held to half the time
_SHARE_TO_WAIT = 0.25  # of its timeout, that a new request may expect to wait while others miss theirs
_REFUSAL_SECONDS = 0.1  # without this pause, clients that ask again at once would keep the cores busy
_MARGIN = 1.25  # on the time that a row is expected to take, since some answers are longer than most


@dataclass(frozen=True, slots=True)
class SchedulingPolicy:
    max_batch_rows: int = USUAL_BATCH_ROWS
    max_queue_rows: int = 1024
    max_queue_seconds: float = 10.0
    # Bounds how long new prompts hold up the running rows, and how many rows' keys are in memory at once.
    prompt_tokens_a_turn: int = 1024

    def patient(self) -> "SchedulingPolicy":
        """For callers in this process, who have no other replica to try: rows wait, and none is refused."""
        return replace(self, max_queue_rows=sys.maxsize, max_queue_seconds=math.inf)


@dataclass(eq=False, slots=True)
class Submission:
    """The rows of one request. They succeed or fail together, and `on_done` is called exactly once."""

    jobs: list[Job]
    on_done: Callable[[Exception | None], None]
    on_step: Callable[[], None] | None = None  # after each step that leaves a row unfinished
    arrived: float = field(default_factory=lambda: time.monotonic())
    deadline: float = math.inf  # when its client stops waiting
    waiting: deque[Job] = field(init=False)
    unfinished: int = field(init=False)
    is_large: bool = field(init=False)
    has_started: bool = False
    is_over: bool = False

    def __post_init__(self) -> None:
        self.waiting = deque(job for job in self.jobs if not job.is_done)
        self.unfinished = len(self.waiting)
        self.is_large = sum(job.options.beam_width for job in self.waiting) > _LARGE_BEAMS


Row = tuple[Submission, Job]


class Mean:
    """Of recent measurements, each weighted by its size. 0 until there is one."""

    def __init__(self) -> None:
        self.value = self._total = self._count = 0.0

    def add(self, total: float, count: float) -> None:
        self._total, self._count = 0.9 * self._total + total, 0.9 * self._count + count
        self.value = self._total / self._count


class Pace:
    """What work has cost lately. It decides only who is answered, and never what the answer is."""

    def __init__(self) -> None:
        self.pair_token, self.prompt_token, self.step = Mean(), Mean(), Mean()  # seconds
        self.prompt_tokens, self.steps = Mean(), Mean()  # a row

    def seconds_left(self, job: Job) -> float:
        taken = job.attempt.steps if job.is_decoding else 0
        seconds = max(min(self.steps.value, job.options.max_tokens) - taken, 1) * self.step.value
        if not job.is_decoding:
            seconds += job.unscored_tokens * self.pair_token.value
            seconds += (_prompt_tokens(job) or self.prompt_tokens.value) * self.prompt_token.value
        return seconds


class Queue:
    def __init__(self, policy: SchedulingPolicy) -> None:
        self.pace = Pace()
        self._policy = policy
        self._waiting: deque[Submission] = deque()  # those with waiting rows, taking turns
        self._rows = 0
        self._turned_away: list[Submission] = []  # without rows, until their refusal is due
        self._missed_at, self._missed_timeout = -math.inf, 0.0  # of the last that had no time to start

    def __bool__(self) -> bool:
        return bool(self._waiting or self._turned_away)

    def check_room(self, rows: int) -> None:
        """An empty queue takes a request of any size."""
        if self._rows and self._rows + rows > (most := self._policy.max_queue_rows):
            raise UnavailableError(
                f"The server is full: {self._rows:,} rows wait, this request has {rows:,}, and "
                f"max_queue_rows is {most:,}; try again shortly, or add replicas."
            )

    def check_wait(self) -> None:
        """Refuse, before it is read, a request that would only be shed after its wait."""
        most = self._policy.max_queue_seconds
        is_lasting = self._waiting and time.monotonic() - self._waiting[0].arrived > most / 10  # no burst
        if is_lasting and (wait := self._expected_wait()) > most:
            raise UnavailableError(
                f"The server is overloaded: this request would wait {wait:.1f} s, and max_queue_seconds "
                f"is {most:g}; try again shortly, or add replicas."
            )

    def turns_away(self, timeout: float, on_refusal: Callable[[Exception | None], None]) -> bool:
        """Keeps the queue short once timeouts are being missed. `shed` then gives the refusal.

        In a long queue, every request would start at its last moment, with no time for a long answer.
        """
        now = time.monotonic()
        # A client with a much shorter timeout misses it in any queue, which says nothing of this one's.
        is_at_risk = now - self._missed_at < timeout < 2 * self._missed_timeout
        if not is_at_risk or self._expected_wait() <= _SHARE_TO_WAIT * timeout:
            return False
        self._missed_at = now
        due = now + min(_REFUSAL_SECONDS, timeout / 2)
        self._turned_away.append(Submission([], on_refusal, deadline=due))
        return True

    def add(self, submission: Submission) -> None:
        self.check_room(submission.unfinished)
        self._waiting.append(submission)
        self._rows += submission.unfinished

    def remove(self, submission: Submission) -> None:
        if submission.waiting:
            self._waiting.remove(submission)
            self._rows -= len(submission.waiting)
            submission.waiting.clear()

    def shed(self, running: list[Row]) -> list[tuple[Submission, UnavailableError]]:
        """Take out those whose client will not be there for the answer. Triton does not say who has left."""
        now, shed = time.monotonic(), []
        for one in dict.fromkeys([*self._waiting, *(submission for submission, _ in running)]):
            if now > one.deadline or (not one.has_started and self._is_hopeless(one, now)):
                shed.append((one, out_of_time()))
                if not one.has_started:
                    self._missed_at, self._missed_timeout = now, one.deadline - one.arrived
            elif not one.has_started and now - one.arrived > self._policy.max_queue_seconds:
                shed.append((one, waited_too_long(now - one.arrived, self._policy)))
        for one, _ in shed:
            self.remove(one)
        for one in list(self._turned_away):
            if now > one.deadline or not (running or self._waiting):
                self._turned_away.remove(one)
                shed.append((one, out_of_time()))
        return shed

    def admit(self, running: list[Row], with_large: bool) -> list[Row]:
        """One row from each request in turn, so that a request of many rows does not hold up the others."""
        most, now = self._policy.max_batch_rows, time.monotonic()
        rows, tokens_left = list(running), self._policy.prompt_tokens_a_turn
        heavy = sum(_is_heavy(*row) for row in rows)
        reranking = [submission.is_large for submission, job in rows if job.unscored]
        backlog = sum(self.pace.seconds_left(job) for _, job in rows) if self._waiting else 0.0
        deadline = min((submission.deadline for submission, _ in rows), default=math.inf)
        passed_over: list[Submission] = []
        while self._waiting and len(rows) < most and tokens_left > 0 and len(reranking) < _MOST_RERANKING:
            submission = self._waiting.popleft()
            job = submission.waiting[0]
            seconds = self.pace.seconds_left(job)
            # Rows share the engine, so one more must leave time for itself and for those that are running.
            is_late = now + _MARGIN * (backlog + seconds) > min(deadline, submission.deadline)
            is_crowded = _is_heavy(submission, job) and heavy >= most - most // 4
            gives_way = submission.is_large and (not with_large or 2 * sum(reranking) >= _MOST_RERANKING)
            if rows and (is_late or is_crowded or gives_way):
                passed_over.append(submission)
                continue
            rows.append((submission, submission.waiting.popleft()))
            submission.has_started = True
            self._rows -= 1
            tokens_left, backlog = tokens_left - _prompt_tokens(job), backlog + seconds
            heavy += _is_heavy(submission, job)
            reranking += [submission.is_large] if job.unscored else []
            deadline = min(deadline, submission.deadline)
            if submission.waiting:
                self._waiting.append(submission)
        self._waiting.extendleft(reversed(passed_over))
        return rows[len(running) :]

    def _expected_wait(self) -> float:
        if not self._waiting:
            return 0.0
        first, last = (self.pace.seconds_left(self._waiting[at].waiting[0]) for at in (0, -1))
        return len(self._waiting) * min(first, last)

    def _is_hopeless(self, submission: Submission, now: float) -> bool:
        # One that has hardly waited is always tried, or a pace measured in a bad moment would never mend.
        left = submission.deadline - now
        has_waited = now - submission.arrived > left / 3
        return has_waited and left < _MARGIN * self.pace.seconds_left(submission.waiting[0])


def _prompt_tokens(job: Job) -> int:
    """0 until the reranker has chosen them."""
    return len(job.attempt.input_ids) if job.needs_encoding else 0


def _is_heavy(submission: Submission, job: Job) -> bool:
    return submission.is_large or not job.is_light


def out_of_time() -> UnavailableError:
    return UnavailableError(
        "The server cannot answer within this request's timeout; try again with more, or add replicas."
    )


def waited_too_long(seconds: float, policy: SchedulingPolicy) -> UnavailableError:
    return UnavailableError(
        f"The server is overloaded: this request waited {seconds:.1f} s, and max_queue_seconds is "
        f"{policy.max_queue_seconds:g}; try again shortly, or add replicas."
    )
