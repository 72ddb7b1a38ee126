"""The boundary and the convex hull of a mask.

They equal scikit-image's `perimeter_crofton` and `convex_hull_image`, which have no spacing or no third axis, and take
several times as long for a cell.
"""

import math
from functools import cache
from itertools import product

import numpy as np
from scipy.spatial import ConvexHull, SphericalVoronoi


def boundary(mask: np.ndarray, spacing: tuple[float, ...]) -> float:
    """Return the perimeter, or in 3D the surface area, by Crofton's formula: from how often lines enter the mask."""
    count = np.count_nonzero(mask)
    return sum(weight * (count - np.count_nonzero(mask[here] & mask[there])) for here, there, weight in _lines(spacing))


@cache
def _lines(spacing: tuple[float, ...]) -> list[tuple[tuple[slice, ...], tuple[slice, ...], float]]:
    """Return for each direction of the grid the slices that pair a pixel with the next, and the weight of an entry."""
    ndim = len(spacing)
    steps = np.array([step for step in product((-1, 0, 1), repeat=ndim) if any(step)])
    lengths = np.linalg.norm(steps * spacing, axis=1)
    directions = steps * spacing / lengths[:, None]
    shares = SphericalVoronoi(directions).calculate_areas()
    weights = (np.pi if ndim == 2 else 4) * 2 * shares / shares.sum() * math.prod(spacing) / lengths
    ends = {-1: slice(None, -1), 0: slice(None), 1: slice(1, None)}
    return [
        (tuple(ends[s] for s in step), tuple(ends[-s] for s in step), weight)
        for step, weight in zip(steps[: len(steps) // 2].tolist(), weights.tolist(), strict=False)
    ]


def hull_pixels(mask: np.ndarray) -> int:
    """Return how many pixels lie in the convex hull of the middles of the faces of a mask's pixels."""
    used = mask.any(axis=-1)
    rows, lines = np.argwhere(used), mask[used]
    if not len(rows):
        return 0
    ends = np.empty((2, len(rows), mask.ndim))
    ends[..., :-1] = rows
    ends[0, :, -1], ends[1, :, -1] = lines.argmax(axis=1), mask.shape[-1] - 1 - lines[:, ::-1].argmax(axis=1)
    faces = ConvexHull((ends[:, :, None] + _to_faces(mask.ndim)).reshape(-1, mask.ndim)).equations
    # Each face of the hull bounds every row of pixels from one side, or shuts it out.
    slack = 1e-7 - faces[:, -1] - np.indices(used.shape).reshape(used.ndim, -1).T @ faces[:, :-2].T
    slope = np.where(np.abs(faces[:, -2]) < 1e-12, 1e-12, faces[:, -2])
    limits = slack / slope
    first, last = np.ceil(limits[:, slope < 0].max(axis=1)), np.floor(limits[:, slope > 0].min(axis=1))
    return int(np.maximum(last - first + 1, 0).sum())


@cache
def _to_faces(ndim: int) -> np.ndarray:
    return np.concatenate([np.eye(ndim), -np.eye(ndim)]) / 2


def roundness(size: np.ndarray, boundaries: np.ndarray, ndim: int) -> np.ndarray:
    """Return the circularity, 4 pi A / P^2, or in 3D the sphericity. Both are 1 for a ball, and less for all else."""
    with np.errstate(invalid="ignore", divide="ignore"):
        ratio = 4 * np.pi * size / boundaries**2 if ndim == 2 else np.cbrt(36 * np.pi * size**2) / boundaries
    return np.minimum(ratio, 1)
