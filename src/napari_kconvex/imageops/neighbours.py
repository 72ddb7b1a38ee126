"""Neighbourhoods. The solver sees every image as (z, y, x); a 2D image has one slice."""

import itertools
from functools import cache, lru_cache

import numpy as np


def neighbour_steps(shape: tuple[int, ...], wide: bool = False) -> np.ndarray:
    """Return the (K, 3) steps to a pixel's neighbours; step `k ^ 1` undoes step `k`.

    The 8 or 26 touching neighbours come first. `wide` adds longer steps that repeat no direction: the rest of a 7 x 7
    window (32 in all), or the knight's moves in 3D (50 in all).
    """
    return _steps(tuple(n > 1 for n in shape), wide)


@cache
def _steps(used: tuple[bool, ...], wide: bool) -> np.ndarray:
    def belongs(step: tuple[int, ...]) -> bool:
        lengths = sorted(map(abs, step))
        return lengths[-1] == 1 or (wide and (lengths == [0, 1, 2] if all(used) else np.gcd.reduce(lengths) == 1))

    window = itertools.product(*(range(-3, 4) if axis else [0] for axis in used))
    forward = sorted((s for s in window if s > (0, 0, 0) and belongs(s)), key=lambda s: np.dot(s, s))
    return np.array([np.multiply(sign, step) for step in forward for sign in (1, -1)], np.int64).reshape(-1, 3)


def flat_offsets(steps: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return what each step adds to a flat index into an array of `shape`."""
    return steps @ np.array([shape[1] * shape[2], shape[2], 1])


def surface_weights(shape: tuple[int, ...], spacing: tuple[float, ...]) -> np.ndarray:
    """Return the length or area of outline that a cut edge stands for, for each touching neighbour.

    A plane with normal n cuts `|n . e| / V` edges of direction e per unit area, V being a pixel's volume. The weights
    are the non-negative ones for which these add up most nearly to 1 for every n.
    """
    used = tuple(n > 1 for n in shape)
    unit = min(spacing)
    return _surface_weights(used, tuple(round(step / unit, 6) for step in spacing)) * unit ** (sum(used) - 1)


def crossing_rates(edges: np.ndarray) -> np.ndarray:
    """Return the |cosine| between each of many evenly spread normals and each of the `edges`, for Crofton's formula."""
    ndim = edges.shape[1]
    lattice = np.indices((16,) * ndim).reshape(ndim, -1).T - 7.5
    normals = lattice[np.linalg.norm(lattice, axis=1) <= 8]
    return np.abs(normals @ edges.T) / np.outer(np.linalg.norm(normals, axis=1), np.linalg.norm(edges, axis=1))


@lru_cache(maxsize=64)
def _surface_weights(used: tuple[bool, ...], spacing: tuple[float, ...]) -> np.ndarray:
    edges = _steps(used, False)[::2] * spacing
    if not len(edges):
        return np.empty(0)
    lengths = np.linalg.norm(edges, axis=1)
    crossings = crossing_rates(edges[:, used])
    # The ridge shares the weight among nearly parallel edges, where the fit alone has no preference.
    # These sums avoid BLAS, whose threads would go on spinning and take a core from the solver.
    system = np.einsum("ni,nj->ij", crossings, crossings) / len(crossings) + 0.01 * np.eye(len(edges))
    wanted, free = crossings.mean(axis=0), np.ones(len(edges), bool)
    # SciPy's nnls gives the same, but importing it takes as long as solving a liver.
    while (shares := np.linalg.solve(system * np.outer(free, free) + np.diag(~free), wanted * free)).min() < -1e-12:
        free[shares.argmin()] = False
    shares = shares.clip(min=0)
    shares /= wanted @ shares
    return np.repeat(shares / lengths * np.prod(spacing, where=used), 2)
