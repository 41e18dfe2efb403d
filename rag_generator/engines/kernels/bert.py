"""A BERT cross-encoder as two program templates. build_engines/graphs/bert.py defines it.

The score reads only the first row of each pair, [CLS]. So `body` takes every row as far as the last layer's
keys and values, and `head` finishes that layer for the first rows alone.
"""

from typing import Any

from rag_generator.engines.interface import RerankerShape
from rag_generator.engines.kernels import attention, products, rows
from rag_generator.engines.kernels.embedding import EmbedPairs, WordTable
from rag_generator.engines.kernels.layers import OWN, Layers, constants_of
from rag_generator.engines.kernels.multiply import InstructionSet
from rag_generator.engines.kernels.program import Blank
from rag_generator.engines.kernels.weights import WeightLoader, Weights
from rag_generator.engines.onnx.files import EngineFiles

KERNELS = (
    rows.Gather,
    EmbedPairs,
    rows.Quantize,
    rows.LayerNormAndQuantize,
    products.Product,
    products.AddProduct,
    products.ActivateProduct,
    products.TanhProduct,
    attention.Remember,
    attention.Attend,
)


class Bert:
    def __init__(self, files: EngineFiles, shape: RerankerShape, isa: InstructionSet) -> None:
        self.constants = constants_of(files, shape, isa)
        self._files, self._load = files, WeightLoader(files, isa).load
        self.body, self.head = body, head = Layers(KERNELS, shape.heads), Layers(KERNELS, shape.heads)
        size, last = shape.model_size, f"layer.{shape.layers - 1}"

        self.words = WordTable(files, "embedding.words")
        tables = {name: files.tensor(f"embedding.{name}") for name in ("segments", "positions")}
        body.embed(EmbedPairs, **self.words.arguments, **tables)
        for layer in range(shape.layers - 1):
            self._from_hidden(body, products.Product, f"layer.{layer}.qkv")
            body.remember(OWN, 0, 3 * size)
            self._rest_of_layer(body, f"layer.{layer}", 3 * size)
        qkv = self._load(f"{last}.qkv")
        self._normalize(body, f"{last}.qkv", qkv)
        body.multiply(products.Product, qkv.columns(size, 2 * size), Blank.WIDE)
        body.remember(OWN, 0, 2 * size)

        head.embed(rows.Gather, table=Blank.ALL_HIDDEN)
        head.quantize(rows.Quantize, qkv, Blank.HIDDEN)
        head.multiply(products.Product, qkv.columns(0, size), Blank.WIDE)
        self._rest_of_layer(head, last, size)
        self._from_hidden(head, products.TanhProduct, "pooler")
        head.quantize(rows.Quantize, classifier := self._load("classifier"), Blank.WIDE)
        head.multiply(products.Product, classifier, Blank.LOGITS)

    def _rest_of_layer(self, layers: Layers, at: str, stride: int) -> None:
        layers.attend(OWN, 0, stride)
        layers.add_to_hidden(self._load(f"{at}.o"), Blank.ATTENDED)
        self._from_hidden(layers, products.ActivateProduct, f"{at}.wi")
        layers.add_to_hidden(self._load(f"{at}.wo"), Blank.WIDE)

    def _from_hidden(self, layers: Layers, kernel: Any, name: str) -> None:
        self._normalize(layers, name, weights := self._load(name))
        layers.multiply(kernel, weights, Blank.WIDE)

    def _normalize(self, layers: Layers, name: str, weights: Weights) -> None:
        """A norm is named after the product that follows it."""
        norm = {part: self._files.tensor(f"{name}.{part}") for part in ("norm_weights", "norm_biases")}
        layers.quantize(rows.LayerNormAndQuantize, weights, Blank.HIDDEN, **norm)
