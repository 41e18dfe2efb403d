"""Each rule that TensorRT's parser does not enforce, broken once in a real graph."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from build_engines.tensorrt.checker import check_graph, violations
from rag_generator.errors import BundleError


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


def quantizer(model):
    return first(model, "QuantizeLinear")


def weight(model):
    return first(model, "DequantizeLinear", of_weight=True)


BREAKS = [
    ("ignores the seed", lambda m: rename(first(m, "Sqrt"), op_type="RandomUniformLike")),
    ("opset 21", lambda m: rename(m.opset_import[0], version=21)),
    ("along its outputs", lambda m: weight(m).attribute.pop()),
    ("along its outputs", lambda m: rename(weight(m).attribute[0], i=0)),
    ("must both be written", lambda m: quantizer(m).input.pop()),
    ("as constants", lambda m: set_input(quantizer(m), 1, "cache_bias")),
    ("must be INT8", lambda m: feed(m, quantizer(m), 2, np.array(0, np.uint8))),
    ("must be finite", lambda m: feed(m, quantizer(m), 1, np.array(np.inf, np.float32))),
    ("the same scale", lambda m: feed(m, first(m, "DequantizeLinear"), 1, np.array(2, np.float32))),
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
