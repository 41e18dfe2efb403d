"""The names and the index of the `cpu` target's files."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rag_generator.errors import BundleError

FORMAT_VERSION = 1
ENCODER = "encoder.onnx"
DECODER = "decoder.onnx"
SCORER = "scorer.onnx"  # a reranker's one graph
WEIGHTS = "weights.bin"
INDEX = "engine.json"


def pair_names(kind: str, layer: int) -> tuple[str, str]:
    """The graphs' names for one layer's `cross`, `past` or `present` keys and values."""
    return f"{kind}_keys_{layer}", f"{kind}_values_{layer}"


@dataclass(frozen=True, slots=True)
class EngineFiles:
    """What a reader needs to use the weights without parsing the graphs."""

    folder: Path
    precision: str
    arithmetic_version: int
    activation: str
    gated: bool
    feed_forward_size: int
    layer_norm_epsilon: float
    tensors: dict[str, dict[str, Any]]

    def size_of_weights(self) -> int:
        return (self.folder / WEIGHTS).stat().st_size

    def tensor(self, name: str) -> NDArray[Any]:
        """A private copy, which nothing that later happens to the file can change."""
        return next(self.slices(name, self.tensors[name]["shape"][0]))

    def slices(self, name: str, rows: int) -> Iterator[NDArray[Any]]:
        """The tensor in parts of so many rows, so that it need never be in memory as a whole."""
        entry = self.tensors[name]
        length, *rest = entry["shape"]
        with (self.folder / WEIGHTS).open("rb") as file:
            file.seek(entry["offset"])
            for first in range(0, length, rows):
                array = np.empty((min(rows, length - first), *rest), entry["dtype"])
                if file.readinto(array.data) != array.nbytes:
                    raise BundleError(f"{self.folder / WEIGHTS} ends within {name}; build or pull it again.")
                yield array


def open_engine_files(folder: Path) -> EngineFiles:
    try:
        index = json.loads((folder / INDEX).read_text(encoding="utf-8"))
        if (version := index.pop("format_version")) != FORMAT_VERSION:
            raise BundleError(
                f"{folder / INDEX} has format {version}, and this release reads {FORMAT_VERSION}; "
                "upgrade rag-pipeline, or build the bundle again."
            )
        return EngineFiles(folder, **index)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise BundleError(f"Cannot read {folder / INDEX}: {error}. Build or pull it again.") from None
