"""The padded graphs and the plan engine, against the CPU engine's FP32."""

from contextlib import closing

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from build_engines.checkpoint.t5 import open_checkpoint
from build_engines.graphs.cpu import write_cpu_engines
from build_engines.tensorrt.graphs import int8_products, quantized_products
from build_engines.tensorrt.plans import write_plans
from build_engines.tensorrt.shapes import shapes_for
from rag_generator.bundle.contract import load_preset, parse_contract
from rag_generator.bundle.golden_check import deviation
from rag_generator.engines.cpu import CpuEngine
from rag_generator.engines.interface import Step
from rag_generator.engines.tensorrt.layout import DECODER, read_layout
from rag_generator.errors import EngineError
from tests.support.rehearsal.builder import compile_stand_in, engine_in_process
from tests.support.tiny_models import write_tiny_t5

CONTRACT = load_preset("direct")


def walk(engine, rows, steps, beams):
    """Each row's logits over a seeded walk that reorders its beams at every step. A row is (seed, length)."""
    randoms = [np.random.default_rng(seed) for seed, _ in rows]
    prompts = [r.integers(2, 256, size, dtype=np.int32) for r, (_, size) in zip(randoms, rows, strict=True)]
    encoded, caches, logits = engine.encode(prompts), [None] * len(rows), [[] for _ in rows]
    for position in range(steps):
        count, before = beams if position else 1, beams if position > 1 else 1
        batch = [
            Step(row, cache, r.integers(0, 256, count, np.int32), r.integers(0, before, count, np.int32))
            for row, cache, r in zip(encoded, caches, randoms, strict=True)
        ]
        for index, decoded in enumerate(engine.step(batch)):
            caches[index] = decoded.cache
            logits[index].append(decoded.logits)
    return [np.concatenate(row) for row in logits]


def cpu_fp32(checkpoint, folder):
    write_cpu_engines(checkpoint, folder, "fp32", None, CONTRACT.limits)
    return closing(CpuEngine(folder, checkpoint.config.shape, 1))


@pytest.mark.parametrize(
    "config",
    [{}, {"feed_forward_proj": "relu", "tie_word_embeddings": True, "num_decoder_layers": 1}],
    ids=["flan", "t5"],
)
def test_padding_growth_and_reordering_change_no_logit(tmp_path, config):
    checkpoint = open_checkpoint(str(write_tiny_t5(tmp_path / "model", **config)))
    write_plans(compile_stand_in, checkpoint, tmp_path, None, CONTRACT, None)
    rows = [(1, 1), (2, 64), (3, 65), (4, 512)]
    with cpu_fp32(checkpoint, tmp_path / "cpu") as cpu, engine_in_process(tmp_path, cpu.shape) as plans:
        # 140 steps cross both growths of the cache, and the reach of the position bias.
        for ours, theirs in zip(walk(plans, rows, 140, 3), walk(cpu, rows, 140, 3), strict=True):
            assert deviation(ours, theirs) < 1e-4


def test_int8_is_near_fp32_but_is_not_fp32(tmp_path, tiny, plans):
    with cpu_fp32(tiny, tmp_path) as cpu, engine_in_process(plans, cpu.shape) as engine:
        (ours,), (theirs,) = walk(engine, [(5, 70)], 20, 2), walk(cpu, [(5, 70)], 20, 2)
    assert 1e-3 < deviation(ours, theirs) < 0.25


def test_all_weights_but_the_feed_forward_outputs_are_int8(plans, statistics):
    models = [onnx.load(plans / plan.file) for plan in read_layout(plans).plans.values()]
    found = {weight for model in models for weight in int8_products(model).values()}
    assert found == {f"{name}.weight" for name in statistics if not name.endswith(".wo")}
    assert all(int8_products(model).keys() == quantized_products(model) for model in models)


def test_the_statistics_alone_decide_the_bytes(tmp_path, tiny, statistics, plans):
    def decoder(folder, peaks):
        folder.mkdir()
        write_plans(compile_stand_in, tiny, folder, peaks, CONTRACT, None)
        return (folder / "rag_t5_decoder_int8.trt").read_bytes()

    first = (plans / "rag_t5_decoder_int8.trt").read_bytes()
    assert decoder(tmp_path / "same", statistics) == first
    assert decoder(tmp_path / "wider", {name: 2 * peaks for name, peaks in statistics.items()}) != first


def test_a_row_has_the_same_shapes_and_bits_in_any_company(tiny, plans):
    alone, together = [], []
    with engine_in_process(plans, tiny.config.shape, alone) as engine:
        (expected,) = walk(engine, [(7, 100)], 20, 4)
    with engine_in_process(plans, tiny.config.shape, together) as engine:
        _, actual, _ = walk(engine, [(8, 500), (7, 100), (9, 3)], 20, 4)
    assert actual.tobytes() == expected.tobytes()
    assert [call for call in together if call[1]["source_bias"] == (1, 128)] == alone


def test_nearly_every_usual_step_has_a_cuda_graph(tiny, plans):
    layout, calls = read_layout(plans), []
    with engine_in_process(plans, tiny.config.shape, calls) as engine:
        walk(engine, [(1, 200)], CONTRACT.generation.max_tokens, CONTRACT.fallback.beam_width)
    captured = [layout.plans[DECODER].input_shapes(sizes) for sizes in layout.shapes.usual()]
    eager = [position for position, (_, shapes) in enumerate(calls[1:]) if shapes not in captured]
    assert eager == [1, 16]  # where the beams fan out, and where the cache grows


def test_a_row_outside_the_plans_fails_alone(tiny, plans):
    with engine_in_process(plans, tiny.config.shape) as engine:
        long, fine = engine.encode([np.ones(513, np.int32), np.ones(5, np.int32)])
        wide, narrow = engine.step([Step(fine, None, *np.zeros((2, beams), np.int32)) for beams in (9, 1)])
    assert isinstance(long, EngineError) and "512 prompt tokens, not 513" in str(long)
    assert isinstance(wide, EngineError) and "limits.max_beam_width" in str(wide)
    assert narrow.logits.shape == (1, 256)


@settings(max_examples=50)
@given(st.integers(16, 8192), st.integers(1, 4096), st.integers(1, 64))
def test_the_shape_set_covers_any_contract_and_stays_small(inputs, outputs, beams):
    shapes = shapes_for(
        parse_contract(
            f"[limits]\nmax_input_tokens={inputs}\nmax_output_tokens={outputs}\nmax_beam_width={beams}\n"
            f"[generation]\nmax_tokens={outputs}\n[fallback]\nbeam_width={beams}"
        )
    )
    least, best, most = shapes.profile().values()
    assert most["source"] >= inputs and most["length"] >= outputs and most["beams"] == beams
    for sizes in (best, *shapes.usual()):
        assert all(least[name] <= size <= most[name] for name, size in sizes.items())
    for ladder in (shapes.source_lengths, shapes.cache_lengths):
        assert list(ladder) == sorted(set(ladder)) and len(ladder) <= 14
