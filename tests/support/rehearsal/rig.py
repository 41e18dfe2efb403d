"""Builds and serves TensorRT repositories, in the same way on a GPU and in the rehearsal."""

import json
from dataclasses import dataclass
from pathlib import Path

from build_engines.build import BuildOptions, build
from build_engines.target import Target
from rag_evaluation.question_sets import default_questions
from rag_pipeline.launcher import Server
from tests.support.models import SMALL
from tests.support.rehearsal.builder import RehearsalTarget
from tests.support.rehearsal.tritonserver import write_program
from tests.support.tiny_models import write_tiny_t5

# A random model never stops by itself. 20 tokens take its cache through one growth.
TINY_CONTRACT = "[generation]\nmax_tokens = 20\n"


@dataclass(frozen=True)
class Rig:
    target: Target
    tritonserver: str | Path
    options: dict  # of BuildOptions

    def build(self, out, **options):
        build(BuildOptions(out=out, **self.options | options), self.target)
        return out

    def serve(self, repository, **options):
        return Server(repository, tritonserver=self.tritonserver, **options)


def rehearsal_rig(folder, real_model=False):
    """For a tiny random model, or for flan-t5-small with its whole calibration. The gate is kept short."""
    tritonserver = write_program(folder)
    options = {"evaluation": _few_questions(folder, "evaluation"), "max_loss": 100}
    options |= {"model": SMALL, "contract": "direct"}
    if not real_model:
        (folder / "contract.toml").write_text(TINY_CONTRACT, encoding="utf-8")
        options |= {
            "model": str(write_tiny_t5(folder / "model")),
            "contract": str(folder / "contract.toml"),
            "calibration": _few_questions(folder, "calibration"),
        }
    return Rig(RehearsalTarget(tritonserver), tritonserver, options)


def _few_questions(folder, name):
    rows = [{"question": q.question, "context": q.context} for q in default_questions(name)[:4]]
    (folder / f"{name}.json").write_text(json.dumps(rows), encoding="utf-8")
    return folder / f"{name}.json"
