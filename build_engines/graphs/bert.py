"""A BERT cross-encoder as one ONNX graph, in FP32 or in the INT8 recipe. The graph defines its scores.

rag_generator/engines/kernels/bert.py has the structure again; the tests hold the two to the same bits.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from build_engines.checkpoint.bert import RerankerCheckpoint
from build_engines.checkpoint.bert_config import BertConfig
from build_engines.graphs.cpu import write_index
from build_engines.graphs.floats import FloatOps
from build_engines.graphs.integers import IntegerOps
from build_engines.graphs.quantize import Floats
from build_engines.graphs.writer import Graph, Value, WeightFile
from rag_generator.engines.arithmetic import LOG2_E, WIDE_LEVELS
from rag_generator.engines.onnx import files

Linear = tuple[Floats, Floats]  # weights [outputs, inputs] and biases [outputs]


class FloatBert(FloatOps):
    config: BertConfig

    def __init__(self, graph: Graph, checkpoint: RerankerCheckpoint) -> None:
        self.graph, self.checkpoint, self.config = graph, checkpoint, checkpoint.config

    def write(self) -> None:
        hidden, norm = self._embed(), "embeddings.LayerNorm"
        for layer in range(self.config.shape.layers):
            name, at = f"layer.{layer}", f"encoder.layer.{layer}"
            hidden = self._layer_norm(hidden, f"{name}.qkv", norm)
            hidden = self._attention(hidden, name, f"{at}.attention", layer == self.config.shape.layers - 1)
            hidden = self._layer_norm(hidden, f"{name}.wi", f"{at}.attention.output.LayerNorm")
            wide = self._linear(hidden, f"{name}.wi", self._read(f"{at}.intermediate.dense"))
            wide = self.activation(wide, self.config.activation)
            hidden = self.add(hidden, self._linear(wide, f"{name}.wo", self._read(f"{at}.output.dense")))
            norm = f"{at}.output.LayerNorm"
        hidden = self._layer_norm(hidden, "pooler", norm)
        pooled = self.tanh(self._linear(hidden, "pooler", self._read("pooler.dense")))
        weights, biases = self.checkpoint.scorer()
        score = self._linear(pooled, "classifier", (weights, biases))
        self.graph.output("score", score, np.float32, [1, 1, 1])

    def multiply(self, hidden: Value, name: str, matrix: Floats) -> Value:
        return self.graph.op("MatMul", hidden, self.graph.weight(f"{name}.weight", matrix))

    def standardize(self, hidden: Value) -> Value:
        op = self.graph.op
        return self.normalize(op("Sub", hidden, op("ReduceMean", hidden, self.graph.integers(-1))))

    def tanh(self, x: Value) -> Value:
        return self.graph.op("Tanh", x)

    def _embed(self) -> Value:
        graph = self.graph
        token_ids, segments = (
            graph.input(name, np.int32, [1, "length"]) for name in ("token_ids", "segments")
        )
        words, kinds, positions = (
            graph.weight(
                f"embedding.{name}", self.checkpoint.weight(f"embeddings.{stored}_embeddings.weight")
            )
            for name, stored in (("words", "word"), ("segments", "token_type"), ("positions", "position"))
        )
        hidden = self.add(graph.op("Gather", words, token_ids), graph.op("Gather", kinds, segments))
        length = graph.op("Shape", token_ids, start=1)
        return self.add(hidden, graph.op("Slice", positions, graph.integers(0), length, graph.integers(0)))

    def _attention(self, hidden: Value, name: str, at: str, is_last: bool) -> Value:
        graph = self.graph
        parts = [self._read(f"{at}.self.{part}") for part in ("query", "key", "value")]
        for part in parts[0]:  # the scores' scale goes into the queries' weights and biases
            part *= np.float32(1 / math.sqrt(self.config.shape.head_size))
        weights, biases = (np.concatenate(side) for side in zip(*parts, strict=True))
        fused = self._linear(hidden, f"{name}.qkv", (weights, biases))
        queries, keys, values = graph.ops("Split", 3, fused, axis=-1, num_outputs=3)
        if is_last:  # the score reads only [CLS]
            first = (graph.integers(0), graph.integers(1), graph.integers(1))
            hidden, queries = graph.op("Slice", hidden, *first), graph.op("Slice", queries, *first)
        queries, keys, values = map(self.split_heads, (queries, keys, values))
        attended = self.attend(queries, keys, values, None)
        return self.add(hidden, self._linear(attended, f"{name}.o", self._read(f"{at}.output.dense")))

    def _layer_norm(self, hidden: Value, name: str, stored: str) -> Value:
        """`name` is the product that follows the norm."""
        graph, (weights, biases) = self.graph, self._read(stored)
        scaled = graph.op("Mul", self.standardize(hidden), graph.weight(f"{name}.norm_weights", weights))
        return self.add(scaled, graph.weight(f"{name}.norm_biases", biases))

    def _linear(self, hidden: Value, name: str, linear: Linear) -> Value:
        return self.add(
            self.multiply(hidden, name, linear[0].T), self.graph.weight(f"{name}.bias", linear[1])
        )

    def _read(self, stored: str) -> Linear:
        return self.checkpoint.weight(f"{stored}.weight"), self.checkpoint.weight(f"{stored}.bias")


class IntegerBertOps(IntegerOps, FloatBert):
    def standardize(self, hidden: Value) -> Value:
        graph, op = self.graph, self.graph.op
        whole, unit = self._quantize(hidden, WIDE_LEVELS)
        total = graph.cast(self._reduce("Sum", graph.cast(whole, np.float64)), np.float32)
        centred = op("Sub", hidden, op("Mul", op("Mul", total, 1 / self.config.shape.model_size), unit))
        return op("Mul", centred, op("Div", 1.0, self._root_mean_square(centred)))

    def tanh(self, x: Value) -> Value:
        op = self.graph.op
        return self._spoil(
            op("Sub", op("Div", 2.0, op("Add", self._exp2(op("Mul", x, -2 * LOG2_E)), 1.0)), 1.0), x
        )


class IntegerBert(IntegerBertOps):
    def __init__(
        self, graph: Graph, checkpoint: RerankerCheckpoint, statistics: Mapping[str, Floats]
    ) -> None:
        super().__init__(graph, checkpoint)
        self.statistics = statistics

    def multiply(self, hidden: Value, name: str, matrix: Floats) -> Value:
        return self.integer_product(hidden, name, matrix)


def write_reranker(
    checkpoint: RerankerCheckpoint, folder: Path, statistics: Mapping[str, Floats] | None
) -> None:
    """In INT8 with `statistics`, and in FP32 without."""
    if statistics is None:
        write_graph(checkpoint, folder, "fp32", FloatBert)
    else:
        write_graph(checkpoint, folder, "int8", partial(IntegerBert, statistics=statistics))


def write_graph(
    checkpoint: RerankerCheckpoint,
    folder: Path,
    precision: str,
    lower: Callable[[Graph, RerankerCheckpoint], FloatBert],
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with WeightFile(folder / files.WEIGHTS) as weights:
        graph = Graph("scorer", weights)
        lower(graph, checkpoint).write()
        graph.save(folder / files.SCORER)
    write_index(folder, precision, checkpoint.config.activation, False, checkpoint.config, weights)
