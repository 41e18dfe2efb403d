"""Weights to integers, in exactly rounded arithmetic: the same statistics give the same bytes anywhere."""

import itertools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rag_generator.engines.arithmetic import LANE_STEPS, LANE_WEIGHT
from rag_generator.errors import BadInputError

Floats = NDArray[np.float32]

_LEAST = np.float32(1e-12)
# A channel that calibration saw silent may fire later. It is treated as this share of the median one.
_QUIET_SHARE = np.float32(0.25)


@dataclass(frozen=True, slots=True)
class QuantizedMatrix:
    """x @ matrix is about ((x / smoothing) @ integers) * scales."""

    smoothing: Floats  # [inputs]
    integers: NDArray[np.int8]  # [inputs, outputs]
    scales: Floats  # [outputs]


def quantize_matrix(
    name: str, matrix: Floats, input_peaks: Floats, levels: int, *, fit_lanes: bool = False
) -> QuantizedMatrix:
    """SmoothQuant at 0.5, then one scale for each output. Overwrites `matrix` [inputs, outputs]."""
    weight_peaks = peaks_of(matrix, axis=1)
    if not (np.isfinite(weight_peaks).all() and np.isfinite(input_peaks).all()):
        raise BadInputError(f"{name} has weights or inputs that are NaN or infinite; export the model again.")
    smoothing = np.sqrt(_raise_quiet(input_peaks) / _raise_quiet(weight_peaks))
    matrix *= smoothing[:, None]
    scales = np.maximum(peaks_of(matrix, axis=0), _LEAST) / np.float32(levels)
    if fit_lanes:  # rounding adds up to a half to each of a lane's 2 * LANE_STEPS weights
        scales = np.maximum(scales, _lane_peaks(matrix) / np.float32(LANE_WEIGHT - LANE_STEPS))
    matrix /= scales
    return QuantizedMatrix(smoothing, np.rint(matrix, out=matrix).astype(np.int8), scales)


def peaks_of(matrix: Floats, axis: int) -> Floats:
    peaks: Floats = np.maximum(matrix.max(axis), -matrix.min(axis))
    return peaks


def _lane_peaks(matrix: Floats) -> Floats:
    """For each output, the largest sum of the weights of one sign that share a 16-bit lane."""
    run, peaks = 4 * LANE_STEPS, np.zeros(matrix.shape[1], np.float32)
    for first_pair, sign in itertools.product((0, 2), (np.float32(1), np.float32(-1))):
        sums = np.zeros_like(matrix[::run])
        for at in range(first_pair, run, 4):
            for weights in (matrix[at::run], matrix[at + 1 :: run]):
                sums[: len(weights)] += np.maximum(weights * sign, 0)
        peaks = np.maximum(peaks, sums.max(axis=0))
    return peaks


def _raise_quiet(peaks: Floats) -> Floats:
    heard = np.sort(peaks[peaks > _LEAST])
    floor = heard[len(heard) // 2] * _QUIET_SHARE if len(heard) else np.float32(1)
    return np.maximum(peaks, floor, dtype=np.float32)
