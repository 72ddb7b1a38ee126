"""Joining the pieces of an object, each part staying within its prior."""

from collections.abc import Sequence

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.grids import Grid
from napari_kconvex.imageops.morphology import dilated, eroded, pieces
from napari_kconvex.imageops.points import where
from napari_kconvex.solver.moves.disjoint import Disjoint
from napari_kconvex.solver.moves.expand_contract import Overlapping
from napari_kconvex.solver.priors.convex import filled

RELUCTANCE = 4
"""A step through typical background costs this many times its length more than a step through the object."""
ATTEMPTS = 30
"""How many paths may turn out to need a cell that must stay out before the search is given up."""


def bridge(parts: Overlapping, distances: Sequence[np.ndarray], grid: Grid, ndim: int) -> list[str]:
    """Grow the parts, whose boxes are the whole `grid`, until their union is one piece. Return a note a bridge.

    The smallest piece is joined to another along the cheapest path that the parts can hold. Each cell of the path
    goes to the nearest part that can hold it, with all that this forces.
    """
    gain = parts.energy.gains.max(axis=0)
    loss = np.maximum(-gain, 0, dtype=np.float32)
    cost = 1 + RELUCTANCE * loss / max(1.0, float(loss.sum()) / max(1, int(np.count_nonzero(loss))))
    banned = [np.zeros(grid.shape, bool) for _ in parts.supports]
    notes, failures, corner = [], 0, boxes.corner(grid.box)
    labels, count = pieces(parts.union())
    while count > 1:
        smallest = labels == 1 + np.argmin(np.bincount(labels.ravel())[1:])
        reaches = [_reach(parts, part, banned[part]) for part in range(len(banned))]
        path = _cheapest_path(smallest, labels > 0, np.where(np.any(reaches, axis=0), cost, -1), grid.spacing)
        if path is None or failures > ATTEMPTS:
            raise InputError(
                f"The piece at {where(np.argwhere(smallest) + corner, ndim)} cannot be joined to the rest of the "
                "object without taking a background seed or breaking a prior; draw a stroke across the gap, erase "
                "the background marks there, or turn `connected` off."
            )
        offers = [
            np.where(reach[path], distance[path], np.inf) for reach, distance in zip(reaches, distances, strict=True)
        ]
        owners = np.argmin(offers, axis=0)
        before = [support.mask for support in parts.supports]
        for part in np.unique(owners):
            share = tuple(axis[owners == part] for axis in path)
            if not _grow(parts, part, share):
                lost = np.zeros(grid.shape, bool)
                lost[share] = True
                banned[part] |= dilated(lost, failures // 3) > before[part]
                failures += 1
                for other, mask in enumerate(before):
                    parts.assign(other, mask)
                break
        else:
            added = np.count_nonzero(parts.union() > labels)
            place = where(np.transpose(path) + corner, ndim)
            notes.append(f"A bridge of {added:,} pixels at {place} was added to make the object one piece.")
            labels, count = pieces(parts.union())
    return notes


def _room(parts: Overlapping, part: int) -> np.ndarray:
    support = parts.supports[part]
    return (support.movable > parts.union() if isinstance(parts, Disjoint) else support.movable) | support.mask


def _reach(parts: Overlapping, part: int, banned: np.ndarray) -> np.ndarray:
    return parts.supports[part].constraints.largest_within(_room(parts, part) > banned)


def _grow(parts: Overlapping, part: int, cells: tuple[np.ndarray, ...]) -> bool:
    """Add `cells` and what they force to a part, if there is room."""
    mask, constraints = parts.supports[part].mask.copy(), parts.supports[part].constraints
    mask[cells] = True
    mask = filled(mask, constraints) if constraints.convex else constraints.closure(mask)
    if (mask > _room(parts, part)).any():
        return False
    parts.assign(part, mask)
    return True


def _cheapest_path(
    piece: np.ndarray, union: np.ndarray, cost: np.ndarray, spacing: tuple[float, ...]
) -> tuple[np.ndarray, ...] | None:
    """Return the index of the cells between `piece` and the rest of `union`. A negative `cost` bars the way."""
    from skimage.graph import MCP_Geometric

    shore = union > eroded(union)
    starts, ends = np.argwhere(shore & piece), np.argwhere(shore > piece)
    cost = np.where(shore, 1, np.where(union, -1, cost))
    search = MCP_Geometric(cost, sampling=[step / min(spacing) for step in spacing])
    totals = search.find_costs(starts, ends, find_all_ends=False)[0][tuple(ends.T)]
    if not np.isfinite(totals).any():
        return None
    path = np.array(search.traceback(ends[np.argmin(totals)]))
    return tuple(path[~union[tuple(path.T)]].T)
