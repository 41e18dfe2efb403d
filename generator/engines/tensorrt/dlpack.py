"""Copies a DLPack tensor to the host. NumPy cannot read a GPU's, and CuPy or torch would add gigabytes."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from generator.engines.tensorrt.device import copy_to_host
from generator.errors import EngineError

_CUDA = 2  # kDLCUDA; Triton's other device types are host memory
_FLOAT32 = (2, 32, 1)  # kDLFloat, bits, lanes


class _DLTensor(ctypes.Structure):
    """As dlpack.h has it, nested structures written out. It is the first member of a DLManagedTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.POINTER(_DLTensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def read_floats(capsule: Any) -> NDArray[np.float32]:
    """A copy of the float32 tensor in `capsule`, which stays its owner."""
    tensor = _capsule_pointer(capsule, b"dltensor").contents
    if (tensor.code, tensor.bits, tensor.lanes) != _FLOAT32 or tensor.strides:
        raise EngineError("A plan returned logits that are not contiguous float32. Build the bundle again.")
    array = np.empty(tensor.shape[: tensor.ndim], np.float32)
    source = tensor.data + tensor.byte_offset
    if tensor.device_type == _CUDA:
        copy_to_host(array.ctypes.data, source, array.nbytes, tensor.device_id)
    else:
        ctypes.memmove(array.ctypes.data, source, array.nbytes)
    return array
