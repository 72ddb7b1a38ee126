"""The geodesic star prior (Gulshan et al. 2010): with a pixel, a part holds its shortest path to the seeds."""

import numpy as np

from napari_kconvex.solver import boxes
from napari_kconvex.solver.geodesic import FAR, geodesic_distance
from napari_kconvex.solver.grids import Grid
from napari_kconvex.solver.kernels import kernel
from napari_kconvex.solver.priors.constraints import Constraints

GUIDANCE = 0.3
"""The share g of a step's mean squared cost that comes from the image."""
SLACK = 0.05
"""The straight star's step is taken wherever it wastes less than this share of its length."""


def relief(grid: Grid, posterior: np.ndarray) -> np.ndarray:
    """Return the foreground posterior F as a height, such that a step e costs `sqrt(|e|^2 + |change of height|^2)`.

    Up to a factor that is `sqrt((1 - g) |e|^2 + g s |dF|^2)`, with `s = mean |e|^2 / mean |dF|^2`.
    """
    axes = [axis for axis in range(3) if grid.shape[axis] > 1]
    lengths = sum(grid.spacing[axis] ** 2 for axis in axes)
    changes = sum(float(np.square(np.diff(posterior, axis=axis), dtype=np.float32).mean()) for axis in axes)
    scale = np.sqrt(GUIDANCE / (1 - GUIDANCE) * lengths / changes) if changes > 1e-12 else 0
    return (posterior * scale).astype(np.float32)


def path_lengths(
    seeds: np.ndarray, heights: np.ndarray, spacing: tuple[float, ...], toll: np.ndarray | None = None, rounds: int = 2
) -> np.ndarray:
    """Return the length of the shortest path over `heights` from each pixel to the mask `seeds`."""
    return geodesic_distance(np.where(seeds, np.float32(0), FAR), heights[None], spacing, toll, rounds)


def bend(star: Constraints, seeds: np.ndarray, heights: np.ndarray, spacing: tuple[float, ...]) -> np.ndarray:
    """Turn the edges of a straight `star` round the mask `seeds` along the shortest paths. Return their lengths.

    On level ground many paths are equally short; the straight one is kept, so that a blank image gives a plain star.
    """
    # The sweeps stop once nothing changes. In 3D a few are enough: there are many more ways round an obstacle.
    distance = path_lengths(seeds, heights, spacing, rounds=2 if min(seeds.shape) > 1 else 12)
    touching = star.steps[np.abs(star.steps).max(axis=1, initial=0) == 1]
    lengths = np.linalg.norm(touching * spacing, axis=1).astype(np.float32)
    _point_to_parents(distance, heights, touching, lengths, star.forces)
    return distance


def detours(mask: np.ndarray, seeds: np.ndarray, heights: np.ndarray, spacing: tuple[float, ...]) -> np.ndarray:
    """Return the pixels of `mask` whose paths to the `seeds` within it are all clearly longer than the shortest."""
    box = boxes.around_mask(mask | seeds)
    found, inside, ground = np.zeros(mask.shape, bool), mask[box], np.ascontiguousarray(heights[box])
    shortest = path_lengths(seeds[box], ground, spacing, rounds=30)
    within = path_lengths(seeds[box], ground, spacing, np.where(inside, np.float32(0), np.float32(1e12)), rounds=30)
    found[box] = inside & (within > (1 + 2 * SLACK) * shortest + 2 * max(spacing))
    return found


@kernel
def _point_to_parents(
    distance: np.ndarray, heights: np.ndarray, steps: np.ndarray, lengths: np.ndarray, forces: np.ndarray
) -> None:
    """Replace each pixel's one edge by that to its best neighbour. The distance falls along it: no cycles."""
    nz, ny, nx = distance.shape
    least, parent = np.empty(nx, np.float32), np.empty(nx, forces.dtype)
    for z in range(nz):
        for y in range(ny):
            least[:] = np.inf
            parent[:] = 0
            for k in range(len(steps)):
                dz, dy, dx = steps[k, 0], steps[k, 1], steps[k, 2]
                if not (0 <= z + dz < nz and 0 <= y + dy < ny):
                    continue
                low, high = max(0, -dx), min(nx, nx - dx)
                here, there = distance[z, y, low:high], distance[z + dz, y + dy, low + dx : high + dx]
                level, other = heights[z, y, low:high], heights[z + dz, y + dy, low + dx : high + dx]
                straight, best, chosen = forces[z, y, low:high], least[low:high], parent[low:high]
                bit, square, bonus = forces.dtype.type(1 << k), lengths[k] * lengths[k], np.float32(SLACK * lengths[k])
                for x in range(high - low):
                    offer = there[x] + np.sqrt(square + (level[x] - other[x]) * (level[x] - other[x]))
                    offer -= bonus if straight[x] == bit else np.float32(0)
                    wins = (there[x] < here[x]) & (offer < best[x])
                    best[x] = offer if wins else best[x]
                    chosen[x] = bit if wins else chosen[x]
            for x in range(nx):
                forces[z, y, x] = parent[x]
