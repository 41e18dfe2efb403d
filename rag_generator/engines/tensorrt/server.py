"""What a tritonserver needs in order to serve plans."""

import os
import re
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from rag_generator.engines.interface import USUAL_BATCH_ROWS
from rag_generator.engines.tensorrt.engine import CONCURRENT_CALLS
from rag_generator.engines.tensorrt.layout import (
    DECODER,
    ENCODER,
    LAYOUT_FILE,
    PlanLayout,
    read_layout,
    steady_sizes,
)
from rag_generator.errors import BadInputError

# Loading a plan clears its buffers on CUDA's legacy stream, which would spoil the other plan's graph capture.
LOAD_ONE_AT_A_TIME = "--model-load-thread-count=1"
CUDA_GRAPHS_CONFIG = "cuda_graphs"  # configs/<name>.pbtxt, which --model-config-name chooses

_CUDA_GRAPHS_VARIABLE = "RAG_PIPELINE_CUDA_GRAPHS"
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
    graphs = [f"--model-config-name={CUDA_GRAPHS_CONFIG}"] if _wants_cuda_graphs() else []
    return [*required_arguments(read_layout(bundle_folder)), *graphs]


def required_arguments(layout: PlanLayout) -> list[str]:
    return [LOAD_ONE_AT_A_TIME, f"--cuda-memory-pool-byte-size=0:{cuda_pool_bytes(layout)}"]


def cuda_pool_bytes(layout: PlanLayout) -> int:
    """Room for a full batch of the longest prompts, at the contract's own beam width and max_tokens.

    Each row holds its encoded prompt and two caches, since the old one lives until every row has stepped.
    A call in flight also holds a copy of its inputs, and its outputs. Past the pool, Triton calls cudaMalloc,
    which only costs time.
    """
    shapes, decoder = layout.shapes, layout.plans[DECODER]
    sizes = steady_sizes(shapes.source_lengths[-1], max(shapes.usual_beams), shapes.usual_length)
    inputs = sum(tensor.byte_size(sizes) for tensor in decoder.inputs)
    outputs = sum(tensor.byte_size(sizes) for tensor in decoder.outputs)
    needed = USUAL_BATCH_ROWS * (inputs + decoder.input("cache").byte_size(sizes))
    needed += CONCURRENT_CALLS * (inputs + outputs)
    return max(_TRITON_DEFAULT_POOL, -(-needed // _MEBIBYTE) * _MEBIBYTE)


def _wants_cuda_graphs() -> bool:
    value = os.environ.get(_CUDA_GRAPHS_VARIABLE) or "false"
    try:
        return TypeAdapter(bool).validate_python(value)
    except ValidationError:
        raise BadInputError(f"{_CUDA_GRAPHS_VARIABLE} is {value!r}; set it to true or false.") from None
