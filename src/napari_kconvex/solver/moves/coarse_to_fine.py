"""Solving one object, from a coarse grid to the image's own."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_kconvex.errors import require_memory
from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box, Patch
from napari_kconvex.imageops.grids import Grid, regridded
from napari_kconvex.imageops.morphology import connected_components, dilated
from napari_kconvex.imageops.threads import ahead, in_parallel, side_by_side
from napari_kconvex.progress import Progress, ticking, within
from napari_kconvex.solver.cut.engines import Cutter, cutter
from napari_kconvex.solver.moves.connectivity import bridge
from napari_kconvex.solver.moves.descent import descend, descend_in_bands
from napari_kconvex.solver.moves.disjoint import Disjoint
from napari_kconvex.solver.moves.energy import UnionEnergy
from napari_kconvex.solver.moves.expand_contract import Overlapping
from napari_kconvex.solver.moves.initialise import Layout, initialise_parts
from napari_kconvex.solver.moves.part import PartState
from napari_kconvex.solver.moves.regions import Regions
from napari_kconvex.solver.moves.task import Solution, Task
from napari_kconvex.solver.priors.convex import filled, trimmed

PARALLEL_SIZE = 20_000
"""Bands of more voxels than this, all parts together, are first moved side by side."""

NEGLIGIBLE = 0.005
"""A share of the positive unary terms that is not worth moves on a coarse grid."""


class Band(NamedTuple):
    """A band of voxels on both sides of an outline.

    Attributes
    ----------
    reach
        The size of a coarse voxel, in fine ones along each axis.
    arms
        The band reaches as far as any of these boxes does.
    slack
        The level is done once a part's unsettled outline is less than this share of its first band.
    """

    reach: np.ndarray
    arms: list[np.ndarray]
    slack: float

    @classmethod
    def of(cls, grids: Sequence[Grid], level: int, hindered: bool) -> "Band":
        """Return a band of one coarse voxel or, for the later levels of a volume, of half of one.

        Those levels are most of the work, and the more came before one, the less its outline moves. Even the second
        level moves little, unless priors have `hindered` the first.
        """
        reach = np.maximum(np.round(grids[level - 1].stride / grids[level].stride), 1).astype(int)
        if grids[level].ndim < 3 or (level < 2 and (hindered or len(grids) < 3)):
            return cls(reach, [reach], 0.01)
        refined, far = reach > 1, np.maximum(reach // 2, 1)
        return cls(reach, [far * arm for arm in (refined, ~refined) if arm.any()], 0.1 * level)

    def around(self, mask: np.ndarray) -> np.ndarray:
        """Return `mask` and the band outside it."""
        grown, *others = (dilated(mask, arm) for arm in self.arms)
        for other in others:
            grown |= other
        return grown


def solve(task: Task, grids: Sequence[Grid], progress: Progress) -> Solution:
    """Solve over the whole of the first grid, then on each further one in a band round the last outline."""
    task.require_reconcilable()
    _require_room(grids[-1], [])
    shares = np.cumsum([0, *(grid.size**0.5 for grid in grids)]) / sum(grid.size**0.5 for grid in grids)
    solution = None
    # The coarse levels leave a core idle, on which the finer levels' energies are prepared.
    with ahead(task.energy_on, grids) as energies:
        prepared = replace(task, energy_on=lambda grid: next(energies))
        for level, grid in enumerate(grids):
            last = level + 1 == len(grids)
            step = "Cutting" if last else "Cutting a coarse copy"
            check_cancelled = ticking(within(progress, *shares[level : level + 2]), step)
            check_cancelled()
            cut = cutter(task.engine, check_cancelled, repeating=len(grids) == 1 and len(task.priors) > 1)
            if solution is None:
                solution = solve_whole(prepared, grid, cut, last)
            else:
                solution = solve_in_band(prepared, solution, grid, cut, Band.of(grids, level, solution.hindered), last)
    assert solution is not None
    return connected(task, solution) if task.connected else solution


def solve_whole(task: Task, grid: Grid, cut: Cutter, last: bool = True) -> Solution:
    """Solve with every part free over the whole grid.

    k-disjoint starts from the bare seeds and expands the parts in their order. k-convexity starts from k-regions.
    Unless it is the `last`, it stops after one round of moves near the positive unary terms, and makes none if
    it holds nearly all of those already.
    """
    layout, energy = _prepare(task, grid, [boxes.whole(grid.shape)] * len(task.priors))
    order = range(len(task.priors))
    if task.model == "k-disjoint":
        rivals = Disjoint(energy, layout.states, task.models, cut)
        descend(rivals, order)
        while rivals.expand_background():
            descend(rivals, order)
        return _solution(layout, rivals, last)
    regions = Regions(energy, layout, task.models, cut)
    regions.move(0, regions.states[0].movable)
    if task.model == "k-regions":
        return _solution(layout, regions, last)
    parts = Overlapping(energy, layout.states, task.models, cut)
    layout.partition(parts, np.broadcast_to(regions.union(), parts.cover.shape), as_stars=True)
    if convex := any(state.constraints.convex for state in parts.states):
        # A part would rather fill a bay than give up voxels, although its neighbour could take them for nothing.
        descend(parts, order, regions.union())
    if not (last or convex):
        gain = energy.unaries.max(axis=0).clip(min=0)
        if gain.sum(where=~parts.union()) < NEGLIGIBLE * gain.sum():
            return _solution(layout, parts, last)._replace(hindered=False)
        region = dilated(regions.union() | (gain > 0))
        for part in order:
            parts.move(part, region)
    else:
        descend(parts, order)
    return _solution(layout, parts, last)


def solve_in_band(task: Task, coarse: Solution, grid: Grid, cut: Cutter, band_shape: Band, last: bool) -> Solution:
    """Solve on a finer grid, starting just inside the `coarse` outline and free to move across it."""
    reach = band_shape.reach
    frames = [_frame(coarse.grid, box, grid, 3 * reach) for box, _ in coarse.parts]
    if task.model == "k-regions":
        # Which seed is nearest can be told only where every part has its distances.
        frames = [boxes.enclosing(frames)] * len(frames)
    layout, energy = _prepare(task, grid, frames)
    parts, outline = _parts(task, layout, energy, cut), coarse.union()

    def spread(mask: np.ndarray, state: PartState) -> np.ndarray:
        return regridded(mask, coarse.grid, grid, state.box)

    def start(part: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return a part's core, its band, and what the others should come to cover beyond that."""
        state = parts.states[part]
        union = spread(outline, state)
        own = union if task.model == "k-regions" else spread(coarse.mask(part), state)
        territory = band_shape.around(own)
        if task.model == "k-disjoint":
            territory = (territory > union) | own
        core = territory > band_shape.around(~union)
        core = state.constraints.largest_within(core & state.movable | state.mask)
        if state.constraints.convex:
            return _convex_core(state, core), territory & band_shape.around(~own), union > territory
        return core, territory > core, union > territory

    cores, bands, expected = zip(*in_parallel(start, range(len(parts.states))), strict=True)
    for part, (core, band) in enumerate(zip(cores, bands, strict=True)):
        if task.model == "k-disjoint":
            # Two parts can both hold a coarse voxel with seeds of each.
            state = parts.states[part]
            band |= core
            core = state.constraints.largest_within((core > parts.union(state.box)) | state.mask)
            band &= ~core
        parts.assign(part, core)
    size = sum(np.count_nonzero(band) for band in bands)
    if task.model == "k-convexity" and size > PARALLEL_SIZE:
        parts.move_together(bands, expected)
    else:
        for part, band in enumerate(bands):
            parts.move(part, band)
    descend_in_bands(parts, bands, reach, slack=int(band_shape.slack * size / len(bands)))
    return _solution(layout, parts, last)


def connected(task: Task, solution: Solution) -> Solution:
    """Return `solution`, which is at the image's resolution, with bridges that make its union one piece."""
    grid, union = solution.grid, solution.union()
    if connected_components(union[boxes.around_mask(union)])[1] < 2:
        return solution
    layout, energy = _prepare(task, grid, [boxes.whole(grid.shape)] * len(task.priors))
    parts = _parts(task, layout, energy, cutter(task.engine))
    for part, state in enumerate(parts.states):
        # A geodesic star's paths can differ a little in a larger box.
        mask = (union if task.model == "k-regions" else solution.mask(part)) & state.movable | state.mask
        parts.assign(part, state.constraints.largest_within(mask))
    notes = bridge(parts, layout.distances[: len(parts.states)], grid, task.ndim)
    return _solution(layout, parts, last=True)._replace(notes=(*solution.notes, *notes))


def _require_room(grid: Grid, frames: Sequence[Box]) -> None:
    size = 30 * grid.size + 16 * sum(np.prod(boxes.extent(frame), dtype=float) for frame in frames)
    job = f"Solving {f'{len(frames)} parts ' if frames else ''}over {grid.size:,} pixels"
    require_memory(size, job, "turn `exact` off, use fewer parts, or crop or downsample the image")


def _prepare(task: Task, grid: Grid, frames: Sequence[Box]) -> tuple[Layout, UnionEnergy]:
    _require_room(grid, frames)
    return initialise_parts(task.priors, task.background, task.shape, grid, frames), task.energy_on(grid)


def _parts(task: Task, layout: Layout, energy: UnionEnergy, cut: Cutter) -> Overlapping:
    """Return the parts of the task's model, at their bare seeds."""
    if task.model == "k-regions":
        return Regions(energy, layout, task.models, cut)
    return (Disjoint if task.model == "k-disjoint" else Overlapping)(energy, layout.states, task.models, cut)


def _convex_core(state: PartState, core: np.ndarray) -> np.ndarray:
    """Return a convex start near `core` for a part that is at its seeds."""
    hull = filled(core, state.constraints)
    return trimmed(core, state.mask, state.constraints) if (hull > (state.movable | core)).any() else hull


def _frame(source: Grid, box: Box, target: Grid, margin: np.ndarray) -> Box:
    """Return the voxels of `target` within `margin` of `box` of `source`."""
    start = boxes.corner(source.box) - boxes.corner(target.box) + boxes.corner(box) * source.stride
    stop = start + boxes.extent(box) * source.stride
    voxels = boxes.between(np.floor(start / target.stride + 1e-6), np.ceil(stop / target.stride - 1e-6))
    return boxes.grown(voxels, margin, target.shape)


def _solution(layout: Layout, parts: Overlapping, last: bool) -> Solution:
    """Only the `last` solution has its energy added up."""
    cover = parts.cover > 0

    def patches() -> list[Patch]:
        if not isinstance(parts, Regions | Disjoint):
            layout.partition(parts, cover)
        masks = parts.part_masks() if isinstance(parts, Regions) else [state.mask for state in layout.states]
        return [boxes.cropped(state.box, mask) for state, mask in zip(layout.states, masks, strict=True)]

    if not last:
        return Solution(layout.grid, patches(), math.nan)
    return Solution(layout.grid, *side_by_side(patches, lambda: parts.energy.total(cover) * parts.energy.unit))
