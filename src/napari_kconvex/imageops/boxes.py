"""Boxes: tuples of slices with explicit starts and stops."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

Box = tuple[slice, ...]
Patch = tuple[Box, np.ndarray]
"""A box and a mask over it."""


def between(start: Iterable[int], stop: Iterable[int]) -> Box:
    """Return the box from `start` up to `stop`."""
    return tuple(slice(int(a), int(b)) for a, b in zip(start, stop, strict=True))


def whole(shape: Sequence[int]) -> Box:
    """Return the box of a whole array of `shape`."""
    return tuple(slice(0, int(n)) for n in shape)


def corner(box: Box) -> np.ndarray:
    return np.array([s.start for s in box])


def extent(box: Box) -> tuple[int, ...]:
    return tuple(s.stop - s.start for s in box)


def around_points(points: np.ndarray) -> Box:
    return between(points.min(axis=0), points.max(axis=0) + 1)


def around_mask(mask: np.ndarray) -> Box:
    """Return the smallest box that holds a mask; it has no extent if the mask is empty."""
    box: Box = ()
    for axis in range(mask.ndim):
        used = np.flatnonzero(mask[box].any(axis=tuple(a for a in range(mask.ndim) if a != axis)))
        if not len(used):
            return (slice(0, 0),) * mask.ndim
        box += (slice(int(used[0]), int(used[-1]) + 1),)
    return box


def enclosing(boxes: Iterable[Box]) -> Box:
    return tuple(slice(min(s.start for s in axis), max(s.stop for s in axis)) for axis in zip(*boxes, strict=True))


def shared(a: Box, b: Box) -> Box:
    """Return the intersection; it has no extent if the boxes do not meet."""
    starts = [max(s.start, t.start) for s, t in zip(a, b, strict=True)]
    return tuple(slice(low, max(low, min(s.stop, t.stop))) for low, s, t in zip(starts, a, b, strict=True))


def grown(box: Box, margin: ArrayLike, shape: Sequence[int]) -> Box:
    """Return `box` with a margin, one for all axes or one for each, cut off at the edge of an image of `shape`."""
    start, reach = corner(box), np.asarray(margin)
    return between(np.maximum(start - reach, 0), np.minimum(start + extent(box) + reach, shape))


def inside(box: Box, outer: Box) -> Box:
    """Return `box` as an index into an array that covers `outer`."""
    return tuple(slice(s.start - t.start, s.stop - t.start) for s, t in zip(box, outer, strict=True))


def shifted(box: Box, outer: Box) -> Box:
    """Return `box`, an index into an array that covers `outer`, in the coordinates of `outer` itself."""
    return tuple(slice(s.start + t.start, s.stop + t.start) for s, t in zip(box, outer, strict=True))


def holds(box: Box, points: np.ndarray) -> np.ndarray:
    """Return which of the points lie in `box`."""
    held = np.ones(len(points), bool)
    for column, side in zip(points.T, box, strict=True):
        held &= (column >= side.start) & (column < side.stop)
    return held


def reframed(patch: np.ndarray, box: Box, target: Box) -> np.ndarray:
    """Return the part of `patch`, which covers `box`, that lies in `target`, with zeros elsewhere."""
    result = np.zeros(extent(target), patch.dtype)
    common = shared(box, target)
    result[inside(common, target)] = patch[inside(common, box)]
    return result


def marked(points: np.ndarray, box: Box) -> np.ndarray:
    """Return a mask over `box` that is set at those of the points that lie in it."""
    mask = np.zeros(extent(box), bool)
    mask[tuple((points[holds(box, points)] - corner(box)).T)] = True
    return mask


def cropped(box: Box, mask: np.ndarray) -> Patch:
    """Return a mask over `box` in the smallest box that holds it."""
    tight = around_mask(mask)
    return shifted(tight, box), mask[tight].copy()


def painted(patches: Iterable[Patch], target: Box) -> np.ndarray:
    """Return the union of the patches over `target`."""
    union = np.zeros(extent(target), bool)
    for box, patch in patches:
        common = shared(box, target)
        union[inside(common, target)] |= patch[inside(common, box)]
    return union
