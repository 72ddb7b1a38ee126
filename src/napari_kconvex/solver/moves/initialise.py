"""Placing the parts of an object on a grid, and partitioning their union among them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.distance import nearest_partition
from napari_kconvex.imageops.grids import Grid
from napari_kconvex.imageops.neighbours import neighbour_steps
from napari_kconvex.imageops.slabs import SLAB_PIXELS
from napari_kconvex.imageops.threads import in_parallel, in_runs
from napari_kconvex.solver.moves.expand_contract import Overlapping
from napari_kconvex.solver.moves.part import PartState
from napari_kconvex.solver.priors.convex import filled
from napari_kconvex.solver.priors.prior import ShapePrior


@dataclass(frozen=True, eq=False)
class Layout:
    """Parts on a grid, each with its distance to its seeds over its box."""

    grid: Grid
    states: list[PartState]
    distances: list[np.ndarray]

    def nearest(self, candidates: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return, of each part's mask in `candidates`, the voxels where no other candidate's seed is nearer."""
        shares = [np.empty_like(mask) for mask in candidates]

        def fill(slices: slice) -> None:
            slab = (slices, *boxes.whole(self.grid.shape)[1:])
            met = {n: own for n, s in enumerate(self.states) if all(boxes.extent(own := boxes.shared(s.box, slab)))}
            if not met:
                return
            places = {n: boxes.inside(own, self.states[n].box) for n, own in met.items()}
            masks = [(met[n], candidates[n][places[n]]) for n in met]
            for n, share in zip(
                met, nearest_partition(masks, (self.distances[n][places[n]] for n in met)), strict=True
            ):
                shares[n][places[n]] = share

        in_runs(fill, self.grid.shape[0], 1 + SLAB_PIXELS // (self.grid.shape[1] * self.grid.shape[2]))
        return shares

    def partition(self, parts: Overlapping, cover: np.ndarray, as_stars: bool = False) -> None:
        """Make each part a compact region round its seed, overlapping others only where its prior needs it.

        `cover` has a mask for each intensity model. A voxel of it goes to the nearest seed among the parts that can
        hold it without leaving the mask, so a cover that the parts already have, and its energy, stay as they are.
        Convex parts stay convex, unless `as_stars` lets them become stars, as a start for their moves.
        """

        def reachable(part: int) -> np.ndarray:
            state = self.states[part]
            if state.constraints.convex and not as_stars:
                return state.mask
            room = cover[parts.models[part]][state.box] & state.movable | state.mask
            return state.constraints.largest_within(room)

        def closed(part: int) -> np.ndarray:
            state = self.states[part]
            share, edges = shares[part] | (state.mask > state.movable), state.constraints
            return filled(share, edges) if edges.convex and not as_stars else edges.closure(share)

        numbers = range(len(self.states))
        candidates = in_parallel(reachable, numbers)
        shares: dict[int, np.ndarray] = {}
        for model in set(parts.models):
            nearest = self.nearest([mask & (parts.models[part] == model) for part, mask in enumerate(candidates)])
            shares |= {part: nearest[part] for part in numbers if parts.models[part] == model}
        for part, mask in enumerate(in_parallel(closed, numbers)):
            parts.assign(part, mask)


def initialise_parts(
    priors: Sequence[ShapePrior], background: np.ndarray, shape: tuple[int, ...], grid: Grid, frames: Sequence[Box]
) -> Layout:
    """Return the parts at their bare seeds, each over its box in `frames` plus a rim that it may not take.

    `shape` is the image's. Where a coarse voxel holds seeds of both kinds, the part's seed wins.
    """
    steps = neighbour_steps(grid.shape, any(prior.wide(grid) for prior in priors))
    rim = np.abs(steps).max(axis=0, initial=0)
    forbidden = grid.voxels(background)
    start = boxes.corner(grid.box)
    # An edge from a voxel near the grid's side could leave it, unless the image ends there too.
    inner = boxes.between(rim * (start > 0), grid.shape - rim * (start + boxes.extent(grid.box) < shape))

    def lay(part: int) -> tuple[PartState, np.ndarray]:
        seeds = priors[part].required(grid)
        frame = boxes.enclosing([frames[part], boxes.around_points(seeds)])
        box = boxes.grown(frame, rim, grid.shape)
        constraints, distance = priors[part].constraints(grid, box, steps)
        mask = boxes.marked(seeds, box)
        movable = np.zeros_like(mask)
        movable[boxes.inside(boxes.shared(frame, inner), box)] = True
        return PartState(box, mask, movable > (mask | boxes.marked(forbidden, box)), constraints), distance

    states, distances = zip(*in_parallel(lay, range(len(priors))), strict=True)
    return Layout(grid, list(states), list(distances))
