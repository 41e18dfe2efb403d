import contextlib
import gc
import math
import queue
import threading
import time
import weakref

import numpy as np
import pytest

from rag_generator.decoding.admission import Capacity, Queue, Submission
from rag_generator.decoding.scheduler import Scheduler
from rag_generator.errors import EngineError, NonFiniteLogitsError, UnavailableError
from rag_generator.request import Request
from tests.support.scripted import job_of, prompt_ids, scripted_pipeline


class Rig:
    """A scheduler whose requests are named, and which can be held between steps."""

    def __init__(self, **capacity):
        self.pipeline = scripted_pipeline("word " * 200)
        self.engine = self.pipeline.engine
        self.scheduler = Scheduler(self.engine, Capacity(**capacity))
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
    yield lambda **capacity: rigs.append(Rig(**capacity)) or rigs[-1]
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
    rig.submit("late", 5, deadline=time.monotonic() - 1)
    assert "timeout" in str(rig.outcomes(1)["late"])
    assert not rig.engine.batch_sizes


@pytest.mark.parametrize(
    ("missed", "timeout", "is_refused"),
    [(None, 200, False), (200, 200, True), (1, 200, False), (400, 400, False), (200, math.inf, False)],
)
def test_the_queue_is_kept_short_only_once_such_timeouts_are_missed(rig, missed, timeout, is_refused):
    pipeline, request, waiting = rig().pipeline, Request("Why?"), Queue(Capacity(max_queue_seconds=1000))
    waiting.pace.step.add(30, 1)  # seconds a row

    def add(**fields):
        waiting.add(Submission([job_of(pipeline, request)], print, **fields))

    for _ in range(3):
        add()
    if missed:
        add(arrived=time.monotonic() - 1 - missed, deadline=time.monotonic() - 1)
        assert len(waiting.shed([])) == 1
    assert waiting.turns_away(timeout, repr) == is_refused
    assert not waiting.shed([])  # its refusal is not due yet
    time.sleep(0.11)
    refusals = [(submission.on_done, "timeout" in str(error)) for submission, error in waiting.shed([])]
    assert refusals == [(repr, True)] * is_refused


def test_a_running_request_is_dropped_when_its_deadline_passes(rig):
    rig = rig()
    request = Request("long", max_tokens=100)
    job = job_of(rig.pipeline, request)
    submission = Submission([job], rig.ended.put, lambda: setattr(submission, "deadline", 0))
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
