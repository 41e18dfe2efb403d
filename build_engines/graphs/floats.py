"""T5 in FP32, with standard operators only. Other lowerings override the parts that they change."""

import math
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from build_engines.checkpoint.t5 import Checkpoint
from build_engines.checkpoint.t5_config import T5Config
from build_engines.graphs.t5 import T5, Product
from build_engines.graphs.writer import Graph, Value
from rag_generator.engines.interface import ModelShape, RerankerShape
from rag_generator.errors import BadInputError

_SAME_ACTIVATION = {"gelu_pytorch_tanh": "gelu_new", "gelu_fast": "gelu_new", "swish": "silu"}
_ACTIVATIONS = ("relu", "gelu", "gelu_new", "silu")


def activation_of(checkpoint: Checkpoint) -> str:
    name = _SAME_ACTIVATION.get(checkpoint.config.activation, checkpoint.config.activation)
    if name not in _ACTIVATIONS:
        raise BadInputError(
            f"The checkpoint's activation is {name!r}; use a T5 with one of {', '.join(_ACTIVATIONS)}."
        )
    return name


class _Sizes(Protocol):
    @property
    def shape(self) -> ModelShape | RerankerShape: ...

    @property
    def layer_norm_epsilon(self) -> float: ...


class FloatOps:
    """The parts that T5 and BERT have in common."""

    graph: Graph
    config: _Sizes

    def normalize(self, hidden: Value) -> Value:
        op = self.graph.op
        mean_square = op("ReduceMean", op("Mul", hidden, hidden), self.graph.integers(-1))
        return op("Div", hidden, op("Sqrt", op("Add", mean_square, self.config.layer_norm_epsilon)))

    def split_heads(self, hidden: Value) -> Value:
        shape = self.graph.integers(0, 0, self.config.shape.heads, self.config.shape.head_size)
        return self.graph.op("Transpose", self.graph.op("Reshape", hidden, shape), perm=[0, 2, 1, 3])

    def join_heads(self, heads: Value) -> Value:
        shape = self.graph.integers(0, 0, self.config.shape.heads * self.config.shape.head_size)
        return self.graph.op("Reshape", self.graph.op("Transpose", heads, perm=[0, 2, 1, 3]), shape)

    def attend(self, queries: Value, keys: Value, values: Value, bias: Value | None) -> Value:
        op = self.graph.op
        scores = op("MatMul", queries, op("Transpose", keys, perm=[0, 1, 3, 2]))
        weights = op("Softmax", op("Add", scores, bias) if bias else scores, axis=-1)
        return self.join_heads(op("MatMul", weights, values))

    def activation(self, x: Value, name: str) -> Value:
        op = self.graph.op
        if name == "relu":
            return op("Relu", x)
        if name == "silu":
            return op("Mul", x, op("Sigmoid", x))
        if name == "gelu":
            curve = op("Erf", op("Mul", x, math.sqrt(0.5)))
        else:
            cubic = op("Mul", x, op("Add", op("Mul", op("Mul", x, x), 0.044715), 1.0))
            curve = op("Tanh", op("Mul", cubic, math.sqrt(2 / math.pi)))
        return op("Mul", op("Mul", x, 0.5), op("Add", curve, 1.0))

    def add(self, hidden: Value, update: Value) -> Value:
        return self.graph.op("Add", hidden, update)


class FloatLowering(FloatOps):
    config: T5Config

    def __init__(self, graph: Graph, checkpoint: Checkpoint) -> None:
        self.graph = graph
        self.checkpoint = checkpoint
        self.config = checkpoint.config

    def model(self) -> T5:
        shape = self.config.shape
        return T5(self, shape.encoder_layers, shape.decoder_layers, self.config.gated)

    def embed(self, token_ids: Value) -> Value:
        table = self.graph.weight("embedding", self.checkpoint.weight("shared.weight"))
        return self.graph.op("Gather", table, token_ids, axis=0)

    def product(self, hidden: Value, product: Product) -> list[Value]:
        if product.norm:
            gain = self.graph.weight(f"{product.name}.gain", self.gain(product))
            hidden = self.graph.op("Mul", self.normalize(hidden), gain)
        return self.split(self.multiply(hidden, product), product)

    def multiply(self, hidden: Value, product: Product) -> Value:
        """`hidden`, which has passed any norm and gain, times `matrix(product)`."""
        weight = self.graph.weight(f"{product.name}.weight", self.matrix(product))
        return self.graph.op("MatMul", hidden, weight)

    def matrix(self, product: Product) -> NDArray[np.float32]:
        """The product's weights side by side: [inputs, outputs]. The caller may change it."""
        return np.concatenate([self.checkpoint.weight(name) for name in product.weights]).T

    def gain(self, product: Product) -> NDArray[np.float32]:
        assert product.norm
        gain = self.checkpoint.weight(product.norm)
        if product.is_output_layer and self.config.scale_decoder_output:
            return gain * np.float32(1 / math.sqrt(self.config.shape.model_size))
        return gain

    def split(self, fused: Value, product: Product) -> list[Value]:
        count = len(product.weights)
        return self.graph.ops("Split", count, fused, axis=-1, num_outputs=count) if count > 1 else [fused]

    def activate(self, hidden: Value, linear: Value | None = None) -> Value:
        activated = self.activation(hidden, activation_of(self.checkpoint))
        return self.graph.op("Mul", activated, linear) if linear else activated
