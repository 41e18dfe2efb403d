"""The figures behind `eval` and `compare`, against their definitions and against simulated truths."""

import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rag_evaluation.confidence import auroc, calibration_bins, expected_calibration_error
from rag_evaluation.intervals import mean_interval, share_interval
from rag_evaluation.paired import paired_difference
from rag_evaluation.thresholds import lowest_reaching, thresholds

HALF = np.float32(0.5)
NEIGHBOURS = [float(np.nextafter(HALF, np.float32(end))) for end in (0, 0.5, 1)]
ANSWERS = st.lists(st.tuples(st.floats(0, 1, width=32) | st.sampled_from(NEIGHBOURS), st.booleans()))


def columns(answers):
    return [confidence for confidence, _ in answers], [right for _, right in answers]


@given(ANSWERS)
def test_auroc_is_the_share_of_pairs_in_order(answers):
    good, bad = ([value for value, right in answers if right == kind] for kind in (True, False))
    pairs = [(one > other) + (one == other) / 2 for one, other in itertools.product(good, bad)]
    assert auroc(*columns(answers)) == (pytest.approx(np.mean(pairs)) if pairs else None)


def test_calibration_error():
    confidence, right = [0.0, 0.25, 0.25, 0.9, 1.0], [False, True, False, False, True]
    assert [item.answers for item in calibration_bins(confidence, right)] == [1, 2, 2]
    assert expected_calibration_error(confidence, right) == pytest.approx((2 * 0.25 + 2 * 0.45) / 5)
    assert expected_calibration_error([], []) is None


@given(ANSWERS)
def test_each_threshold_keeps_what_it_says_after_being_printed(answers):
    table = thresholds(*columns(answers), questions=len(answers) + 1)
    assert len({item.answered for item in table}) == len(table) == len(set(columns(answers)[0]))
    for item, kind in itertools.product(table, (np.float32, float)):
        typed = kind(json.loads(json.dumps(item.min_confidence)))
        kept = [right for value, right in answers if not kind(value) < typed]
        assert (item.coverage, item.precision) == (len(kept) / (len(answers) + 1), sum(kept) / len(kept))


def test_wilsons_interval():
    assert share_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)  # Newcombe's example
    assert share_interval(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)


@pytest.mark.parametrize(("count", "found"), [(34, False), (35, True)])
def test_a_few_right_answers_prove_no_precision(count, found):
    table = thresholds(np.linspace(0.5, 1, count), [True] * count, count)
    assert (lowest_reaching(table, 0.9) is not None) == found


def test_a_chosen_threshold_holds_on_new_questions():
    """With a calibrated, uniform confidence, the true precision from t upward is (1 + t) / 2."""
    random, chosen = np.random.default_rng(0), []
    for _ in range(150):
        confidence = random.random(300)
        table = thresholds(confidence, random.random(300) < confidence, 300)
        chosen.append(lowest_reaching(table, 0.75))
    true = np.array([(1 + item.min_confidence) / 2 for item in chosen if item])
    assert len(true) > 140 and np.mean(true < 0.75) <= 0.05 and np.median(true) < 0.85


@pytest.mark.parametrize("size", [10, 100])
def test_the_interval_of_a_mean_covers_it(size):
    random = np.random.default_rng(size)
    gains, chances = np.array([-100, -30, 0, 100]), np.array([0.06, 0.04, 0.87, 0.03])
    intervals = [mean_interval(random.choice(gains, size, p=chances), (-100, 100)) for _ in range(100)]
    assert sum(low <= gains @ chances <= high for low, high in intervals) >= 92


def test_on_many_questions_it_is_the_usual_interval_whatever_their_order():
    values = np.random.default_rng(0).choice([0, 40, 100], 2000)
    reach = 1.96 * values.std() / len(values) ** 0.5
    interval = mean_interval(values, (0, 100))
    assert interval == pytest.approx((values.mean() - reach, values.mean() + reach), abs=0.1)
    assert interval == mean_interval(values[::-1], (0, 100))


@pytest.mark.parametrize(
    ("wins", "losses", "ties", "outcome"),
    [
        (30, 5, 65, "within"),
        (5, 30, 65, "beyond"),
        (11, 10, 79, "undecided"),
        (0, 0, 5, "undecided"),
        (1, 0, 0, "undecided"),
        (0, 1, 0, "undecided"),
        (0, 0, 300, "within"),
    ],
)
def test_the_whole_interval_decides(wins, losses, ties, outcome):
    old, new = [0] * wins + [1] * losses + [0.5] * ties, [1] * wins + [0] * losses + [0.5] * ties
    result = paired_difference(old, new, max_loss=1)
    assert (result.wins, result.losses, result.ties, result.outcome) == (wins, losses, ties, outcome)
    assert result.difference == pytest.approx(100 * (wins - losses) / len(old))
    if outcome == "undecided":
        copies = result.questions_needed // len(old)
        assert paired_difference(old * copies, new * copies, 1).outcome != "undecided"


def test_pairing_sees_a_small_steady_loss_among_scores_that_vary_widely():
    old = np.random.default_rng(0).uniform(0.1, 1, 200)
    assert paired_difference(old, old - 0.05, max_loss=1).outcome == "beyond"
