"""Holds an ONNX graph to TensorRT's rules, so that a change which breaks them fails without a GPU."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, numpy_helper

from generator.errors import BundleError

_OPSETS = range(13, 21)  # per-axis Q/DQ came with 13, and TensorRT 10 parses up to 20
_FLOAT = frozenset({TensorProto.FLOAT})
_NUMBER = _FLOAT | {TensorProto.INT32, TensorProto.INT64}
# The operators of onnx-tensorrt's docs/operators.md that a T5 needs, and the types of their first input.
# Look one up there before adding it. Random operators, which ignore their seed, must stay out.
_OPERATORS = {
    **dict.fromkeys(
        ("Erf", "MatMul", "Relu", "Sigmoid", "Softmax", "Sqrt", "Tanh", "QuantizeLinear"), _FLOAT
    ),
    **dict.fromkeys(("Add", "Div", "Max", "Min", "Mul", "Range", "ReduceMean", "Sub"), _NUMBER),
    **dict.fromkeys(("Concat", "Gather", "Identity", "Reshape", "Shape", "Split"), _NUMBER),
    **dict.fromkeys(("Squeeze", "Transpose", "Unsqueeze"), _NUMBER),
    "DequantizeLinear": frozenset({TensorProto.INT8}),
}
_CONSTANT_SECOND_INPUT = ("ReduceMean", "Squeeze", "Unsqueeze")  # their axes
_SHAPE_INPUTS = {"Range": slice(None), "Reshape": slice(1, None), "Split": slice(1, None)}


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
        f"it imports opset {opset.domain or 'ai.onnx'} {opset.version}; use {_OPSETS[0]} to {_OPSETS[-1]}"
        for opset in model.opset_import
        if opset.domain or opset.version not in _OPSETS
    ]
    found += (
        f"{node.name}: {node.op_type} is not among the operators known to work in TensorRT"
        for node in model.graph.node
        if node.domain or node.op_type not in _OPERATORS
    )
    if found:  # the other rules need types, which only known operators give
        return found
    graph = _Graph(model, folder)
    for node in model.graph.node:
        found += (f"{node.name}: {problem}" for problem in graph.problems(node))
    return found


def int8_products(model: onnx.ModelProto) -> dict[str, str]:
    """The MatMul nodes that TensorRT should run in INT8: each one's name -> its weight's."""
    sources = {
        node.output[0]: node.input[0] for node in model.graph.node if node.op_type == "DequantizeLinear"
    }
    return {
        node.name: sources[node.input[1]]
        for node in model.graph.node
        if node.op_type == "MatMul" and all(name in sources for name in node.input)
    }


class _Graph:
    def __init__(self, model: onnx.ModelProto, folder: Path) -> None:
        graph = onnx.shape_inference.infer_shapes(model).graph
        self._folder = folder
        self._constants = {tensor.name: tensor for tensor in graph.initializer}
        self._makers = {output: node for node in graph.node for output in node.output}
        values = (*graph.input, *graph.value_info, *graph.output)
        self._types = {value.name: value.type.tensor_type.elem_type for value in values}
        self._types |= {name: tensor.data_type for name, tensor in self._constants.items()}
        self._from_data = {value.name for value in graph.input}  # known only once the plan runs
        for node in graph.node:
            if node.op_type != "Shape" and self._from_data.intersection(node.input):
                self._from_data.update(node.output)

    def problems(self, node: onnx.NodeProto) -> Iterator[str]:
        kind = node.op_type
        if (element := self._types.get(node.input[0], 0)) not in _OPERATORS[kind]:
            yield f"{kind} does not take {TensorProto.DataType.Name(element)}"
        if kind in _CONSTANT_SECOND_INPUT and not self._constants.keys() >= set(node.input[1:2] or [""]):
            yield "its axes must be written, as a constant"
        if self._from_data.intersection(node.input[_SHAPE_INPUTS.get(kind, slice(0))]):
            yield "its shape depends on an input's values, which rules out CUDA graphs"
        if kind in ("QuantizeLinear", "DequantizeLinear"):
            yield from self._quantization_problems(node)
        if kind == "MatMul" and [self._made_by(name) for name in node.input].count("DequantizeLinear") == 1:
            yield "only one input is quantized, so the product would run in float"

    def _quantization_problems(self, node: onnx.NodeProto) -> Iterator[str]:
        axis = next((attribute.i for attribute in node.attribute if attribute.name == "axis"), None)
        if axis is None:
            yield "its axis must be written, because TensorRT's default is 0 and ONNX's is 1"
        if len(node.input) < 3 or not self._constants.keys() >= set(node.input[1:]):
            yield "its scale and zero point must both be written, as constants"
            return
        scale, zero = (self._value(name) for name in node.input[1:])
        if zero.dtype != np.int8 or zero.any():
            yield "its zero point must be an INT8 0, because TensorRT's quantization is symmetric"
        if not (np.isfinite(scale) & (scale > 0)).all():
            yield "its scales must be positive and finite"
        if (weight := self._constants.get(node.input[0])) is not None:
            outputs = len(weight.dims) - 1
            if scale.size > 1 and (axis not in (-1, outputs) or scale.shape != (weight.dims[-1],)):
                yield f"a weight's scales must lie along its outputs, axis {outputs}"
        elif scale.size > 1:
            yield "an activation takes one scale for the whole tensor"
        elif node.op_type == "DequantizeLinear" and not self._undoes_its_quantizer(node):
            yield "it must follow a QuantizeLinear with the same scale"

    def _undoes_its_quantizer(self, node: onnx.NodeProto) -> bool:
        source = node.input[0]
        return self._made_by(source) == "QuantizeLinear" and self._makers[source].input[1] == node.input[1]

    def _made_by(self, name: str) -> str | None:
        return self._makers[name].op_type if name in self._makers else None

    def _value(self, name: str) -> NDArray[np.float32 | np.int8]:
        copy = TensorProto()  # reading external data changes the tensor
        copy.CopyFrom(self._constants[name])
        return numpy_helper.to_array(copy, str(self._folder))
