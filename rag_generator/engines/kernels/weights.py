"""A product's weights, laid out for the kernels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rag_generator.engines.kernels import products
from rag_generator.engines.kernels.memory import Arena
from rag_generator.engines.kernels.multiply import InstructionSet
from rag_generator.engines.kernels.products import PANEL
from rag_generator.engines.onnx.files import EngineFiles


@dataclass(frozen=True, slots=True)
class Weights:
    gain: NDArray[np.float32]  # [inputs]
    packed: NDArray[np.int8]  # [outputs, inputs] in size, laid out by the instruction set
    zero_sums: NDArray[np.int32]  # [outputs]
    scales: NDArray[np.float32]  # [outputs]
    biases: NDArray[np.float32]  # [outputs], or empty

    def columns(self, start: int, count: int) -> "Weights":
        part = slice(start, start + count)
        return Weights(
            self.gain, self.packed[part], self.zero_sums[part], self.scales[part], self.biases[part]
        )


class WeightLoader:
    def __init__(self, files: EngineFiles, isa: InstructionSet) -> None:
        self._files, self._isa, self._arena = files, isa, Arena(2 * files.size_of_weights())

    def load(self, name: str, gated: bool = False) -> Weights:
        files = self._files
        gain, integers, scales = (files.tensor(f"{name}.{part}") for part in ("gain", "weight", "scales"))
        padding = -len(scales) % PANEL  # a vocabulary may have any size
        biases = (
            np.pad(files.tensor(at), (0, padding)) if (at := f"{name}.bias") in files.tensors else scales[:0]
        )
        if padding:
            integers, scales = np.pad(integers, ((0, 0), (0, padding))), np.pad(scales, (0, padding))
        by_output: list[NDArray[Any]] = [*self._isa.pack(integers), scales]
        if gated:
            order = products.interleave_gate(len(scales))
            by_output = [part.reshape(len(order), -1)[order].reshape(part.shape) for part in by_output]
        return Weights(*map(self._arena.copy, (gain, *by_output, biases)))
