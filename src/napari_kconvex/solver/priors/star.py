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
    numbers = np.full(27, 32, np.int64)
    for k, step in enumerate(steps[np.abs(steps).max(axis=1, initial=0) == 1]):
        numbers[(step + 1) @ (9, 3, 1)] = k
    packed = numbers.reshape(3, 9) @ (1 << 6 * np.arange(9))
    _point_to_seeds((seeds - boxes.corner(box)).astype(np.int32), nearest, packed, constraints.edge_bits)
    return constraints


@kernel
def _point_to_seeds(seeds: np.ndarray, nearest: np.ndarray, numbers: np.ndarray, edge_bits: np.ndarray) -> None:
    """The seeds lie in the box, so no step leaves it.

    `numbers[1 + dz]` holds the number of each step within a plane in six bits, or 32 for none. With that in place of a
    table, the second loop looks nothing up, and is vectorised.
    """
    nz, ny, nx = nearest.shape
    along, (behind, level, ahead) = np.empty((3, nx), np.int32), (numbers[0], numbers[1], numbers[2])
    for z in range(nz):
        for y in range(ny):
            for x in range(nx):
                row = np.uint32(nearest[z, y, x])
                along[0, x], along[1, x], along[2, x] = seeds[row, 0], seeds[row, 1], seeds[row, 2]
            for x in range(nx):
                dz, dy, dx = along[0, x] - z, along[1, x] - y, along[2, x] - x
                m = np.float64(max(abs(dz), abs(dy), abs(dx)))
                turns = m * (5**0.5 - 1) / 2
                t = np.int32(m * (turns - np.floor(turns)))
                step = 4 + 3 * ((dy > t) - (dy < -t)) + (dx > t) - (dx < -t)
                number = (ahead if dz > t else behind if dz < -t else level) >> 6 * step & 63
                edge_bits[z, y, x] = np.uint32(1 << number)
