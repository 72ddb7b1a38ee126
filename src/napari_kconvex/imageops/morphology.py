"""Dilation, erosion and connected components of masks."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage


def dilated(mask: np.ndarray, reach: ArrayLike = 1) -> np.ndarray:
    """Return a mask, or grey values, dilated by a box that reaches this many voxels, along all axes or along each."""
    grown, greater = mask.copy(), np.bitwise_or if mask.dtype == bool else np.maximum
    for axis, voxels in enumerate(np.broadcast_to(reach, mask.ndim)):
        line = np.moveaxis(grown, axis, 0)
        done = 0
        while done < min(voxels, len(line) - 1):
            step = min(done + 1, voxels - done)
            before = line.copy(order="K")
            greater(line[step:], before[:-step], out=line[step:])
            greater(line[:-step], before[step:], out=line[:-step])
            done += step
    return grown


def eroded(mask: np.ndarray, reach: ArrayLike = 1) -> np.ndarray:
    """Return `mask` eroded likewise. The edge of the array does not erode it."""
    return ~dilated(~mask, reach)


def connected_components(mask: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the labels and the number of the connected components of `mask`. Corners connect."""
    return ndimage.label(mask, np.ones((3,) * mask.ndim))
