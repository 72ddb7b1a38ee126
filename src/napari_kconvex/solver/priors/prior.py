"""A part's seeds and shape prior, laid on any grid."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.distance import nearest_point
from napari_kconvex.imageops.grids import Grid, resample
from napari_kconvex.imageops.neighbours import neighbour_steps
from napari_kconvex.imageops.points import where
from napari_kconvex.settings import PriorName
from napari_kconvex.solver.priors import geodesic_star
from napari_kconvex.solver.priors.constraints import Constraints
from napari_kconvex.solver.priors.convex import gaps, hull_points
from napari_kconvex.solver.priors.hedgehog import add_cones, along_field
from napari_kconvex.solver.priors.star import star

TIGHT = 15
"""In 3D, hedgehogs tighter than this many degrees use the wide neighbourhood. In 2D all do."""


class Rule(Protocol):
    """Whatever can tell where a part breaks its prior."""

    @property
    def seeds(self) -> np.ndarray: ...

    def faults(self, mask: np.ndarray, box: Box, pixel: tuple[float, ...]) -> np.ndarray:
        """Return where `mask`, over `box` of an image whose pixels measure `pixel`, breaks the prior.

        The box holds the seeds, and reaches three pixels beyond the part wherever the image does.
        """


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

    def held(self, grid: Grid) -> np.ndarray:
        """Return the cells of `grid` that the part must hold: those of its seeds or, if it is convex, their hull."""
        if self.name != "convex":
            return grid.cells(self.seeds)
        return grid.cells(self._hull) if (grid.stride == 1).all() else hull_points(grid.cells(self.seeds))

    def lay(self, grid: Grid, box: Box, steps: np.ndarray) -> tuple[Constraints, np.ndarray]:
        """Return the hard edges over `box` of `grid`, which holds the seeds, and each cell's distance to the seeds.

        `steps` are the wide ones if this prior, or another that it is solved with, needs them. A convex part has the
        edges of a star, since a convex set is a star round any of its points. A geodesic star's distance is geodesic.
        """
        seeds = self.held(grid)
        distance, nearest = nearest_point(seeds, box, grid.spacing)
        own = steps if self.wide(grid) else steps[: 3**grid.ndim - 1]
        if self.name == "hedgehog" and self.field is not None:
            source = Grid.native(boxes.whole(self.field.shape[1:]), grid.pixel)
            edges = along_field(resample_over(box, grid, source, self.field), grid.spacing, self.theta, own)
            edges.forces[boxes.marked(seeds, box)] = 0
        else:
            edges = star(seeds, nearest, box, own)
            if self.name == "hedgehog":
                add_cones(edges, distance, grid.spacing, self.theta)
            elif self.name == "geodesic":
                distance = geodesic_star.bend(edges, boxes.marked(seeds, box), self._terrain(grid, box))
        forces = edges.forces.astype(np.uint32 if len(steps) <= 32 else np.uint64, copy=False)
        return Constraints(forces, steps, self.name == "convex"), distance

    def faults(self, mask: np.ndarray, box: Box, pixel: tuple[float, ...]) -> np.ndarray:
        """See `Rule`. A convex part's faults are the pixels that it lacks; any other's, pixels that it cannot hold."""
        grid, whole = Grid.native(box, pixel), boxes.whole(mask.shape)
        if self.name == "convex":
            return gaps(mask) | (boxes.marked(self._hull, box) > mask)
        if self.name == "geodesic":
            return geodesic_star.detours(mask, boxes.marked(self.seeds, box), self._terrain(grid, whole))
        return self.lay(grid, whole, neighbour_steps(mask.shape, self.wide(grid)))[0].broken(mask)

    def require_clear_of(self, background: np.ndarray, title: str, ndim: int) -> None:
        """Refuse background seeds that the part, called `title`, cannot avoid. The user's image has `ndim` axes."""
        if self.name != "convex":
            return
        box = boxes.around_points(self.seeds)
        caught = np.argwhere(boxes.marked(self._hull, box) & boxes.marked(background, box)) + boxes.corner(box)
        if len(caught):
            raise InputError(
                f"{title} must be convex, but the background seed at {where(caught, ndim)} lies between its seeds "
                f"({len(caught)} in all); erase that mark, give the seeds on each side a part of their own, or use "
                "another prior."
            )

    def _terrain(self, grid: Grid, box: Box) -> geodesic_star.Terrain:
        assert self.guide is not None
        return geodesic_star.Terrain.of(resample_over(box, grid, *self.guide), self._relief, grid.spacing)

    @cached_property
    def _hull(self) -> np.ndarray:
        return hull_points(self.seeds)

    @cached_property
    def _relief(self) -> float:
        assert self.guide is not None
        return geodesic_star.relief(*self.guide)


def resample_over(box: Box, grid: Grid, source: Grid, values: np.ndarray) -> np.ndarray:
    """Return `values`, whose last three axes lie on `source`, over `box` of `grid`."""
    leading = (slice(None),) * (values.ndim - 3)
    if (grid.stride != 1).any():
        return np.ascontiguousarray(resample(values, source, grid)[leading + box])
    wanted = boxes.shifted(box, grid.box)
    if (source.stride == 1).all() and boxes.shared(wanted, source.box) == wanted:
        return np.ascontiguousarray(values[leading + boxes.inside(wanted, source.box)], np.float32)
    return resample(values, source, Grid.native(wanted, grid.pixel))
