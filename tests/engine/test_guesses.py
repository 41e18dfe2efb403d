"""A step that checks guessed tokens gives the bits of one step for each, whatever was guessed before."""

from contextlib import closing

import numpy as np
import pytest

from rag_generator.engines.interface import Decoded, Step
from rag_generator.engines.kernels.engine import KernelEngine
from rag_generator.engines.kernels.isa import supported_instruction_sets
from rag_generator.engines.onnx.engine import GraphEngine
from rag_generator.engines.onnx.files import open_engine_files
from rag_generator.errors import EngineError
from tests.engine.test_kernels import damaged_copy, ids
from tests.support.engine_runs import rows_that_differ, run_alone, scripts

POISON = 250  # no script has this token


def run_guessing(engine, rows, seed):
    """Each step guesses a few of its script's next tokens rightly, and then a few wrongly."""
    random = np.random.default_rng(seed)
    wanted = [np.concatenate([tokens for tokens, _ in row.steps]) for row in rows]
    encoded, caches, logits = engine.encode([row.prompt for row in rows]), {}, [[] for _ in rows]
    while active := [at for at, tokens in enumerate(wanted) if len(logits[at]) < len(tokens)]:
        right = [wanted[at][len(logits[at]) :][: random.integers(1, 7)] for at in active]
        wrong = [random.choice(ids(POISON, 201, 202), random.integers(20)) for _ in active]
        steps = [
            Step(encoded[at], caches.get(at), good[:1], ids(0), np.concatenate([good[1:], bad]))
            for at, good, bad in zip(active, right, wrong, strict=True)
        ]
        for at, good, decoded in zip(active, right, engine.step(steps), strict=True):
            kept = [decoded, *decoded.guessed][: len(good)]
            assert len(kept) == len(good)
            logits[at] += [one.logits for one in kept]
            caches[at] = kept[-1].cache
    return [np.concatenate(parts) for parts in logits]


@pytest.mark.parametrize("isa", supported_instruction_sets(), ids=lambda isa: isa.name)
def test_wrong_guesses_leave_no_trace_even_where_they_overflow(tiny, tmp_path, isa):
    engines, rows = tiny("flan"), scripts([5, 40, 70], steps=70)
    folder = damaged_copy(engines.int8, tmp_path / "damaged", "embedding", np.nan, POISON * 128)
    with (
        closing(GraphEngine(folder, engines.shape, 1)) as graphs,
        closing(KernelEngine(open_engine_files(folder), engines.shape, 2, isa)) as kernels,
    ):
        expected = run_alone(graphs, rows)
        assert np.isfinite(expected).all()
        for seed in range(3):
            assert rows_that_differ(run_guessing(kernels, rows, seed), expected) == []


def test_a_bad_guess_fails_its_row_alone(tiny):
    engines, isa = tiny("flan"), supported_instruction_sets()[0]
    with closing(KernelEngine(open_engine_files(engines.int8), engines.shape, 1, isa)) as engine:
        (encoded,) = engine.encode([ids(5, 1)])
        (first,) = engine.step([Step(encoded, None, ids(0), ids(0))])
        results = engine.step(
            [
                Step(encoded, None, ids(0), ids(0), ids(261)),
                Step(encoded, None, ids(0), ids(0), np.zeros(8192, np.int32)),
                Step(encoded, first.cache, ids(3), ids(0), np.zeros(8191, np.int32)),
                Step(encoded, first.cache, ids(3, 4), ids(0, 0), ids(5)),
                Step(encoded, None, ids(0), ids(0), ids(5)),
            ]
        )
    assert [type(result) for result in results] == [EngineError] * 4 + [Decoded]
    assert results[-1].logits.tobytes() == first.logits.tobytes()
