"""A cell's own hedgehog: the field points out of an ellipse, and angles are taken as if that were round."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.imageops.neighbours import neighbour_steps
from napari_kconvex.imageops.points import mapped
from napari_kconvex.solver.priors.constraints import Constraints
from napari_kconvex.solver.priors.hedgehog import mark_falls

LOOSE = 45
"""From this many degrees up, the touching neighbours are enough to state the hedgehog."""


@dataclass(frozen=True, eq=False)
class EllipseHedgehog:
    """The prior of one cell. Its seeds force nothing, so any seeds can be held.

    Attributes
    ----------
    seeds, centre
        In (z, y, x) pixels.
    matrix
        Maps an offset from the centre, in pixels, to the unit ball.
    """

    seeds: np.ndarray
    centre: np.ndarray
    matrix: np.ndarray
    theta: float

    def edges(self, box: Box) -> Constraints:
        """Return the hard edges over `box` of the image."""
        edges = Constraints.none(boxes.extent(box), neighbour_steps(boxes.extent(box), self.theta < LOOSE))
        mark_ellipses([self], boxes.corner(box)[None], np.array([boxes.extent(box)]), edges.steps, edges.forces[None])
        edges.forces[boxes.marked(self.seeds, box)] = 0
        return edges

    def faults(self, mask: np.ndarray, box: Box, pixel: tuple[float, ...]) -> np.ndarray:
        """Return the pixels of `mask`, over `box`, that force a pixel outside it."""
        return self.edges(box).broken(mask)


def mark_ellipses(
    priors: Sequence[object], corners: np.ndarray, extents: np.ndarray, steps: np.ndarray, forces: np.ndarray
) -> None:
    """Set the corner of `forces[i]` to the edges over cell i's box, for each prior that is an ellipse's hedgehog."""
    ellipses = {i: prior for i, prior in enumerate(priors) if isinstance(prior, EllipseHedgehog)}
    if ellipses:
        slots = np.array(list(ellipses))
        fields = zip(*((each.centre, each.matrix, each.theta) for each in ellipses.values()), strict=True)
        centres, matrices, thetas = (np.array(field, float) for field in fields)
        _mark_slots(slots, centres - corners[slots], matrices, thetas, extents[slots], steps, forces)


@kernel
def _mark_slots(
    slots: np.ndarray,
    centres: np.ndarray,
    matrices: np.ndarray,
    thetas: np.ndarray,
    extents: np.ndarray,
    steps: np.ndarray,
    forces: np.ndarray,
) -> None:
    """A pixel whose cone is empty forces its lowest touching neighbour."""
    falls = np.empty(len(steps), np.float32)
    for i in range(len(slots)):
        centre, matrix, theta, slot = centres[i], matrices[i], thetas[i], forces[slots[i]]
        nz, ny, nx = extents[i, 0], extents[i, 1], extents[i, 2]
        potential, cones = np.empty((nz, ny, nx), np.float32), np.empty((nz, ny, nx), forces.dtype)
        for z in range(nz):
            for y in range(ny):
                for x in range(nx):
                    a, b, c = mapped(matrix, z - centre[0], y - centre[1], x - centre[2])
                    potential[z, y, x], cones[z, y, x] = np.sqrt(a * a + b * b + c * c), 0
        touching, sine = 0, np.sin(np.radians(theta)) + 1e-3
        for k in range(len(steps)):
            a, b, c = mapped(matrix, float(steps[k, 0]), float(steps[k, 1]), float(steps[k, 2]))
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
