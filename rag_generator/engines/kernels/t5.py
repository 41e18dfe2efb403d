"""T5 as two program templates, an encoder and a decoder step. build_engines/graphs/t5.py defines it."""

from typing import Any

from rag_generator.engines.interface import ModelShape
from rag_generator.engines.kernels import attention, products, rows
from rag_generator.engines.kernels.embedding import Embed, WordTable
from rag_generator.engines.kernels.layers import CAUSAL, CROSS, OWN, Groups, Layers, constants_of
from rag_generator.engines.kernels.logits import Exponentiate
from rag_generator.engines.kernels.multiply import InstructionSet
from rag_generator.engines.kernels.program import Blank
from rag_generator.engines.kernels.weights import WeightLoader
from rag_generator.engines.onnx.files import EngineFiles

KERNELS = (
    Embed,
    rows.Quantize,
    rows.NormalizeAndQuantize,
    products.Product,
    products.AddProduct,
    products.ActivateProduct,
    attention.Remember,
    attention.Attend,
    Exponentiate,
)


class T5:
    def __init__(self, files: EngineFiles, shape: ModelShape, isa: InstructionSet) -> None:
        self._files, self._shape = files, shape
        self.constants = constants_of(files, shape, isa)
        self.logits_size = shape.vocab_size + -shape.vocab_size % products.PANEL
        self._inner_size = shape.heads * shape.head_size
        self._load, self.words = WeightLoader(files, isa).load, WordTable(files, "embedding")
        self.encoder, self.decoder = self._encoder(), self._decoder()

    def _encoder(self) -> Layers:
        layers, bias = self._start(), self._files.tensor("encoder.bias")
        for layer in range(self._shape.encoder_layers):
            block = f"encoder.block.{layer}.layer"
            self._self_attention(layers, f"{block}.0", bias, OWN, layer=0)  # every layer reuses one store
            self._feed_forward(layers, f"{block}.1")
        cross, width = self._load("encoder.cross"), 2 * self._inner_size
        layers.quantize(rows.NormalizeAndQuantize, cross, Blank.HIDDEN)
        for layer in range(self._shape.decoder_layers):
            layers.multiply(products.Product, cross.columns(layer * width, width), Blank.WIDE)
            layers.remember(CROSS, layer, width)
        return layers

    def _decoder(self) -> Layers:
        layers, bias = self._start(), self._files.tensor("decoder.bias")
        for layer in range(self._shape.decoder_layers):
            block = f"decoder.block.{layer}.layer"
            self._self_attention(layers, f"{block}.0", bias, CAUSAL, layer)
            self._from_hidden(layers, products.Product, f"{block}.1.q", Blank.WIDE)
            layers.attend(CROSS, layer, self._inner_size)
            layers.add_to_hidden(self._load(f"{block}.1.o"), Blank.ATTENDED)
            self._feed_forward(layers, f"{block}.2")
        self._from_hidden(layers, products.Product, "decoder.logits", Blank.LOGITS)
        sizes = {"size": self._shape.vocab_size, "stride": self.logits_size}
        layers.add(Exponentiate, Blank.ROWS, 1, logits=Blank.LOGITS, result=Blank.TERMS, **sizes)
        return layers

    def _start(self) -> Layers:
        layers = Layers(KERNELS, self._shape.heads)
        layers.embed(Embed, **self.words.arguments)
        return layers

    def _self_attention(self, layers: Layers, at: str, bias: Any, seen: Groups, layer: int) -> None:
        self._from_hidden(layers, products.Product, f"{at}.qkv", Blank.WIDE)
        layers.remember(OWN, layer, 3 * self._inner_size)
        layers.attend(seen, layer, 3 * self._inner_size, bias)
        layers.add_to_hidden(self._load(f"{at}.o"), Blank.ATTENDED)

    def _feed_forward(self, layers: Layers, at: str) -> None:
        self._from_hidden(layers, products.ActivateProduct, f"{at}.wi", Blank.WIDE)
        layers.add_to_hidden(self._load(f"{at}.wo"), Blank.WIDE)

    def _from_hidden(self, layers: Layers, kernel: Any, name: str, result: Blank) -> None:
        weights = self._load(name, gated=kernel is products.ActivateProduct and self._files.gated)
        layers.quantize(rows.NormalizeAndQuantize, weights, Blank.HIDDEN)
        layers.multiply(kernel, weights, result)
