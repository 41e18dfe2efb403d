"""The compiled kernels against their plain reference: the same bundle's graphs on ONNX Runtime."""

import json
import platform
import shutil
import threading
import time
from contextlib import closing

import numpy as np
import pytest

from build_engines.calibration.t5 import calibrate
from build_engines.checkpoint.t5 import open_checkpoint
from build_engines.graphs.cpu import write_cpu_engines
from rag_generator.bundle.contract import load_preset
from rag_generator.bundle.loading import BUNDLE_PATH, read_manifest
from rag_generator.engines import cpu
from rag_generator.engines.cpu import CpuEngine
from rag_generator.engines.interface import Decoded, Step
from rag_generator.engines.kernels.engine import KernelEngine
from rag_generator.engines.kernels.isa import INSTRUCTION_SETS, supported_instruction_sets
from rag_generator.engines.onnx.engine import GraphEngine
from rag_generator.engines.onnx.files import open_engine_files
from rag_generator.errors import BundleError, EngineError
from tests.support.engine_runs import VARIANTS, rows_that_differ, run_alone, run_together, scripts
from tests.support.tiny_models import write_tiny_t5

# Both sides of each size at which a kernel's loops change: tiles, key blocks, groups and panels.
EDGES = [*range(1, 19), 31, 32, 33, 47, 48, 49, 63, 64, 65, 97, 263, 264, 265, 512, 529]


def assert_same_bits_as_the_graphs(folder, shape, rows, isa):
    with (
        closing(GraphEngine(folder, shape, 1)) as graphs,
        closing(KernelEngine(open_engine_files(folder), shape, 2, isa)) as kernels,
    ):
        expected = run_alone(graphs, rows)
        assert all(np.isfinite(logits).all() for logits in expected)
        assert rows_that_differ(run_together(kernels, rows), expected) == []


def ids(*values):
    return np.array(values, np.int32)


@pytest.mark.parametrize(
    "isa", [s for s in INSTRUCTION_SETS if s.machine == platform.machine()], ids=lambda isa: isa.name
)
def test_each_instruction_set_gives_the_graphs_bits_at_every_edge(tiny, isa):
    engines = tiny("flan")
    if isa not in supported_instruction_sets():
        KernelEngine(open_engine_files(engines.int8), engines.shape, 1, isa).close()
        pytest.skip(f"the kernels compile, but this CPU lacks {isa.name}")
    assert_same_bits_as_the_graphs(engines.int8, engines.shape, scripts(EDGES, beams=(1, 2, 5, 13, 64)), isa)


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_kind_of_t5_gives_the_graphs_bits_as_its_cache_grows(tiny, variant):
    engines, rows = tiny(variant), scripts([70, 300], steps=35, beams=(1, 4)) + scripts([9], steps=150)
    assert_same_bits_as_the_graphs(engines.int8, engines.shape, rows, supported_instruction_sets()[0])


def test_real_weights_give_the_graphs_bits(repository):
    folder, rows = repository / BUNDLE_PATH, scripts([1, 200, 512], steps=18, beams=(1, 3), vocab=32100)
    assert_same_bits_as_the_graphs(folder, read_manifest(folder).shape, rows, supported_instruction_sets()[0])


def test_the_engine_says_what_runs_it(tiny, tmp_path, monkeypatch):
    def runs_on(folder, shape):
        with closing(CpuEngine(folder, shape, 1)) as engine:
            assert np.isfinite(run_alone(engine, scripts([5]))).all()
            return engine.runs_on

    engines, narrow = tiny("flan"), open_checkpoint(str(write_tiny_t5(tmp_path / "model")))
    statistics = calibrate(narrow, [ids(5, 1)], 2)
    write_cpu_engines(narrow, tmp_path / "narrow", "int8", statistics, load_preset("direct").limits)
    assert runs_on(engines.int8, engines.shape) == f"kernels ({supported_instruction_sets()[0].name})"
    assert runs_on(engines.fp32, engines.shape) == "onnxruntime (not an int8 bundle)"
    assert "multiples of 64" in runs_on(tmp_path / "narrow", narrow.config.shape)
    monkeypatch.setattr(cpu, "supported_instruction_sets", list)
    assert "SSE4.1" in runs_on(engines.int8, engines.shape)
    monkeypatch.setattr(cpu.arithmetic, "VERSION", 0)
    assert "another release" in runs_on(engines.int8, engines.shape)


def test_a_bad_row_fails_alone_and_touches_no_memory(tiny):
    engines, (row,) = tiny("flan"), scripts([20], steps=1)
    with closing(CpuEngine(engines.int8, engines.shape, 2)) as engine:
        *refused, encoded = engine.encode([ids(), ids(-1), ids(261), np.zeros(8193, np.int32), row.prompt])
        assert [type(error) for error in refused] == [EngineError] * 4
        (first,) = engine.step([Step(encoded, None, ids(0), ids(0))])
        bad = [(ids(261), ids(0)), (ids(3), ids(1)), (ids(3), ids(-1)), (ids(3, 4), ids(0))]
        steps = [Step(encoded, first.cache, *move) for move in bad] + [Step(encoded, None, ids(0), ids(0))]
        results = engine.step(steps)
    assert [type(result) for result in results] == [EngineError] * 4 + [Decoded]
    assert results[-1].logits.tobytes() == first.logits.tobytes()


def damaged_copy(source, folder, name, value, index=0):
    shutil.copytree(source, folder)
    with (folder / "weights.bin").open("r+b") as file:
        file.seek(open_engine_files(folder).tensors[name]["offset"] + 4 * index)
        file.write(np.float32(value).tobytes())
    return folder


@pytest.mark.parametrize("open_engine", [CpuEngine, GraphEngine])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(
    ("name", "index"),
    [
        *[("encoder.block.0.layer.0.qkv.scales", 64 * part) for part in range(3)],
        ("encoder.block.1.layer.1.wi.scales", 0),
        ("encoder.cross.scales", 0),
        ("decoder.block.0.layer.1.q.scales", 0),
        ("decoder.block.0.layer.2.wo.gain", 0),
        ("decoder.bias", 128),
    ],
)
def test_quantization_never_hides_a_number_that_is_not_finite(
    tiny, tmp_path, open_engine, value, name, index
):
    engines = tiny("original")
    folder = damaged_copy(engines.int8, tmp_path / "damaged", name, value, index)
    with closing(open_engine(folder, engines.shape, 1)) as engine:
        (logits,) = run_alone(engine, scripts([20]))
    assert not np.isfinite(logits).all(axis=1).any()


def test_a_row_that_is_not_finite_leaves_its_neighbours_and_successors_alone(tiny, tmp_path):
    engines, rows = tiny("flan"), scripts([30, 70, 20])
    rows[1].prompt[3] = 250
    folder = damaged_copy(engines.int8, tmp_path / "damaged", "embedding", np.nan, 250 * 128)
    with closing(CpuEngine(engines.int8, engines.shape, 1)) as engine:
        expected = run_alone(engine, rows)
    with closing(CpuEngine(folder, engines.shape, 2)) as engine:
        for logits in (run_together(engine, rows), run_alone(engine, rows)):
            assert rows_that_differ(logits, expected) == [1]
            assert np.isnan(logits[1]).all()


@pytest.mark.parametrize("precision", ["int8", "fp32"])
def test_a_loaded_engine_outlives_its_folder(tiny, tmp_path, precision):
    engines, rows = tiny("flan"), scripts([30])
    folder = shutil.copytree(getattr(engines, precision), tmp_path / "bundle")
    with closing(CpuEngine(getattr(engines, precision), engines.shape, 1)) as engine:
        expected = run_alone(engine, rows)
    with closing(CpuEngine(folder, engines.shape, 1)) as engine:
        shutil.rmtree(folder.rename(tmp_path / "old"))
        shutil.copytree(getattr(tiny("gelu"), precision), folder)
        assert rows_that_differ(run_alone(engine, rows), expected) == []


@pytest.mark.parametrize("damage", [lambda data: data[:100], lambda data: data[4:]], ids=["cut", "changed"])
def test_weights_overwritten_in_place_give_an_error_and_never_other_bits(tiny, tmp_path, damage):
    engines, rows = tiny("flan"), scripts([30])
    weights = shutil.copytree(engines.int8, tmp_path / "bundle") / "weights.bin"
    with closing(CpuEngine(weights.parent, engines.shape, 2)) as engine:
        expected, data = run_alone(engine, rows), weights.read_bytes()
        (encoded,) = engine.encode([rows[0].prompt])
        weights.write_bytes(damage(data))
        for (error,) in (engine.encode([rows[0].prompt]), engine.step([Step(encoded, None, ids(0), ids(0))])):
            assert "weights.bin was overwritten" in str(error)
        weights.write_bytes(data)
        assert rows_that_differ(run_alone(engine, rows), expected) == []


def test_unusable_files_are_named(tiny, tmp_path):
    engines = tiny("flan")
    folder = shutil.copytree(engines.int8, tmp_path / "bundle")
    (folder / "weights.bin").write_bytes(b"short")
    with pytest.raises(BundleError, match=r"weights\.bin ends"):
        CpuEngine(folder, engines.shape, 1)
    (folder / "engine.json").write_text(json.dumps({"format_version": 2}), encoding="utf-8")
    with pytest.raises(BundleError, match="has format 2"):
        CpuEngine(folder, engines.shape, 1)


def test_idle_threads_are_blocked_and_close_ends_them(tiny):
    engines, before = tiny("flan"), set(threading.enumerate())
    with closing(CpuEngine(engines.int8, engines.shape, 4)) as engine:
        run_together(engine, scripts([100] * 5))
        helpers = set(threading.enumerate()) - before
        assert len(helpers) == 3
        clocks = [time.pthread_getcpuclockid(helper.ident) for helper in helpers]
        spent = sum(map(time.clock_gettime, clocks))
        time.sleep(0.3)
        assert sum(map(time.clock_gettime, clocks)) - spent < 0.03  # CPU time, which load cannot inflate
    assert not any(helper.is_alive() for helper in helpers)
