"""The `cpu` target's files: an encoder graph, a one-token decoder graph, their weights and an index."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from build_engines.checkpoint.t5 import Checkpoint
from build_engines.graphs.floats import FloatLowering, activation_of
from build_engines.graphs.integers import IntegerLowering
from build_engines.graphs.positions import position_bias
from build_engines.graphs.quantize import Floats
from build_engines.graphs.t5 import KeysValues
from build_engines.graphs.writer import Graph, Value, WeightFile
from rag_generator.bundle.contract import Limits
from rag_generator.engines import arithmetic
from rag_generator.engines.onnx import files
from rag_generator.errors import BadInputError

RECIPE: dict[str, Any] = {
    "name": "cpu",
    "arithmetic_version": arithmetic.VERSION,
    "weights": "8 bits, one scale for each output channel, which fits 16-bit lanes",
    "activations": "8 bits, one scale for each token",
    "attention": "16-bit integers, one scale for each token and head",
    "smoothing": 0.5,
}


def write_cpu_engines(
    checkpoint: Checkpoint,
    folder: Path,
    precision: str,
    statistics: Mapping[str, Floats] | None,
    limits: Limits,
) -> None:
    if precision == "fp32":
        write_graphs(checkpoint, folder, precision, FloatLowering)
        return
    if precision != "int8" or statistics is None:
        raise BadInputError(
            f"Cannot write {precision!r} engines; ask for fp32, or for int8 with a calibration."
        )
    if (longest := max(limits.max_input_tokens, limits.max_output_tokens)) > arithmetic.MAX_KEYS:
        raise BadInputError(
            f"The contract allows {longest} tokens; lower it to {arithmetic.MAX_KEYS} for int8."
        )
    write_graphs(checkpoint, folder, precision, partial(IntegerLowering, statistics=statistics))


def write_graphs(
    checkpoint: Checkpoint, folder: Path, precision: str, lower: Callable[[Graph, Checkpoint], FloatLowering]
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with WeightFile(folder / files.WEIGHTS) as weights:
        for name, write in ((files.ENCODER, _write_encoder), (files.DECODER, _write_decoder)):
            graph = Graph(Path(name).stem, weights)
            write(lower(graph, checkpoint))
            graph.save(folder / name)
    config = checkpoint.config
    write_index(folder, precision, activation_of(checkpoint), config.gated, config, weights)


def write_index(
    folder: Path, precision: str, activation: str, gated: bool, config: Any, weights: WeightFile
) -> None:
    index = {
        "format_version": files.FORMAT_VERSION,
        "precision": precision,
        "arithmetic_version": arithmetic.VERSION,
        "activation": activation,
        "gated": gated,
        "feed_forward_size": config.feed_forward_size,
        "layer_norm_epsilon": config.layer_norm_epsilon,
        "tensors": weights.index,
    }
    (folder / files.INDEX).write_text(json.dumps(index) + "\n", encoding="utf-8")


def _write_encoder(lowering: FloatLowering) -> None:
    graph, shape = lowering.graph, lowering.config.shape
    token_ids = graph.input("token_ids", np.int32, [1, "length"])
    length = graph.op("Squeeze", graph.op("Shape", token_ids, start=1))
    positions = graph.op("Range", graph.constant(0, np.int64), length, graph.constant(1, np.int64))
    offsets = graph.op("Sub", positions, graph.op("Unsqueeze", positions, graph.integers(1)))
    cross = lowering.model().encode(token_ids, position_bias(graph, lowering.checkpoint, "encoder", offsets))
    for layer, pair in enumerate(cross):
        for name, value in zip(files.pair_names("cross", layer), pair, strict=True):
            graph.output(name, value, np.float32, [1, shape.heads, "length", shape.head_size])


def _write_decoder(lowering: FloatLowering) -> None:
    graph, shape = lowering.graph, lowering.config.shape
    layers = range(shape.decoder_layers)

    def inputs(kind: str, layer: int, batch: int | str, length: str) -> KeysValues:
        sizes = [batch, shape.heads, length, shape.head_size]
        keys, values = (graph.input(name, np.float32, sizes) for name in files.pair_names(kind, layer))
        return keys, values

    def extend(layer: int, new: KeysValues) -> KeysValues:
        keys, values = (graph.op("Concat", *parts, axis=2) for parts in zip(past[layer], new, strict=True))
        for name, value in zip(files.pair_names("present", layer), (keys, values), strict=True):
            graph.output(name, value, np.float32, ["beams", shape.heads, "present", shape.head_size])
        return keys, values

    token_ids = graph.input("token_ids", np.int32, ["beams", 1])
    past = [inputs("past", layer, "beams", "past") for layer in layers]
    cross = [inputs("cross", layer, 1, "length") for layer in layers]
    bias = position_bias(graph, lowering.checkpoint, "decoder", _offsets_to_past(graph, past[0][0]))
    logits = lowering.model().decode(token_ids, bias, [partial(extend, layer) for layer in layers], cross)
    graph.output("logits", logits, np.float32, ["beams", 1, shape.vocab_size])


def _offsets_to_past(graph: Graph, past_keys: Value) -> Value:
    """[[-past, ..., 0]]"""
    first = graph.op("Neg", graph.op("Squeeze", graph.op("Shape", past_keys, start=2, end=3)))
    one = graph.constant(1, np.int64)
    return graph.op("Unsqueeze", graph.op("Range", first, one, one), graph.integers(0))
