"""A server's description, as `check` and `compare` read it.

The server may be of another release. These models name only what the commands use and ignore the rest;
a key that a later release adds must have a default here.
"""

from typing import Any

from pydantic import BaseModel

from rag_evaluation.questions import Question
from rag_generator.bundle.frozen import frozen_values
from rag_generator.bundle.golden_results import Golden


class Weights(BaseModel):
    model: str | None = None
    revision: str | None = None
    weights_sha256: str


class Reranker(Weights):
    statistics_sha256: str | None = None


class Calibration(BaseModel):
    questions: int
    data_sha256: str
    statistics_sha256: str


class Manifest(BaseModel):
    bundle_id: str
    target: str
    precision: str
    source: Weights
    calibration: Calibration | None = None
    recipe: dict[str, Any] = {}
    product_version: str
    libraries: dict[str, str] = {}
    platform: dict[str, str] = {}
    files: dict[str, str]
    reranker: Reranker | None = None


class Runtime(BaseModel):
    product_version: str
    platform: dict[str, str]
    libraries: dict[str, str] = {}
    environment: dict[str, str | None] = {}
    settings: dict[str, Any] = {}
    golden_digest: str
    golden_warning: str | None = None
    reranker_golden_digest: str | None = None


class Description(BaseModel):
    manifest: Manifest
    contract: dict[str, dict[str, Any]]
    golden: Golden
    runtime: Runtime

    def limit(self, name: str) -> int:
        return int(self.contract["limits"][name])

    @property
    def contract_values(self) -> dict[str, Any]:
        """By `section.key`, with the keys that a bundle leaves out at their frozen value."""
        return {
            f"{section}.{key}": value
            for sections in (frozen_values("added"), self.contract)
            for section, keys in sections.items()
            for key, value in keys.items()
        }

    @property
    def min_confidence(self) -> float:
        return float(self.contract_values["acceptance.min_confidence"])

    def golden_questions(self) -> list[Question]:
        return [
            Question(f"golden-{number}", answer.question, tuple(answer.context), None)
            for number, answer in enumerate(self.golden.answers, start=1)
        ]
