"""The geodesic star prior (Gulshan et al. 2010): with a pixel, a part holds its shortest path to the seeds."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.geodesic import FAR, geodesic_distance
from napari_kconvex.imageops.grids import Grid, resample_over
from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.solver.priors.constraints import Constraints
from napari_kconvex.solver.priors.prior import ConstraintsOver
from napari_kconvex.solver.priors.star import Star

GUIDANCE = 0.3
"""The share g of a step's mean squared cost that comes from changes in the image."""
BACKGROUND_COST = 8
"""A step through background costs this many times its length more. Changes alone let paths cut across a U."""
SLACK = 0.05
"""The straight star's step is taken wherever it wastes less than this share of its cost."""


class CostMap(NamedTuple):
    """A step e into pixel p costs `sqrt(|e|^2 + |change of heights|^2) + |e| path_cost[p]`."""

    heights: np.ndarray
    path_cost: np.ndarray
    spacing: tuple[float, ...]

    def path_lengths(self, seeds: np.ndarray, rounds: int) -> np.ndarray:
        """Return the cost of the cheapest path from each pixel to the mask `seeds`."""
        start = np.where(seeds, np.float32(0), FAR)
        return geodesic_distance(start, self.heights[None], self.spacing, self.path_cost, rounds)


class GeodesicStar(Star):
    """A star whose paths avoid what the `guide` takes for background. Its distance to the seeds is geodesic."""

    name, title, needs_guide = "geodesic", "a geodesic star", True

    def edges(self, grid: Grid, box: Box, steps: np.ndarray) -> tuple[Constraints, np.ndarray]:
        edges = super().edges(grid, box, steps)[0]
        return edges, bend(edges, boxes.marked(self.required(grid), box), self._costs(grid, box))

    def violations(self, mask: np.ndarray, box: Box, pixel: tuple[float, ...]) -> np.ndarray:
        costs = self._costs(Grid.native(box, pixel), boxes.whole(mask.shape))
        return detours(mask, boxes.marked(self.seeds, box), costs)

    def outward(self, points: np.ndarray, grid: Grid, constraints_over: ConstraintsOver) -> np.ndarray:
        box, edges = constraints_over(boxes.around_points(points))
        ends = points - boxes.corner(box)
        # A step has one of few directions; several in a row show the path's.
        for _ in range(5):
            bits = edges.edge_bits[tuple(ends.T)].astype(np.int64)[:, None] >> np.arange(len(edges.steps)) & 1
            ends = ends + bits @ edges.steps
        return points - boxes.corner(box) - ends

    def _costs(self, grid: Grid, box: Box) -> CostMap:
        assert self.guide is not None
        posterior = resample_over(box, grid, *self.guide)
        return CostMap(posterior * np.float32(self._height), BACKGROUND_COST * (1 - posterior), grid.spacing)

    @cached_property
    def _height(self) -> float:
        """The factor from the guide F to the cost map's heights.

        Up to a factor, a step then costs `sqrt((1 - g) |e|^2 + g s |dF|^2)`, with `s = mean |e|^2 / mean |dF|^2`.
        """
        assert self.guide is not None
        grid, posterior = self.guide
        axes = [axis for axis in range(3) if grid.shape[axis] > 1]
        lengths = sum(grid.spacing[axis] ** 2 for axis in axes)
        changes = sum(float(np.square(np.diff(posterior, axis=axis)).mean()) for axis in axes)
        return (GUIDANCE / (1 - GUIDANCE) * lengths / changes) ** 0.5 if changes > 1e-9 else 0


def bend(star: Constraints, seeds: np.ndarray, costs: CostMap) -> np.ndarray:
    """Turn the edges of a straight `star` round the mask `seeds` along the cheapest paths. Return their costs.

    In an even image many paths are equally cheap; the straight one is kept, so that a blank image gives a plain star.
    """
    # The sweeps stop once nothing changes. In 3D a few are enough: there are many more ways round an obstacle.
    distance = costs.path_lengths(seeds, rounds=2 if min(seeds.shape) > 1 else 12)
    touching = star.steps[np.abs(star.steps).max(axis=1, initial=0) == 1]
    lengths = np.linalg.norm(touching * costs.spacing, axis=1).astype(np.float32)
    _point_to_parents(distance, costs.heights, costs.path_cost, touching, lengths, star.edge_bits)
    return distance


def detours(mask: np.ndarray, seeds: np.ndarray, costs: CostMap) -> np.ndarray:
    """Return the pixels of `mask` whose paths to the `seeds` within it are all clearly dearer than the cheapest."""
    box = boxes.around_mask(mask | seeds)
    found, inside = np.zeros(mask.shape, bool), mask[box]
    free = CostMap(costs.heights[box].copy(), costs.path_cost[box].copy(), costs.spacing)
    confined = free._replace(path_cost=np.where(inside, free.path_cost, np.float32(1e12)))
    cheapest, within = (way.path_lengths(seeds[box], rounds=30) for way in (free, confined))
    found[box] = inside & (within > (1 + 2 * SLACK) * cheapest + 2 * max(costs.spacing))
    return found


@kernel
def _point_to_parents(
    distance: np.ndarray,
    heights: np.ndarray,
    path_cost: np.ndarray,
    steps: np.ndarray,
    lengths: np.ndarray,
    edge_bits: np.ndarray,
) -> None:
    """Replace each pixel's one edge by that to its best neighbour. The distance falls along it: no cycles."""
    nz, ny, nx = distance.shape
    least, parent = np.empty(nx, np.float32), np.empty(nx, edge_bits.dtype)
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
                step_cost, straight = path_cost[z, y, low:high], edge_bits[z, y, low:high]
                best, chosen = least[low:high], parent[low:high]
                bit, length = edge_bits.dtype.type(1 << k), lengths[k]
                for x in range(high - low):
                    cost = (
                        np.sqrt(length * length + (level[x] - other[x]) * (level[x] - other[x])) + length * step_cost[x]
                    )
                    offer = there[x] + (np.float32(1 - SLACK) * cost if straight[x] == bit else cost)
                    wins = (there[x] < here[x]) & (offer < best[x])
                    best[x] = offer if wins else best[x]
                    chosen[x] = bit if wins else chosen[x]
            for x in range(nx):
                edge_bits[z, y, x] = parent[x]
