"""Large requests take turns at being read, and are refused on time."""

import math
import queue
import threading
import time

import pytest

from rag_generator.decoding.admission import SchedulingPolicy
from rag_generator.errors import UnavailableError
from rag_generator.serving.intake import Intake, Reading


@pytest.fixture
def busy():
    """An intake in the middle of a request of 1,000 bytes, which goes on until the test ends."""
    intake, started, over = (
        Intake(SchedulingPolicy(max_queue_seconds=30), 5000),
        threading.Event(),
        threading.Event(),
    )

    def endless():
        while not over.wait(0.001):
            yield started.set()

    intake.add(Reading(1000, lambda error: None, math.inf, time.monotonic()), endless())
    started.wait()
    yield intake
    over.set()
    intake.close()


def outcome(intake, size, waited=0.0, deadline=math.inf):
    outcomes = queue.Queue()

    def work():
        yield outcomes.put("read")

    intake.add(Reading(size, outcomes.put, deadline, time.monotonic() - waited), work())
    return str(outcomes.get(timeout=20))


def test_a_smaller_request_is_read_in_the_middle_of_a_larger_one(busy):
    assert outcome(busy, 999) == "read"


def test_a_waiting_request_is_refused_without_waiting_for_its_turn(busy):
    assert "max_queue_seconds is 30" in outcome(busy, 2000, waited=29.9)
    assert "timeout" in outcome(busy, 2000, deadline=time.monotonic() + 0.05)


def test_the_text_that_waits_is_bounded(busy):
    with pytest.raises(UnavailableError, match="1,000 bytes of text wait"):
        outcome(busy, 4001)
