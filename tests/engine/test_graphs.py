"""The graphs against Transformers, and the properties that make their bytes and bits repeatable."""

import math
import os
import pickle
import subprocess
import sys
from contextlib import closing

import numpy as np
import onnx
import pytest
import torch
from transformers import T5ForConditionalGeneration
from transformers.models.t5.modeling_t5 import T5Attention

from build_engines.calibration.t5 import calibrate
from build_engines.checkpoint.t5 import open_checkpoint
from build_engines.graphs.cpu import write_cpu_engines
from build_engines.graphs.exact import whole_columns
from build_engines.graphs.positions import bucket
from build_engines.graphs.quantize import quantize_matrix
from rag_generator.bundle.contract import load_preset
from rag_generator.engines import arithmetic
from rag_generator.engines.cpu import CpuEngine
from rag_generator.errors import BadInputError
from tests.support.engine_runs import VARIANTS, run_alone, scripts


def histories(script):
    """The tokens so far of each beam at each step, in the order of the logits."""
    beams = [[]]
    for tokens, parents in script.steps:
        beams = [[*beams[parent], token] for token, parent in zip(tokens, parents, strict=True)]
        yield from beams


@pytest.mark.parametrize("variant", VARIANTS)
def test_fp32_matches_transformers_through_beam_shuffles(tiny, variant):
    engines, rows = tiny(variant), scripts([1, 37, 150], steps=12, beams=(1, 3))
    reference = T5ForConditionalGeneration.from_pretrained(engines.model)
    with closing(CpuEngine(engines.fp32, engines.shape, 1)) as engine, torch.no_grad():
        for row, logits in zip(rows, run_alone(engine, rows), strict=True):
            prompt = torch.tensor(row.prompt[None]).long()
            expected = [
                reference(prompt, decoder_input_ids=torch.tensor([tokens]).long()).logits[0, -1]
                for tokens in histories(row)
            ]
            np.testing.assert_allclose(logits, np.stack(expected), atol=1e-4)


@pytest.mark.parametrize("variant", VARIANTS)
def test_int8_stays_near_fp32(tiny, variant):
    engines, rows = tiny(variant), scripts([5, 60, 200], steps=6)
    results = []
    for folder in (engines.int8, engines.fp32):
        with closing(CpuEngine(folder, engines.shape, 1)) as engine:
            results.append(np.concatenate(run_alone(engine, rows)))
    assert 0 < (results[0] - results[1]).std() < 0.2 * results[1].std()


@pytest.mark.parametrize("bidirectional", [True, False])
@pytest.mark.parametrize(("buckets", "reach"), [(32, 128), (64, 256), (32, 512), (8, 10)])
def test_position_buckets_match_transformers(bidirectional, buckets, reach):
    offsets = range(-2 * reach, 2 * reach)
    expected = T5Attention._relative_position_bucket(torch.tensor(offsets), bidirectional, buckets, reach)
    clipped = [max(-reach, min(reach, offset)) for offset in offsets]
    assert [bucket(offset, bidirectional, buckets, reach) for offset in clipped] == expected.tolist()


def test_the_polynomials_are_near_the_functions_that_they_stand_for():
    fraction, x = np.linspace(-0.5, 0.5, 1001), np.linspace(-40, 40, 80001)
    assert np.abs(np.polyval(arithmetic.EXP2_POLYNOMIAL[::-1], fraction) / 2**fraction - 1).max() < 6e-6
    exact = {
        "silu": x / (1 + np.exp(-x)),
        "gelu_new": x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
        "gelu": x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2))),
    }
    for name, terms in arithmetic.GATE_POLYNOMIALS.items():
        exponent = np.clip(x * np.polyval(terms[::-1], x * x), -arithmetic.EXP2_RANGE, arithmetic.EXP2_RANGE)
        assert np.abs(x / (1 + 2**exponent) - exact[name]).max() < 1e-4, name


@pytest.mark.parametrize("graph", ["encoder.onnx", "decoder.onnx"])
def test_int8_graphs_are_standard_onnx_with_no_operator_that_a_cpu_may_round_its_own_way(tiny, graph):
    exact = (
        "Abs Add Cast Clip Concat Div Gather GatherElements Identity MatMulInteger Max Mul Neg Range "
        "ReduceMax Relu Reshape Round Shape Split Sqrt Squeeze Sub Transpose Unsqueeze"
    )
    path = tiny("flan").int8 / graph
    onnx.checker.check_model(path, full_check=True)
    nodes = onnx.load(path, load_external_data=False).graph.node
    whole_doubles = {
        node.output[0]
        for node in nodes
        if node.op_type == "Cast" and node.attribute[0].i == onnx.TensorProto.DOUBLE
    }
    zeros = {node.output[0] for node in nodes if node.op_type == "Sub" and node.input[0] == node.input[1]}
    sums = [node for node in nodes if node.op_type not in exact.split()]
    assert {node.op_type for node in sums} == {"MatMul", "ReduceSum", "ReduceSumSquare"}
    assert all(node.input[0] in whole_doubles | zeros for node in sums)


def test_engines_have_the_same_bytes_in_another_process(tiny, tmp_path):
    engines = tiny("flan")
    (tmp_path / "statistics").write_bytes(pickle.dumps(dict(reversed(engines.statistics.items()))))
    program = (
        "import pickle, sys; from pathlib import Path; from rag_generator.bundle.contract import load_preset;"
        "from build_engines.checkpoint.t5 import open_checkpoint;"
        "from build_engines.graphs.cpu import write_cpu_engines;"
        "write_cpu_engines(open_checkpoint(sys.argv[1]), Path('int8'), 'int8',"
        "pickle.loads(Path('statistics').read_bytes()), load_preset('direct').limits)"
    )
    # NumPy takes other loops without these instruction sets.
    other = {"PYTHONHASHSEED": "7", "NPY_DISABLE_CPU_FEATURES": "AVX2 FMA3 AVX512F AVX512_SKX"}
    subprocess.run(
        [sys.executable, "-c", program, engines.model], cwd=tmp_path, env=os.environ | other, check=True
    )
    for file in engines.int8.iterdir():
        assert (tmp_path / "int8" / file.name).read_bytes() == file.read_bytes(), file.name


def test_calibration_ignores_the_order_of_its_prompts_and_needs_one(tiny):
    checkpoint = open_checkpoint(str(tiny("flan").model))
    prompts = [row.prompt for row in scripts([9, 30, 50])]
    np.testing.assert_equal(calibrate(checkpoint, prompts, 4), calibrate(checkpoint, prompts[::-1], 4))
    with pytest.raises(BadInputError, match="no questions"):
        calibrate(checkpoint, [], 4)


@pytest.mark.parametrize("variant", ["flan", "original"])
def test_calibration_finds_the_peaks_that_transformers_has(tiny, variant):
    model, prompt, seen = tiny(variant).model, scripts([50])[0].prompt, {}
    reference = T5ForConditionalGeneration.from_pretrained(model)
    modules = {
        "encoder.block.1.layer.1.wo": reference.encoder.block[1].layer[1].DenseReluDense.wo,
        "encoder.cross": reference.decoder.block[0].layer[1].EncDecAttention.k,
        "decoder.logits": reference.lm_head,
    }
    for name, module in modules.items():
        module.register_forward_pre_hook(lambda _, given, name=name: seen.update({name: given[0]}))
    with torch.no_grad():
        reference(torch.tensor(prompt[None]).long(), decoder_input_ids=torch.tensor([[0]]))
    statistics = calibrate(open_checkpoint(str(model)), [prompt], 1)
    for name in modules:
        expected = seen[name].abs().amax(dim=(0, 1)).numpy()
        np.testing.assert_allclose(statistics[name], expected, atol=0.01 * expected.max(), err_msg=name)


@pytest.mark.parametrize("inputs", [1, 64, 16384])
@pytest.mark.parametrize("mean", [0, 3])
def test_no_sum_of_an_exact_product_can_outgrow_fp32(inputs, mean):
    matrix = np.random.default_rng(inputs).normal(mean, 1, (inputs, 50)).astype(np.float32)
    whole_columns(matrix)
    assert (matrix == np.rint(matrix)).all()
    assert 0.9 * 2**24 < np.square(matrix, dtype=float).sum(axis=0).max() <= 2**24


def test_statistics_of_another_model_are_refused(tiny, tmp_path):
    checkpoint, limits = open_checkpoint(str(tiny("flan").model)), load_preset("direct").limits
    with pytest.raises(BadInputError, match="calibrate again"):
        write_cpu_engines(checkpoint, tmp_path, "int8", tiny("gelu").statistics, limits)


def test_a_channel_that_calibration_never_heard_is_not_amplified_without_bound():
    matrix = np.ones((4, 2), np.float32)
    matrix[:, 1] = 0
    quantized = quantize_matrix("wo", matrix, np.array([0, 4, 4, 4], np.float32), 64)
    assert quantized.smoothing.tolist() == [1, 2, 2, 2]
    assert quantized.integers.T.tolist() == [[32, 64, 64, 64], [0, 0, 0, 0]]


@pytest.mark.parametrize("inputs", [5, 24, 512])
@pytest.mark.parametrize("mean", [-3, 0, 3])
def test_no_activations_can_overflow_a_16_bit_lane(inputs, mean):
    matrix = np.random.default_rng(inputs).normal(mean, 1, (inputs, 2000)).astype(np.float32)
    integers = quantize_matrix("wi", matrix, np.ones(inputs, np.float32), 127, fit_lanes=True).integers
    lanes = np.pad(integers, ((0, -inputs % 16), (0, 0))).astype(int).reshape(-1, 4, 2, 2, 2000)
    worst = max(255 * np.maximum(sign * lanes, 0).sum(axis=(1, 3)).max() for sign in (1, -1))
    assert 0.95 * 2**15 < worst < 2**15


def test_a_weight_that_is_not_finite_is_refused():
    with pytest.raises(BadInputError, match="wo has weights"):
        quantize_matrix("wo", np.array([[1, np.nan]], np.float32), np.ones(1, np.float32), 63)
