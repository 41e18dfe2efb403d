import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rag_pipeline.rollout.divergence import Token, Trace, find_divergence


def greedy(rows):
    logits = np.array(rows, dtype=np.float32).reshape(len(rows), 3)
    return Trace([Token(7, "▁Who")], [Token(int(n), "abc"[n]) for n in logits.argmax(axis=1)], logits)


def test_the_step_the_gap_and_the_swap():
    blue = greedy([[3, 1, 0], [3, 1, 0], [2, 1.75, 0], [9, 0, 0]])
    green = greedy([[3, 1, 0], [3, 1, 0.125], [1.5, 2, 0], [0, 0, 9]])
    found = find_divergence("q", "defaults", blue, green)
    assert found.logit_gaps == [0, 0.125, 0.5]  # the fourth step follows different tokens
    assert found.sentences() == [
        "First differing step: 2. Largest logit gap: 0.5.",
        'Tokens swapped at step 3: blue wrote "a" (#0), +0.25 over the other; '
        'green wrote "b" (#1), +0.5 over the other.',
    ]


def test_a_slot_that_stops_sooner():
    found = find_divergence("q", "defaults", greedy([[3, 1, 0], [0, 2, 1]]), greedy([[3, 1, 0]]))
    assert found.first_differing_step is None
    assert found.sentences()[-1] == 'At step 2: blue wrote "b" (#1); green had stopped.'


steps = st.lists(
    st.lists(st.sampled_from([-1.0, 0.0, 1e-30, 1.0, 1.0000001]), min_size=3, max_size=3), max_size=4
)


@given(steps, steps)
def test_any_difference_is_found_from_either_side(one, other):
    there = find_divergence("q", "m", greedy(one), greedy(other))
    back = find_divergence("q", "m", greedy(other), greedy(one))
    assert (there.logit_gaps, there.first_differing_step) == (back.logit_gaps, back.first_differing_step)
    assert bool(there.first_differing_step or there.swapped_tokens) == (one != other)
    assert bool(there.first_differing_step) == (there.largest_logit_gap > 0)
