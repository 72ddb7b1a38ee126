"""Solving one object, from a coarse grid to the image's own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_kconvex.errors import require_memory
from napari_kconvex.progress import Progress
from napari_kconvex.solver import boxes
from napari_kconvex.solver.boxes import Box
from napari_kconvex.solver.cut.engines import Cutter, cutter
from napari_kconvex.solver.grids import Grid, dilated, eroded, regridded
from napari_kconvex.solver.moves.descent import descend, descend_in_bands
from napari_kconvex.solver.moves.energy import UnionEnergy
from napari_kconvex.solver.moves.expand_contract import Overlapping
from napari_kconvex.solver.moves.layout import Layout, lay_out
from napari_kconvex.solver.moves.regions import by_territory, joined
from napari_kconvex.solver.priors.prior import Prior
from napari_kconvex.solver.threads import in_parallel


class Outcome(NamedTuple):
    """Each part as a box of `grid` and a mask over it, and their energy."""

    grid: Grid
    parts: list[tuple[Box, np.ndarray]]
    energy: float

    def mask(self, part: int) -> np.ndarray:
        box, patch = self.parts[part]
        return boxes.reframed(patch, box, boxes.whole(self.grid.shape))

    def union(self) -> np.ndarray:
        union = np.zeros(self.grid.shape, bool)
        for box, patch in self.parts:
            union[box] |= patch
        return union


@dataclass(frozen=True, eq=False)
class Task:
    """One object to solve in an image of `shape`.

    Attributes
    ----------
    models
        Each part's intensity model in the energy.
    energy_on
        Returns the energy on a grid.
    """

    shape: tuple[int, ...]
    priors: Sequence[Prior]
    models: Sequence[int]
    background: np.ndarray
    energy_on: Callable[[Grid], UnionEnergy]
    model: str = "k-convexity"
    engine: str = "grid"


def solve(task: Task, grids: Sequence[Grid], progress: Progress) -> Outcome:
    """Solve over the whole of the first grid, then on each further one in a band round the last outline."""
    shares = np.cumsum([0, *(grid.size**0.5 for grid in grids)]) / sum(grid.size**0.5 for grid in grids)
    outcome = None
    for level, grid in enumerate(grids):
        rounds = 0

        def pause(level: int = level) -> None:
            nonlocal rounds
            share = shares[level] + (shares[level + 1] - shares[level]) * rounds / (rounds + 100)
            rounds += 1
            progress(share, "Cutting" if level + 1 == len(grids) else "Cutting a coarse copy")

        pause()
        cut = cutter(task.engine, pause)
        outcome = solve_whole(task, grid, cut) if outcome is None else refine(task, outcome, grid, cut)
    assert outcome is not None
    return outcome


def solve_whole(task: Task, grid: Grid, cut: Cutter) -> Outcome:
    """Solve with every part free over the whole grid."""
    layout, energy = _prepare(task, grid, [boxes.whole(grid.shape)] * len(task.priors))
    supports = layout.supports
    territories = layout.nearest([support.movable | support.mask for support in supports])
    union = joined(supports, territories, grid.shape)
    regions = Overlapping(by_territory(energy, supports, territories, task.models), [union], [0], cut)
    regions.move(0, union.movable)
    if task.model == "k-regions":
        return _regions_outcome(layout, territories, regions)
    parts = Overlapping(energy, supports, task.models, cut)
    layout.share_out(parts, np.broadcast_to(union.mask, parts.cover.shape))
    descend(parts, range(len(supports)))
    return _outcome(layout, parts)


def refine(task: Task, coarse: Outcome, grid: Grid, cut: Cutter) -> Outcome:
    """Solve on a finer grid, starting just inside the `coarse` outline and free to move across it."""
    reach = np.maximum(np.round(BAND * coarse.grid.stride / grid.stride), 1).astype(int)
    layout, energy = _prepare(task, grid, [_frame(coarse.grid, box, grid, 3 * reach) for box, _ in coarse.parts])
    supports, outline = layout.supports, coarse.union()

    def start(part: int) -> np.ndarray:
        support = supports[part]
        territory = dilated(regridded(coarse.mask(part), coarse.grid, grid, support.box), reach)
        core = territory & eroded(regridded(outline, coarse.grid, grid, support.box), reach)
        support.mask = support.constraints.largest_within(core & support.movable | support.mask)
        return territory > support.mask

    bands = in_parallel(start, range(len(supports)))
    parts = Overlapping(energy, supports, task.models, cut)
    descend_in_bands(parts, bands, reach)
    return _outcome(layout, parts)


BAND = 1.0


def _prepare(task: Task, grid: Grid, frames: Sequence[Box]) -> tuple[Layout, UnionEnergy]:
    size = 30 * grid.size + 16 * sum(np.prod(boxes.extent(frame), dtype=float) for frame in frames)
    job = f"Solving {len(frames)} parts over {grid.size:,} pixels"
    require_memory(size, job, "turn `exact` off, use fewer parts, or crop or downsample the image")
    return lay_out(task.priors, task.background, task.shape, grid, frames), task.energy_on(grid)


def _frame(source: Grid, box: Box, target: Grid, margin: np.ndarray) -> Box:
    """Return the cells of `target` within `margin` of `box` of `source`."""
    start = boxes.corner(source.box) - boxes.corner(target.box) + boxes.corner(box) * source.stride
    stop = start + boxes.extent(box) * source.stride
    cells = boxes.between(np.floor(start / target.stride + 1e-6), np.ceil(stop / target.stride - 1e-6))
    return boxes.grown(cells, margin, target.shape)


def _cropped(box: Box, mask: np.ndarray) -> tuple[Box, np.ndarray]:
    tight = boxes.around_mask(mask)
    return boxes.shifted(tight, box), mask[tight].copy()


def _outcome(layout: Layout, parts: Overlapping) -> Outcome:
    layout.share_out(parts, parts.cover > 0)
    pieces = [_cropped(support.box, support.mask) for support in layout.supports]
    return Outcome(layout.grid, pieces, parts.total() * parts.energy.unit)


def _regions_outcome(layout: Layout, territories: Sequence[np.ndarray], regions: Overlapping) -> Outcome:
    pieces = [
        _cropped(support.box, regions.union(support.box) & territory | support.mask)
        for support, territory in zip(layout.supports, territories, strict=True)
    ]
    return Outcome(layout.grid, pieces, regions.total() * regions.energy.unit)
