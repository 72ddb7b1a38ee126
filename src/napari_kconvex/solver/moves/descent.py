"""Repeating moves until none lowers the energy."""

from collections.abc import Sequence

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.imageops.morphology import dilated, eroded
from napari_kconvex.solver.moves.expand_contract import Overlapping

MAX_GROWTH = 3
"""How many voxels a convex part may grow in one move."""


def descend(parts: Overlapping, order: Sequence[int], region: np.ndarray | None = None) -> None:
    """Move the parts in turn, each over its whole box or the mask `region`, until a full round changes nothing."""
    waiting = list(order)
    while waiting:
        part = waiting.pop(0)
        state = parts.states[part]
        free, convex = state.movable if region is None else region[state.box], state.constraints.convex
        if convex:
            # Left free, it would reach across its neighbours for slivers that they have yet to take.
            free = free & dilated(state.mask, MAX_GROWTH)
        if parts.move(part, free):
            waiting += [other for other in order if (convex or other != part) and other not in waiting]


def descend_in_bands(parts: Overlapping, bands: Sequence[np.ndarray], reach: np.ndarray, slack: int) -> None:
    """Move each part within about `reach` voxels of where its outline is unsettled, until at most `slack` voxels are.

    An outline is settled where a move of the part, such as the last one over its mask in `bands`, was free on both
    sides of it, and no other part has changed since. So a band widens wherever a cut touches its edge.
    """
    states, waiting = parts.states, list(range(len(parts.states)))
    tried = [band | ~state.movable for band, state in zip(bands, states, strict=True)]
    while waiting:
        part = waiting.pop(0)
        state = states[part]
        before = parts.union(state.box)
        unsettled = np.zeros_like(before)
        _mark_unsettled(state.mask, before, tried[part], unsettled)
        if np.count_nonzero(unsettled) <= slack:
            continue
        free = dilated(unsettled, reach + 1)
        if state.constraints.convex:
            # A convex outline cannot move in one place only, so it is also free where other parts hide it.
            free |= before > eroded(state.mask, 2 * reach)
        tried[part] |= free
        if not parts.move(part, free):
            continue
        changed = before != parts.union(state.box)
        for other, neighbour in enumerate(states):
            common = boxes.shared(state.box, neighbour.box)
            here, there = changed[boxes.inside(common, state.box)], boxes.inside(common, neighbour.box)
            if not here.any():
                continue
            if other != part:
                tried[other][there] &= ~(here & neighbour.movable[there])
            if other not in waiting:
                waiting.append(other)


@kernel
def _mark_unsettled(mask: np.ndarray, union: np.ndarray, tried: np.ndarray, unsettled: np.ndarray) -> None:
    """Mark the voxels of `mask` that share a face with a voxel outside `union`, unless both were `tried`."""
    nz, ny, nx = mask.shape
    held, covered, free, out = mask.reshape(-1), union.reshape(-1), tried.reshape(-1), unsettled.reshape(-1)
    exposed = np.empty(ny * nx, np.bool_)
    for z in range(nz):
        for face in range(6):
            way = 1 - 2 * (face % 2)
            dz, dy, dx = way * (face // 2 == 0), way * (face // 2 == 1), way * (face // 2 == 2)
            if not 0 <= z + dz < nz:
                continue
            # A whole plane is one flat run, which is vectorised.
            start, count = z * ny * nx + max(0, -dy * nx - dx), np.uint64(ny * nx - abs(dy * nx + dx))
            p, q = np.uint64(start), np.uint64(start + (dz * ny + dy) * nx + dx)
            for i in range(count):
                exposed[i] = held[p + i] & (not covered[q + i]) & (not (free[p + i] & free[q + i]))
            for row in range(1, ny * abs(dx)):
                exposed[row * nx - 1] = False  # It would wrap round to the next row.
            for i in range(count):
                out[p + i] |= exposed[i]
