"""An INT8 bundle gives the same logits and scores on CPUs of other generations."""

import pytest

from benchmarks.across_cpus import blas_conflict, emulated, fingerprints
from tests.support.needs import program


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
