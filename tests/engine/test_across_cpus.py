"""CPUs of other generations, and Arm, build the same bundle and get the same logits and scores from it."""

import dataclasses
import json
import os
import pickle
import subprocess
import sys

import pytest

from benchmarks.across_cpus import blas_conflict, emulated, fingerprints
from benchmarks.fingerprints import served
from rag_generator.bundle.loading import BUNDLE_PATH, read_manifest
from tests.support.building import quick_options, write_contract
from tests.support.needs import ROOT, program
from tests.support.tiny_rerankers import reranker_section, write_tiny_reranker

# Builds with pickled options, then fits a confidence on numbers that every CPU makes alike.
_BUILD = """
import pickle, random, sys
from build_engines.build import build
from build_engines.calibration import scale
from rag_evaluation.fitting import Fit, Sample
few = scale.default_questions("calibration")[:2]  # all of them take minutes under emulation
scale.default_questions = lambda name: few
print(build(pickle.load(sys.stdin.buffer)))
draw = random.Random(0).random
rows = [[1.0, draw(), 8 * draw() - 4] for _ in range(60)]
fit = Fit.of([Sample("phrase", row, row[1] + row[2] / 4 > draw()) for row in rows], {"phrase": [0, 0.5, 0.5]})
print(fit, fit.threshold(0.875))
"""


def _built_by(python, options, out, threads=1):
    given = pickle.dumps(dataclasses.replace(options, out=out))
    env = os.environ | {"RAG_PIPELINE_THREADS": str(threads)}
    result = subprocess.run(
        [*python, "-c", _BUILD], input=given, stdout=subprocess.PIPE, cwd=ROOT, env=env, check=True
    )
    return result.stdout, read_manifest(out / BUNDLE_PATH).files["calibration.cache"]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """The options of a T5 with a reranker, and what this CPU builds from them."""
    folder = tmp_path_factory.mktemp("tiny")
    options = quick_options(folder, d_model=96, d_ff=320)
    write_contract(folder / "contract.toml", reranker_section(write_tiny_reranker(folder / "reranker")))
    return options, _built_by([sys.executable], options, folder / "native", threads=3)


@pytest.mark.acceptance
@pytest.mark.parametrize("cpu", ["Opteron_G5", "Nehalem", "Haswell"])  # AVX without AVX2; SSE alone; AVX2
def test_another_x86_builds_the_same_bundle(tiny, cpu, tmp_path):
    qemu, (options, native) = program("qemu-x86_64"), tiny
    if conflict := blas_conflict(qemu, cpu):
        pytest.skip(conflict)
    assert _built_by([qemu, "-cpu", cpu, sys.executable], options, tmp_path) == native


@pytest.mark.acceptance
@pytest.mark.parametrize(("cpu", "isa"), [("Nehalem", "sse4"), ("Haswell", "avx2")])
def test_int8_results_are_the_same_under_emulation(repository, cpu, isa):
    qemu = program("qemu-x86_64")
    if conflict := blas_conflict(qemu, cpu):
        pytest.skip(conflict)
    native, other = fingerprints(repository), emulated(qemu, cpu, repository)
    assert other.pop("runs_on") == f"kernels ({isa})"
    differing = [name for name in other if native[name] != other[name]]
    print(f"\nOn an emulated {cpu} these differ: {differing}")
    assert [name for name in differing if not name.startswith("FP32 graphs'")] == []


@pytest.fixture(scope="module")
def arm_python(tmp_path_factory):
    program("qemu-aarch64"), program("micromamba")
    folder = tmp_path_factory.mktemp("arm")
    subprocess.run(["sh", "scripts/arm-python.sh", folder], cwd=ROOT, check=True)
    return folder / "python"


@pytest.mark.acceptance
@pytest.mark.parametrize("bundle", ["repository", "grounded_repository"])
def test_arm_gives_the_same_digests_scores_and_sampled_tokens(arm_python, bundle, request):
    repository = request.getfixturevalue(bundle)
    command = [arm_python, "-m", "benchmarks.fingerprints", repository]
    on_arm = json.loads(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout)
    assert on_arm == served(repository) | {"runs_on": "kernels (neon-dot)"}


@pytest.mark.acceptance
def test_arm_builds_the_same_bundle(arm_python, tiny, tmp_path):
    options, native = tiny
    assert _built_by([arm_python], options, tmp_path) == native
