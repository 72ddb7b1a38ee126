"""Repeating moves until none lowers the energy."""

from collections.abc import Sequence

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.imageops.morphology import dilated, eroded
from napari_kconvex.solver.moves.expand_contract import Overlapping

CREEP = 3
"""How many cells a convex part may grow in one move."""


def descend(parts: Overlapping, order: Sequence[int], region: np.ndarray | None = None) -> None:
    """Move the parts in turn, each over its whole box or the mask `region`, until a full round changes nothing."""
    waiting = list(order)
    while waiting:
        part = waiting.pop(0)
        support = parts.supports[part]
        free, convex = support.movable if region is None else region[support.box], support.constraints.convex
        if convex:
            # Left free, it would reach across its neighbours for slivers that they have yet to take.
            free = free & dilated(support.mask, CREEP)
        if parts.move(part, free):
            waiting += [other for other in order if (convex or other != part) and other not in waiting]


def descend_in_bands(parts: Overlapping, bands: Sequence[np.ndarray], reach: np.ndarray, slack: int) -> None:
    """Move each part within about `reach` cells of where its outline is unsettled, until at most `slack` cells are.

    An outline is settled where a move of the part, such as the last one over its mask in `bands`, was free on both
    sides of it, and no other part has changed since. So a band widens wherever a cut touches its edge.
    """
    supports, waiting = parts.supports, list(range(len(parts.supports)))
    tried = [band | ~support.movable for band, support in zip(bands, supports, strict=True)]
    while waiting:
        part = waiting.pop(0)
        support = supports[part]
        before = parts.union(support.box)
        unsettled = np.zeros_like(before)
        _mark_unsettled(support.mask, before, tried[part], unsettled)
        if np.count_nonzero(unsettled) <= slack:
            continue
        free = dilated(unsettled, reach + 1)
        if support.constraints.convex:
            # A convex outline cannot move in one place only, so it is also free where other parts hide it.
            free |= before > eroded(support.mask, 2 * reach)
        tried[part] |= free
        if not parts.move(part, free):
            continue
        changed = before != parts.union(support.box)
        for other, neighbour in enumerate(supports):
            common = boxes.shared(support.box, neighbour.box)
            here, there = changed[boxes.inside(common, support.box)], boxes.inside(common, neighbour.box)
            if not here.any():
                continue
            if other != part:
                tried[other][there] &= ~(here & neighbour.movable[there])
            if other not in waiting:
                waiting.append(other)


@kernel
def _mark_unsettled(mask: np.ndarray, union: np.ndarray, tried: np.ndarray, unsettled: np.ndarray) -> None:
    """Mark the cells of `mask` that share a face with a cell outside `union`, unless both were `tried`."""
    nz, ny, nx = mask.shape
    for z in range(nz):
        for y in range(ny):
            for face in range(6):
                way = 1 - 2 * (face % 2)
                dz, dy, dx = way * (face // 2 == 0), way * (face // 2 == 1), way * (face // 2 == 2)
                if not (0 <= z + dz < nz and 0 <= y + dy < ny):
                    continue
                low = max(0, -dx)
                here, free, out = mask[z, y, low:], tried[z, y, low:], unsettled[z, y, low:]
                covered, free_there = union[z + dz, y + dy, low + dx :], tried[z + dz, y + dy, low + dx :]
                for x in range(nx - abs(dx)):
                    out[x] |= here[x] & (not covered[x]) & (not (free[x] & free_there[x]))
