"""The graphs through NVIDIA's real parser and builder, TensorRT-RTX's, and the audit on its real layers."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from build_engines.calibration.t5 import calibrate
from build_engines.checkpoint.t5 import open_checkpoint
from build_engines.tensorrt import rtx
from build_engines.tensorrt.plans import write_plans
from rag_evaluation.question_sets import default_questions
from rag_generator.bundle.contract import load_preset, parse_contract
from rag_generator.engines.tensorrt.layout import DECODER, ENCODER
from rag_generator.errors import BundleError, UnavailableError
from tests.support.needs import ROOT, absent
from tests.support.rehearsal.builder import compile_stand_in
from tests.support.tiny_models import write_tiny_t5

ONE_LAYER = {"num_layers": 1, "num_decoder_layers": 1}
VARIANTS = {
    "t5": {"feed_forward_proj": "relu", "tie_word_embeddings": True},
    "flan": {"feed_forward_proj": "gated-gelu"},  # and T5 1.1
    "gelu": {"feed_forward_proj": "gelu"},
    "silu": {"feed_forward_proj": "gated-silu"},
}
# The least and the most that a contract may ask for.
EXTREMES = {
    "least": "[limits]\nmax_input_tokens=16\nmax_output_tokens=1\nmax_beam_width=1\n"
    "[generation]\nmax_tokens=1\n[fallback]\nbeam_width=1",
    "most": "[limits]\nmax_input_tokens=8192\nmax_output_tokens=4096\nmax_beam_width=64",
}
CASES = [
    *((v, p, e) for v in ("t5", "flan") for p in ("int8", "fp32") for e in EXTREMES),
    ("gelu", "int8", "least"),
    ("silu", "fp32", "least"),
]
# Each variant, precision and extreme at least once. The other combinations are left to `make acceptance`.
QUICK = [("t5", "fp32", "most"), ("flan", "int8", "most"), *CASES[-2:]]


@pytest.fixture(autouse=True)
def library():
    try:
        rtx.preflight()
    except UnavailableError:
        absent("TensorRT-RTX is not installed")


def small_model(folder, variant="flan"):
    checkpoint = open_checkpoint(str(write_tiny_t5(folder / "model", **ONE_LAYER, **VARIANTS[variant])))
    return checkpoint, calibrate(checkpoint, [np.arange(2, 60, dtype=np.int32)], 4)


@pytest.mark.parametrize(
    ("variant", "precision", "extreme"),
    [pytest.param(*case, marks=() if case in QUICK else pytest.mark.acceptance) for case in CASES],
)
def test_each_variant_compiles_at_the_contracts_extremes(tmp_path, variant, precision, extreme):
    checkpoint, statistics = small_model(tmp_path, variant)
    inspections = []

    def compile_plan(*arguments):
        inspections.append((compiled := rtx.compile_with_rtx(*arguments)).inspection)
        return compiled

    scales = statistics if precision == "int8" else None
    facts = write_plans(compile_plan, checkpoint, tmp_path, scales, parse_contract(EXTREMES[extreme]), None)
    for inspection, file, products in zip(inspections, facts["int8_products"], (4, 6), strict=True):
        layers = json.loads(inspection)["Layers"]
        in_int8 = [x for x in layers if x["LayerType"] == "gemm" and {"Datatype": "Int8"} in x["Inputs"]]
        assert layers and facts["int8_products"][file] == (products if scales else 0)
        assert len(in_int8) + len(facts["mulsum_products"][file]) == facts["int8_products"][file]


def damaged(folder, model_name, damage, contract):
    """Build with `damage` done to one graph. Only that one goes to the real builder."""

    def compile_plan(graph, *arguments):
        if graph.stem != model_name:
            return compile_stand_in(graph, *arguments)
        model = onnx.load(graph)
        damage(model)
        onnx.save(model, graph)
        return rtx.compile_with_rtx(graph, *arguments)

    checkpoint, statistics = small_model(folder)
    write_plans(compile_plan, checkpoint, folder, statistics, contract, None)


def drop_quantizers(model, weight_too):
    makers = {output: node for node in model.graph.node for output in node.output}
    product = next(node for node in model.graph.node if node.op_type == "MatMul")
    activation, weight = (makers[name] for name in product.input)
    quantizer = makers[activation.input[0]]
    product.input[0] = quantizer.input[0]
    if weight_too:
        values = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        floats = values[weight.input[0]].astype(np.float32) * values[weight.input[1]]
        model.graph.initializer.append(numpy_helper.from_array(floats, "floats"))
        product.input[1] = "floats"
    for node in (quantizer, activation, *[weight] * weight_too):
        model.graph.node.remove(node)


@pytest.mark.usefixtures("own_tmpdir")
@pytest.mark.parametrize(("model", "weight_too"), [(ENCODER, False), (DECODER, True)])
def test_a_product_without_its_quantizers_fails_the_audit_and_the_layers_are_kept(
    tmp_path, model, weight_too
):
    with pytest.raises(BundleError, match=rf"1 of the \d INT8 products in {model}.* on Float") as refusal:
        damaged(tmp_path, model, lambda graph: drop_quantizers(graph, weight_too), load_preset("direct"))
    kept = Path(str(refusal.value).rpartition(" is in ")[2])
    assert any("MatMul" in layer["Metadata"] for layer in json.loads(kept.read_bytes())["Layers"])


def test_an_operator_that_tensorrt_lacks_is_named(tmp_path):
    def damage(model):
        next(node for node in model.graph.node if node.op_type == "MatMul").op_type = "MatMulInteger"

    with pytest.raises(
        BundleError, match=r"cannot parse rag_t5_encoder\.onnx.*MatMulInteger.*UNSUPPORTED_NODE"
    ):
        damaged(tmp_path, ENCODER, damage, load_preset("direct"))


def check_plans(*arguments, folder):
    folder.mkdir()
    command = [sys.executable, "-m", "rag_pipeline.cli.check_plans", *map(str, arguments)]
    variables = os.environ | {"TMPDIR": str(folder), "PYTHONPATH": str(ROOT)}
    result = subprocess.run(command, cwd=folder, env=variables, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    assert [path for path in folder.rglob("[!.]*") if path.is_file()] == []
    return result.stdout


def assert_two_runs_agree(folder, arguments, counts):
    first, second = (check_plans(*arguments, folder=folder / name) for name in ("a", "another folder" * 4))
    print(f"\n{first}")
    assert first == second
    assert re.findall(r"(?m)^[0-9a-f]{64}  (.+)", first) == [f"{ENCODER}_int8.trt", f"{DECODER}_int8.trt"]
    assert re.findall(r"(\d+) of \1 products", first) == counts


def test_the_command_prints_the_audit_and_the_same_hashes_twice(tmp_path):
    rows = [{"question": q.question, "context": q.context} for q in default_questions("calibration")[:1]]
    (tmp_path / "questions.json").write_text(json.dumps(rows), encoding="utf-8")
    model = write_tiny_t5(tmp_path / "model", **ONE_LAYER)
    assert_two_runs_agree(
        tmp_path,
        ["--model", model, "--contract", "direct", "--calibration", tmp_path / "questions.json"],
        ["4", "6"],
    )


@pytest.mark.acceptance
@pytest.mark.timeout(3600)
@pytest.mark.parametrize(
    ("model", "contract", "counts"),
    [
        ("google/flan-t5-small", "direct", ["25", "41"]),
        ("google/flan-t5-small", "grounded", ["25", "41"]),
        ("google/flan-t5-base", "direct", ["37", "61"]),
    ],
)
def test_the_real_models_compile_in_int8(tmp_path, model, contract, counts):
    assert_two_runs_agree(tmp_path, ["--model", model, "--contract", contract], counts)
