"""calibration.cache: the one measured input of an INT8 build, as JSON with a line for each tensor."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from build_engines.calibration.t5 import Statistics
from rag_evaluation.files.text import read_text
from rag_generator.bundle.manifest import Sha256, Stored, first_problem
from rag_generator.errors import BadInputError
from rag_generator.hashing import hash_bytes, hash_json

FORMAT_VERSION = 1
_ABOUT = "rag-pipeline calibration cache: the largest absolute value in each input channel of each product"
_REMEDY = "Leave out --calibration-cache to calibrate again."


class CalibrationData(Stored):
    data_sha256: Sha256  # of the questions and their passages
    prompts_sha256: Sha256  # of the token ids that the contract and tokenizer made of them
    max_tokens: int
    questions: list[str]  # a fingerprint of each, so that the gate can stay apart from them


class _RerankerHeader(Stored):
    weights_sha256: Sha256
    statistics_sha256: Sha256


class _Header(Stored):
    weights_sha256: Sha256
    recipe: dict[str, Any]
    data: CalibrationData
    statistics_sha256: Sha256
    reranker: _RerankerHeader | None = None


@dataclass(frozen=True, slots=True)
class RerankerStatistics:
    weights_sha256: str
    statistics: Statistics

    @property
    def statistics_sha256(self) -> str:
        return _sha256(self.statistics)


@dataclass(frozen=True, slots=True)
class CalibrationCache:
    weights_sha256: str
    recipe: dict[str, Any]
    data: CalibrationData
    statistics: Statistics
    reranker: RerankerStatistics | None = None

    @property
    def statistics_sha256(self) -> str:
        return _sha256(self.statistics)

    def to_bytes(self) -> bytes:
        header = {
            "about": _ABOUT,
            "format_version": FORMAT_VERSION,
            "weights_sha256": self.weights_sha256,
            "recipe": self.recipe,
            "data": self.data.model_dump(),
            "statistics_sha256": self.statistics_sha256,
        }
        tables = {"statistics": self.statistics}
        if reranker := self.reranker:  # a release that knows no reranker passes over both keys
            header["reranker"] = {key: getattr(reranker, key) for key in _RerankerHeader.model_fields}
            tables["reranker_statistics"] = reranker.statistics
        fields = [f'  "{key}": {json.dumps(value, sort_keys=True)}' for key, value in header.items()]
        fields += [f'  "{key}": {{\n{_lines(statistics)}\n  }}' for key, statistics in tables.items()]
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
        statistics, reranker = _arrays(fields["statistics"]), None
        if header.reranker:
            reranker = RerankerStatistics(
                header.reranker.weights_sha256, _arrays(fields["reranker_statistics"])
            )
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        detail = f" ({first_problem(error)})" if isinstance(error, ValidationError) else ""
        raise BadInputError(
            f"{path} is not a whole calibration cache of this program{detail}. "
            f"Name the calibration.cache in a built repository's rag_t5/1/bundle. Or: {_REMEDY}"
        ) from None
    cache = CalibrationCache(header.weights_sha256, header.recipe, header.data, statistics, reranker)
    parts = ((cache, header), (reranker, header.reranker))
    if any(found and said and found.statistics_sha256 != said.statistics_sha256 for found, said in parts):
        raise BadInputError(f"{path} was changed after it was written: its SHA-256 is off. {_REMEDY}")
    return cache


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


def check_weights(cache: CalibrationCache, weights_sha256: str, path: Path) -> None:
    if cache.weights_sha256 != weights_sha256:
        raise BadInputError(
            f"{path} was made from other weights (SHA-256 {cache.weights_sha256[:12]}; this model's is "
            f"{weights_sha256[:12]}). Name the model and revision that it came from. Or: {_REMEDY}"
        )


def check_reranker_weights(cached: RerankerStatistics, weights_sha256: str, path: Path) -> None:
    if cached.weights_sha256 != weights_sha256:
        raise BadInputError(
            f"{path} was made with another reranker (SHA-256 {cached.weights_sha256[:12]}; this one's is "
            f"{weights_sha256[:12]}). Name the one that it came from in reading.reranker. Or: {_REMEDY}"
        )
