"""The `cpu` target's engine.

The graphs in the bundle define every result. An INT8 bundle gives the same bits on ONNX Runtime and on the
compiled kernels, so it runs on the kernels wherever they can run it.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from generator.engines import arithmetic
from generator.engines.interface import Decoded, Engine, ModelShape, Step, TokenIds
from generator.engines.kernels.engine import KernelEngine
from generator.engines.kernels.isa import supported_instruction_sets
from generator.engines.kernels.model import fits_kernels
from generator.engines.onnx.engine import GraphEngine
from generator.engines.onnx.files import open_engine_files
from generator.errors import EngineError


class CpuEngine:
    """`runs_on` says what runs the model: `kernels (INSTRUCTION SET)`, or `onnxruntime (REASON)`."""

    def __init__(self, folder: Path, shape: ModelShape, threads: int) -> None:
        self.shape = shape
        files, instruction_sets = open_engine_files(folder), supported_instruction_sets()
        obstacles = {
            "not an int8 bundle": files.precision != "int8",
            "built for another release's kernels": files.arithmetic_version != arithmetic.VERSION,
            "the kernels need x86-64 with SSE4.1": not instruction_sets,
            "the kernels need widths that are multiples of 64": not fits_kernels(files, shape),
        }
        self._engine: Engine
        if reason := next((reason for reason, applies in obstacles.items() if applies), None):
            self._engine = GraphEngine(folder, shape, threads)
            self.runs_on = f"onnxruntime ({reason})"
        else:
            self._engine = KernelEngine(files, shape, threads, instruction_sets[0])
            self.runs_on = f"kernels ({instruction_sets[0].name})"

    def encode(self, prompts: Sequence[TokenIds]) -> list[Any | EngineError]:
        return self._engine.encode(prompts)

    def step(self, steps: Sequence[Step]) -> list[Decoded | EngineError]:
        return self._engine.step(steps)

    def close(self) -> None:
        self._engine.close()
