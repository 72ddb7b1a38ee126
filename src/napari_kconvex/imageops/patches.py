"""Set operations on patches: masks that are stored with their box."""

from collections.abc import Iterable

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Patch


def of_points(points: np.ndarray) -> Patch:
    """Return the patch of one or more (n, ndim) pixels."""
    box = boxes.around_points(points)
    return box, boxes.marked(points, box)


def of_mask(mask: np.ndarray) -> Patch:
    """Return a mask of the whole image in the smallest box that holds it."""
    return boxes.cropped(boxes.whole(mask.shape), mask)


def as_3d(patch: Patch) -> Patch:
    """Return a 2D or 3D patch in (z, y, x)."""
    missing = 3 - len(patch[0])
    return (slice(0, 1),) * missing + patch[0], patch[1][(None,) * missing]


def pixels(patch: Patch) -> np.ndarray:
    """Return the (n, ndim) pixels of a patch."""
    return np.argwhere(patch[1]) + boxes.corner(patch[0])


def covers(patch: Patch, points: np.ndarray) -> np.ndarray:
    """Return which of the (n, ndim) pixels lie in a patch."""
    if not len(points):
        return np.zeros(0, bool)
    covered = boxes.holds(patch[0], points)
    covered[covered] = patch[1][*(points[covered] - boxes.corner(patch[0])).T]
    return covered


def union(patches: Iterable[Patch]) -> Patch:
    """Return the union of one or more patches."""
    patches = list(patches)
    if len(patches) == 1:
        return patches[0]
    frame = boxes.enclosing(box for box, _ in patches)
    return frame, boxes.painted(patches, frame)


def meet(a: Patch, b: Patch) -> bool:
    """Return whether two patches share a pixel."""
    common = boxes.shared(a[0], b[0])
    return bool((a[1][boxes.inside(common, a[0])] & b[1][boxes.inside(common, b[0])]).any())


def difference(patch: Patch, others: Iterable[Patch]) -> Patch:
    """Return the pixels of `patch` that are in none of `others`; the same object if that is all of them."""
    others = [other for other in others if meet(patch, other)]
    return boxes.cropped(patch[0], patch[1] > boxes.painted(others, patch[0])) if others else patch


def middle(patch: Patch) -> np.ndarray:
    """Return, as (1, ndim), the pixel of a patch that is nearest its centroid."""
    points = pixels(patch)
    return points[[np.square(points - points.mean(axis=0)).sum(axis=1).argmin()]]


def iou(a: Patch, b: Patch) -> float:
    """Return the intersection over union of two patches."""
    common = boxes.shared(a[0], b[0])
    both = np.count_nonzero(a[1][boxes.inside(common, a[0])] & b[1][boxes.inside(common, b[0])])
    return int(both) / max(int(np.count_nonzero(a[1]) + np.count_nonzero(b[1]) - both), 1)
