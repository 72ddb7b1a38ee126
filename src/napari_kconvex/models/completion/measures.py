"""Measures of shape that do not change with an object's size or rotation."""

import math
from functools import lru_cache

import numpy as np
from scipy.optimize import nnls

from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.imageops.neighbours import crossing_rates, neighbour_steps
from napari_kconvex.imageops.points import ball_radius
from napari_kconvex.models.completion.window import Window, locate

SHAPE = ("roundness", "aspect_ratio", "form_factor", "surface_regularity")


def size_names(ndim: int) -> tuple[str, ...]:
    return (*(("area", "perimeter") if ndim == 2 else ("volume", "surface_area")), "major_axis", "minor_axis")


def radius_of(mask: np.ndarray, view: Window) -> float:
    """Return the radius of the disc or ball that is as large as a mask."""
    return float(ball_radius(np.count_nonzero(mask) * math.prod(view.spacing), mask.ndim))


def shape_measures(mask: np.ndarray, solid: np.ndarray, view: Window) -> tuple[dict[str, float], np.ndarray]:
    """Return the measures and the centroid of a mask that keeps MARGIN pixels from the frame of `view`.

    `solid` is the mask without holes. The axes are those of the ellipse with the same second moments. Crofton's formula
    gives the outer perimeter from the number of lines that leave the mask, and the convex one if each line counts once.
    """
    ndim = mask.ndim
    size, centroid, covariance = _moments(mask.ravel(), view.grid)
    if ndim == 2:
        a, b, _, c = covariance.ravel().tolist()
        half = math.hypot((a - c) / 2, b)
        variances = [(a + c) / 2 - half, (a + c) / 2 + half]
    else:
        variances = np.linalg.eigvalsh(covariance).tolist()
    major, minor = 2 * ((ndim + 2) * variances[-1]) ** 0.5, 2 * ((ndim + 2) * variances[0]) ** 0.5
    perimeter, convex = _crofton(solid.ravel(), view.grid, view.offsets, *_directions(view.spacing))
    if ndim == 2:
        roundness, form_factor = 4 * size / (np.pi * major**2), 4 * np.pi * size / perimeter**2
    else:
        roundness, form_factor = 6 * size / (np.pi * major**3), 36 * np.pi * size**2 / perimeter**3
    values = size, perimeter, major, minor, roundness, major / minor, min(form_factor, 1.0), convex / perimeter
    return dict(zip(size_names(ndim) + SHAPE, values, strict=True)), centroid


@lru_cache(maxsize=16)
def _directions(spacing: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return steps, and how much outline each stands for when it leaves a mask.

    A flat outline with normal n is crossed by |n . e| / V steps e per unit of its size, V being a pixel's volume.
    """
    ndim = len(spacing)
    steps = neighbour_steps((ndim - 1, 2, 2), wide=True)[::2, -ndim:]
    steps = np.ascontiguousarray(steps[np.abs(steps).max(axis=1) <= 2])
    lengths = np.linalg.norm(steps * spacing, axis=1)
    crossings = crossing_rates(steps * spacing)
    shares = nnls(crossings, np.ones(len(crossings)))[0]
    return steps[shares > 0], (2 * shares / lengths * np.prod(spacing))[shares > 0]


@kernel
def _moments(mask: np.ndarray, grid: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the size, centroid and covariance of a flat mask, each pixel being a little box."""
    ndim, count, volume = grid.shape[1], 0, 1.0
    place, centroid, covariance = np.empty(ndim), np.zeros(ndim), np.zeros((ndim, ndim))
    for p in range(len(mask)):
        if mask[p]:
            locate(p, grid, place)
            count += 1
            for j in range(ndim):
                centroid[j] += place[j] - grid[0, j]
                for k in range(ndim):
                    covariance[j, k] += (place[j] - grid[0, j]) * (place[k] - grid[0, k])
    for j in range(ndim):
        for k in range(ndim):
            covariance[j, k] = (covariance[j, k] - centroid[j] * centroid[k] / count) / count
        covariance[j, j] += grid[1, j] ** 2 / 12
    for j in range(ndim):
        centroid[j] = centroid[j] / count + grid[0, j]
        volume *= grid[1, j]
    return count * volume, centroid, covariance


@kernel
def _crofton(
    mask: np.ndarray, grid: np.ndarray, offsets: np.ndarray, steps: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """Return the weighted counts of the steps that leave the mask, and of those that leave it for good."""
    ndim = len(offsets)
    leaving = for_good = 0.0
    for s in range(len(steps)):
        step = 0
        for k in range(ndim):
            step += steps[s, k] * offsets[k]
        for p in range(len(mask) - step):
            if mask[p] and not mask[p + step]:
                room = len(mask)
                for k in range(ndim):
                    index = p // offsets[k] % int(grid[2, k])
                    if steps[s, k]:
                        room = min(
                            room, (int(grid[2, k]) - 1 - index if steps[s, k] > 0 else index) // abs(steps[s, k])
                        )
                ahead = 2
                while ahead <= room and not mask[p + ahead * step]:
                    ahead += 1
                leaving += weights[s]
                for_good += weights[s] * (ahead > room)
    return leaving, for_good
