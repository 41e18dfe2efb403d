"""The structure of T5 for all ONNX graphs. A `Lowering` decides how each part is computed.

rag_generator/engines/kernels/t5.py has it again, for the kernels; the tests hold the two to the same bits.

Hidden states are [batch, length, model]. Queries, keys and values are [batch, heads, length, head size].
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from build_engines.graphs.writer import Value

KeysValues = tuple[Value, Value]


@dataclass(frozen=True, slots=True)
class Product:
    """Matrices that multiply one input, so that a lowering may fuse them."""

    name: str  # its key in the calibration statistics
    weights: tuple[str, ...]  # the checkpoint's names
    norm: str | None = None  # the gain of the RMS norm that the input passes first
    is_output_layer: bool = False  # a tied checkpoint scales this input by model_size ** -0.5


class Lowering(Protocol):
    def embed(self, token_ids: Value) -> Value: ...

    def product(self, hidden: Value, product: Product) -> list[Value]:
        """One result for each of the product's weights."""

    def split_heads(self, hidden: Value) -> Value: ...

    def attend(self, queries: Value, keys: Value, values: Value, bias: Value | None) -> Value:
        """Attention with its heads joined again: [batch, length, heads * head size]."""

    def activate(self, hidden: Value, linear: Value | None = None) -> Value:
        """The feed-forward activation, times `linear` in a gated model."""

    def add(self, hidden: Value, update: Value) -> Value: ...


@dataclass(frozen=True, slots=True)
class T5:
    lowering: Lowering
    encoder_layers: int
    decoder_layers: int
    gated: bool

    def encode(self, token_ids: Value, bias: Value) -> list[KeysValues]:
        """Each decoder layer's cross-attention keys and values. `bias` holds positions, and any mask."""
        hidden = self.lowering.embed(token_ids)
        for layer in range(self.encoder_layers):
            block = f"encoder.block.{layer}.layer"
            hidden = self._self_attention(hidden, f"{block}.0", bias, lambda new: new)
            hidden = self._feed_forward(hidden, f"{block}.1")
        weights = tuple(
            f"decoder.block.{layer}.layer.1.EncDecAttention.{part}.weight"
            for layer in range(self.decoder_layers)
            for part in "kv"
        )
        parts = self._heads(hidden, Product("encoder.cross", weights, "encoder.final_layer_norm.weight"))
        return list(zip(parts[::2], parts[1::2], strict=True))

    def decode(
        self,
        token_ids: Value,
        bias: Value,
        caches: Sequence[Callable[[KeysValues], KeysValues]],
        cross: Sequence[KeysValues],
        cross_bias: Value | None = None,
    ) -> Value:
        """One position's logits. `caches[layer]` takes its keys and values, and gives those of all so far."""
        hidden = self.lowering.embed(token_ids)
        for layer in range(self.decoder_layers):
            block = f"decoder.block.{layer}.layer"
            hidden = self._self_attention(hidden, f"{block}.0", bias, caches[layer])
            hidden = self._cross_attention(hidden, f"{block}.1", cross[layer], cross_bias)
            hidden = self._feed_forward(hidden, f"{block}.2")
        output = Product("decoder.logits", ("lm_head.weight",), "decoder.final_layer_norm.weight", True)
        return self.lowering.product(hidden, output)[0]

    def _self_attention(
        self, hidden: Value, at: str, bias: Value, cache: Callable[[KeysValues], KeysValues]
    ) -> Value:
        weights = tuple(f"{at}.SelfAttention.{part}.weight" for part in "qkv")
        queries, keys, values = self._heads(hidden, Product(f"{at}.qkv", weights, f"{at}.layer_norm.weight"))
        attended = self.lowering.attend(queries, *cache((keys, values)), bias)
        return self._update(hidden, attended, Product(f"{at}.o", (f"{at}.SelfAttention.o.weight",)))

    def _cross_attention(self, hidden: Value, at: str, cross: KeysValues, bias: Value | None) -> Value:
        query = Product(f"{at}.q", (f"{at}.EncDecAttention.q.weight",), f"{at}.layer_norm.weight")
        attended = self.lowering.attend(self._heads(hidden, query)[0], *cross, bias)
        return self._update(hidden, attended, Product(f"{at}.o", (f"{at}.EncDecAttention.o.weight",)))

    def _feed_forward(self, hidden: Value, at: str) -> Value:
        parts = ("wi_0", "wi_1") if self.gated else ("wi",)
        weights = tuple(f"{at}.DenseReluDense.{part}.weight" for part in parts)
        wide = self.lowering.product(hidden, Product(f"{at}.wi", weights, f"{at}.layer_norm.weight"))
        narrow = Product(f"{at}.wo", (f"{at}.DenseReluDense.wo.weight",))
        return self._update(hidden, self.lowering.activate(*wide), narrow)

    def _heads(self, hidden: Value, product: Product) -> list[Value]:
        return [self.lowering.split_heads(part) for part in self.lowering.product(hidden, product)]

    def _update(self, hidden: Value, inner: Value, product: Product) -> Value:
        return self.lowering.add(hidden, self.lowering.product(inner, product)[0])
