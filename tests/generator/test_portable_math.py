"""The search's and the ranking's arithmetic: accurate, and the same whatever code the libraries choose."""

import math
import sys

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rag_generator.portable_math import exp, log
from tests.support.commands import run

SEARCHES = """
import numpy as np
from rag_generator.decoding.options import RowOptions
from rag_generator.decoding.search import BeamSearch, Hypothesis, SingleSearch

def extend(before, token, log_probability, _):
    return Hypothesis((*before.token_ids, token), "", before.log_probability + log_probability)

random = np.random.default_rng(0)
options = RowOptions(8, 1, 0.8, 0, 0.9, 0, (), frozenset(), False)
for search in SingleSearch(options, extend), BeamSearch(4, options, extend):
    for _ in range(100):
        search.advance((random.integers(0, 2**20, (4, 500)) / 2**16).astype(np.float32))
    print([(found.token_ids, found.score.hex()) for found in search.running])
"""
AS_AN_OLD_CPU = {
    "NPY_DISABLE_CPU_FEATURES": "AVX2 FMA3 AVX512F AVX512_SKX",
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2,-FMA",
}


def test_exp_is_as_accurate_as_its_float32_argument():
    x = np.linspace(-87, 0, 200_001, dtype=np.float32)
    error = np.abs(exp(x) / np.exp(x.astype(np.float64)) - 1)
    assert (error <= 1.2e-7 * (2 - x)).all()


def test_exp_is_exact_at_both_ends_and_leaves_its_argument_alone():
    x = np.array([0, -88, -3e38, -np.inf], np.float32)
    assert exp(x).tolist() == [1, 0, 0, 0]
    assert x[1] == -88


@given(st.floats(0, exclude_min=True, allow_infinity=False) | st.floats(0.5, 2))
def test_log_is_as_accurate_as_the_c_librarys(x):
    assert math.isclose(log(x), math.log(x), rel_tol=1e-15)


def test_searches_give_the_same_tokens_and_scores_without_the_newer_instructions():
    native, old = (run("-c", SEARCHES, command=(sys.executable,), env=env) for env in (None, AS_AN_OLD_CPU))
    assert native.returncode == 0, native.stderr
    assert native.stdout == old.stdout
