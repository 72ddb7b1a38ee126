"""The interface of a shape prior, with the behaviour that most priors share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.grids import Grid
from napari_kconvex.imageops.neighbours import neighbour_steps
from napari_kconvex.solver.priors.constraints import Constraints

ConstraintsOver = Callable[[Box], tuple[Box, Constraints]]
"""Returns a box of the image that holds the given one, and a prior's constraints over it."""


@dataclass(frozen=True, eq=False)
class ShapePrior(ABC):
    """What one part may look like. A subclass sets `name` and `title`, and implements `edges`.

    Attributes
    ----------
    name, title
        Its key in `PRIORS`, and the words that complete "Part 1 is not ...".
    convex
        Whether the part must also be convex, which hard edges cannot state.
    needs_guide
        Whether it must be given a `guide`.
    seeds
        The part's seed pixels, (n, 3).
    theta, field
        A hedgehog's angle in degrees, and its outward vectors, (3, z, y, x). With no field they point from the seeds.
    guide
        A grid, and the probability of foreground on it.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    convex: ClassVar[bool] = False
    needs_guide: ClassVar[bool] = False

    seeds: np.ndarray
    theta: float = 45
    field: np.ndarray | None = None
    guide: tuple[Grid, np.ndarray] | None = None

    @abstractmethod
    def edges(self, grid: Grid, box: Box, steps: np.ndarray) -> tuple[Constraints, np.ndarray]:
        """Return the hard edges along `steps` over `box` of `grid`, and each voxel's distance to the seeds.

        The box holds the seeds, and the grid may be coarser than the image. The distance decides which of several
        parts a voxel belongs to.
        """

    def wide(self, grid: Grid) -> bool:
        """Return whether its edges reach beyond the 8 or 26 touching neighbours."""
        return False

    def required(self, grid: Grid) -> np.ndarray:
        """Return the voxels of `grid` that the part must hold, (n, 3)."""
        return grid.voxels(self.seeds)

    def constraints(self, grid: Grid, box: Box, steps: np.ndarray) -> tuple[Constraints, np.ndarray]:
        """Return `edges`, numbered by the `steps` that all parts of an object share. Those are wide if any part is."""
        own, distance = self.edges(grid, box, steps if self.wide(grid) else steps[: 3**grid.ndim - 1])
        bits = own.edge_bits.astype(np.uint32 if len(steps) <= 32 else np.uint64, copy=False)
        return Constraints(bits, steps, self.convex), distance

    def pixel_constraints(self, box: Box, pixel: tuple[float, ...]) -> Constraints:
        """Return the constraints over `box` of an image whose pixels measure `pixel`."""
        grid = Grid.native(box, pixel)
        return self.constraints(grid, boxes.whole(grid.shape), neighbour_steps(grid.shape, self.wide(grid)))[0]

    def violations(self, mask: np.ndarray, box: Box, pixel: tuple[float, ...]) -> np.ndarray:
        """Return a mask of the pixels at which `mask`, over `box` of the image, breaks the prior.

        The box holds the seeds, and reaches three pixels beyond the part wherever the image does.
        """
        return self.pixel_constraints(box, pixel).violations(mask)

    def outward(self, points: np.ndarray, grid: Grid, constraints_over: ConstraintsOver) -> np.ndarray:
        """Return, for display, the outward direction at each of the pixels `points` of the image's own `grid`."""
        from scipy.spatial import KDTree

        seeds = self.required(grid)
        return points - seeds[KDTree(seeds * grid.pixel).query(points * grid.pixel)[1]]

    def require_clear_of(self, background: np.ndarray, part: str, ndim: int) -> None:  # noqa: B027 (optional)
        """Raise `InputError` for background seeds that the part, called `part` in the message, cannot avoid."""

    def to_json(self, seeds: np.ndarray) -> dict[str, Any] | None:
        """Return the values that restore this prior from a saved part's `seeds`, or None if it takes more than that."""
        restorable = self.field is None and not self.needs_guide and np.array_equal(self.seeds, seeds)
        return {"name": self.name, "theta": self.theta} if restorable else None
