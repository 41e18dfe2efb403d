"""What a bundle answers on this CPU, to the bit: `python -m benchmarks.fingerprints REPOSITORY` prints JSON.

It imports only what serving needs, so that it runs on an emulated machine of another kind.
"""

import json
import sys
from contextlib import closing
from pathlib import Path

from rag_generator.bundle.loading import BUNDLE_PATH
from rag_generator.request import Request
from rag_generator.serving.settings import Settings
from rag_generator.stored_service import StoredService

_PASSAGES = (
    "The Øresund Bridge links Copenhagen with Malmö. It opened in July 2000.",
    "The ferry from Helsingør takes twenty minutes.",
)
REQUESTS = {
    "greedy": Request("When did the bridge open?", _PASSAGES),
    "beams": Request("What does the bridge link?", _PASSAGES, beam_width=3, max_tokens=4),
    "sampled": Request("Which city is named first?", _PASSAGES, temperature=0.8, max_tokens=4),
}


def served(repository: Path) -> dict[str, str]:
    """`runs_on` is the only entry that is not a result. Loading runs the golden check too."""
    with closing(StoredService(repository / BUNDLE_PATH, Settings())) as service:
        found = {"runs_on": service.engine.runs_on}
        for kind, answer in zip(REQUESTS, service.answer(REQUESTS.values()), strict=True):
            found[f"As served, {kind}: raw_output"] = answer.raw_output
            found[f"As served, {kind}: logits_digest"] = answer.logits_digest
            found[f"As served, {kind}: score"] = answer.score.hex()
            found[f"As served, {kind}: confidence"] = answer.confidence.hex()
    return found


if __name__ == "__main__":
    print(json.dumps(served(Path(sys.argv[1]))))
