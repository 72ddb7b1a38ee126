"""A cell's own hedgehog: the field points out of an ellipse, and angles are taken as if that were round."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.distance import nearest_point
from napari_kconvex.imageops.grids import Grid
from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.imageops.neighbours import neighbour_steps
from napari_kconvex.imageops.points import matvec
from napari_kconvex.solver.priors.constraints import Constraints
from napari_kconvex.solver.priors.hedgehog import mark_falls
from napari_kconvex.solver.priors.prior import ConstraintsOver, ShapePrior

LOOSE = 45
"""From this many degrees up, the touching neighbours are enough to state the hedgehog."""


@dataclass(frozen=True, eq=False, kw_only=True)
class EllipticalHedgehog(ShapePrior):
    """The form that a cell's hedgehog takes once its ellipse is known. Its seeds imply nothing, so any can be held.

    Attributes
    ----------
    centre, matrix
        The ellipse's centre in (z, y, x) pixels, and the map from an offset in pixels to the unit ball.
    """

    name, title = "hedgehog", "a hedgehog"

    centre: np.ndarray
    matrix: np.ndarray

    def wide(self, grid: Grid) -> bool:
        return self.theta < LOOSE

    def edges(self, grid: Grid, box: Box, steps: np.ndarray) -> tuple[Constraints, np.ndarray]:
        """Cells are solved on the image's own pixels, so `grid` must not be coarser."""
        box = boxes.shifted(box, grid.box)
        return self.pixel_constraints(box, grid.pixel), nearest_point(self.seeds, box, grid.pixel)[0]

    def pixel_constraints(self, box: Box, pixel: tuple[float, ...]) -> Constraints:
        shape = boxes.extent(box)
        edges = Constraints.none(shape, neighbour_steps(shape, self.theta < LOOSE))
        mark_ellipses([self], boxes.corner(box)[None], np.array([shape]), edges.steps, edges.edge_bits[None])
        edges.edge_bits[boxes.marked(self.seeds, box)] = 0
        return edges

    def outward(self, points: np.ndarray, grid: Grid, constraints_over: ConstraintsOver) -> np.ndarray:
        return points - self.centre

    def to_json(self, seeds: np.ndarray) -> dict[str, Any]:
        return {"name": "ellipse", "theta": self.theta, "centre": self.centre.tolist(), "matrix": self.matrix.tolist()}


def mark_ellipses(
    priors: Sequence[ShapePrior], corners: np.ndarray, extents: np.ndarray, steps: np.ndarray, edge_bits: np.ndarray
) -> None:
    """Set the corner of `edge_bits[i]` to the edges over cell i's box, for each prior that is an ellipse's hedgehog."""
    ellipses = {i: prior for i, prior in enumerate(priors) if isinstance(prior, EllipticalHedgehog)}
    if ellipses:
        slots = np.array(list(ellipses))
        fields = zip(*((each.centre, each.matrix, each.theta) for each in ellipses.values()), strict=True)
        centres, matrices, thetas = (np.array(field, float) for field in fields)
        _mark_slots(slots, centres - corners[slots], matrices, thetas, extents[slots], steps, edge_bits)


@kernel
def _mark_slots(
    slots: np.ndarray,
    centres: np.ndarray,
    matrices: np.ndarray,
    thetas: np.ndarray,
    extents: np.ndarray,
    steps: np.ndarray,
    edge_bits: np.ndarray,
) -> None:
    """A pixel whose cone is empty forces its lowest touching neighbour."""
    falls = np.empty(len(steps), np.float32)
    for i in range(len(slots)):
        centre, matrix, theta, slot = centres[i], matrices[i], thetas[i], edge_bits[slots[i]]
        nz, ny, nx = extents[i, 0], extents[i, 1], extents[i, 2]
        potential, cones = np.empty((nz, ny, nx), np.float32), np.empty((nz, ny, nx), edge_bits.dtype)
        for z in range(nz):
            for y in range(ny):
                for x in range(nx):
                    a, b, c = matvec(matrix, z - centre[0], y - centre[1], x - centre[2])
                    potential[z, y, x], cones[z, y, x] = np.sqrt(a * a + b * b + c * c), 0
        touching, sine = 0, np.sin(np.radians(theta)) + 1e-3
        for k in range(len(steps)):
            a, b, c = matvec(matrix, float(steps[k, 0]), float(steps[k, 1]), float(steps[k, 2]))
            short = max(abs(steps[k, 0]), abs(steps[k, 1]), abs(steps[k, 2])) == 1
            touching += short
            falls[k] = np.sqrt(a * a + b * b + c * c) * (sine if short or theta < LOOSE else 2)
        mark_falls(potential, steps, falls, cones)
        for z in range(nz):
            for y in range(ny):
                for x in range(nx):
                    edges, best, bit = np.int64(cones[z, y, x]), 0.0, 0
                    for k in range(0 if edges & ((1 << touching) - 1) else touching):
                        w, v, u = z + steps[k, 0], y + steps[k, 1], x + steps[k, 2]
                        if 0 <= w < nz and 0 <= v < ny and 0 <= u < nx:
                            fall = (potential[z, y, x] - potential[w, v, u]) / falls[k]
                            if fall > best:
                                best, bit = fall, 1 << k
                    slot[z, y, x] = edges | bit
