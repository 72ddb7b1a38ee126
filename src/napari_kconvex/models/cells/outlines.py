"""From sketches to whole outlines: EC-moves, until none lowers the energy."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.contacts import greedy_colouring, meeting_bounds
from napari_kconvex.imageops.neighbours import neighbour_steps
from napari_kconvex.imageops.threads import in_parallel
from napari_kconvex.models.cells.batched_moves import Batch, BatchContext
from napari_kconvex.models.cells.energy import UNIT, cell_energy
from napari_kconvex.models.cells.sketches import CellTask, Sketches
from napari_kconvex.progress import Progress
from napari_kconvex.solver.cut.engines import cutter
from napari_kconvex.solver.priors.prior import ShapePrior

BATCH_PIXELS = 60_000
"""A batch of about this size stays in the processor's cache."""


class CellOutline(NamedTuple):
    """One cell: its mask over a box, the prior that it obeys, and what its `Sketches` say of it."""

    box: Box
    patch: np.ndarray
    prior: ShapePrior
    confidence: float
    empty: bool


def outline_cells(task: CellTask, sketches: Sketches, progress: Progress) -> tuple[list[CellOutline], float]:
    """Return the cells, and their energy."""
    priors = sketches.priors(task)
    layers, groups = make_batches(task, sketches, priors, lambda: progress(0.5, "Outlining the cells"))
    move_until_stable(layers)
    batches = [batch for layer in layers for batch in layer]
    cells: dict[int, CellOutline] = {}
    energy = 0.0
    for group, (patches, total) in zip(groups, in_parallel(lambda s: (s.patches(), s.total()), batches), strict=True):
        for i, patch in zip(group, patches, strict=True):
            cells[i] = CellOutline(*patch, priors[i], float(sketches.confidence[i]), bool(sketches.empty[i]))
        energy += total
    return [cells[i] for i in range(len(priors))], energy / UNIT


def move_until_stable(layers: Sequence[Sequence[Batch]]) -> None:
    """Move the layers in turn until a round changes nothing. A layer's cells do not meet, so they move at once."""
    while any([any(in_parallel(Batch.move, layer)) for layer in layers]):  # noqa: C419 (every layer must move)
        pass


def make_batches(
    task: CellTask,
    sketches: Sketches,
    priors: Sequence[ShapePrior],
    check_cancelled: Callable[[], None],
) -> tuple[list[list[Batch]], list[list[int]]]:
    """Return layers of batches with the cells at their sketches, and the cells of each batch."""
    shape = task.grid.shape
    wide = any(prior.wide(task.grid) for prior in priors)
    steps = neighbour_steps(shape, wide)
    band = np.inf if task.exact else task.weights.band
    frames = _frames(task, sketches, min(band, 1), np.abs(steps).max(axis=0, initial=0))
    cover = np.zeros(shape, np.uint16)
    for box, patch in task.fixed:
        cover[box] += patch
    energy = cell_energy(sketches.pixel, sketches.noise, shape, task.smoothness, task.weights)
    context = BatchContext(
        task.grid, sketches, energy, steps, cover, task.forbidden, band, cutter(task.engine, check_cancelled)
    )

    def laid(group: list[int]) -> Batch:
        check_cancelled()
        return Batch(context, np.array(group), [priors[i] for i in group], frames[group])

    sizes = (frames[:, 1] - frames[:, 0]).prod(axis=1)
    # Large cells move first. Between equals the intensity decides, since their order changes with a flip of the image.
    order = np.lexsort((sketches.levels, -sizes)).tolist()
    layers = [_in_batches(cells, sizes, task.priors) for cells in greedy_colouring(meeting_bounds(frames), order)]
    groups = [group for layer in layers for group in layer]
    batches = in_parallel(laid, groups)
    for batch in batches:
        batch.count(1)
    rest = iter(batches)
    return [[next(rest) for _ in layer] for layer in layers], groups


def _in_batches(cells: list[int], sizes: np.ndarray, priors: Sequence[ShapePrior]) -> list[list[int]]:
    """Return the cells, whose boxes have falling `sizes`, grouped into batches."""
    # The trust region treats its mask as one convex shape, so a convex cell has a batch to itself.
    batches = [[i] for i in cells if priors[i].convex]
    cells = [i for i in cells if not priors[i].convex]
    while cells:
        count = max(1, BATCH_PIXELS // int(sizes[cells[0]]))
        batches.append(cells[:count])
        del cells[:count]
    return batches


def _frames(task: CellTask, sketches: Sketches, band: float, rim: np.ndarray) -> np.ndarray:
    """Return the start and the stop of each cell's box: its sketch, the band round it and its seeds, then a rim."""
    least, most = sketches.extents(band)
    seeds = np.concatenate([prior.seeds for prior in task.priors])
    starts = np.cumsum([0, *(len(prior.seeds) for prior in task.priors[:-1])])
    low = np.minimum(np.floor(least), np.minimum.reduceat(seeds, starts)) - rim
    high = np.maximum(np.ceil(most), np.maximum.reduceat(seeds, starts)) + rim + 1
    return np.clip(np.stack([low, high], axis=1), 0, task.grid.shape).astype(np.int64)
