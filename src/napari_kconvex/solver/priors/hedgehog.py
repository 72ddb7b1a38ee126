"""The hedgehog prior: the outline's normal stays within theta of a vector field."""

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.distance import nearest_point
from napari_kconvex.imageops.grids import Grid, resample_over
from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.solver.priors.constraints import Constraints
from napari_kconvex.solver.priors.prior import ConstraintsOver
from napari_kconvex.solver.priors.star import Star

TIGHT = 15
"""In 3D, hedgehogs tighter than this many degrees use the wide neighbourhood. In 2D all do."""


class Hedgehog(Star):
    """A star whose pixels each also imply a cone of neighbours, round the direction to the seeds or against `field`."""

    name, title = "hedgehog", "a hedgehog"

    def wide(self, grid: Grid) -> bool:
        return self.theta < 90 and (grid.ndim < 3 or self.theta < TIGHT)

    def edges(self, grid: Grid, box: Box, steps: np.ndarray) -> tuple[Constraints, np.ndarray]:
        if self.field is None:
            edges, distance = super().edges(grid, box, steps)
            add_cones(edges, distance, grid.spacing, self.theta)
            return edges, distance
        seeds, source = self.required(grid), Grid.native(boxes.whole(self.field.shape[1:]), grid.pixel)
        edges = along_field(resample_over(box, grid, source, self.field), grid.spacing, self.theta, steps)
        edges.edge_bits[boxes.marked(seeds, box)] = 0
        return edges, nearest_point(seeds, box, grid.spacing)[0]

    def outward(self, points: np.ndarray, grid: Grid, constraints_over: ConstraintsOver) -> np.ndarray:
        if self.field is None:
            return super().outward(points, grid, constraints_over)
        return self.field[:, *points.T].T / grid.pixel


def add_cones(constraints: Constraints, potential: np.ndarray, spacing: tuple[float, ...], theta: float) -> None:
    """Add `p -> q` wherever `potential`, a distance to the seed, falls by more than `|pq| sin(theta)`.

    These edges form no cycle, and every level set of the potential is feasible.
    """
    lengths = np.linalg.norm(constraints.steps * spacing, axis=1)
    # The margin keeps rounding from deciding the edges that lie exactly on the cone.
    falls = (lengths * (np.sin(np.radians(theta)) + 1e-3)).astype(np.float32)
    mark_falls(potential, constraints.steps, falls, constraints.edge_bits)


def along_field(field: np.ndarray, spacing: tuple[float, ...], theta: float, steps: np.ndarray) -> Constraints:
    """Return the hedgehog of the outward vectors `field`, of shape (3, z, y, x). A zero vector leaves a pixel free.

    Each pixel also forces the touching neighbour that lies most nearly against its vector.
    """
    shape = field.shape[1:]
    constraints = Constraints.none(shape, steps)
    inward = -field / np.maximum(np.linalg.norm(field, axis=0), 1e-30)
    steepest, successor = np.zeros(shape), np.zeros_like(constraints.edge_bits)
    for k, step in enumerate(steps):
        here = tuple(slice(max(0, -s), max(0, n - max(0, s))) for s, n in zip(step, shape, strict=True))
        cosine = np.tensordot(step * spacing / np.linalg.norm(step * spacing), inward[(slice(None), *here)], 1)
        bit = constraints.edge_bits.dtype.type(1 << k)
        constraints.edge_bits[here] |= bit * (cosine > np.sin(np.radians(theta)) + 1e-3)
        if np.abs(step).max() == 1:
            successor[here][cosine > steepest[here]] = bit
            steepest[here] = np.maximum(steepest[here], cosine)
    constraints.edge_bits[...] |= successor
    return constraints


@kernel
def mark_falls(potential: np.ndarray, steps: np.ndarray, falls: np.ndarray, edge_bits: np.ndarray) -> None:
    """Set bit k of `edge_bits[p]` where `potential[p] - potential[p + steps[k]] > falls[k]`."""
    nz, ny, nx = potential.shape
    for z in range(nz):
        for y in range(ny):
            for k in range(len(steps)):
                dz, dy, dx = steps[k, 0], steps[k, 1], steps[k, 2]
                if not (0 <= z + dz < nz and 0 <= y + dy < ny and abs(dx) < nx):
                    continue
                low, high = max(0, -dx), min(nx, nx - dx)
                here, out = potential[z, y, low:high], edge_bits[z, y, low:high]
                there = potential[z + dz, y + dy, low + dx : high + dx]
                bit, fall = edge_bits.dtype.type(1 << k), falls[k]
                for x in range(high - low):
                    out[x] |= bit if here[x] - there[x] > fall else edge_bits.dtype.type(0)
