"""What the programs of every transformer share: their buffers, and the phases that a layer is made of."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rag_generator.engines.interface import ModelShape, RerankerShape, TokenIds
from rag_generator.engines.kernels import attention, products, rows
from rag_generator.engines.kernels.language import LANES
from rag_generator.engines.kernels.memory import Arena
from rag_generator.engines.kernels.multiply import InstructionSet
from rag_generator.engines.kernels.numerics import Constants
from rag_generator.engines.kernels.products import PANEL
from rag_generator.engines.kernels.program import Argument, Blank, Kernels, Program, Template
from rag_generator.engines.kernels.weights import Weights
from rag_generator.engines.onnx.files import EngineFiles

Blanks = dict[Blank, Argument]
Groups = tuple[Blank, Blank]  # a table of attention's groups, and its length
OWN, CROSS = (Blank.OWN, Blank.OWN_COUNT), (Blank.CROSS, Blank.CROSS_COUNT)
CAUSAL = (Blank.CAUSAL, Blank.CAUSAL_COUNT)  # OWN, a row at a time
_QUANTIZED: dict[str, Argument] = {"rows": Blank.ROWS, "levels": Blank.LEVELS, "row_scales": Blank.ROW_SCALES}


def fits_kernels(files: EngineFiles, shape: ModelShape | RerankerShape) -> bool:
    """Every published T5 has such sizes, as have BERT and MiniLM."""
    widths = (shape.model_size, shape.heads * shape.head_size, files.feed_forward_size)
    return shape.head_size % LANES == 0 and all(width % PANEL == 0 for width in widths)


def constants_of(files: EngineFiles, shape: ModelShape | RerankerShape, isa: InstructionSet) -> Constants:
    sizes, is_bert = (shape.model_size, shape.heads, shape.head_size), isinstance(shape, RerankerShape)
    return Constants(
        *sizes, files.activation, files.gated, files.layer_norm_epsilon, isa.activation_zero, is_bert
    )


class Scratch:
    """The activations of one running program. Space that no program has touched is free."""

    def __init__(self, constants: Constants, feed_forward_size: int) -> None:
        size, inner = constants.model_size, constants.heads * constants.head_size
        self._widths = {
            Blank.HIDDEN: size,
            Blank.WIDE: max(3 * inner, feed_forward_size),
            Blank.ATTENDED: inner,
            Blank.LEVELS: max(size, inner, feed_forward_size) // 4,
            Blank.ROW_SCALES: 1,
        }
        self._rows = 0
        self._buffers: Blanks = {}

    def buffers(self, count: int) -> Blanks:
        """For `count` rows or more."""
        if count > self._rows:
            self._rows = 1 << (count - 1).bit_length()
            arena = Arena(4 * self._rows * sum(self._widths.values()))
            self._buffers = {at: arena.empty((self._rows, n), np.float32) for at, n in self._widths.items()}
        return self._buffers


class Layers(Template):
    def __init__(self, kernels: Kernels, heads: int) -> None:
        super().__init__(kernels)
        self._heads, self._is_causal = heads, False

    def embed(self, kernel: Any, **tables: Argument) -> None:
        buffers = {"token_ids": Blank.TOKEN_IDS, "hidden": Blank.HIDDEN}
        self.add(kernel, Blank.ROW_TASKS, 1, rows=Blank.ROWS, **buffers, **tables)

    def quantize(self, kernel: Any, weights: Weights, source: Blank, **more: Argument) -> None:
        """Prepare `source` for a product with `weights`."""
        gain = weights.gain
        self.add(kernel, Blank.ROW_TASKS, 1, size=len(gain), gain=gain, source=source, **_QUANTIZED, **more)

    def multiply(self, kernel: Any, weights: Weights, result: Blank) -> None:
        """The rows that were last quantized, times `weights`."""
        outputs, inputs = weights.packed.shape
        arguments = _QUANTIZED | {"inputs": inputs, "outputs": outputs, "result": result}
        arguments |= {"weights": weights.packed, "zero_sums": weights.zero_sums, "biases": weights.biases}
        self.add(kernel, Blank.PANEL_TASKS, outputs // PANEL, column_scales=weights.scales, **arguments)

    def add_to_hidden(self, weights: Weights, source: Blank) -> None:
        self.quantize(rows.Quantize, weights, source)
        self.multiply(products.AddProduct, weights, Blank.HIDDEN)

    def remember(self, groups: Groups, layer: int, stride: int) -> None:
        self._over_groups(attention.Remember, groups, layer=layer, stride=stride)

    def attend(self, groups: Groups, layer: int, stride: int, bias: Any = None) -> None:
        self._is_causal |= groups is CAUSAL
        bias = attention.pad_bias(np.zeros((self._heads, 1), np.float32) if bias is None else bias)
        more = {"bias": bias, "bias_reach": bias.shape[1] // 2, "result": Blank.ATTENDED}
        self._over_groups(attention.Attend, groups, layer=layer, stride=stride, **more)

    def program(
        self,
        token_ids: TokenIds,
        own: Sequence[attention.Group],
        cross: Sequence[attention.Group],
        buffers: Blanks,
        *kept: object,
    ) -> Program:
        """`own` are the groups of self-attention, and `cross` those of an encoder's output."""
        count = token_ids.shape[-1]
        blanks: Blanks = {
            Blank.ROWS: count,
            Blank.ROW_TASKS: -(-count // rows.ROWS_PER_TASK),
            Blank.PANEL_TASKS: -(-count // products.PANEL_ROWS),
            Blank.TOKEN_IDS: token_ids,
        }
        causal = [row for group in own for row in attention.causal(group)] if self._is_causal else []
        for (table, length), groups in ((OWN, own), (CROSS, cross), (CAUSAL, causal)):
            blanks |= {table: np.array(groups, np.int64), length: len(groups)}
        return self.bind(buffers | blanks, *kept)

    def _over_groups(self, kernel: Any, groups: Groups, **more: Any) -> None:
        table, count = groups
        self.add(kernel, count, self._heads, groups=table, group_count=count, source=Blank.WIDE, **more)
