"""plans.json: the tensors of a bundle's two plans, and the fixed set of shapes in which they are called."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from rag_generator.errors import BundleError

ENCODER = "rag_t5_encoder"
DECODER = "rag_t5_decoder"
LAYOUT_FILE = "plans.json"

# The size of each dimension that varies:
#   source        prompt tokens, padded
#   beams         tokens that this step feeds
#   length        cached positions after this step, padded
#   past_beams, past_length    the `beams` and `length` of the step before
Sizes = Mapping[str, int]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class PlanTensor(_Record):
    name: str
    dtype: Literal["int32", "float32"]
    dims: tuple[int | str, ...]  # the first is always 1: a call holds one row

    def shape(self, sizes: Sizes) -> tuple[int, ...]:
        return tuple(sizes[dim] if isinstance(dim, str) else dim for dim in self.dims)

    def byte_size(self, sizes: Sizes) -> int:
        return 4 * math.prod(self.shape(sizes))


class Plan(_Record):
    file: str
    inputs: tuple[PlanTensor, ...]
    outputs: tuple[PlanTensor, ...]

    def input(self, name: str) -> PlanTensor:
        return next(tensor for tensor in self.inputs if tensor.name == name)

    def input_shapes(self, sizes: Sizes) -> dict[str, tuple[int, ...]]:
        return {tensor.name: tensor.shape(sizes) for tensor in self.inputs}


class ShapeSet(_Record):
    """TensorRT may choose its kernel by shape, so a row's padding must depend on that row alone."""

    source_lengths: tuple[int, ...]
    cache_lengths: tuple[int, ...]
    max_beams: int
    usual_beams: tuple[int, ...]  # widths that the contract itself asks for
    usual_length: int  # the cache length that the contract's own max_tokens reaches

    def profile(self) -> dict[str, Sizes]:
        """The one optimisation profile of each plan: its `min`, `opt` and `max`."""
        sources, lengths = self.source_lengths, self.cache_lengths
        return {
            "min": steady_sizes(sources[0], 1, lengths[0]),
            "opt": steady_sizes(sources[len(sources) // 2], 1, lengths[0]),  # short greedy answers
            "max": steady_sizes(sources[-1], self.max_beams, lengths[-1]),
        }

    def usual(self) -> list[Sizes]:
        """The steps that are worth a CUDA graph: a usual width, and a cache that keeps its shape."""
        return [
            steady_sizes(source, beams, length)
            for source in self.source_lengths
            for beams in self.usual_beams
            for length in self.cache_lengths
            if length <= self.usual_length
        ]


class PlanLayout(_Record):
    format_version: Literal[1] = 1
    shapes: ShapeSet
    plans: dict[str, Plan]  # by Triton model name


def steady_sizes(source: int, beams: int, length: int) -> Sizes:
    return {"source": source, "beams": beams, "past_beams": beams, "length": length, "past_length": length}


def read_layout(bundle_folder: Path) -> PlanLayout:
    path = bundle_folder / LAYOUT_FILE
    try:
        return PlanLayout.model_validate_json(path.read_bytes())
    except (OSError, ValidationError) as error:
        reason = error.strerror if isinstance(error, OSError) else "it is damaged, or from a newer release"
        raise BundleError(
            f"Cannot read {path}: {reason}. Pull or build the bundle again, or upgrade triton-rag-pipeline."
        ) from None
