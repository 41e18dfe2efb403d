"""calibration.cache: the one measured input of an INT8 build, as JSON with a line for each tensor."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from build_engines.calibration import Statistics
from evaluation.files.text import read_text
from generator.bundle.manifest import Record, Sha256, first_problem
from generator.errors import BadInputError
from generator.hashing import hash_bytes, hash_json

FORMAT_VERSION = 1
_ABOUT = "rag-pipeline calibration cache: the largest absolute value in each input channel of each product"
_REMEDY = "Leave out --calibration-cache to calibrate again."


class CalibrationData(Record):
    data_sha256: Sha256  # of the questions and their passages
    prompts_sha256: Sha256  # of the token ids that the contract and tokenizer made of them
    max_tokens: int
    questions: list[str]  # a fingerprint of each, so that the gate can stay apart from them


class _Header(Record):
    weights_sha256: Sha256
    recipe: dict[str, Any]
    data: CalibrationData
    statistics_sha256: Sha256


@dataclass(frozen=True, slots=True)
class CalibrationCache:
    weights_sha256: str
    recipe: dict[str, Any]
    data: CalibrationData
    statistics: Statistics

    @property
    def statistics_sha256(self) -> str:
        return hash_json({name: hash_bytes(v.astype("<f4").tobytes()) for name, v in self.statistics.items()})

    def to_bytes(self) -> bytes:
        header = {
            "about": _ABOUT,
            "format_version": FORMAT_VERSION,
            "weights_sha256": self.weights_sha256,
            "recipe": self.recipe,
            "data": self.data.model_dump(),
            "statistics_sha256": self.statistics_sha256,
        }
        fields = "".join(
            f'  "{key}": {json.dumps(value, sort_keys=True)},\n' for key, value in header.items()
        )
        # Nine digits give every float32 back exactly.
        tensors = ",\n".join(
            f"    {json.dumps(name)}: [{', '.join(f'{value:.9g}' for value in values.tolist())}]"
            for name, values in sorted(self.statistics.items())
        )
        return f'{{\n{fields}  "statistics": {{\n{tensors}\n  }}\n}}\n'.encode()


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
        statistics = {name: np.array(values, np.float32) for name, values in fields["statistics"].items()}
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        detail = f" ({first_problem(error)})" if isinstance(error, ValidationError) else ""
        raise BadInputError(
            f"{path} is not a whole calibration cache of this program{detail}. "
            f"Name the calibration.cache in a built repository's rag_t5/1/bundle. Or: {_REMEDY}"
        ) from None
    cache = CalibrationCache(header.weights_sha256, header.recipe, header.data, statistics)
    if cache.statistics_sha256 != header.statistics_sha256:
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
