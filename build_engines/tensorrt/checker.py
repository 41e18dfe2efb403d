"""Rules that TensorRT's parser lets a graph break, although its plan would be wrong or unportable."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from rag_generator.errors import BundleError

_OPSETS = range(13, 21)  # per-axis Q/DQ came with 13, and TensorRT 10 parses up to 20


def check_graph(path: Path) -> None:
    if found := violations(onnx.load(path, load_external_data=False), path.parent):
        more = f", and {len(found) - 5} more" if len(found) > 5 else ""
        raise BundleError(
            f"{path.name} breaks TensorRT's rules: {'; '.join(found[:5])}{more}. "
            "Calibrate again without --calibration-cache; if that does not help, report it as a bug."
        )


def violations(model: onnx.ModelProto, folder: Path) -> list[str]:
    """Each broken rule, in words. `folder` holds any external weights."""
    found = [
        f"it imports opset {opset.version}; use {_OPSETS[0]} to {_OPSETS[-1]}"
        for opset in model.opset_import
        if not opset.domain and opset.version not in _OPSETS
    ]
    graph = _Graph(model, folder)
    for node in model.graph.node:
        if node.op_type.startswith("Random"):
            found.append(f"{node.name}: TensorRT ignores the seed of {node.op_type}")
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            found += (f"{node.name}: {problem}" for problem in graph.quantization_problems(node))
    return found


class _Graph:
    def __init__(self, model: onnx.ModelProto, folder: Path) -> None:
        self._folder = folder
        self._constants = {tensor.name: tensor for tensor in model.graph.initializer}
        self._scales = {
            node.output[0]: node.input[1] for node in model.graph.node if node.op_type == "QuantizeLinear"
        }

    def quantization_problems(self, node: onnx.NodeProto) -> Iterator[str]:
        if len(node.input) < 3 or not self._constants.keys() >= set(node.input[1:]):
            yield "its scale and zero point must both be written, as constants"
            return
        source, scale, zero = node.input
        if self._constants[zero].data_type != TensorProto.INT8:
            yield "its zero point must be INT8"
        if not self._is_finite(scale):
            yield "its scales must be finite"
        if source in self._constants:
            # TensorRT's default axis is 0 and ONNX's is 1, and a square matrix would hide the difference.
            if [attribute.i for attribute in node.attribute if attribute.name == "axis"] != [1]:
                yield "a weight's scales must be written to lie along its outputs, axis 1"
        elif node.op_type == "DequantizeLinear" and self._scales.get(source) != scale:
            yield "it must follow a QuantizeLinear with the same scale"

    def _is_finite(self, name: str) -> bool:
        copy = TensorProto()  # reading external data changes the tensor
        copy.CopyFrom(self._constants[name])
        return bool(np.isfinite(numpy_helper.to_array(copy, str(self._folder))).all())
