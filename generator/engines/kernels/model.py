"""T5 as two plans, an encoder and a decoder step, over weights packed for the kernels."""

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
from generator.engines.kernels.program import Argument, Plan, Program
from generator.engines.onnx.files import EngineFiles

Blanks = dict[str, int | NDArray[Any]]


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
            "hidden": size,
            "wide": max(3 * inner, wide),
            "attended": inner,
            "levels": max(size, inner, wide) // 4,
            "row_scales": 1,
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
        self.encoder, self.decoder = self._plan_encoder(), self._plan_decoder()

    @staticmethod
    def bind(
        plan: Plan,
        token_ids: TokenIds,
        own: Sequence[attention.Group],
        cross: Sequence[attention.Group],
        buffers: Blanks,
    ) -> Program:
        """`own` are the groups of self-attention, and `cross` those of the encoder's output."""
        rows = len(token_ids)
        counts: Blanks = {
            "rows": rows,
            "row_tasks": -(-rows // products.ROWS_PER_TASK),
            "panel_tasks": -(-rows // products.PANEL_ROWS),
            "own_count": len(own),
            "cross_count": len(cross),
        }
        arrays: Blanks = {
            "token_ids": token_ids,
            "own": np.array(own, np.int64),
            "cross": np.array(cross, np.int64),
        }
        return plan.bind(buffers | counts | arrays)

    def _plan_encoder(self) -> Plan:
        plan, bias = self._start(), attention.pad_bias(self.files.tensor("encoder.bias"))
        for layer in range(self.shape.encoder_layers):
            block = f"encoder.block.{layer}.layer"
            self._self_attention(plan, f"{block}.0", bias, layer=0)  # every layer reuses one store
            self._feed_forward(plan, f"{block}.1")
        cross, width = self._load("encoder.cross"), 2 * self.inner_size
        self._quantize(plan, cross, "hidden")
        for layer in range(self.shape.decoder_layers):
            self._multiply(plan, products.Product, cross.columns(layer * width, width), "wide")
            self._over_groups(plan, attention.Remember, "cross", layer, width)
        return plan

    def _plan_decoder(self) -> Plan:
        plan, bias = self._start(), attention.pad_bias(self.files.tensor("decoder.bias"))
        no_bias = attention.pad_bias(np.zeros((self.shape.heads, 1), np.float32))
        for layer in range(self.shape.decoder_layers):
            block = f"decoder.block.{layer}.layer"
            self._self_attention(plan, f"{block}.0", bias, layer)
            self._product(plan, products.Product, f"{block}.1.q", "hidden", "wide")
            self._attend(plan, f"{block}.1", "cross", layer, self.inner_size, no_bias)
            self._feed_forward(plan, f"{block}.2")
        self._product(plan, products.Product, "decoder.logits", "hidden", "logits")
        return plan

    def _start(self) -> Plan:
        plan = Plan()
        arguments = {"rows": "rows", "token_ids": "token_ids", "hidden": "hidden"}
        plan.add(products.Embed, "row_tasks", 1, table=self._embedding, **arguments)
        return plan

    def _self_attention(self, plan: Plan, at: str, bias: NDArray[np.float32], layer: int) -> None:
        self._product(plan, products.Product, f"{at}.qkv", "hidden", "wide")
        self._over_groups(plan, attention.Remember, "own", layer, 3 * self.inner_size)
        self._attend(plan, at, "own", layer, 3 * self.inner_size, bias)

    def _attend(self, plan: Plan, at: str, groups: str, layer: int, stride: int, bias: NDArray[Any]) -> None:
        more = {"bias": bias, "bias_reach": bias.shape[1] // 2, "result": "attended"}
        self._over_groups(plan, attention.Attend, groups, layer, stride, **more)
        self._product(plan, products.AddProduct, f"{at}.o", "attended", "hidden")

    def _feed_forward(self, plan: Plan, at: str) -> None:
        self._product(plan, products.ActivateProduct, f"{at}.wi", "hidden", "wide")
        self._product(plan, products.AddProduct, f"{at}.wo", "wide", "hidden")

    def _over_groups(
        self, plan: Plan, kernel: Any, groups: str, layer: int, stride: int, **more: Any
    ) -> None:
        count = f"{groups}_count"
        arguments: dict[str, Argument] = {
            "groups": groups,
            "group_count": count,
            "layer": layer,
            "source": "wide",
            "stride": stride,
        }
        plan.add(kernel, count, self.shape.heads, **arguments, **more)

    def _product(self, plan: Plan, kernel: Any, name: str, source: str, result: str) -> None:
        weights = self._load(name, gated=kernel is products.ActivateProduct and self.files.gated)
        self._quantize(plan, weights, source)
        self._multiply(plan, kernel, weights, result)

    def _quantize(self, plan: Plan, weights: _Weights, source: str) -> None:
        # In T5 the residual stream, and nothing else, passes a norm before a product.
        kernel = products.NormalizeAndQuantize if source == "hidden" else products.Quantize
        arguments = {"rows": "rows", "source": source, "levels": "levels", "row_scales": "row_scales"}
        plan.add(kernel, "row_tasks", 1, size=len(weights.gain), gain=weights.gain, **arguments)

    def _multiply(self, plan: Plan, kernel: Any, weights: _Weights, result: str) -> None:
        outputs, inputs = weights.packed.shape
        plan.add(
            kernel,
            "panel_tasks",
            outputs // PANEL,
            rows="rows",
            inputs=inputs,
            outputs=outputs,
            levels="levels",
            row_scales="row_scales",
            weights=weights.packed,
            zero_sums=weights.zero_sums,
            column_scales=weights.scales,
            result=result,
        )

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
