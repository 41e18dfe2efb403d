"""When a model counts as dead or hung, tick by tick."""

import psutil
import pytest

from rag_pipeline.launcher.symptoms import TICK, Symptoms, Vitals

RUNNING = psutil.STATUS_RUNNING


def first_diagnosis(vitals_at, may_reload=False):
    """When it comes and what it says, for a model that was well at second 0."""
    symptoms = Symptoms(hang_seconds=60, may_reload=may_reload)
    assert symptoms.diagnose(Vitals(RUNNING, (0, 0))) is None
    for second in (tick * TICK for tick in range(1, 1000)):
        if diagnosis := symptoms.diagnose(vitals_at(second)):
            return second, diagnosis
    return None


@pytest.mark.parametrize(
    ("vitals_at", "second", "words"),
    [
        (lambda _: Vitals(psutil.STATUS_ZOMBIE, (0, 0)), 0.5, "has died"),
        (lambda _: Vitals(psutil.STATUS_STOPPED, (0, 0)), 5.5, "suspended"),
        (lambda t: Vitals(RUNNING, (t / 100, t / 10), False), 5, "neither answered nor computed"),
        (lambda t: Vitals(RUNNING, (min(t, 7), 0), False), 15, "neither answered nor computed"),
        (lambda t: Vitals(RUNNING, (t, 0), False), 60.5, "--hang-seconds"),
        (lambda t: Vitals(RUNNING, (0, t), False), 60.5, "--hang-seconds"),
        (lambda t: Vitals(RUNNING, (t, 0), True, ("NaN",) * int(t)), 5, "fails every request (NaN)"),
    ],
    ids=["dead", "suspended", "idle", "idle later", "computing", "waiting for a plan", "failing"],
)
def test_each_fault_is_named_in_its_time(vitals_at, second, words):
    when, diagnosis = first_diagnosis(vitals_at)
    assert when == second and words in diagnosis


@pytest.mark.parametrize(
    "vitals_at",
    [
        lambda _: Vitals(psutil.STATUS_SLEEPING, (0, 0)),
        lambda t: Vitals(RUNNING, (t, 0), t % 50 == 0),
        lambda t: Vitals(psutil.STATUS_STOPPED if t % 5 else RUNNING, (t, 0)),
    ],
    ids=["idle", "slow", "paused now and then"],
)
def test_a_model_that_answers_now_and_then_is_well(vitals_at):
    assert first_diagnosis(vitals_at) is None


def test_triton_gets_time_to_collect_a_process_that_it_reloaded():
    assert first_diagnosis(lambda _: Vitals(psutil.STATUS_ZOMBIE, (0, 0)), may_reload=True) == (
        2.5,
        "has died",
    )
