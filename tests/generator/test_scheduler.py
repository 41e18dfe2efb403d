"""Who runs when. Time passes only where a test, or its engine, moves the clock."""

import contextlib
import functools
import gc
import math
import queue
import threading
import weakref

import numpy as np
import pytest

from rag_generator.decoding import admission, scheduler
from rag_generator.decoding.admission import Queue, SchedulingPolicy, Submission
from rag_generator.decoding.scheduler import Scheduler
from rag_generator.errors import EngineError, NonFiniteLogitsError, UnavailableError
from rag_generator.request import Request
from tests.support.scripted import job_of, prompt_ids, scripted_pipeline


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now

    def charge(self, part, method, seconds):
        """Each item of a call to `method` takes `seconds`."""
        real = getattr(part, method)

        def charged(items):
            self.now += seconds * len(items)
            return real(items)

        setattr(part, method, charged)


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = Clock()
    for module in (admission, scheduler):
        monkeypatch.setattr(module, "time", clock)
    return clock


class Rig:
    """A scheduler whose requests are named, and which can be held between steps."""

    def __init__(self, scores=None, **policy):
        self.pipeline = scripted_pipeline("word " * 200, scores=scores)
        self.engine = self.pipeline.engine
        self.scheduler = Scheduler(self.engine, SchedulingPolicy(**policy), self.pipeline.reranker)
        self.ended = queue.Queue()

    def submit(self, name, max_tokens, rows=1, on_step=None, **fields):
        request = Request(name, max_tokens=max_tokens)
        jobs = [job_of(self.pipeline, request) for _ in range(rows)]
        self.scheduler.submit(
            Submission(jobs, lambda error: self.ended.put((name, error)), on_step, **fields)
        )
        return jobs

    @contextlib.contextmanager
    def held(self):
        reached, release = threading.Event(), threading.Event()
        self.scheduler.call(lambda _: (reached.set(), release.wait()))
        reached.wait()
        try:
            yield
        finally:
            release.set()

    def outcomes(self, count):
        return dict(self.ended.get(timeout=60) for _ in range(count))


@pytest.fixture
def rig():
    rigs = []
    yield lambda **policy: rigs.append(Rig(**policy)) or rigs[-1]
    for made in rigs:
        made.scheduler.close()


def test_a_request_joins_a_running_batch_and_leaves_it_first(rig):
    rig, late = rig(), ["short"]
    rig.submit("long", 50, on_step=lambda: late and rig.submit(late.pop(), 2))
    assert list(rig.outcomes(2)) == ["short", "long"]
    assert 2 in rig.engine.batch_sizes


@pytest.mark.parametrize("crowd", [{"max_tokens": 100, "rows": 8}, {"max_tokens": 5, "rows": 64}])
def test_a_short_request_is_not_starved(rig, crowd):
    rig = rig(max_batch_rows=4)
    with rig.held():
        rig.submit("crowd", **crowd)
        rig.submit("short", 3)
    assert list(rig.outcomes(2)) == ["short", "crowd"]
    assert max(rig.engine.batch_sizes) <= 4


@pytest.mark.parametrize(("tokens", "batch_sizes"), [(1, [1] * 4), (1024, [4])])
def test_a_turn_takes_new_prompts_up_to_its_tokens(rig, tokens, batch_sizes):
    rig = rig(prompt_tokens_a_turn=tokens)
    with rig.held():
        for name in "abcd":
            rig.submit(name, 1)
    assert not any(rig.outcomes(4).values())
    assert rig.engine.batch_sizes[: len(batch_sizes)] == batch_sizes


def seconds_beside(rig, clock, rows, others, times=1):
    """What requests of `rows` take beside `others`. Each client sends its next as soon as it is answered."""
    rig = rig(scores={"mill": 5.0}, prompt_tokens_a_turn=60)
    clock.charge(rig.pipeline.reranker, "score", 0.01)
    clock.charge(rig.engine, "encode", 0.05)
    clock.charge(rig.engine, "step", 0.002)
    request = Request("Where?", tuple(f"The mill has {n} wheels. " * 20 for n in range(6)), max_tokens=4)
    ended = []

    def send(count, on_done):
        rig.scheduler.submit(Submission([job_of(rig.pipeline, request) for _ in range(count)], on_done))

    def again(count, _error=None):
        if len(ended) <= times + 1:
            send(count, functools.partial(again, count))

    def measure(error=None):
        ended.append((error, clock.now))
        if len(ended) <= times + 1:
            send(rows, measure)
        else:
            rig.ended.put(None)

    with rig.held():
        for count in others:
            again(count)
        ended.append((None, 0))
        send(1, measure)  # by its end the others are in their stride
    rig.ended.get(timeout=120)
    rig.scheduler.close()
    assert not any(error for error, _ in ended)
    return (ended[-1][1] - ended[1][1]) / times


def test_a_ninth_row_costs_about_what_the_eighth_did(rig, clock):
    eight, nine, sixteen = (seconds_beside(rig, clock, rows, [1] * 12) for rows in (8, 9, 16))
    assert nine < 1.3 * eight
    assert sixteen < 2.3 * eight


def test_large_requests_leave_a_lone_question_half_the_time(rig, clock):
    assert seconds_beside(rig, clock, 1, [32] * 2, times=20) < 2.2 * seconds_beside(rig, clock, 1, [])


def test_a_full_queue_refuses_and_then_recovers(rig):
    rig = rig(max_queue_rows=3)
    with rig.held():
        rig.submit("first", 1, rows=3)
        with pytest.raises(UnavailableError, match="max_queue_rows is 3"):
            rig.submit("second", 1)
    assert rig.outcomes(1) == {"first": None}
    rig.submit("larger than the queue", 1, rows=5)
    assert rig.outcomes(1) == {"larger than the queue": None}


def test_a_request_past_the_queue_age_is_shed(rig):
    rig = rig(max_queue_seconds=30)
    rig.submit("stale", 1, arrived=-1e6)
    rig.submit("fresh", 1)
    outcomes = rig.outcomes(2)
    assert "max_queue_seconds is 30" in str(outcomes["stale"])
    assert outcomes["fresh"] is None


def test_a_request_past_its_deadline_costs_no_step(rig):
    rig = rig()
    rig.submit("late", 5, deadline=-1)
    assert "timeout" in str(rig.outcomes(1)["late"])
    assert not rig.engine.batch_sizes


@pytest.mark.parametrize(
    ("missed", "timeout", "is_refused"),
    [(None, 200, False), (200, 200, True), (1, 200, False), (400, 400, False), (200, math.inf, False)],
)
def test_the_queue_is_kept_short_only_once_such_timeouts_are_missed(rig, clock, missed, timeout, is_refused):
    pipeline, request, waiting = (
        rig().pipeline,
        Request("Why?"),
        Queue(SchedulingPolicy(max_queue_seconds=1000)),
    )
    waiting.pace.step.add(30, 1)  # seconds a row

    def add(**fields):
        waiting.add(Submission([job_of(pipeline, request)], print, **fields))

    for _ in range(3):
        add()
    if missed:
        add(arrived=-1 - missed, deadline=-1)
        assert len(waiting.shed([])) == 1
    assert waiting.turns_away(timeout, repr) == is_refused
    assert not waiting.shed([])  # its refusal is not due yet
    clock.now += 0.11
    refusals = [(submission.on_done, "timeout" in str(error)) for submission, error in waiting.shed([])]
    assert refusals == [(repr, True)] * is_refused


def test_a_running_request_is_dropped_when_its_deadline_passes(rig):
    rig = rig()
    request = Request("long", max_tokens=100)
    job = job_of(rig.pipeline, request)
    submission = Submission([job], rig.ended.put, lambda: setattr(submission, "deadline", -1))
    rig.scheduler.submit(submission)
    assert isinstance(rig.ended.get(timeout=60), UnavailableError)
    assert job.attempt.steps == 1


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_non_finite_logit_fails_only_its_own_request(rig, value):
    rig = rig()
    decode, poisoned = rig.engine.decode, prompt_ids(rig.pipeline, Request("bad"))

    def poison(step):
        decoded = decode(step)
        if np.array_equal(step.encoded, poisoned):
            decoded.logits[0, 77] = value
        return decoded

    rig.engine.decode = poison
    with rig.held():
        rig.submit("bad", 4, rows=2)
        rig.submit("good", 4)
    outcomes = rig.outcomes(2)
    assert isinstance(outcomes["bad"], NonFiniteLogitsError)
    assert str(outcomes["bad"]).startswith("Row 0: ")
    assert outcomes["good"] is None


@pytest.mark.parametrize("method", ["encode", "step"])
@pytest.mark.parametrize("fault", [lambda rows: 1 / 0, lambda rows: [EngineError("lost")] * len(rows)])
def test_an_exception_fails_its_requests_and_not_the_thread(rig, method, fault):
    rig = rig()
    setattr(rig.engine, method, fault)
    rig.submit("unlucky", 2)
    assert isinstance(rig.outcomes(1)["unlucky"], ZeroDivisionError | EngineError)
    delattr(rig.engine, method)
    rig.submit("next", 2)
    assert rig.outcomes(1) == {"next": None}


def test_a_finished_request_is_let_go(rig):
    rig = rig()
    job = weakref.ref(rig.submit("done", 2)[0])
    rig.outcomes(1)
    with rig.held():
        gc.collect()
        assert job() is None
