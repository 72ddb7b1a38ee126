"""Regular convexity (Gorelick et al. 2014): in a set of directions, no line runs in, out and in again."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.grids import Grid
from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.imageops.neighbours import flat_offsets, neighbour_steps
from napari_kconvex.imageops.points import describe_location
from napari_kconvex.solver.priors.constraints import Constraints
from napari_kconvex.solver.priors.star import Star


class Convex(Star):
    """Its hard edges are a star's, since a convex set is a star round any of its points. The moves do the rest."""

    name, title, convex = "convex", "convex", True

    @cached_property
    def _hull(self) -> np.ndarray:
        return hull_points(self.seeds)

    def required(self, grid: Grid) -> np.ndarray:
        return grid.voxels(self._hull) if (grid.stride == 1).all() else hull_points(grid.voxels(self.seeds))

    def violations(self, mask: np.ndarray, box: Box, pixel: tuple[float, ...]) -> np.ndarray:
        """Return the pixels that the part lacks."""
        return gaps(mask) | (boxes.marked(self._hull, box) > mask)

    def require_clear_of(self, background: np.ndarray, part: str, ndim: int) -> None:
        box = boxes.around_points(self.seeds)
        caught = np.argwhere(boxes.marked(self._hull, box) & boxes.marked(background, box)) + boxes.corner(box)
        if len(caught):
            raise InputError(
                f"{part} must be convex, but the background seed at {describe_location(caught, ndim)} lies between "
                f"its seeds ({len(caught)} in all); erase that mark, give the seeds on each side a part of their own, "
                "or use another prior."
            )


class Triples(NamedTuple):
    """The in-out-in triples of a mask.

    Attributes
    ----------
    ends, middles
        The number of triples that each pixel would end if it were in, and be the middle of if it were out. Their
        difference is the gradient of `total`.
    """

    ends: np.ndarray
    middles: np.ndarray
    total: float


def triples(mask: np.ndarray) -> Triples:
    """Count the triples along 16 directions in 2D and 25 in 3D, in time proportional to the size of the array."""
    inside, valid, offsets = _lines(mask, np.float32)
    ends, middles = np.zeros_like(inside), np.zeros_like(inside)
    _count(inside.ravel(), valid.ravel(), offsets, ends.ravel(), middles.ravel())
    box = boxes.whole(mask.shape)
    return Triples(ends[box], middles[box], float((middles * (valid - inside)).sum(dtype=np.float64)))


def gaps(mask: np.ndarray) -> np.ndarray:
    """Return the pixels outside `mask` that lie between two of its pixels."""
    found, box = np.zeros(mask.shape, bool), boxes.around_mask(mask)
    inside, valid, offsets = _lines(mask[box], np.uint8)
    between = np.zeros_like(inside)
    _mark_between(inside.ravel(), valid.ravel(), offsets, between.ravel())
    found[box] = (between > inside)[boxes.inside(box, box)]
    return found


def is_convex(mask: np.ndarray) -> bool:
    return not gaps(mask).any()


def filled(mask: np.ndarray, constraints: Constraints | None = None) -> np.ndarray:
    """Return the smallest mask that holds `mask`, has no triple, and obeys the edges of `constraints`."""
    while True:
        mask = mask if constraints is None else constraints.closure(mask)
        missing = gaps(mask)
        if not missing.any():
            return mask
        mask = mask | missing


def trimmed(mask: np.ndarray, held: np.ndarray, constraints: Constraints) -> np.ndarray:
    """Return `mask` without the pixels that end the most triples, until none is left.

    `held`, which must have no triple and obey the edges, stays in.
    """
    while True:
        mask = constraints.largest_within(mask | held)
        box = boxes.around_mask(mask)
        n_ended = triples(mask[box]).ends * (mask[box] > held[box])
        if not n_ended.any():
            return mask
        mask[box] &= n_ended < 0.5 * n_ended.max()


def hull_points(points: np.ndarray) -> np.ndarray:
    """Return the pixels of the convex hull of the pixels `points`, (n, 3), which may all lie in one plane or line."""
    if len(points) < 2:
        return points
    box = boxes.around_points(points)
    mask, local = boxes.marked(points, box), points - boxes.corner(box)
    if mask.size > 1:
        # Two lone pixels seldom share one of the directions, so lines join the outermost ones first.
        corners = local[np.unique([np.argmax(local @ step) for step in neighbour_steps(mask.shape, wide=True)])]
        for number, corner in enumerate(corners[1:], 1):
            spans = corners[:number] - corner
            lengths = np.abs(spans).max(axis=1, keepdims=True)
            along = np.minimum(np.arange(lengths.max())[:, None, None], lengths)
            mask[tuple((corner + (2 * along * spans + lengths) // (2 * lengths)).T)] = True
    return np.argwhere(filled(mask)) + boxes.corner(box)


def _lines(mask: np.ndarray, dtype: type) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `mask` with padding, where it is not padding, and the flat offset of each direction.

    A line that leaves the array lands in the padding, where a scan starts afresh, so scans can run over flat indices.
    """
    steps = neighbour_steps(mask.shape, wide=True)[::2]
    shape = tuple(mask.shape + np.abs(steps).max(axis=0, initial=0) * (0, 1, 1))
    inside, valid = np.zeros((2, *shape), dtype)
    inside[boxes.whole(mask.shape)], valid[boxes.whole(mask.shape)] = mask, 1
    return inside, valid, flat_offsets(steps, shape)


@kernel
def _count(inside: np.ndarray, valid: np.ndarray, offsets: np.ndarray, ends: np.ndarray, middles: np.ndarray) -> None:
    """Scan each line from both ends. `seen` counts the pixels in so far, and `pairs` the in-out pairs so far."""
    size = len(inside)
    seen, pairs, one = np.empty((2, size), np.float32), np.empty(size, np.float32), np.float32(1)
    for offset in offsets:
        if offset >= size:
            continue
        for side in range(2):
            count, first, back = seen[side], (size - offset) * side, offset * (1 - 2 * side)
            count[first : first + offset] = pairs[first : first + offset] = 0
            # A run no longer than the offset does not depend on itself, so it is vectorised.
            for done in range(offset, size, offset):
                length = min(offset, size - done)
                to = np.uint64(size - done - length if side else done)
                source = np.uint64(np.int64(to) - back)
                for i in range(np.uint64(length)):
                    count[to + i] = (count[source + i] + inside[source + i]) * valid[to + i]
                for i in range(np.uint64(length)):
                    paired = pairs[source + i] + (one - inside[source + i]) * count[source + i]
                    pairs[to + i] = paired * valid[to + i]
                for i in range(np.uint64(length)):
                    ends[to + i] += pairs[to + i]
        before, after = seen[0], seen[1]
        for p in range(size):
            middles[p] += before[p] * after[p]


@kernel
def _mark_between(inside: np.ndarray, valid: np.ndarray, offsets: np.ndarray, between: np.ndarray) -> None:
    """As `_count`, but only whether a line has met the mask: in bytes, that is several times quicker."""
    size = len(inside)
    seen = np.empty((2, size), np.uint8)
    for offset in offsets:
        for side in range(2):
            met, back = seen[side], offset * (1 - 2 * side)
            met[:] = 0
            for done in range(offset, size, offset):
                length = min(offset, size - done)
                to = np.uint64(size - done - length if side else done)
                source = np.uint64(np.int64(to) - back)
                for i in range(np.uint64(length)):
                    met[to + i] = (met[source + i] | inside[source + i]) & valid[to + i]
        before, after = seen[0], seen[1]
        for p in range(size):
            between[p] |= before[p] & after[p]
