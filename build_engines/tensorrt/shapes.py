"""The shapes that a contract needs of its plans."""

from collections.abc import Sequence

from rag_generator.bundle.contract import BundleContract
from rag_generator.engines.tensorrt.layout import ShapeSet


def shapes_for(contract: BundleContract) -> ShapeSet:
    limits = contract.limits
    source_steps = [64, *(size << shift for shift in range(7) for size in (128, 192))]
    cache_lengths = _ladder([16 << shift for shift in range(0, 9, 2)], limits.max_output_tokens)
    return ShapeSet(
        source_lengths=_ladder(source_steps, limits.max_input_tokens),
        cache_lengths=cache_lengths,
        max_beams=limits.max_beam_width,
        usual_beams=tuple(sorted({1, contract.generation.beam_width, contract.fallback.beam_width})),
        usual_length=min(size for size in cache_lengths if size >= contract.generation.max_tokens),
    )


def _ladder(steps: Sequence[int], limit: int) -> tuple[int, ...]:
    """The steps below `limit`, then `limit` itself; never less than the first step."""
    return (*(step for step in steps if step < limit), max(limit, steps[0]))
