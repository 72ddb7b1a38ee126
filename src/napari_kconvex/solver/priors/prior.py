"""A part's seeds and shape prior, laid on any grid."""

from dataclasses import dataclass

import numpy as np

from napari_kconvex.settings import PriorName
from napari_kconvex.solver import boxes
from napari_kconvex.solver.boxes import Box
from napari_kconvex.solver.distance import nearest_point
from napari_kconvex.solver.grids import Grid, resample
from napari_kconvex.solver.priors.constraints import Constraints
from napari_kconvex.solver.priors.geodesic_star import geodesic_star
from napari_kconvex.solver.priors.hedgehog import add_cones, along_field
from napari_kconvex.solver.priors.star import star

TIGHT = 15
"""In 3D, hedgehogs tighter than this many degrees use the wide neighbourhood. In 2D all do."""


@dataclass(frozen=True, eq=False)
class Prior:
    """What one part may look like.

    Attributes
    ----------
    seeds
        Its seed pixels in the image, (n, 3).
    field
        For a hedgehog, outward vectors over the whole image, (3, z, y, x). None: away from the seeds.
    guide
        For a geodesic star, a grid and the foreground posterior on it.
    """

    seeds: np.ndarray
    name: PriorName = "hedgehog"
    theta: float = 45
    field: np.ndarray | None = None
    guide: tuple[Grid, np.ndarray] | None = None

    def wide(self, grid: Grid) -> bool:
        """Whether its edges reach beyond the touching neighbours."""
        return self.name == "hedgehog" and self.theta < 90 and (grid.ndim < 3 or self.theta < TIGHT)

    def lay(self, grid: Grid, box: Box, steps: np.ndarray) -> tuple[Constraints, np.ndarray]:
        """Return the hard edges over `box` of `grid`, which holds the seeds, and each cell's distance to the seeds.

        `steps` are the wide ones if this prior, or another that it is solved with, needs them. Regular convexity
        has no hard edges.
        """
        seeds = grid.cells(self.seeds)
        distance, nearest = nearest_point(seeds, box, grid.spacing)
        own = steps if self.wide(grid) else steps[: 3**grid.ndim - 1]
        if self.name == "convex":
            forces = Constraints.none(distance.shape, steps).forces
        elif self.name == "geodesic":
            assert self.guide is not None
            forces = geodesic_star(seeds, *self.guide, grid, box, own).forces
        elif self.name == "hedgehog" and self.field is not None:
            vectors = resample(self.field, Grid.native(boxes.whole(self.field.shape[1:]), grid.pixel), grid)
            forces = along_field(vectors[(slice(None), *box)], grid.spacing, self.theta, own).forces
            forces[boxes.marked(seeds, box)] = 0
        else:
            edges = star(seeds, nearest, box, own)
            if self.name == "hedgehog":
                add_cones(edges, distance, grid.spacing, self.theta)
            forces = edges.forces
        return Constraints(forces.astype(np.uint32 if len(steps) <= 32 else np.uint64, copy=False), steps), distance
