"""What a tritonserver needs in order to serve plans."""

import re
from pathlib import Path

from generator.engines.interface import USUAL_BATCH_ROWS
from generator.engines.tensorrt.engine import CONCURRENT_CALLS
from generator.engines.tensorrt.layout import (
    DECODER,
    ENCODER,
    LAYOUT_FILE,
    PlanLayout,
    read_layout,
    steady_sizes,
)

_MEBIBYTE = 1 << 20
_TRITON_DEFAULT_POOL = 64 * _MEBIBYTE
_PLAN_PLATFORM = re.compile(rb'^\s*platform\s*:\s*"tensorrt_plan"', re.MULTILINE)


def needs_tensorrt_backend(repository: Path) -> bool:
    configs = [repository / model / "config.pbtxt" for model in (ENCODER, DECODER)]
    return any(config.is_file() and _PLAN_PLATFORM.search(config.read_bytes()) for config in configs)


def server_arguments(bundle_folder: Path) -> list[str]:
    """Flags to add to tritonserver's command line. A CPU bundle needs none."""
    if not (bundle_folder / LAYOUT_FILE).exists():
        return []
    return [pool_argument(read_layout(bundle_folder))]


def pool_argument(layout: PlanLayout) -> str:
    return f"--cuda-memory-pool-byte-size=0:{cuda_pool_bytes(layout)}"


def cuda_pool_bytes(layout: PlanLayout) -> int:
    """Room for a full batch of the longest prompts, at the contract's own beam width and max_tokens.

    Between steps a row keeps its encoded prompt and its cache in the pool; during one, Triton also holds
    a copy of the inputs, and the outputs. Past the pool it calls cudaMalloc, which only costs time.
    """
    shapes, decoder = layout.shapes, layout.plans[DECODER]
    sizes = steady_sizes(shapes.source_lengths[-1], max(shapes.usual_beams), shapes.usual_length)
    inputs = sum(tensor.byte_size(sizes) for tensor in decoder.inputs)
    outputs = sum(tensor.byte_size(sizes) for tensor in decoder.outputs)
    needed = USUAL_BATCH_ROWS * inputs + CONCURRENT_CALLS * (inputs + outputs)
    return max(_TRITON_DEFAULT_POOL, -(-needed // _MEBIBYTE) * _MEBIBYTE)
