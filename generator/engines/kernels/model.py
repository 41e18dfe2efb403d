"""T5 as two program templates, an encoder and a decoder step, over weights packed for the kernels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from generator.engines import arithmetic
from generator.engines.interface import ModelShape, TokenIds
from generator.engines.kernels import attention, products
from generator.engines.kernels.language import LANES
from generator.engines.kernels.memory import Arena
from generator.engines.kernels.numerics import Constants
from generator.engines.kernels.products import PANEL
from generator.engines.kernels.program import Argument, Blank, Program, Template
from generator.engines.onnx.files import EngineFiles

Blanks = dict[Blank, Argument]
_Groups = tuple[Blank, Blank]  # a table of attention's groups, and its length
_OWN, _CROSS = (Blank.OWN, Blank.OWN_COUNT), (Blank.CROSS, Blank.CROSS_COUNT)
_QUANTIZED: dict[str, Argument] = {"rows": Blank.ROWS, "levels": Blank.LEVELS, "row_scales": Blank.ROW_SCALES}


def fits_kernels(files: EngineFiles, shape: ModelShape) -> bool:
    """Every published T5 has such sizes."""
    widths = (shape.model_size, shape.heads * shape.head_size, files.feed_forward_size)
    return shape.head_size % LANES == 0 and all(width % PANEL == 0 for width in widths)


@dataclass(frozen=True, slots=True)
class _Weights:
    gain: NDArray[np.float32]  # [inputs]
    packed: NDArray[np.int8]  # [outputs, inputs] in size, laid out by `pack_weights`
    zero_sums: NDArray[np.int32]  # [outputs]
    scales: NDArray[np.float32]  # [outputs]

    def columns(self, start: int, count: int) -> "_Weights":
        part = slice(start, start + count)
        return _Weights(self.gain, self.packed[part], self.zero_sums[part], self.scales[part])


class Scratch:
    """The activations of one running program, for up to `rows` rows."""

    def __init__(self, model: "Model", rows: int) -> None:
        self.rows = rows
        size, inner, wide = model.shape.model_size, model.inner_size, model.files.feed_forward_size
        cells = {
            Blank.HIDDEN: size,
            Blank.WIDE: max(3 * inner, wide),
            Blank.ATTENDED: inner,
            Blank.LEVELS: max(size, inner, wide) // 4,
            Blank.ROW_SCALES: 1,
        }
        arena = Arena(4 * rows * sum(cells.values()))
        self.buffers: Blanks = {name: arena.empty((rows, width), np.float32) for name, width in cells.items()}


class Model:
    def __init__(self, files: EngineFiles, shape: ModelShape) -> None:
        self.files, self.shape = files, shape
        sizes = (shape.model_size, shape.heads, shape.head_size)
        self.constants = Constants(*sizes, files.activation, files.gated, files.layer_norm_epsilon)
        self.inner_size = shape.heads * shape.head_size
        self.logits_size = shape.vocab_size + -shape.vocab_size % PANEL
        self._arena = Arena(files.size_of_weights())
        self._embedding = files.tensor("embedding")
        self.encoder, self.decoder = self._encoder(), self._decoder()

    @staticmethod
    def bind(
        template: Template,
        token_ids: TokenIds,
        own: Sequence[attention.Group],
        cross: Sequence[attention.Group],
        buffers: Blanks,
        *kept: object,
    ) -> Program:
        """`own` are the groups of self-attention, and `cross` those of the encoder's output."""
        rows = len(token_ids)
        blanks: Blanks = {
            Blank.ROWS: rows,
            Blank.ROW_TASKS: -(-rows // products.ROWS_PER_TASK),
            Blank.PANEL_TASKS: -(-rows // products.PANEL_ROWS),
            Blank.TOKEN_IDS: token_ids,
        }
        for (table, count), groups in ((_OWN, own), (_CROSS, cross)):
            blanks |= {table: np.array(groups, np.int64), count: len(groups)}
        return template.bind(buffers | blanks, *kept)

    def _encoder(self) -> Template:
        phases, bias = self._start(), attention.pad_bias(self.files.tensor("encoder.bias"))
        for layer in range(self.shape.encoder_layers):
            block = f"encoder.block.{layer}.layer"
            self._self_attention(phases, f"{block}.0", bias, layer=0)  # every layer reuses one store
            self._feed_forward(phases, f"{block}.1")
        cross, width = self._load("encoder.cross"), 2 * self.inner_size
        self._quantize(phases, products.NormalizeAndQuantize, cross, Blank.HIDDEN)
        for layer in range(self.shape.decoder_layers):
            self._multiply(phases, products.Product, cross.columns(layer * width, width), Blank.WIDE)
            self._over_groups(phases, attention.Remember, _CROSS, layer, width)
        return phases

    def _decoder(self) -> Template:
        phases, bias = self._start(), attention.pad_bias(self.files.tensor("decoder.bias"))
        no_bias = attention.pad_bias(np.zeros((self.shape.heads, 1), np.float32))
        for layer in range(self.shape.decoder_layers):
            block = f"decoder.block.{layer}.layer"
            self._self_attention(phases, f"{block}.0", bias, layer)
            self._from_hidden(phases, products.Product, f"{block}.1.q", Blank.WIDE)
            self._attend(phases, f"{block}.1", _CROSS, layer, self.inner_size, no_bias)
            self._feed_forward(phases, f"{block}.2")
        self._from_hidden(phases, products.Product, "decoder.logits", Blank.LOGITS)
        return phases

    def _start(self) -> Template:
        phases, buffers = Template(), {"token_ids": Blank.TOKEN_IDS, "hidden": Blank.HIDDEN}
        phases.add(products.Embed, Blank.ROW_TASKS, 1, rows=Blank.ROWS, table=self._embedding, **buffers)
        return phases

    def _self_attention(self, phases: Template, at: str, bias: NDArray[np.float32], layer: int) -> None:
        self._from_hidden(phases, products.Product, f"{at}.qkv", Blank.WIDE)
        self._over_groups(phases, attention.Remember, _OWN, layer, 3 * self.inner_size)
        self._attend(phases, at, _OWN, layer, 3 * self.inner_size, bias)

    def _attend(self, phases: Template, at: str, groups: _Groups, layer: int, stride: int, bias: Any) -> None:
        more = {"bias": bias, "bias_reach": bias.shape[1] // 2, "result": Blank.ATTENDED}
        self._over_groups(phases, attention.Attend, groups, layer, stride, **more)
        self._add_to_hidden(phases, f"{at}.o", Blank.ATTENDED)

    def _feed_forward(self, phases: Template, at: str) -> None:
        self._from_hidden(phases, products.ActivateProduct, f"{at}.wi", Blank.WIDE)
        self._add_to_hidden(phases, f"{at}.wo", Blank.WIDE)

    def _over_groups(
        self, phases: Template, kernel: Any, groups: _Groups, layer: int, stride: int, **more: Any
    ) -> None:
        more |= {"groups": groups[0], "group_count": groups[1], "layer": layer, "stride": stride}
        phases.add(kernel, groups[1], self.shape.heads, source=Blank.WIDE, **more)

    def _from_hidden(self, phases: Template, kernel: Any, name: str, result: Blank) -> None:
        weights = self._load(name, gated=kernel is products.ActivateProduct and self.files.gated)
        self._quantize(phases, products.NormalizeAndQuantize, weights, Blank.HIDDEN)
        self._multiply(phases, kernel, weights, result)

    def _add_to_hidden(self, phases: Template, name: str, source: Blank) -> None:
        self._quantize(phases, products.Quantize, weights := self._load(name), source)
        self._multiply(phases, products.AddProduct, weights, Blank.HIDDEN)

    def _quantize(self, phases: Template, kernel: Any, weights: _Weights, source: Blank) -> None:
        gain = weights.gain
        phases.add(kernel, Blank.ROW_TASKS, 1, size=len(gain), gain=gain, source=source, **_QUANTIZED)

    def _multiply(self, phases: Template, kernel: Any, weights: _Weights, result: Blank) -> None:
        outputs, inputs = weights.packed.shape
        arguments = _QUANTIZED | {"inputs": inputs, "outputs": outputs, "result": result}
        arguments |= {"weights": weights.packed, "zero_sums": weights.zero_sums}
        phases.add(kernel, Blank.PANEL_TASKS, outputs // PANEL, column_scales=weights.scales, **arguments)

    def _load(self, name: str, gated: bool = False) -> _Weights:
        gain, integers, scales = (
            self.files.tensor(f"{name}.{part}") for part in ("gain", "weight", "scales")
        )
        if padding := -len(scales) % PANEL:  # a vocabulary may have any size
            integers, scales = np.pad(integers, ((0, 0), (0, padding))), np.pad(scales, (0, padding))
        packed = np.empty((len(scales), len(gain)), np.int8)
        products.pack_weights(integers, packed)
        zero_sums = integers.sum(axis=0, dtype=np.int32) * np.int32(arithmetic.ACTIVATION_ZERO)
        by_output: list[NDArray[Any]] = [packed, zero_sums, scales]
        if gated:
            order = products.interleave_gate(len(scales))
            by_output = [part.reshape(len(order), -1)[order].reshape(part.shape) for part in by_output]
        return _Weights(*map(self._arena.copy, (gain, *by_output)))
