"""An INT8 bundle gives the same logits and scores on CPUs of other generations, and on Arm."""

import json
import subprocess

import pytest

from benchmarks.across_cpus import blas_conflict, emulated, fingerprints
from benchmarks.fingerprints import served
from tests.support.needs import ROOT, program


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
