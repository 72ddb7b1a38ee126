"""From seeds to whole outlines: sketch every cell, then make EC-moves until none lowers the energy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.contacts import apart, meeting_bounds
from napari_kconvex.imageops.grids import Grid
from napari_kconvex.imageops.neighbours import neighbour_steps
from napari_kconvex.imageops.threads import in_parallel
from napari_kconvex.models.cells.batched_moves import Sheet, Stage
from napari_kconvex.models.cells.energy import UNIT, cell_energy
from napari_kconvex.models.cells.normalise import Density
from napari_kconvex.models.cells.polygons.initialise import sketched
from napari_kconvex.models.cells.polygons.polygon import Sketches, rays_of
from napari_kconvex.progress import Progress, within
from napari_kconvex.solver.cut.engines import cutter
from napari_kconvex.solver.priors.elliptical import LOOSE, EllipseHedgehog
from napari_kconvex.solver.priors.prior import Prior

BAND = 0.2
"""How far the moves may take an outline from its sketch, in radii of the cell."""
SHEET_PIXELS = 60_000
"""A sheet of about this size stays in the processor's cache."""


@dataclass(frozen=True, eq=False)
class Task:
    """Cells to outline in the image whose own grid is `grid`.

    Attributes
    ----------
    priors
        Each cell's seeds and prior.
    fixed
        Other cells, each a box and a mask, that are in the way and do not move.
    forbidden
        A mask of the pixels that no cell may take, if any.
    """

    grid: Grid
    density: Density
    priors: Sequence[Prior]
    fixed: Sequence[tuple[Box, np.ndarray]] = ()
    forbidden: np.ndarray | None = None
    smoothness: float = 1.0
    paper: bool = False
    exact: bool = False
    engine: str = "grid"


class Outline(NamedTuple):
    """One cell: its mask over a box, the prior that it obeys, and its density."""

    box: Box
    patch: np.ndarray
    prior: Prior | EllipseHedgehog
    level: float


def outline(task: Task, progress: Progress) -> tuple[list[Outline], float]:
    """Return the cells, and their energy."""
    seeds = [prior.seeds for prior in task.priors]
    sketches = sketched(task.density, seeds, task.fixed, task.forbidden, within(progress, 0, 0.5))
    priors = _with_fields(task, sketches)
    layers, groups = lay_out(task, sketches, priors, lambda: progress(0.5, "Outlining the cells"))
    descend(layers)
    sheets = [sheet for layer in layers for sheet in layer]
    cells: dict[int, Outline] = {}
    energy = 0.0
    for group, (patches, total) in zip(groups, in_parallel(lambda s: (s.patches(), s.total()), sheets), strict=True):
        cells |= {i: Outline(*patch, priors[i], sketches.level[i]) for i, patch in zip(group, patches, strict=True)}
        energy += total
    return [cells[i] for i in range(len(priors))], energy / UNIT


def descend(layers: Sequence[Sequence[Sheet]]) -> None:
    """Move the layers in turn until a round changes nothing. A layer's cells do not meet, so they move at once."""
    while any([any(in_parallel(Sheet.move, layer)) for layer in layers]):  # noqa: C419 (every layer must move)
        pass


def lay_out(
    task: Task, sketches: Sketches, priors: Sequence[Prior | EllipseHedgehog], pause: Callable[[], None]
) -> tuple[list[list[Sheet]], list[list[int]]]:
    """Return layers of sheets with the cells at their sketches, and the cells of each sheet."""
    shape = task.grid.shape
    wide = any(prior.wide(task.grid) if isinstance(prior, Prior) else prior.theta < LOOSE for prior in priors)
    steps = neighbour_steps(shape, wide)
    band = np.inf if task.exact or task.paper else BAND
    frames = _frames(task, sketches, min(band, 1), np.abs(steps).max(axis=0, initial=0))
    cover = np.zeros(shape, np.uint16)
    for box, patch in task.fixed:
        cover[box] += patch
    energy = cell_energy(task.density, shape, task.smoothness, task.paper)
    stage = Stage(task.grid, task.density, energy, steps, cover, task.forbidden, band, cutter(task.engine, pause))

    def laid(group: list[int]) -> Sheet:
        pause()
        return Sheet(stage, sketches.take(np.array(group)), [priors[i] for i in group], frames[group])

    sizes = (frames[:, 1] - frames[:, 0]).prod(axis=1)
    # Large cells move first. Between equals the density decides, since their order changes with a flip of the image.
    order = np.lexsort((sketches.level, -sizes)).tolist()
    layers = [_in_sheets(cells, sizes, task.priors) for cells in apart(meeting_bounds(frames), order)]
    groups = [group for layer in layers for group in layer]
    sheets = in_parallel(laid, groups)
    for sheet in sheets:
        sheet.count(1)
    rest = iter(sheets)
    return [[next(rest) for _ in layer] for layer in layers], groups


def _in_sheets(cells: list[int], sizes: np.ndarray, priors: Sequence[Prior]) -> list[list[int]]:
    """Deal out cells, whose boxes have falling `sizes`, to sheets."""
    # The trust region treats its mask as one convex shape, so a convex cell has a sheet to itself.
    sheets = [[i] for i in cells if priors[i].name == "convex"]
    cells = [i for i in cells if priors[i].name != "convex"]
    while cells:
        count = max(1, SHEET_PIXELS // int(sizes[cells[0]]))
        sheets.append(cells[:count])
        del cells[:count]
    return sheets


def _with_fields(task: Task, sketches: Sketches) -> list[Prior | EllipseHedgehog]:
    """Give each default hedgehog the field of its cell's ellipse, unless the ellipse's centre is forbidden."""
    pixel = task.density.pixel
    centres = np.clip(sketches.centre / pixel, 0, np.array(task.grid.shape) - 1)
    free = np.full(len(centres), not task.paper)
    if task.forbidden is not None:
        for corner in product(*zip(np.floor(centres.T).astype(int), np.ceil(centres.T).astype(int), strict=True)):
            free &= ~task.forbidden[corner]
    return [
        EllipseHedgehog(prior.seeds, centre, matrix, prior.theta)
        if clear and prior.name == "hedgehog" and prior.field is None
        else prior
        for prior, clear, centre, matrix in zip(task.priors, free, centres, sketches.inverse * pixel, strict=True)
    ]


def _frames(task: Task, sketches: Sketches, band: float, rim: np.ndarray) -> np.ndarray:
    """Return the start and the stop of each cell's box: its sketch, the band round it and its seeds, then a rim."""
    ends = sketches.spokes(rays_of(task.density), band).mT.copy()
    least, most = ((sketches.centre + end) / task.density.pixel for end in (ends.min(axis=2), ends.max(axis=2)))
    seeds = np.concatenate([prior.seeds for prior in task.priors])
    starts = np.cumsum([0, *(len(prior.seeds) for prior in task.priors[:-1])])
    low = np.minimum(np.floor(least), np.minimum.reduceat(seeds, starts)) - rim
    high = np.maximum(np.ceil(most), np.maximum.reduceat(seeds, starts)) + rim + 1
    return np.clip(np.stack([low, high], axis=1), 0, task.grid.shape).astype(np.int64)
