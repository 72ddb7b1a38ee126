"""One object to solve, and its solution."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Patch
from napari_kconvex.imageops.grids import Grid
from napari_kconvex.imageops.points import describe_location
from napari_kconvex.solver.moves.energy import UnionEnergy
from napari_kconvex.solver.priors.prior import ShapePrior


class Solution(NamedTuple):
    """Each part as a box of `grid` and a mask over it, their energy, and what the user should know.

    Unless it is `hindered`, the priors are known to have kept the parts from next to nothing.
    """

    grid: Grid
    parts: list[Patch]
    energy: float
    notes: tuple[str, ...] = ()
    hindered: bool = True

    def mask(self, part: int) -> np.ndarray:
        box, patch = self.parts[part]
        return boxes.reframed(patch, box, boxes.whole(self.grid.shape))

    def union(self) -> np.ndarray:
        return boxes.painted(self.parts, boxes.whole(self.grid.shape))

    def patches(self) -> list[Patch]:
        """Return the parts in the image, if the grid is the image's own."""
        return [(boxes.shifted(box, self.grid.box), patch) for box, patch in self.parts]


@dataclass(frozen=True, eq=False)
class Task:
    """One object to solve in an image of `shape`.

    Attributes
    ----------
    models
        Each part's intensity model in the energy.
    energy_on
        Returns the energy on a grid.
    connected
        Whether the union must be one piece.
    ndim, ids
        The number of axes in the user's image and the parts' ids, by default 1, 2, ..., for messages.
    """

    shape: tuple[int, ...]
    ndim: int
    priors: Sequence[ShapePrior]
    models: Sequence[int]
    background: np.ndarray
    energy_on: Callable[[Grid], UnionEnergy]
    model: str = "k-convexity"
    engine: str = "grid"
    connected: bool = False
    ids: Sequence[int] = ()

    def require_reconcilable(self) -> None:
        """Refuse seeds that no parts of this model and these priors can satisfy."""
        ids = self.ids or range(1, len(self.priors) + 1)
        for part_id, prior in zip(ids, self.priors, strict=True):
            prior.require_clear_of(self.background, f"Part {part_id}", self.ndim)
        if self.model == "k-convexity":
            return
        seeds = [np.unique(np.ravel_multi_index(tuple(prior.seeds.T), self.shape)) for prior in self.priors]
        pixels, counts = np.unique(np.concatenate(seeds), return_counts=True)
        if counts.max() > 1:
            pixel = pixels[counts.argmax()]
            first, second, *_ = (part_id for part_id, own in zip(ids, seeds, strict=True) if pixel in own)
            raise InputError(
                f"Parts {first} and {second} both have a seed at "
                f"{describe_location(np.array([np.unravel_index(pixel, self.shape)]), self.ndim)}, but "
                f"{self.model} parts cannot overlap; erase one of the marks, or use k-convexity."
            )
