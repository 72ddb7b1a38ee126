"""The star prior."""

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.distance import nearest_point
from napari_kconvex.imageops.grids import Grid
from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.solver.priors.constraints import Constraints
from napari_kconvex.solver.priors.prior import ShapePrior


class Star(ShapePrior):
    """With a pixel, a part holds the digital line from it to the nearest seed pixel."""

    name, title = "star", "a star"

    def edges(self, grid: Grid, box: Box, steps: np.ndarray) -> tuple[Constraints, np.ndarray]:
        seeds = self.required(grid)
        distance, nearest = nearest_point(seeds, box, grid.spacing)
        return star_edges(seeds, nearest, box, steps), distance


def star_edges(seeds: np.ndarray, nearest: np.ndarray, box: Box, steps: np.ndarray) -> Constraints:
    """Return the edge from each pixel of `box` toward its nearest seed, which is row `nearest[p]` of `seeds`.

    At m steps from the seed, a pixel steps along an axis if its share of m there exceeds the m-th term of the golden
    ratio sequence. The terms are evenly spread, so every path keeps within about two pixels of its straight line.
    """
    constraints = Constraints.none(nearest.shape, steps)
    bits = np.zeros(27, constraints.edge_bits.dtype)
    for k, step in enumerate(steps[np.abs(steps).max(axis=1, initial=0) == 1]):
        bits[(step + 1) @ (9, 3, 1)] = 1 << k
    ring = np.arange(max(nearest.shape) + 1)
    thresholds = np.floor(ring * ((ring * (5**0.5 - 1) / 2) % 1)).astype(np.int32)
    _point_to_seeds((seeds - boxes.corner(box)).astype(np.int32), nearest, thresholds, bits, constraints.edge_bits)
    return constraints


@kernel
def _point_to_seeds(
    seeds: np.ndarray, nearest: np.ndarray, thresholds: np.ndarray, bits: np.ndarray, edge_bits: np.ndarray
) -> None:
    """The seeds lie in the box, so no step leaves it."""
    nz, ny, nx = nearest.shape
    along, step = np.empty((4, nx), np.int32), np.empty(nx, np.uint8)
    for z in range(nz):
        for y in range(ny):
            # Looking up and reckoning are separate loops, so that the second kind is vectorised.
            for x in range(nx):
                row = np.uint32(nearest[z, y, x])
                dz, dy, dx = seeds[row, 0] - z, seeds[row, 1] - y, seeds[row, 2] - x
                along[0, x], along[1, x], along[2, x] = dz, dy, dx
                along[3, x] = thresholds[np.uint64(max(abs(dz), abs(dy), abs(dx)))]
            for x in range(nx):
                dz, dy, dx, t = along[0, x], along[1, x], along[2, x], along[3, x]
                step[x] = 13 + 9 * ((dz > t) - (dz < -t)) + 3 * ((dy > t) - (dy < -t)) + (dx > t) - (dx < -t)
            for x in range(nx):
                edge_bits[z, y, x] = bits[step[x]]
