"""Pixel coordinates."""

import numpy as np

from napari_kconvex.imageops.kernels import kernel


def as_3d(points: np.ndarray) -> np.ndarray:
    """Return 2D or 3D points as (z, y, x); `describe_location` goes the other way."""
    return np.pad(points, ((0, 0), (3 - points.shape[1], 0)))


def describe_location(pixels: np.ndarray, ndim: int) -> str:
    """Name the one of `pixels` that is nearest their middle, in the coordinates of an image with `ndim` axes."""
    middle = pixels[np.argmin(np.square(pixels - pixels.mean(axis=0)).sum(axis=1))]
    return f"({', '.join('zyx'[-ndim:])}) = {tuple(middle[-ndim:].tolist())}"


@kernel
def matvec(matrix: np.ndarray, z: float, y: float, x: float) -> tuple[float, float, float]:
    return (
        matrix[0, 0] * z + matrix[0, 1] * y + matrix[0, 2] * x,
        matrix[1, 0] * z + matrix[1, 1] * y + matrix[1, 2] * x,
        matrix[2, 0] * z + matrix[2, 1] * y + matrix[2, 2] * x,
    )
