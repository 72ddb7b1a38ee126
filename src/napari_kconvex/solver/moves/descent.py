"""Repeating moves until none lowers the energy."""

from collections.abc import Sequence

import numpy as np

from napari_kconvex.solver import boxes
from napari_kconvex.solver.grids import dilated, eroded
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


def descend_in_bands(
    parts: Overlapping, first: Sequence[np.ndarray], reach: np.ndarray, region: np.ndarray | None = None
) -> None:
    """Move each part within its mask in `first`, then only within `reach` cells of where its outline is unsettled.

    An outline is settled where the part's last move was free on both sides of it and no other part has changed
    since, so a band widens wherever a cut touches its edge. Nothing changes outside the mask `region`, if given.
    """
    supports = parts.supports
    settled = [np.zeros(support.mask.shape, bool) for support in supports]
    bands: list[np.ndarray | None] = list(first)
    waiting = list(range(len(supports)))
    while waiting:
        part = waiting.pop(0)
        support, free = supports[part], bands[part]
        before = parts.union(support.box)
        if free is None:
            exposed = support.mask > (settled[part] | eroded(before))
            if region is not None:
                exposed &= region[support.box]
            if not exposed.any():
                continue
            free = dilated(exposed, 2 * reach)
            if support.constraints.convex:
                # A convex outline cannot move in one place only, so it is also free where other parts hide it.
                free |= before > eroded(support.mask, 2 * reach)
        bands[part] = None
        settled[part] |= eroded(free)
        if not parts.move(part, free if region is None else free & region[support.box]):
            continue
        changed = dilated(before != parts.union(support.box))
        for other, neighbour in enumerate(supports):
            common = boxes.shared(support.box, neighbour.box)
            here = changed[boxes.inside(common, support.box)]
            if other != part and here.any():
                settled[other][boxes.inside(common, neighbour.box)] &= ~here
            if other not in waiting and here.any():
                waiting.append(other)
