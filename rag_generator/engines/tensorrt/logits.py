"""Copies a plan's logits to the host, from whichever memory Triton left them in."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rag_generator.engines.tensorrt.device import copy_to_host
from rag_generator.errors import EngineError

_CUDA = 2  # DLPack's kDLCUDA; Triton's other device types are host memory
_NO_STREAM = -1  # Triton has finished writing a tensor when it hands it over


def read_floats(tensor: Any) -> NDArray[np.float32]:
    """A copy of `tensor`, which offers DLPack."""
    from cuda.core.utils import StridedMemoryView  # of the gpu extra, which a CPU bundle does without

    view = StridedMemoryView.from_dlpack(tensor, stream_ptr=_NO_STREAM)
    array = np.empty(view.shape, np.float32)
    dense = tuple(stride // array.itemsize for stride in array.strides)
    if view.dtype != array.dtype or view.strides not in (None, dense):
        raise EngineError("A plan returned logits that are not contiguous float32. Build the bundle again.")
    if tensor.__dlpack_device__()[0] == _CUDA:
        copy_to_host(array.ctypes.data, view.ptr, array.nbytes, view.device_id)
    else:
        array[...] = np.from_dlpack(tensor)
    return array
