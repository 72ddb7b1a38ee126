"""What EC-moves start from: a first outline of each cell, and its unary terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Protocol

import numpy as np

from napari_kconvex.imageops.boxes import Patch
from napari_kconvex.imageops.grids import Grid
from napari_kconvex.models.cells.weights import PRESETS, OutlineWeights
from napari_kconvex.solver.priors.elliptical import EllipticalHedgehog
from napari_kconvex.solver.priors.hedgehog import Hedgehog
from napari_kconvex.solver.priors.prior import ShapePrior


@dataclass(frozen=True, eq=False)
class CellTask:
    """Cells to outline in the image whose own grid is `grid`.

    Attributes
    ----------
    priors
        Each cell's seeds and prior.
    fixed
        Other cells, each a box and a mask, that are in the way and do not move.
    fixed_seeds
        The seeds of those.
    adaptive
        Whether the user has left the prior open, so that each cell may get one that fits it.
    forbidden
        A mask of the pixels that no cell may take, if any.
    """

    grid: Grid
    priors: Sequence[ShapePrior]
    fixed: Sequence[Patch] = ()
    fixed_seeds: Sequence[np.ndarray] = ()
    adaptive: bool = True
    forbidden: np.ndarray | None = None
    smoothness: float = 1.0
    weights: OutlineWeights = PRESETS["tuned"]
    exact: bool = False
    engine: str = "grid"


class Slots(NamedTuple):
    """The arrays, (cells, z, y, x), into which the cells of a batch are drawn.

    Attributes
    ----------
    bounds
        For each cell, the corner and the extent of its box, then the start and the stop of what is not rim.
    values, own
        The intensity, which is about 1 in a cell and 0 outside, and the cell's own unary terms.
    initial, movable, allowed
        Masks of its sketch, of the band round that, and of all but the rim.
    """

    bounds: np.ndarray
    values: np.ndarray
    own: np.ndarray
    initial: np.ndarray
    movable: np.ndarray
    allowed: np.ndarray


class Sketches(Protocol):
    """The cells of a task, as the ray model or the network sees them.

    Attributes
    ----------
    pixel, noise
        The size of a pixel in typical radii, and the deviation of the intensity on the background.
    levels, confidence, empty
        For each cell, its intensity, its expected intersection over union, and whether nothing seems to be there.
    """

    pixel: np.ndarray
    noise: float
    levels: np.ndarray
    confidence: np.ndarray
    empty: np.ndarray

    def priors(self, task: CellTask) -> list[ShapePrior]:
        """Return the task's priors, fitted to the sketches."""

    def extents(self, band: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the least and the greatest pixel coordinates of each sketch, widened by `band` of its radii."""

    def draw(self, cells: np.ndarray, band: float, pull: float, slots: Slots) -> None:
        """Fill in the slots of `cells`. `pull` is the weight of a cell's own unary term."""


def with_ellipses(task: CellTask, centres: np.ndarray, matrices: np.ndarray) -> list[ShapePrior]:
    """Give each plain hedgehog the field of its cell's ellipse, in pixels, unless the ellipse's centre is forbidden."""
    centres = np.clip(centres, 0, np.array(task.grid.shape) - 1)
    free = np.full(len(centres), task.weights.elliptical)
    if task.forbidden is not None:
        for corner in product(*zip(np.floor(centres.T).astype(int), np.ceil(centres.T).astype(int), strict=True)):
            free &= ~task.forbidden[corner]
    return [
        EllipticalHedgehog(prior.seeds, prior.theta, centre=centre, matrix=matrix)
        if clear and type(prior) is Hedgehog and prior.field is None
        else prior
        for prior, clear, centre, matrix in zip(task.priors, free, centres, matrices, strict=True)
    ]
