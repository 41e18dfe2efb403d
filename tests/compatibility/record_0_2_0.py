"""Has release 0.2.0 write what was new in it: `python -m tests.compatibility.record_0_2_0`.

That is a bundle of format 2, with a reranker and a confidence. Its T5 and questions are 0.1.0's fixtures.
Run this only to record more of that release, never to make a failing test pass.
"""

import shutil
import tempfile
from pathlib import Path

from tests.compatibility import observing
from tests.compatibility.record_0_1_0 import TOWNS, extract, output_of, save, save_answers
from tests.compatibility.release import Release
from tests.support.tiny_models import ANY_LOSS
from tests.support.tiny_rerankers import reranker_section, write_tiny_reranker

VERSION = "0.2.0"
_CONTRACT = """[prompt]
template = "{context}\\n\\nAnswer, or say unanswerable: {question}"
tidy_question = true
[generation]
max_tokens = 6
[confidence]
refusal = "unanswerable"
weights = [-0.229, 0.168, -0.194, 0.456, 0.3]
[acceptance]
min_confidence = 0.05
"""
_DOCUMENTS = [
    f"# {town}\n\n"
    + "".join(f"In {1800 + 7 * n + at}, {town} built mill {n} by the river. " for n in range(14))
    for at, town in enumerate(TOWNS)
]
REQUESTS = {name: request for name, request in observing.REQUESTS.items() if "context" in request} | {
    "more than fits": {"text_input": "when did cedar build mill 9", "context": _DOCUMENTS},
    "steps": {
        "text_input": "How do I reach Elm?",
        "context": "## Elm\n\n1. Leave Birch.\n2. Cross the river.",
    },
    "yes or no": {"text_input": "Does Cedar have mills?", "context": observing.PASSAGES},
    "withheld": observing.REQUESTS["a quotation"] | {"min_confidence": 0.999},
    "not withheld": observing.REQUESTS["a quotation"] | {"min_confidence": 0.0},
}


def build_arguments(first, folder, scratch):
    """`first` holds 0.1.0's fixtures, and `folder` these. The contract names a path, so it is not stored."""
    contract = scratch / "ranked.toml"
    contract.write_text(_CONTRACT + reranker_section(folder / "cross-encoder"), encoding="utf-8")
    gate = ["--calibration", first / "calibration.jsonl", "--eval", first / "questions.jsonl", *ANY_LOSS]
    return ["build", "--model", first / "wide", "--contract", contract, *gate]


def main(scratch):
    release, folder = Release(scratch / "code", VERSION), scratch / "files"
    write_tiny_reranker(folder / "cross-encoder", num_hidden_layers=1, intermediate_size=64)
    shutil.copytree(release.folder / "generator" / "bundle" / "presets", folder / "presets")
    arguments = build_arguments(extract("0.1.0", scratch / "first"), folder, scratch)
    recorded = {"id": output_of(release.run(*arguments, "--out", folder / "ranked"))}
    output_of(release.run("push", folder / "ranked", folder / "store"))
    with release.serving(folder / "ranked") as server:
        assert observing.description(server.ready())["runtime"]["product_version"] == VERSION
        recorded["answers"] = {
            name: observing.generate(server, "rag_pipeline", request) for name, request in REQUESTS.items()
        }
        save_answers(release, server.url, folder / "saved")
    save(VERSION, recorded, folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
