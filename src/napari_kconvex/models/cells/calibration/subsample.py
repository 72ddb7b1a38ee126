"""Choosing the small part of a large image from which to estimate what holds for all of it.

Every choice here is mirrored by a flip or a swap of axes, so that the estimates do not depend on how the image lies.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.grids import Grid


def thinned(values: np.ndarray, count: int = 60_000) -> np.ndarray:
    """Return about `count` of the values, evenly spread."""
    step = (values.size / count) ** (1 / max(1, sum(n > 1 for n in values.shape)))
    for axis, kept in enumerate(lattice(values.shape, step) if step > 1.2 else ()):
        values = values[(slice(None),) * axis + (kept,)] if len(kept) < values.shape[axis] else values
    return values.ravel(order="K")


def lattice(shape: tuple[int, ...], step: ArrayLike) -> list[np.ndarray]:
    """Return the indices along each axis that lie about `step` apart, and alike from both ends."""
    axes = []
    for n, apart in zip(shape, np.broadcast_to(step, len(shape)), strict=True):
        count = math.ceil(n / apart / 2)
        half = (np.arange(count) * 2 + 1) * n // (4 * count)
        axes.append(np.r_[half, n - 1 - half[::-1]] if 2 * count < n else np.arange(n))
    return axes


def untied(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return pixels moved a hair toward the middle of the image. That, and not their order, then decides ties."""
    return points + 1e-7 * ((np.array(shape) - 1) / 2 - points)


def clicked_voxels(grid: Grid, clicks: np.ndarray) -> np.ndarray:
    """Return the distinct voxels of `grid` that hold clicks."""
    corner = boxes.corner(grid.box)
    return grid.voxels(corner + untied(clicks[boxes.holds(grid.box, clicks)] - corner, boxes.extent(grid.box)))


def busiest(
    grey: np.ndarray, spacing: tuple[float, ...], clicks: np.ndarray, side: float, pixels: float = np.inf
) -> Box:
    """Return a box of at most that physical side and that many pixels, round the clicks or the most contrast."""
    side = min(side, max(np.multiply(grey.shape, spacing)))
    while (extent := np.minimum(grey.shape, np.maximum(np.divide(side, spacing) + 1e-6, 9))).prod() > pixels:
        side *= 0.95
    if (extent == grey.shape).all():
        return boxes.whole(grey.shape)
    extent = np.where(extent < grey.shape, (extent.astype(int) - 1) | 1, grey.shape)
    if len(clicks):
        outward = np.argsort(np.square(2 * clicks + 1 - grey.shape).sum(axis=1), kind="stable")
        some = clicks[outward[:: len(clicks) // 64 + 1]]
        near = np.ones((len(some), len(clicks)), bool)
        for here, there, length in zip(some.T, np.ascontiguousarray(clicks.T), extent, strict=True):
            near &= np.abs(here[:, None] - there) <= length // 2
        centre = some[np.argmax(np.count_nonzero(near, axis=1))]
    else:
        stride = np.maximum(extent // 48, 1)
        axes = lattice(grey.shape, stride)
        sample = grey[np.ix_(*axes)]
        contrast = np.abs(sample - ndimage.uniform_filter(sample, 9))
        # What noise alone reaches counts for little, so that one cell in an empty field wins.
        contrast = np.maximum(contrast - 5 * np.median(contrast), 0.01 * contrast)
        busy = ndimage.uniform_filter(contrast, extent // stride | 1, float, mode="constant")
        centre = np.array([axis[i] for axis, i in zip(axes, np.unravel_index(busy.argmax(), busy.shape), strict=True)])
    start = np.clip(centre - extent // 2, 0, grey.shape - extent)
    return boxes.between(start, start + extent)
