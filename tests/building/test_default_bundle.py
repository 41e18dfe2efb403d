"""The bundle that people get with no options is the one that the manual names."""

from rag_generator.bundle.loading import BUNDLE_PATH, read_manifest
from tests.support.needs import ROOT


def test_it_has_the_id_that_the_manual_states(default_repository):
    bundle_id = read_manifest(default_repository / BUNDLE_PATH).bundle_id
    assert bundle_id in (ROOT / "docs/building.md").read_text("utf-8"), (
        f"The default bundle is now {bundle_id}. If that was meant, put it in docs/building.md."
    )
