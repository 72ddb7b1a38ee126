"""The geodesic star prior (Gulshan et al. 2010): with a pixel, a part holds its shortest path to the seeds."""

from typing import NamedTuple

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.geodesic import FAR, geodesic_distance
from napari_kconvex.imageops.grids import Grid
from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.solver.priors.constraints import Constraints

GUIDANCE = 0.3
"""The share g of a step's mean squared cost that comes from changes in the image."""
TOLL = 8
"""A step through background costs this many times its length more. Changes alone let paths cut across a U."""
SLACK = 0.05
"""The straight star's step is taken wherever it wastes less than this share of its cost."""


class Terrain(NamedTuple):
    """A step e into pixel p costs `sqrt(|e|^2 + |change of heights|^2) + |e| toll[p]`."""

    heights: np.ndarray
    toll: np.ndarray
    spacing: tuple[float, ...]

    @classmethod
    def of(cls, posterior: np.ndarray, relief: float, spacing: tuple[float, ...]) -> "Terrain":
        return cls(posterior * np.float32(relief), TOLL * (1 - posterior), spacing)

    def path_lengths(self, seeds: np.ndarray, rounds: int) -> np.ndarray:
        """Return the cost of the cheapest path from each pixel to the mask `seeds`."""
        start = np.where(seeds, np.float32(0), FAR)
        return geodesic_distance(start, self.heights[None], self.spacing, self.toll, rounds)


def relief(grid: Grid, posterior: np.ndarray) -> float:
    """Return the height of certain foreground, for a foreground `posterior` F on `grid`.

    Up to a factor, a step then costs `sqrt((1 - g) |e|^2 + g s |dF|^2)`, with `s = mean |e|^2 / mean |dF|^2`.
    """
    axes = [axis for axis in range(3) if grid.shape[axis] > 1]
    lengths = sum(grid.spacing[axis] ** 2 for axis in axes)
    changes = sum(float(np.square(np.diff(posterior, axis=axis)).mean()) for axis in axes)
    return (GUIDANCE / (1 - GUIDANCE) * lengths / changes) ** 0.5 if changes > 1e-9 else 0


def bend(star: Constraints, seeds: np.ndarray, terrain: Terrain) -> np.ndarray:
    """Turn the edges of a straight `star` round the mask `seeds` along the cheapest paths. Return their costs.

    On level ground many paths are equally cheap; the straight one is kept, so that a blank image gives a plain star.
    """
    # The sweeps stop once nothing changes. In 3D a few are enough: there are many more ways round an obstacle.
    distance = terrain.path_lengths(seeds, rounds=2 if min(seeds.shape) > 1 else 12)
    touching = star.steps[np.abs(star.steps).max(axis=1, initial=0) == 1]
    lengths = np.linalg.norm(touching * terrain.spacing, axis=1).astype(np.float32)
    _point_to_parents(distance, terrain.heights, terrain.toll, touching, lengths, star.forces)
    return distance


def detours(mask: np.ndarray, seeds: np.ndarray, terrain: Terrain) -> np.ndarray:
    """Return the pixels of `mask` whose paths to the `seeds` within it are all clearly dearer than the cheapest."""
    box = boxes.around_mask(mask | seeds)
    found, inside = np.zeros(mask.shape, bool), mask[box]
    ground = Terrain(terrain.heights[box].copy(), terrain.toll[box].copy(), terrain.spacing)
    fenced = ground._replace(toll=np.where(inside, ground.toll, np.float32(1e12)))
    cheapest, within = (way.path_lengths(seeds[box], rounds=30) for way in (ground, fenced))
    found[box] = inside & (within > (1 + 2 * SLACK) * cheapest + 2 * max(terrain.spacing))
    return found


@kernel
def _point_to_parents(
    distance: np.ndarray,
    heights: np.ndarray,
    toll: np.ndarray,
    steps: np.ndarray,
    lengths: np.ndarray,
    forces: np.ndarray,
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
                fee, straight = toll[z, y, low:high], forces[z, y, low:high]
                best, chosen = least[low:high], parent[low:high]
                bit, length = forces.dtype.type(1 << k), lengths[k]
                for x in range(high - low):
                    cost = np.sqrt(length * length + (level[x] - other[x]) * (level[x] - other[x])) + length * fee[x]
                    offer = there[x] + (np.float32(1 - SLACK) * cost if straight[x] == bit else cost)
                    wins = (there[x] < here[x]) & (offer < best[x])
                    best[x] = offer if wins else best[x]
                    chosen[x] = bit if wins else chosen[x]
            for x in range(nx):
                forces[z, y, x] = parent[x]
