"""Sampling, held to Transformers' own logit processors."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from rag_generator.decoding.options import RowOptions
from rag_generator.decoding.search import _sample, _top


def options(temperature, top_k=0, top_p=1.0):
    return RowOptions(8, 1, temperature, top_k, top_p, 0, (), frozenset(), False)


@pytest.mark.parametrize(
    "setting", [(1.0, 0, 1.0), (0.5, 5, 1.0), (2.0, 0, 0.7), (1.5, 20, 0.9), (1.0, 999, 0.01)]
)
def test_tokens_are_drawn_with_transformers_probabilities(setting):
    temperature, top_k, top_p = setting
    row = np.random.default_rng(1).normal(0, 2, 400).astype(np.float32)
    scores = torch.from_numpy(row)[None]
    for warper in (
        TemperatureLogitsWarper(temperature),
        TopKLogitsWarper(top_k or 400),
        TopPLogitsWarper(top_p),
    ):
        scores = warper(None, scores)
    draws = (np.arange(2000) + 0.5) / 2000
    shares = np.bincount([_sample(row, options(*setting), draw) for draw in draws], minlength=400) / 2000
    np.testing.assert_allclose(shares, scores.softmax(-1)[0], atol=1 / 2000)


@pytest.mark.parametrize("setting", [(1e-45, 0, 1.0), (3e38, 1, 1.0), (1.0, 0, 1e-45)])
@pytest.mark.parametrize("draw", [0.0, 1 - 2**-53])
def test_extreme_options_give_the_best_token(setting, draw):
    assert _sample(np.array([-3, 1, 2, 0], dtype=np.float32), options(*setting), draw) == 2


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=300), st.integers(1, 20))
def test_ties_go_to_the_lower_id(values, count):
    expected = sorted(range(len(values)), key=lambda token: -values[token])[:count]
    assert _top(np.array(values, dtype=np.float32), count).tolist() == expected
