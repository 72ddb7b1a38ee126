"""Joining the connected components of an object, each part staying within its prior."""

from collections.abc import Sequence

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.grids import Grid
from napari_kconvex.imageops.morphology import connected_components, dilated, eroded
from napari_kconvex.imageops.points import describe_location
from napari_kconvex.solver.moves.disjoint import Disjoint
from napari_kconvex.solver.moves.expand_contract import Overlapping
from napari_kconvex.solver.priors.convex import filled

BACKGROUND_COST = 4
"""A step through typical background costs this many times its length more than a step through the object."""
ATTEMPTS = 30
"""How many paths may turn out to need a voxel that must stay out before the search is given up."""


def bridge(parts: Overlapping, distances: Sequence[np.ndarray], grid: Grid, ndim: int) -> list[str]:
    """Grow the parts, whose boxes are the whole `grid`, until their union is one piece. Return a note a bridge.

    The smallest piece is joined to another along the cheapest path that the parts can hold. Each voxel of the path
    goes to the nearest part that can hold it, with all that this forces.
    """
    unary = parts.energy.unaries.max(axis=0)
    loss = np.maximum(-unary, 0, dtype=np.float32)
    cost = 1 + BACKGROUND_COST * loss / max(1.0, float(loss.sum()) / max(1, int(np.count_nonzero(loss))))
    banned = [np.zeros(grid.shape, bool) for _ in parts.states]
    notes, failures, corner = [], 0, boxes.corner(grid.box)
    labels, count = connected_components(parts.union())
    while count > 1:
        smallest = labels == 1 + np.argmin(np.bincount(labels.ravel())[1:])
        reaches = [_reach(parts, part, banned[part]) for part in range(len(banned))]
        path = _cheapest_path(smallest, labels > 0, np.where(np.any(reaches, axis=0), cost, -1), grid.spacing)
        if path is None or failures > ATTEMPTS:
            raise InputError(
                f"The piece at {describe_location(np.argwhere(smallest) + corner, ndim)} cannot be joined to the "
                "rest of the object without taking a background seed or breaking a prior; draw a stroke across the "
                "gap, erase the background marks there, or turn `connected` off."
            )
        offers = [
            np.where(reach[path], distance[path], np.inf) for reach, distance in zip(reaches, distances, strict=True)
        ]
        owners = np.argmin(offers, axis=0)
        before = [state.mask for state in parts.states]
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
            place = describe_location(np.transpose(path) + corner, ndim)
            notes.append(f"A bridge of {added:,} pixels at {place} was added to make the object one piece.")
            labels, count = connected_components(parts.union())
    return notes


def _room(parts: Overlapping, part: int) -> np.ndarray:
    state = parts.states[part]
    return (state.movable > parts.union() if isinstance(parts, Disjoint) else state.movable) | state.mask


def _reach(parts: Overlapping, part: int, banned: np.ndarray) -> np.ndarray:
    return parts.states[part].constraints.largest_within(_room(parts, part) > banned)


def _grow(parts: Overlapping, part: int, voxels: tuple[np.ndarray, ...]) -> bool:
    """Add `voxels` and what they force to a part, if there is room."""
    mask, constraints = parts.states[part].mask.copy(), parts.states[part].constraints
    mask[voxels] = True
    mask = filled(mask, constraints) if constraints.convex else constraints.closure(mask)
    if (mask > _room(parts, part)).any():
        return False
    parts.assign(part, mask)
    return True


def _cheapest_path(
    piece: np.ndarray, union: np.ndarray, cost: np.ndarray, spacing: tuple[float, ...]
) -> tuple[np.ndarray, ...] | None:
    """Return the index of the voxels between `piece` and the rest of `union`. A negative `cost` bars the way."""
    from skimage.graph import MCP_Geometric

    boundary = union > eroded(union)
    starts, ends = np.argwhere(boundary & piece), np.argwhere(boundary > piece)
    cost = np.where(boundary, 1, np.where(union, -1, cost))
    search = MCP_Geometric(cost, sampling=[step / min(spacing) for step in spacing])
    totals = search.find_costs(starts, ends, find_all_ends=False)[0][tuple(ends.T)]
    if not np.isfinite(totals).any():
        return None
    path = np.array(search.traceback(ends[np.argmin(totals)]))
    return tuple(path[~union[tuple(path.T)]].T)
