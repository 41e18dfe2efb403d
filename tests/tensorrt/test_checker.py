"""Each of TensorRT's rules, broken once in a real graph."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from build_engines.tensorrt.checker import check_graph, violations
from generator.errors import BundleError


def first(model, kind, of_weight=False):
    nodes = [node for node in model.graph.node if node.op_type == kind]
    return next(node for node in nodes if node.input[0].endswith(".weight") == of_weight)


def feed(model, node, index, value):
    model.graph.initializer.append(numpy_helper.from_array(value, "broken"))
    node.input[index] = "broken"


def rename(node, **fields):
    for name, value in fields.items():
        setattr(node, name, value)


def set_input(node, index, name):
    node.input[index] = name


def shape_from_values(model):
    model.graph.input.append(helper.make_tensor_value_info("sizes", TensorProto.INT64, [4]))
    set_input(first(model, "Reshape"), 1, "sizes")


def quantizer(model):
    return first(model, "QuantizeLinear")


def weight(model):
    return first(model, "DequantizeLinear", of_weight=True)


BREAKS = [
    ("DynamicQuantizeLinear is not", lambda m: rename(quantizer(m), op_type="DynamicQuantizeLinear")),
    ("MatMulInteger is not", lambda m: rename(first(m, "MatMul"), op_type="MatMulInteger")),
    ("RandomUniformLike is not", lambda m: rename(first(m, "Sqrt"), op_type="RandomUniformLike")),
    ("opset ai.onnx 21", lambda m: rename(m.opset_import[0], version=21)),
    ("opset com.microsoft", lambda m: m.opset_import.add(domain="com.microsoft", version=1)),
    ("Sqrt does not take INT32", lambda m: set_input(first(m, "Sqrt"), 0, "tokens")),
    ("axes must be written", lambda m: first(m, "Squeeze").input.pop()),
    ("rules out CUDA graphs", shape_from_values),
    ("axis must be written", lambda m: weight(m).attribute.pop()),
    ("along its outputs, axis 1", lambda m: rename(weight(m).attribute[0], i=0)),
    ("must both be written", lambda m: quantizer(m).input.pop()),
    ("as constants", lambda m: set_input(quantizer(m), 1, "cache_bias")),
    ("INT8 0", lambda m: feed(m, quantizer(m), 2, np.array(3, np.int8))),
    ("INT8 0", lambda m: feed(m, quantizer(m), 2, np.array(0, np.uint8))),
    ("positive and finite", lambda m: feed(m, quantizer(m), 1, np.array(0, np.float32))),
    ("positive and finite", lambda m: feed(m, quantizer(m), 1, np.array(np.inf, np.float32))),
    ("one scale for the whole", lambda m: feed(m, quantizer(m), 1, np.ones(32, np.float32))),
    ("the same scale", lambda m: feed(m, first(m, "DequantizeLinear"), 1, np.array(2, np.float32))),
    ("would run in float", lambda m: set_input(first(m, "MatMul"), 0, quantizer(m).input[0])),
]


@pytest.mark.parametrize(("words", "damage"), BREAKS, ids=[words for words, _ in BREAKS])
def test_a_broken_rule_is_named(plans, words, damage):
    model = onnx.load(plans / "rag_t5_decoder_int8.trt")
    assert violations(model, plans) == []
    damage(model)
    assert any(words in violation for violation in violations(model, plans))


def test_a_broken_graph_stops_the_build(plans, tmp_path):
    model = onnx.load(plans / "rag_t5_encoder_int8.trt")
    onnx.checker.check_model(model, full_check=True)
    weight(model).attribute.pop()
    onnx.save(model, tmp_path / "encoder.onnx")
    with pytest.raises(BundleError, match=r"encoder\.onnx breaks TensorRT's rules: DequantizeLinear_\d+"):
        check_graph(tmp_path / "encoder.onnx")
