"""The acceptance run for a GPU: `make test-gpu`.

The tests that a stand-in can fail also run in the ordinary suite, on the rehearsal and a tiny model.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from build_engines.build import BuildOptions, build
from build_engines.calibration.cache import read_cache
from build_engines.checkpoint.t5 import open_checkpoint
from build_engines.gate import answers as gate
from build_engines.tensorrt.plans import write_plans
from rag_evaluation.question_sets import default_questions
from rag_evaluation.questions import read_questions
from rag_generator.bundle.golden_check import TOLERANCE, deviation
from rag_generator.bundle.loading import BUNDLE_PATH, open_bundle
from rag_generator.engines.cpu import CpuEngine
from rag_generator.engines.tensorrt.layout import DECODER, ENCODER, read_layout, steady_sizes
from rag_generator.errors import PipelineError
from rag_generator.request import Request
from rag_generator.service import Service
from rag_pipeline.client import Client
from rag_pipeline.plan_staging import tensorrt_target
from tests.support.models import SMALL
from tests.support.needs import DATA
from tests.support.rehearsal.builder import RehearsalTarget, compile_stand_in
from tests.support.rehearsal.rig import Rig, rehearsal_rig
from tests.support.rehearsal.stand_in import OnnxPlan
from tests.support.rollouts import run

pytestmark = pytest.mark.timeout(3600)

GPU = pytest.param("gpu", marks=pytest.mark.gpu)
gpu_only = pytest.mark.parametrize("rig", [GPU], indirect=True)

MODES = [{}, {"beam_width": 4}, {"beam_width": 3}, {"temperature": 0.8, "seed": 5}]
ASKS = [
    {"question": question.question, "context": question.context, **MODES[index % len(MODES)]}
    for index, question in enumerate(default_questions("evaluation")[:12])
]


@pytest.fixture(scope="module", params=[GPU, "rehearsal"])
def rig(request, tmp_path_factory):
    if request.param == "rehearsal":
        return rehearsal_rig(tmp_path_factory.mktemp("rig"))
    tritonserver = os.environ.get("RAG_PIPELINE_TRITONSERVER", "/opt/tritonserver/bin/tritonserver")
    target = tensorrt_target(tritonserver)
    try:
        target.preflight("int8", None)
    except PipelineError as error:
        missing = str(error)
    else:
        return Rig(target, tritonserver, {"model": SMALL, "contract": "direct"})
    pytest.fail(missing, pytrace=False)


@pytest.fixture(scope="module")
def on_gpu(rig):
    return not isinstance(rig.target, RehearsalTarget)


@pytest.fixture(scope="module")
def plans(rig, tmp_path_factory):
    return rig.build(tmp_path_factory.mktemp("plans"))


@pytest.fixture(scope="module")
def served(rig, plans):
    with rig.serve(plans) as server:
        yield server


@pytest.fixture(scope="module")
def client(served):
    with Client(f"grpc://{served.grpc_address}") as client:
        yield client


@pytest.fixture(scope="module")
def alone(client):
    return [client.ask(**ask) for ask in ASKS]


def test_bls_gives_the_golden_results_of_the_staged_server(served):
    result = run("check", served.url)
    assert result.returncode == 0, result.stdout + result.stderr


@gpu_only
def test_accuracy(client, tmp_path):
    sample = DATA / "squad.jsonl"
    questions = read_questions(sample) if sample.exists() else default_questions("evaluation")
    build(BuildOptions(out=tmp_path, model=SMALL, precision="fp32", contract="direct"))
    bundle = open_bundle(tmp_path / BUNDLE_PATH)
    engine = CpuEngine(bundle.folder, bundle.manifest.shape, threads=os.cpu_count())
    requests = [Request(question.question, question.context) for question in questions]
    fp32 = [a.text_output for a in Service(engine, bundle.tokenizer, bundle.contract).answer(requests)]
    engine.close()
    int8 = [client.ask(request.question, request.context).text_output for request in requests]
    accuracy = gate.measure(questions, fp32, int8, 1.5 if sample.exists() else None)
    print(f"\n{gate.summary(accuracy)}")
    gate.enforce(accuracy)


def test_a_second_build_from_the_caches_gives_the_same_bits(rig, on_gpu, plans, alone, tmp_path):
    first = open_bundle(plans / BUNDLE_PATH)
    caches = {name: first.folder / name.replace("_", ".") for name in ("calibration_cache", "timing_cache")}
    second = open_bundle(rig.build(tmp_path, **caches) / BUNDLE_PATH)
    print(f"\nThe plans are the same bytes: {second.manifest.bundle_id == first.manifest.bundle_id}")
    assert second.manifest.engine_facts == first.manifest.engine_facts
    assert second.golden == first.golden
    if on_gpu:  # a stand-in's bytes are its graph's, so serving it again would show nothing
        with rig.serve(tmp_path) as server, Client(server.url) as client:
            assert [client.ask(**ask).logits_digest for ask in ASKS] == [a.logits_digest for a in alone]


def test_a_timing_cache_for_other_shapes_is_refused(rig, plans, tmp_path):
    (tmp_path / "other.toml").write_text("[limits]\nmax_input_tokens = 1024\n", encoding="utf-8")
    cache = plans / BUNDLE_PATH / "timing.cache"
    with pytest.raises(PipelineError, match="--timing-cache"):
        rig.build(tmp_path / "out", contract=str(tmp_path / "other.toml"), timing_cache=cache)
    assert not (tmp_path / "out" / BUNDLE_PATH).exists()


def test_the_same_bits_under_load(on_gpu, client, alone):
    order = np.random.default_rng(0).permutation(len(ASKS) * (200 if on_gpu else 4)) % len(ASKS)
    with ThreadPoolExecutor(48) as clients:
        answers = list(clients.map(lambda index: client.ask(**ASKS[index]), order))
    assert answers == [alone[index] for index in order]


@gpu_only
@pytest.mark.parametrize("graphs", ["true", "false"])
def test_cuda_graphs_change_no_bit(rig, plans, alone, monkeypatch, graphs):
    monkeypatch.setenv("RAG_PIPELINE_CUDA_GRAPHS", graphs)
    launches = []

    def watch(line):
        launches.extend(model for model in (ENCODER, DECODER) if f"launching CUDA graph for {model}" in line)

    with rig.serve(plans, extra_args=["--log-verbose=1"], echo=watch) as server, Client(server.url) as client:
        assert [client.ask(**ask) for ask in ASKS * 3] == alone * 3
    assert set(launches) == ({ENCODER, DECODER} if graphs == "true" else set())


@pytest.fixture(scope="module")
def on_onnx_runtime(rig, plans, tmp_path_factory):
    """The bundle's very graphs, by model name."""
    folder, bundle = tmp_path_factory.mktemp("graphs"), open_bundle(plans / BUNDLE_PATH)
    checkpoint = open_checkpoint(rig.options["model"])
    peaks = read_cache(bundle.folder / "calibration.cache").components["t5"].statistics
    write_plans(compile_stand_in, checkpoint, folder, peaks, bundle.contract, None)
    return {name: OnnxPlan(folder / plan.file) for name, plan in read_layout(folder).plans.items()}


def logits_at(call, plans, sizes):
    """A step with every position filled: a real prompt, and a real first step as the cache, repeated."""
    bundle = open_bundle(plans / BUNDLE_PATH)
    decoder = read_layout(bundle.folder).plans[DECODER]
    inputs = {tensor.name: np.zeros(tensor.shape(sizes), tensor.dtype) for tensor in decoder.inputs}
    prompt = np.resize(np.array(bundle.golden.answers[0].input_ids, np.int32), (1, sizes["source"]))
    inputs["cross"] = call(ENCODER, {"input_ids": prompt, "source_bias": inputs["source_bias"]})["cross"]
    inputs["cache"] = call(DECODER, inputs)["next_cache"]
    inputs["tokens"] = prompt[:, : sizes["beams"]]
    inputs["beam_index"] = np.arange(sizes["beams"], dtype=np.int32)[None, ::-1].copy()
    inputs["cache_index"] = np.arange(sizes["length"], dtype=np.int32)[None]
    return call(DECODER, inputs)["logits"][0]


@gpu_only  # the rehearsal's plans are ONNX Runtime
@pytest.mark.parametrize("point", ["min", "opt", "max"])
def test_each_point_of_the_profile_agrees_with_onnx_runtime(plans, client, on_onnx_runtime, point):
    sizes = read_layout(plans / BUNDLE_PATH).shapes.profile()[point]
    expected = logits_at(lambda model, inputs: on_onnx_runtime[model].run(inputs), plans, sizes)
    apart = deviation(logits_at(client.transport.infer, plans, sizes), expected)
    print(f"\n{point} {dict(sizes)}: deviation {apart:.3g}")
    assert apart <= TOLERANCE["tensorrt", "int8"]


@gpu_only  # in the rehearsal, the stand-in itself would do the rejecting
@pytest.mark.parametrize("sizes", [(63, 1, 16), (513, 1, 16), (64, 9, 16), (64, 1, 257)], ids=str)
def test_a_shape_outside_the_profile_is_rejected(plans, client, alone, sizes):
    with pytest.raises(PipelineError, match=r"outside the profile|invalid shape"):
        logits_at(client.transport.infer, plans, steady_sizes(*sizes))
    assert client.ask(**ASKS[0]) == alone[0]
