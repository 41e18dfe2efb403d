"""calibration.cache: the one measured input of an INT8 build, as JSON with a line for each tensor."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from build_engines.calibration.t5 import Statistics
from rag_evaluation.files.text import read_text
from rag_generator.bundle.manifest import RERANKER, T5, ScoreScale, Sha256, Stored, first_problem
from rag_generator.errors import BadInputError
from rag_generator.hashing import hash_bytes, hash_json

FORMAT_VERSION = 1
_ABOUT = "rag-pipeline calibration cache: the largest absolute value in each input channel of each product"
_TABLES = {T5: "statistics", RERANKER: "reranker_statistics"}
_REMEDY = "Leave out --calibration-cache to calibrate again."


class CalibrationData(Stored):
    data_sha256: Sha256  # of the questions and their passages
    prompts_sha256: Sha256  # of the token ids that the contract and tokenizer made of them
    max_tokens: int
    questions: list[str]  # a fingerprint of each, so that the gate can stay apart from them


class _Record(Stored):
    weights_sha256: Sha256
    statistics_sha256: Sha256
    scale: ScoreScale = ScoreScale()


class _Header(_Record):
    recipe: dict[str, Any]
    data: CalibrationData


@dataclass(frozen=True, slots=True)
class Calibrated:
    """What was measured of one component."""

    weights_sha256: str
    statistics: Statistics
    scale: ScoreScale = field(default_factory=ScoreScale)

    @property
    def statistics_sha256(self) -> str:
        return _sha256(self.statistics)


@dataclass(frozen=True, slots=True)
class CalibrationCache:
    recipe: dict[str, Any]
    data: CalibrationData
    components: dict[str, Calibrated]

    def to_bytes(self) -> bytes:
        """The T5's keys stand at the top, and another component's under its name."""
        header: dict[str, Any] = {
            "about": _ABOUT,
            "format_version": FORMAT_VERSION,
            "recipe": self.recipe,
            "data": dict(self.data),
        }
        for name, one in self.components.items():
            record = _Record.model_validate(one, from_attributes=True).model_dump(exclude_defaults=True)
            header |= record if name == T5 else {name: record}
        fields = [f'  "{key}": {json.dumps(value, sort_keys=True)}' for key, value in header.items()]
        fields += [
            f'  "{_TABLES[name]}": {{\n{_lines(one.statistics)}\n  }}'
            for name, one in self.components.items()
        ]
        return ("{\n" + ",\n".join(fields) + "\n}\n").encode()


def _sha256(statistics: Statistics) -> str:
    return hash_json({name: hash_bytes(peaks.astype("<f4").tobytes()) for name, peaks in statistics.items()})


def _lines(statistics: Statistics) -> str:
    """Nine digits give every float32 back exactly."""
    return ",\n".join(
        f"    {json.dumps(name)}: [{', '.join(f'{value:.9g}' for value in values.tolist())}]"
        for name, values in sorted(statistics.items())
    )


def _arrays(table: dict[str, list[float]]) -> Statistics:
    return {name: np.array(values, np.float32) for name, values in table.items()}


def read_cache(path: Path) -> CalibrationCache:
    text = read_text(path)
    try:
        fields = json.loads(text)
        if (version := fields["format_version"]) > FORMAT_VERSION:
            raise BadInputError(
                f"{path} has format_version {version}, newer than the {FORMAT_VERSION} that this release "
                f"reads. Upgrade triton-rag-pipeline. Or: {_REMEDY}"
            )
        header = _Header.model_validate(fields)
        records: dict[str, _Record] = {T5: header} | {
            name: _Record.model_validate(fields[name]) for name in _TABLES if name in fields
        }
        components = {
            name: Calibrated(record.weights_sha256, _arrays(fields[_TABLES[name]]), record.scale)
            for name, record in records.items()
        }
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        detail = f" ({first_problem(error)})" if isinstance(error, ValidationError) else ""
        raise BadInputError(
            f"{path} is not a whole calibration cache of this program{detail}. "
            f"Name the calibration.cache in a built repository's rag_t5/1/bundle. Or: {_REMEDY}"
        ) from None
    if any(components[name].statistics_sha256 != said.statistics_sha256 for name, said in records.items()):
        raise BadInputError(f"{path} was changed after it was written: its SHA-256 is off. {_REMEDY}")
    return CalibrationCache(header.recipe, header.data, components)


def check_recipe(cache: CalibrationCache, recipe: dict[str, Any], path: Path) -> None:
    changes = [
        f"{key} was {cache.recipe.get(key)!r} and is {recipe.get(key)!r}"
        for key in sorted(cache.recipe.keys() | recipe.keys())
        if hash_json(cache.recipe.get(key)) != hash_json(recipe.get(key))
    ]
    if changes:
        raise BadInputError(
            f"{path} was made for another recipe ({'; '.join(changes)}), so it cannot give its engines "
            f"again. Build with the target and the release that wrote it. Or: {_REMEDY}"
        )


def check_data(cache: CalibrationCache, data_sha256: str, path: Path, questions: Path) -> None:
    if cache.data.data_sha256 != data_sha256:
        raise BadInputError(
            f"{path} was made from other questions than those in {questions}. "
            "Give --calibration to calibrate on that file, or --calibration-cache to skip calibration."
        )


def check_weights(cached: Calibrated, weights_sha256: str, name: str, path: Path) -> None:
    if cached.weights_sha256 != weights_sha256:
        raise BadInputError(
            f"{path} was made from other weights of the {name} (SHA-256 {cached.weights_sha256[:12]}; these "
            f"have {weights_sha256[:12]}). Name the model and revision that it came from. Or: {_REMEDY}"
        )
