"""The layers here are written after inspector listings in TensorRT's samples and issue threads.

They cover kernel names, which only a GPU gives. test_compiling.py audits real layers.
"""

import dataclasses
import json

import pytest

from build_engines.tensorrt.audit import audit_precision, audit_replay
from build_engines.tensorrt.plans import write_plans
from rag_generator.bundle.contract import load_preset, parse_contract
from rag_generator.engines.tensorrt.layout import DECODER, ENCODER
from rag_generator.errors import BundleError
from tests.support.rehearsal.builder import compile_stand_in

INT8 = "sm80_xmma_gemm_i8f32_i8i32_f32_tn_n_tilesize128x128x64_stage3"
FLOAT = "sm80_xmma_gemm_f32f32_f32f32_f32_nn_n_tilesize32x32x8_stage3"


def layer(tactic, name="__myl_Fc_myl0_3", nodes=("MatMul_12",), datatype="Float", key="Format/Datatype"):
    metadata = "\x1e".join(f"[ONNX Layer: {node}]" for node in nodes)
    return {"Name": name, "TacticName": tactic, "Inputs": [{key: datatype}], "Metadata": metadata}


def audit(*layers, one_row=()):
    return audit_precision("plan.trt", json.dumps({"Layers": layers}), {"MatMul_12": "qkv.weight"}, one_row)


@pytest.mark.parametrize(
    "layers",
    [
        [layer(INT8)],
        [layer(INT8, name="MatMul_11+MatMul_12_myl0_9", nodes=())],
        [layer("cutlass_0x1f", datatype="Row major Int8 format")],
        [layer("cutlass_0x1f", datatype="Int8", key="Datatype")],
        [layer(INT8), layer("__myl_MulReluMulSum_0x96", nodes=["MatMul_12", "MatMul_15"])],
        [layer("__myl_MulMinMaxRounCast_0x7d"), layer(INT8), layer(FLOAT, nodes=["MatMul_120"])],
    ],
)
def test_int8_is_recognised_however_it_was_fused(layers):
    assert audit(*layers) == []
    with pytest.raises(BundleError, match="runs as"):
        audit(*layers, layer(FLOAT))


@pytest.mark.parametrize(
    ("layers", "words"),
    [
        ([layer(FLOAT)], "qkv.weight runs as sm80_xmma_gemm_f32f32"),
        ([layer("__myl_CastMul_0x96", datatype="Int8"), layer(FLOAT)], "gemm_f32f32"),  # dequantized first
        ([layer("__myl_CastMulMulSum_0x96", datatype="Int8")], "mulsum"),
        ([layer("__myl_Cast_0x96", datatype="Int8"), layer("stub") | {"LayerType": "gemm"}], "stub on Float"),
        ([layer("unheard_of")], "runs as unheard_of"),
        ([layer(INT8, nodes=["MatMul_120"])], "in no layer"),
        (["MatMul_12"], "no layer details"),  # what an engine without DETAILED verbosity lists
    ],
)
def test_float_or_doubt_fails(layers, words):
    with pytest.raises(BundleError, match=words):
        audit(*layers)


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ({"0xa": 1}, {"0xa": 1, "0xb": 2}, r"lacked 1 tactics and changed 0 \(first: 0xb\)"),
        ({"0xa": 1}, {"0xa": 2}, "changed 1"),
        ({"0xa": 1, "0xb": 2}, {"0xa": 1}, "changed 1"),
        ({}, {}, "holds no tactics"),
    ],
)
def test_a_replay_fails_on_any_miss_or_change(before, after, words):
    with pytest.raises(BundleError, match=words):
        audit_replay("plan.trt", before, after)


@pytest.mark.usefixtures("own_tmpdir")
def test_a_mulsum_kernel_is_recorded_in_the_decoder_and_refused_in_the_encoder(tmp_path, tiny, statistics):
    def summing_in(model):
        def compile_plan(graph, *arguments):
            compiled = compile_stand_in(graph, *arguments)
            inspection = compiled.inspection.replace("gemm_i8f32", "__myl_MulSum_0x96", graph.stem == model)
            return dataclasses.replace(compiled, inspection=inspection)

        return write_plans(compile_plan, tiny, tmp_path, statistics, load_preset("direct"), None)

    encoder, decoder = summing_in(DECODER)["mulsum_products"].values()
    assert encoder == [] and len(decoder) == 1 and decoder[0].startswith("decoder.")
    with pytest.raises(BundleError, match=r"1 of the 7 INT8 products in rag_t5_encoder_int8\.trt.*mulsum"):
        summing_in(ENCODER)
    with pytest.raises(BundleError, match="gemm_f32f32"):
        audit(layer("__myl_MulSum_0x96"), layer(FLOAT), one_row={"MatMul_12"})


def test_the_builder_replays_its_own_cache_and_no_other(tmp_path, tiny, statistics, plans):
    cache = (plans / "timing.cache").read_bytes()
    write_plans(compile_stand_in, tiny, tmp_path, statistics, load_preset("direct"), cache)
    assert {f.name: f.read_bytes() for f in tmp_path.iterdir()} == {
        f.name: f.read_bytes() for f in plans.iterdir()
    }
    wider = parse_contract("[limits]\nmax_beam_width = 16")
    with pytest.raises(BundleError, match=r"lacked \d+ tactics .* rag_t5_decoder_int8\.trt"):
        write_plans(compile_stand_in, tiny, tmp_path, statistics, wider, cache)
