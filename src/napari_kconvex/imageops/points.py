"""Pixel coordinates, and a little geometry."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from napari_kconvex.imageops.kernels import kernel

UNIT_BALL = {1: 2, 2: np.pi, 3: 4 * np.pi / 3}
"""Its volume, by the number of axes."""


def as_3d(points: np.ndarray) -> np.ndarray:
    """Return 2D or 3D points as (z, y, x)."""
    return np.pad(points, ((0, 0), (3 - points.shape[1], 0)))


def describe_location(pixels: np.ndarray, ndim: int) -> str:
    """Return, as text, the one of `pixels` nearest their mean, in the coordinates of an image with `ndim` axes."""
    middle = pixels[np.argmin(np.square(pixels - pixels.mean(axis=0)).sum(axis=1))]
    return f"({', '.join('zyx'[-ndim:])}) = {tuple(middle[-ndim:].tolist())}"


@kernel
def matvec(matrix: np.ndarray, z: float, y: float, x: float) -> tuple[float, float, float]:
    """Return the product of a 3 x 3 matrix and (z, y, x)."""
    return (
        matrix[0, 0] * z + matrix[0, 1] * y + matrix[0, 2] * x,
        matrix[1, 0] * z + matrix[1, 1] * y + matrix[1, 2] * x,
        matrix[2, 0] * z + matrix[2, 1] * y + matrix[2, 2] * x,
    )


def ball_radius(volume: ArrayLike, ndim: int) -> Any:
    """Return the radius of the segment, disc or ball of this volume."""
    return np.divide(volume, UNIT_BALL[ndim]) ** (1 / ndim)


def among(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return which of the pixels are also in `others`."""
    if not len(points) or not len(others):
        return np.zeros(len(points), bool)
    return np.isin(_keys(points), _keys(others))


def without(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the pixels that are not in `others`; the same array if that is all of them."""
    return points[~gone] if (gone := among(points, others)).any() else points


def joined(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the pixels of both; the first array if it has them all."""
    if not len(points):
        return others if len(others) else points
    return np.concatenate([points, extra]) if len(extra := without(others, points)) else points


def same(points: np.ndarray, others: np.ndarray) -> bool:
    """Return whether two arrays hold the same pixels, in any order."""
    if points is others or points.shape != others.shape:
        return points is others or len(points) == len(others) == 0
    return points.tobytes() == others.tobytes() or np.array_equal(np.sort(_keys(points)), np.sort(_keys(others)))


def same_groups(a: Mapping[Any, np.ndarray], b: Mapping[Any, np.ndarray]) -> bool:
    return a.keys() == b.keys() and all(same(points, b[key]) for key, points in a.items())


def _keys(points: np.ndarray) -> np.ndarray:
    """Return a number for each pixel, packing its coordinates into 63 bits."""
    ndim = points.shape[1]
    return points @ (1 << (63 // ndim) * np.arange(ndim - 1, -1, -1, dtype=np.int64))
