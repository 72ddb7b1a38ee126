"""Dilation, erosion and connected components of masks."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from napari_kconvex.imageops.kernels import kernel


def dilated(mask: np.ndarray, reach: ArrayLike = 1) -> np.ndarray:
    """Return a mask, or grey values, dilated by a box that reaches this many voxels, along all axes or along each."""
    grown = source = np.ascontiguousarray(mask).view(np.uint8 if mask.dtype == bool else mask.dtype)
    for axis, voxels in enumerate(np.broadcast_to(reach, mask.ndim).tolist()):
        done, stride = 0, math.prod(mask.shape[axis + 1 :])
        while done < min(voxels, mask.shape[axis] - 1) and mask.size:
            step, wider = int(min(done + 1, voxels - done, mask.shape[axis] - 1)), np.empty_like(grown)
            _widen(grown.reshape(-1), mask.shape[axis] * stride, step * stride, wider.reshape(-1))
            grown, done = wider, done + step
    return (grown.copy() if grown is source else grown).view(mask.dtype)


def eroded(mask: np.ndarray, reach: ArrayLike = 1) -> np.ndarray:
    """Return `mask` eroded likewise. The edge of the array does not erode it."""
    return ~dilated(~mask, reach)


def connected_components(mask: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the labels and the number of the connected components of `mask`. Corners connect."""
    return ndimage.label(mask, np.ones((3,) * mask.ndim))


@kernel
def _widen(values: np.ndarray, length: int, step: int, out: np.ndarray) -> None:
    """Fill in the greatest of each value and those a `step` to each side, within lines of `length`.

    All is done as one run, which is vectorised, and then the ends of each line again.
    """
    one, two = np.uint64(step), np.uint64(2 * step)
    for i in range(np.uint64(max(len(values) - 2 * step, 0))):
        out[i + one] = max(values[i], values[i + one], values[i + two])
    for start in range(0, len(values), length):
        low, high = np.uint64(start), np.uint64(start + length - step)
        for i in range(np.uint64(min(step, length - step))):
            out[low + i] = max(values[low + i], values[low + i + one])
            out[high + one - i - np.uint64(1)] = max(
                values[high + one - i - np.uint64(1)], values[high - i - np.uint64(1)]
            )
        for i in range(start + length - step, start + step):
            out[i] = values[i]
