"""The BLS path on a real tritonserver. tests/gpu adds load, rebuilds and the profile's limits."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from rag_generator.bundle.loading import BUNDLE_PATH, open_bundle
from rag_generator.bundle.manifest import seal
from rag_generator.engines.tensorrt.device import device_facts
from rag_generator.errors import EngineError, PipelineError
from rag_generator.hashing import hash_file
from rag_generator.request import Request
from rag_generator.service import Service
from rag_pipeline.client import Client
from tests.support import commands
from tests.support.needs import ROOT
from tests.support.rehearsal.builder import engine_in_process
from tests.support.rehearsal.rig import rehearsal_rig
from tests.support.rehearsal.stand_in import FAULTS
from tests.support.rollouts import run

QUESTION, CONTEXT = "Who built the bridge?", ("The bridge was built by the town, and opened in the spring.",)
without_a_gpu = pytest.mark.skipif(device_facts()["gpu"] != "none", reason="this machine has a GPU")


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    return rehearsal_rig(tmp_path_factory.mktemp("rig"))


@pytest.fixture(scope="module")
def repository(rig, tmp_path_factory):
    """Built where CUDA graphs are asked for and would go wrong, so golden results need them off."""
    (faults := tmp_path_factory.mktemp("stale")).joinpath("stale").touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAG_PIPELINE_CUDA_GRAPHS", "true")
        patch.setenv(FAULTS, str(faults))
        return rig.build(tmp_path_factory.mktemp("repository"))


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    return tmp_path_factory.mktemp("faults")


@pytest.fixture(scope="module")
def server(rig, repository, faults):
    with rig.serve(repository, env={FAULTS: str(faults), "TRT_FORCE_DETERMINISTIC": "1"}) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    with closing(Client(server.url)) as client:
        yield client


def test_the_repository_holds_plans_caches_and_the_device(repository):
    manifest = open_bundle(repository / BUNDLE_PATH).manifest
    assert manifest.target == "tensorrt" and manifest.accuracy.questions == 4
    assert set(manifest.platform) == {"gpu", "compute_capability", "driver", "cuda", "tensorrt"}
    assert {"calibration.cache", "timing.cache"} < set(manifest.files)
    for model in ("rag_t5_encoder", "rag_t5_decoder"):
        assert (
            hash_file(repository / model / "1" / f"{model}_int8.trt") == manifest.files[f"{model}_int8.trt"]
        )
    assert run("verify", repository).returncode == 0


@pytest.mark.parametrize(
    "options",
    [{}, {"max_tokens": 70}, {"beam_width": 8}, {"temperature": 1.0, "top_k": 9, "seed": 3}],
    ids=["greedy", "long", "beams", "sampled"],
)
def test_bls_gives_the_bits_of_the_same_search_in_process(repository, client, options):
    bundle = open_bundle(repository / BUNDLE_PATH)
    with engine_in_process(bundle.folder, bundle.manifest.shape) as engine:
        pipeline = Service(engine, bundle.tokenizer, bundle.contract, bundle.manifest.bundle_id)
        (expected,) = pipeline.answer([Request(QUESTION, CONTEXT, **options)])
    answer = client.ask(QUESTION, CONTEXT, **options)
    assert (answer.logits_digest, answer.raw_output) == (expected.logits_digest, expected.raw_output)
    *pieces, last = client.stream(QUESTION, CONTEXT, **options)
    assert ("".join(pieces), last) == (answer.text_output, answer)


def test_rows_of_one_request_equal_the_same_rows_alone(client):
    contexts = [(CONTEXT[0] * copies,) for copies in (1, 3, 9, 2, 30, 1, 5, 7, 4, 6)]
    alone = [client.ask(QUESTION, context, max_tokens=4) for context in contexts]
    assert client.ask_many([QUESTION] * len(contexts), contexts, max_tokens=4) == alone


def test_tensors_passed_back_are_freed(server, client):
    def shared_bytes():
        maps = psutil.Process(server.model_pid("rag_t5")).memory_maps()
        return sum(
            os.stat(m.path).st_size for m in maps if m.path.startswith("/dev/shm/") and os.path.exists(m.path)
        )

    client.ask(QUESTION, CONTEXT, beam_width=8, max_tokens=80)
    before = shared_bytes()
    client.ask(QUESTION, CONTEXT, beam_width=8, max_tokens=160)  # about 90 MB of caches pass through
    assert before > 0 and shared_bytes() - before < 8 << 20


@pytest.mark.parametrize(
    ("fault", "words"), [("fail", "rag_t5_decoder failed: .*fell off the bus"), ("nan", "NaN|finite")]
)
def test_a_failing_plan_fails_its_requests_and_then_recovers(server, client, faults, fault, words):
    expected = client.ask(QUESTION, CONTEXT)
    (faults / fault).touch()
    try:
        with pytest.raises(EngineError, match=words):
            client.ask(QUESTION, CONTEXT)
        with pytest.raises(PipelineError, match=words):
            list(client.stream(QUESTION, CONTEXT))
        if fault == "fail":
            assert run("check", server.url, "--quick").returncode == 1
    finally:
        (faults / fault).unlink()
    assert client.ask(QUESTION, CONTEXT) == expected


def test_an_ignored_variable_is_warned_of_in_the_log(server):
    assert "TRT_FORCE_DETERMINISTIC is set, but does nothing" in server.log_text()


def test_a_swapped_plan_fails_every_request_and_the_quick_check(rig, repository, plans, tmp_path):
    copy = shutil.copytree(repository, tmp_path / "repository")
    shutil.copy(plans / "rag_t5_decoder_int8.trt", copy / "rag_t5_decoder" / "1")  # calibrated otherwise
    assert run("verify", copy).returncode == 1
    with rig.serve(copy) as server, Client(server.url) as client:
        for ask in (client.ask, client.ask, lambda *request: list(client.stream(*request))):
            with pytest.raises(PipelineError, match="golden logits"):
                ask(QUESTION, CONTEXT)
        result = run("check", server.url, "--quick")
    assert result.returncode == 1 and "golden" in result.stdout + result.stderr


def test_the_golden_check_stops_cuda_graphs_that_give_stale_outputs(rig, repository, tmp_path, monkeypatch):
    monkeypatch.setenv("RAG_PIPELINE_CUDA_GRAPHS", "true")
    (tmp_path / "stale").touch()
    with (
        rig.serve(repository, env={FAULTS: str(tmp_path)}) as server,
        Client(server.url) as client,
        pytest.raises(PipelineError, match=r"golden logits.*other bits"),
    ):
        client.ask(QUESTION, CONTEXT)


def test_a_bundle_for_another_device_does_not_load(rig, repository, tmp_path):
    copy = shutil.copytree(repository, tmp_path / "repository")
    path = copy / BUNDLE_PATH / "manifest.json"
    fields = json.loads(path.read_bytes())
    fields["platform"] |= {"tensorrt": "10.8.0.1", "compute_capability": "7.5", "gpu": "Tesla T4"}
    path.write_bytes(seal(fields))
    with (
        pytest.raises(PipelineError, match=r"TensorRT 10\.8\.0\.1 .*capability 7\.5.*Tesla T4"),
        rig.serve(copy),
    ):
        pass


def test_the_embedded_server_refuses_plans(repository):
    result = commands.run("serve", "--repository", repository)
    assert result.returncode == 2 and "--tritonserver" in result.stderr


def test_pull_writes_the_plan_models_again(repository, tmp_path):
    (tmp_path / "store").mkdir()
    store, bundle_id = (tmp_path / "store").as_uri(), open_bundle(repository / BUNDLE_PATH).manifest.bundle_id
    assert run("push", repository, store).returncode == 0
    assert run("pull", store, bundle_id, "--out", tmp_path / "out").returncode == 0
    files = [path.relative_to(repository) for path in repository.glob("rag_t5_??coder/**/*.*")]
    assert len(files) == 6
    assert all((tmp_path / "out" / file).read_bytes() == (repository / file).read_bytes() for file in files)


@without_a_gpu
def test_without_a_gpu_the_build_says_so_and_writes_nothing(tmp_path):
    # The model does not exist: the build must end before it would look for it.
    result = run("build", "--target", "tensorrt", "--model", tmp_path / "none", "--out", tmp_path / "out")
    assert (result.returncode, result.stdout, list(tmp_path.iterdir())) == (1, "", [])
    for words in ("an NVIDIA GPU", "TensorRT 10.8 or later", "--tritonserver", "--target cpu"):
        assert words in result.stderr


@without_a_gpu
@pytest.mark.acceptance
def test_without_a_gpu_the_gpu_suite_fails():
    suite = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-m", "gpu", "tests/gpu"]
    result = subprocess.run(suite, cwd=ROOT, capture_output=True, encoding="utf-8")
    summary = result.stdout.splitlines()[-1]
    assert result.returncode == 1 and "an NVIDIA GPU" in result.stdout
    assert "passed" not in summary and "skipped" not in summary
