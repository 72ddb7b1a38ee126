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
    """Set bit k of `edge_bits[p]` where `potential[p] - potential[p + steps[k]] > falls[k]`.

    Each step is taken over a flat run of rows, so that the loop is long and vectorised. Steps that leave the box are
    then struck out.
    """
    nz, ny, nx = potential.shape
    flat, bits, kind = potential.reshape(-1), edge_bits.reshape(-1), edge_bits.dtype.type
    within = np.zeros((3, max(nz, ny, nx)), edge_bits.dtype)
    for axis, length in enumerate((nz, ny, nx)):
        for k in range(len(steps)):
            for at in range(max(0, -steps[k, axis]), min(length, length - steps[k, axis])):
                within[axis, at] |= kind(1 << k)
    rows = 2048 // nx + 1
    found = np.empty(rows * nx, edge_bits.dtype)
    for first in range(0, nz * ny, rows):
        start, stop = first * nx, min(first + rows, nz * ny) * nx
        found[:] = 0
        for k in range(len(steps)):
            offset, bit, fall = (steps[k, 0] * ny + steps[k, 1]) * nx + steps[k, 2], kind(1 << k), falls[k]
            low, high = max(start, -offset), min(stop, len(flat) - offset)
            here, there, out = np.uint64(low), np.uint64(low + offset), np.uint64(low - start)
            for i in range(np.uint64(max(high - low, 0))):
                found[out + i] |= bit if flat[here + i] - flat[there + i] > fall else kind(0)
        for row in range(first, stop // nx):
            allowed, here, out = (
                within[0, row // ny] & within[1, row % ny],
                np.uint64(row * nx),
                np.uint64(row * nx - start),
            )
            for i in range(np.uint64(nx)):
                bits[here + i] |= found[out + i] & within[2, i] & allowed
