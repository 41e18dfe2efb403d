"""Arrays for the kernels."""

import contextlib
import math
import mmap
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_CACHE_LINE = 64
_HUGE_PAGE = 2 << 20


def address(array: NDArray[Any]) -> int:
    return int(array.__array_interface__["data"][0])


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return _align(np.empty(size + _CACHE_LINE, np.uint8), _CACHE_LINE, size).view(dtype).reshape(shape)


class Arena:
    """Long-lived arrays, side by side on huge pages where the system has them. Untouched space is free."""

    def __init__(self, size: int) -> None:
        pages = mmap.mmap(-1, size + 2 * _HUGE_PAGE, flags=mmap.MAP_PRIVATE)
        with contextlib.suppress(OSError, AttributeError):  # only speed depends on it
            pages.madvise(mmap.MADV_HUGEPAGE)
        self._free = _align(np.frombuffer(pages, np.uint8), _HUGE_PAGE, size + _HUGE_PAGE)

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        taken, self._free = self._free[:size], self._free[size + -size % _CACHE_LINE :]
        return taken.view(dtype).reshape(shape)

    def copy(self, array: NDArray[Any]) -> NDArray[Any]:
        kept = self.empty(array.shape, array.dtype)
        kept[...] = array
        return kept


def _align(space: NDArray[np.uint8], alignment: int, size: int) -> NDArray[np.uint8]:
    start = -address(space) % alignment
    return space[start : start + size]
