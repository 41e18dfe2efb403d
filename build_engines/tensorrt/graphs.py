"""The two graphs that TensorRT compiles: T5 with padded shapes, and explicit Q/DQ with fixed scales.

Every tensor has a first dimension of 1, which Triton takes for the batch: until July 2026 its
TensorRT backend captured CUDA graphs for a model with no batch dimension, but never launched them.
Keys and values travel as one tensor, layers along the head axis, because BLS pays for each tensor.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from build_engines.checkpoint.t5 import Checkpoint
from build_engines.graphs.floats import FloatLowering
from build_engines.graphs.positions import bias_table
from build_engines.graphs.quantize import Floats, quantize_matrix
from build_engines.graphs.t5 import KeysValues, Product
from build_engines.graphs.writer import Graph, Value, WeightFile
from rag_generator.engines.tensorrt.layout import DECODER, ENCODER

RECIPE: dict[str, Any] = {
    "name": "tensorrt",
    "weights": "8 bits, one scale for each output channel",
    "activations": "8 bits, one fixed scale for each tensor",
    "left_in_float": "attention, and the feed-forward output product",
    "smoothing": 0.5,
}

_LEVELS = 127
_LEAST_PEAK = 1e-12
_LEFT_IN_FLOAT = ".wo"  # its input has outliers that no fixed scale survives


class QdqLowering(FloatLowering):
    def __init__(self, graph: Graph, checkpoint: Checkpoint, statistics: Mapping[str, Floats]) -> None:
        super().__init__(graph, checkpoint)
        self._statistics = statistics

    def multiply(self, hidden: Value, product: Product) -> Value:
        if product.name.endswith(_LEFT_IN_FLOAT):
            return super().multiply(hidden, product)
        graph, name, peaks = self.graph, product.name, self._statistics[product.name]
        matrix = quantize_matrix(name, self.matrix(product), peaks, _LEVELS)
        smoothed = graph.op("Mul", hidden, graph.weight(f"{name}.smoothing", 1 / matrix.smoothing))
        scale = graph.constant(max(float((peaks / matrix.smoothing).max()), _LEAST_PEAK) / _LEVELS)
        zero = graph.constant(0, np.int8)
        integers = graph.op("QuantizeLinear", smoothed, scale, zero, axis=0)
        weight = graph.op(
            "DequantizeLinear",
            graph.weight(f"{name}.weight", matrix.integers),
            graph.weight(f"{name}.scales", matrix.scales),
            graph.weight(f"{name}.zero_points", np.zeros(len(matrix.scales), np.int8)),
            axis=1,
        )
        return graph.op("MatMul", graph.op("DequantizeLinear", integers, scale, zero, axis=0), weight)


def write_graphs(
    checkpoint: Checkpoint, folder: Path, statistics: Mapping[str, Floats] | None
) -> dict[str, Path]:
    """Each plan model's ONNX file, its weights beside it. Without `statistics` the graphs are FP32."""
    paths = {}
    for model, write in ((ENCODER, _write_encoder), (DECODER, _write_decoder)):
        with WeightFile(folder / f"{model}.weights") as weights:
            graph = Graph(model, weights)
            write(
                QdqLowering(graph, checkpoint, statistics) if statistics else FloatLowering(graph, checkpoint)
            )
        paths[model] = folder / f"{model}.onnx"
        graph.save(paths[model])
    return paths


def int8_products(model: onnx.ModelProto) -> dict[str, str]:
    """The MatMul nodes that the recipe puts in INT8, whether or not the graph does: name -> its weight's."""
    constants, sources = {tensor.name for tensor in model.graph.initializer}, _dequantized(model)
    weights = {node.name: sources.get(node.input[1], node.input[1]) for node in _products(model)}
    return {
        node: weight
        for node, weight in weights.items()
        if weight in constants and not weight.endswith(f"{_LEFT_IN_FLOAT}.weight")
    }


def quantized_products(model: onnx.ModelProto) -> set[str]:
    """The MatMul nodes whose two inputs are dequantized INT8."""
    sources = _dequantized(model)
    return {node.name for node in _products(model) if sources.keys() >= set(node.input)}


def _products(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    return [node for node in model.graph.node if node.op_type == "MatMul"]


def _dequantized(model: onnx.ModelProto) -> dict[str, str]:
    return {node.output[0]: node.input[0] for node in model.graph.node if node.op_type == "DequantizeLinear"}


def _write_encoder(lowering: FloatLowering) -> None:
    graph, op, shape = lowering.graph, lowering.graph.op, lowering.config.shape
    input_ids = graph.input("input_ids", np.int32, [1, "source"])
    source_bias = graph.input("source_bias", np.float32, [1, "source"])

    length = op("Gather", op("Shape", input_ids), graph.constant(1, np.int64), axis=0)
    positions = op("Range", graph.constant(0, np.int64), length, graph.constant(1, np.int64))
    offsets = op("Sub", positions, op("Unsqueeze", positions, graph.integers(1)))
    # Min and Max, because TensorRT's Clip is documented for floats only.
    reach = lowering.config.relative_max_distance
    low, high = graph.constant(-reach, np.int64), graph.constant(reach, np.int64)
    columns = op("Add", op("Min", op("Max", offsets, low), high), high)
    table = graph.weight("encoder.bias", bias_table(lowering.checkpoint, "encoder"))
    bias = op("Add", op("Gather", table, columns, axis=1), source_bias)

    cross = _joined(graph, lowering.model().encode(input_ids, bias))
    graph.output("cross", cross, np.float32, [1, _joined_heads(lowering), "source", shape.head_size])


def _write_decoder(lowering: FloatLowering) -> None:
    graph, op, shape = lowering.graph, lowering.graph.op, lowering.config.shape
    heads, layers, row = _joined_heads(lowering), shape.decoder_layers, graph.integers(0)
    tokens = graph.input("tokens", np.int32, [1, "beams"])
    beam_index = graph.input("beam_index", np.int32, [1, "beams"])
    cross = graph.input("cross", np.float32, [1, heads, "source", shape.head_size])
    source_bias = graph.input("source_bias", np.float32, [1, "source"])
    cache = graph.input("cache", np.float32, [1, "past_beams", heads, "past_length", shape.head_size])
    cache_index = graph.input("cache_index", np.int32, [1, "length"])
    cache_bias = graph.input("cache_bias", np.float32, [1, "length"])

    reordered = op("Gather", op("Squeeze", cache, row), op("Squeeze", beam_index, row), axis=0)
    past = _by_layer(graph, reordered, layers)
    kept = op("Squeeze", cache_index, row)
    present: list[KeysValues] = []

    def remember(layer: int, new: KeysValues) -> KeysValues:
        pairs = zip(new, past[layer], strict=True)
        keys, values = (op("Gather", op("Concat", *pair, axis=2), kept, axis=2) for pair in pairs)
        present.append((keys, values))
        return keys, values

    # The cache holds its newest position first, so an index is also a distance.
    reach = lowering.config.relative_max_distance
    by_distance = graph.weight("decoder.bias", bias_table(lowering.checkpoint, "decoder")[:, reach::-1])
    distances = op("Min", cache_index, graph.constant(reach, np.int32))
    bias = op("Add", op("Gather", by_distance, distances, axis=1), cache_bias)

    logits = lowering.model().decode(
        op("Transpose", tokens, perm=[1, 0]),
        bias,
        [partial(remember, layer) for layer in range(layers)],
        _by_layer(graph, cross, layers),
        source_bias,
    )
    graph.output(
        "logits", op("Transpose", logits, perm=[1, 0, 2]), np.float32, [1, "beams", shape.vocab_size]
    )
    next_cache = op("Unsqueeze", _joined(graph, present), row)
    graph.output("next_cache", next_cache, np.float32, [1, "beams", heads, "length", shape.head_size])


def _joined_heads(lowering: FloatLowering) -> int:
    return 2 * lowering.config.shape.decoder_layers * lowering.config.shape.heads


def _joined(graph: Graph, layers: Sequence[KeysValues]) -> Value:
    return graph.op("Concat", *(part for pair in layers for part in pair), axis=1)


def _by_layer(graph: Graph, joined: Value, layers: int) -> list[KeysValues]:
    parts = graph.ops("Split", 2 * layers, joined, axis=1, num_outputs=2 * layers)
    return list(zip(parts[::2], parts[1::2], strict=True))
