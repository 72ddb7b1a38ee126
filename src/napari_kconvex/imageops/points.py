"""Pixel coordinates, and a little geometry."""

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
