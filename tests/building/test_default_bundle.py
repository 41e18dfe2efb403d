"""The bundle that people get with no options is the one that the manual names, and that passed the gates."""

import pytest

from build_engines.build import BuildOptions, build
from build_engines.gate import results
from rag_generator.bundle.loading import BUNDLE_PATH, read_manifest
from tests.support.needs import ROOT

CHANGED = (
    "The default bundle has changed. If that was meant, run `make default-id` and commit what it writes."
)


def test_it_has_the_id_that_the_manual_states_and_its_gates_results_ship(default_repository):
    built = read_manifest(default_repository / BUNDLE_PATH)
    assert built.bundle_id in (ROOT / "docs/building.md").read_text("utf-8"), CHANGED
    assert results.shipped_results(built.gated_sha256), CHANGED


@pytest.mark.acceptance
def test_running_the_gates_gives_the_shipped_results(default_repository, tmp_path, monkeypatch):
    monkeypatch.setattr("build_engines.build.shipped_results", lambda key: None)
    build(BuildOptions(tmp_path, calibration_cache=default_repository / BUNDLE_PATH / "calibration.cache"))
    shipped, run = (read_manifest(root / BUNDLE_PATH) for root in (default_repository, tmp_path))
    assert (run.bundle_id, run.accuracy.int8_f1) == (shipped.bundle_id, shipped.accuracy.int8_f1)
    assert run.divergence.mean == pytest.approx(shipped.divergence.mean, rel=0.1)  # FP32 varies by CPU
    assert run.reranker.accuracy.error == pytest.approx(shipped.reranker.accuracy.error, rel=0.1)
