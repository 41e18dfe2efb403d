"""The kernels' softmax totals have the bits that the search computes for an engine which gives none."""

from contextlib import closing

import numpy as np
import pytest

from rag_generator.engines.interface import Step
from rag_generator.engines.kernels import t5
from rag_generator.engines.kernels.engine import KernelEngine
from rag_generator.engines.kernels.isa import supported_instruction_sets
from rag_generator.engines.kernels.layers import constants_of
from rag_generator.engines.kernels.logits import Exponentiate
from rag_generator.engines.kernels.program import Blank, Template, machine_for
from rag_generator.engines.onnx.files import open_engine_files
from rag_generator.portable_math import add_up, exp
from tests.engine.test_kernels import ids


@pytest.mark.parametrize("isa", supported_instruction_sets(), ids=lambda isa: isa.name)
def test_each_term_has_the_portable_bits_at_any_spread(tiny, isa):
    engines, size, stride = tiny("flan"), 4001, 4032
    spreads = np.array([[0], [1e-6], [1], [10], [60], [1e4], [3e38]], np.float32)
    logits = np.zeros((len(spreads), stride), np.float32)
    logits[:, :size] = np.random.default_rng(0).uniform(-1, 1, (len(spreads), size)) * spreads
    logits[:-1, :size] -= 200  # so that the padding would be the largest
    terms, template = np.empty_like(logits), Template(t5.KERNELS)
    template.add(Exponentiate, Blank.ROWS, 1, size=size, stride=stride, logits=logits, result=terms)
    constants = constants_of(open_engine_files(engines.int8), engines.shape, isa)
    machine_for(isa, t5.KERNELS, constants).run(template.bind({Blank.ROWS: len(logits)}))
    with np.errstate(over="ignore"):
        expected = exp(logits[:, :size] - logits[:, :size].max(axis=1, keepdims=True))
    assert terms[:, :size].tobytes() == expected.tobytes()


def test_each_beam_and_each_guess_gets_its_own_total(tiny):
    engines, isa = tiny("flan"), supported_instruction_sets()[0]
    with closing(KernelEngine(open_engine_files(engines.int8), engines.shape, 2, isa)) as engine:
        (encoded,) = engine.encode([ids(5, 9, 1)])
        (first,) = engine.step([Step(encoded, None, ids(0), ids(0))])
        beams, guessing = engine.step(
            [
                Step(encoded, first.cache, ids(3, 4, 7), ids(0, 0, 0)),
                Step(encoded, None, ids(0), ids(0), ids(5, 9)),
            ]
        )
    assert len(guessing.guessed) == 2
    for decoded in (beams, guessing, *guessing.guessed):
        assert decoded.totals == [add_up(exp(row - row.max())) for row in decoded.logits]
