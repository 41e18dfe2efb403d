"""Builds the default bundle with every gate run, and records its id and the gates' results in the source."""

import re
import sys
from pathlib import Path

from build_engines.build import BuildOptions, build
from build_engines.gate.results import RESULTS_BY_KEY, SHIPPED, GateResults
from rag_generator.bundle.loading import BUNDLE_PATH, read_manifest
from rag_pipeline.cli import progress

MANUAL = Path(__file__).parents[1] / "docs" / "building.md"


def record(out: Path) -> str:
    SHIPPED.write_bytes(b"{}\n")  # or the build would take them for its own
    bundle_id = build(BuildOptions(out, force=True), reporter=progress)
    built = read_manifest(out / BUNDLE_PATH)
    results = GateResults(answers=built.accuracy, t5=built.divergence, reranker=built.reranker.accuracy)
    SHIPPED.write_bytes(RESULTS_BY_KEY.dump_json({built.gated_sha256: results}, indent=2) + b"\n")
    MANUAL.write_text(re.sub(r"(?m)^[0-9a-f]{64}$", bundle_id, MANUAL.read_text("utf-8")), "utf-8")
    return bundle_id


if __name__ == "__main__":
    print(record(Path(sys.argv[1])))
