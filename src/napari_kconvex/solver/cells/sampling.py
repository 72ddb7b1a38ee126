"""Choosing the small part of a large image from which to estimate what holds for all of it."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from napari_kconvex.solver import boxes
from napari_kconvex.solver.boxes import Box
from napari_kconvex.solver.grids import Grid


def finest(grid: Grid) -> float:
    """Return the shortest step along the axes that the grid spans."""
    return min((step for step, n in zip(grid.spacing, grid.shape, strict=True) if n > 1), default=min(grid.spacing))


def thinned(values: np.ndarray, count: int = 60_000) -> np.ndarray:
    """Return about `count` of the values, evenly spread."""
    return values.ravel()[:: values.size // count | 1]


def busiest(
    grey: np.ndarray, spacing: tuple[float, ...], clicks: np.ndarray, side: float, pixels: float = np.inf
) -> Box:
    """Return a box of at most that physical side and that many pixels, round the clicks or the most contrast."""
    extent = np.minimum(grey.shape, np.maximum(side / np.array(spacing), 8.0))
    while extent.prod() > pixels:
        extent[np.argmax(extent * spacing * (extent > 8))] *= 0.9
    extent = extent.astype(int)
    if (extent == grey.shape).all():
        return boxes.whole(grey.shape)
    if len(clicks):
        some = clicks[:: len(clicks) // 200 + 1]
        crowd = KDTree(clicks / extent).query_ball_point(some / extent, 0.5, p=np.inf, return_length=True)
        centre = some[np.argmax(crowd)]
    else:
        stride = np.maximum(extent // 48, 1)
        sample = grey[tuple(slice(None, None, step) for step in stride)]
        contrast = np.abs(sample - ndimage.uniform_filter(sample, 9))
        # What noise alone reaches counts for little, so that one cell in an empty field wins.
        contrast = np.maximum(contrast - 5 * np.median(contrast), 0.01 * contrast)
        busy = ndimage.uniform_filter(contrast, extent // stride, mode="constant")
        centre = np.unravel_index(np.argmax(busy), busy.shape) * stride
    start = np.clip(centre - extent // 2, 0, grey.shape - extent)
    return boxes.between(start, start + extent)
