"""A server's description, as `check` and `compare` read it.

The server may be of another release. These models name only what the commands use and ignore the rest;
a key that a later release adds must have a default here.
"""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from pydantic import BaseModel

from rag_evaluation.questions import Question
from rag_generator.bundle.frozen import frozen_values
from rag_generator.bundle.golden_results import Golden
from rag_generator.bundle.manifest import RERANKER
from rag_generator.hashing import hash_bytes

_INDEX_QUESTIONS = 3


class ReportedOrigin(BaseModel):
    model: str | None = None
    revision: str | None = None
    weights_sha256: str


class ReportedReranker(ReportedOrigin):
    recipe: dict[str, Any] = {}
    statistics_sha256: str | None = None


class ReportedCalibration(BaseModel):
    questions: int
    data_sha256: str
    statistics_sha256: str


class ReportedManifest(BaseModel):
    bundle_id: str
    target: str
    precision: str
    source: ReportedOrigin
    calibration: ReportedCalibration | None = None
    recipe: dict[str, Any] = {}
    product_version: str
    libraries: dict[str, str] = {}
    platform: dict[str, str] = {}
    files: dict[str, str]
    reranker: ReportedReranker | None = None


class ReportedRuntime(BaseModel):
    product_version: str
    platform: dict[str, str]
    libraries: dict[str, str] = {}
    environment: dict[str, str | None] = {}
    settings: dict[str, Any] = {}
    golden_digest: str
    golden_warning: str | None = None
    reranker_golden_digest: str | None = None


class ReportedIndex(BaseModel):
    index_id: str
    files: dict[str, str]  # relative path -> SHA-256


@dataclass(frozen=True, slots=True)
class ReportedComponent:
    """One of a bundle's models. The description has each under other keys; here they have one shape."""

    origin: ReportedOrigin
    recipe: dict[str, Any]
    statistics_sha256: str | None
    files: dict[str, str]  # by their names in its own folder
    golden_name: str
    golden_platform: dict[str, str]
    recorded_digest: str
    loaded_digest: str | None


class Description(BaseModel):
    manifest: ReportedManifest
    contract: dict[str, dict[str, Any]]
    golden: Golden
    runtime: ReportedRuntime
    index: ReportedIndex | None = None

    @property
    def components(self) -> dict[str, ReportedComponent]:
        """By the cause that a change of its weights is."""
        manifest, golden, runtime = self.manifest, self.golden, self.runtime
        folder = f"{RERANKER}/"
        found = {
            "weights": ReportedComponent(
                manifest.source,
                manifest.recipe,
                manifest.calibration.statistics_sha256 if manifest.calibration else None,
                {name: digest for name, digest in manifest.files.items() if not name.startswith(folder)},
                "golden logits",
                golden.platform,
                golden.logits.digest,
                runtime.golden_digest,
            )
        }
        if manifest.reranker and golden.reranker:
            found["reranker"] = ReportedComponent(
                manifest.reranker,
                manifest.reranker.recipe,
                manifest.reranker.statistics_sha256,
                {name[len(folder) :]: sha for name, sha in manifest.files.items() if name.startswith(folder)},
                "golden scores",
                golden.reranker.platform,
                hash_bytes(np.array([case.score for case in golden.reranker.scores], "<f4").tobytes()),
                runtime.reranker_golden_digest,
            )
        return found

    @property
    def model_name(self) -> str:
        source = self.manifest.source
        return source.model or f"folder:{source.weights_sha256[:12]}"

    @property
    def index_id(self) -> str | None:
        return self.index.index_id if self.index else None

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

    def index_questions(self) -> list[Question]:
        """A few that make the server search. An index records no questions, so they come from file names."""
        names = sorted(self.index.files) if self.index else []
        count = min(_INDEX_QUESTIONS, len(names))
        stems = (PurePosixPath(names[at * len(names) // count]).stem for at in range(count))
        return [
            Question(f"index-{number}", f"What is said about {re.sub('[-_]+', ' ', stem)}?")
            for number, stem in enumerate(stems, start=1)
        ]
