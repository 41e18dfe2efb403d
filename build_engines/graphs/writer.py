"""A small ONNX writer. Weights stream to one side file, so neither memory nor protobuf limits their size."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import helper, numpy_helper

OPSET = 18
_IR_VERSION = 8
_ALIGNMENT = 4096

Value = str  # the name of a tensor in a graph


class WeightFile:
    """External data that several graphs may share. A name is stored once."""

    def __init__(self, path: Path) -> None:
        self.name = path.name
        self.index: dict[str, dict[str, Any]] = {}
        self._file = path.open("wb")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def store(self, name: str, array: NDArray[Any]) -> onnx.TensorProto:
        if name not in self.index:
            self._file.write(bytes(-self._file.tell() % _ALIGNMENT))
            self.index[name] = {"offset": self._file.tell(), "dtype": array.dtype.name, "shape": array.shape}
            self._file.write(np.ascontiguousarray(array).data)
        tensor = onnx.TensorProto(name=name, dims=array.shape, data_type=element_type(array.dtype))
        tensor.data_location = onnx.TensorProto.EXTERNAL
        place = {"location": self.name, "offset": self.index[name]["offset"], "length": array.nbytes}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        return tensor


class Graph:
    """Collects nodes in order. Names are counted, so the same calls give the same bytes."""

    def __init__(self, name: str, weights: WeightFile) -> None:
        self._proto = onnx.GraphProto(name=name)
        self._weights = weights
        self._constants: dict[tuple[str, tuple[int, ...], bytes], Value] = {}

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int | str]) -> Value:
        self._proto.input.append(helper.make_tensor_value_info(name, element_type(dtype), shape))
        return name

    def output(self, name: str, value: Value, dtype: DTypeLike, shape: Sequence[int | str]) -> None:
        self._proto.node.append(helper.make_node("Identity", [value], [name], name=name))
        self._proto.output.append(helper.make_tensor_value_info(name, element_type(dtype), shape))

    def weight(self, name: str, array: NDArray[Any]) -> Value:
        self._proto.initializer.append(self._weights.store(name, array))
        return name

    def constant(self, value: ArrayLike, dtype: DTypeLike = np.float32) -> Value:
        array = np.asarray(value, dtype)
        key = (array.dtype.name, array.shape, array.tobytes())
        if key not in self._constants:
            self._constants[key] = f"constant_{len(self._constants)}"
            self._proto.initializer.append(numpy_helper.from_array(array, self._constants[key]))
        return self._constants[key]

    def integers(self, *values: int) -> Value:
        """A shape or a list of axes."""
        return self.constant(values, np.int64)

    def op(self, kind: str, *inputs: Value | float, **attributes: Any) -> Value:
        """Add a node with one output. A Python number stands for a float32 constant."""
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def ops(self, kind: str, count: int, *inputs: Value | float, **attributes: Any) -> list[Value]:
        name = f"{kind}_{len(self._proto.node)}"
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        outputs = [f"{name}_{index}" for index in range(count)]
        self._proto.node.append(helper.make_node(kind, names, outputs, name=name, **attributes))
        return outputs

    def cast(self, value: Value, dtype: DTypeLike) -> Value:
        return self.op("Cast", value, to=element_type(dtype))

    def save(self, path: Path) -> None:
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(self._proto, opset_imports=opsets, ir_version=_IR_VERSION)
        path.write_bytes(model.SerializeToString(deterministic=True))


def element_type(dtype: DTypeLike) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
