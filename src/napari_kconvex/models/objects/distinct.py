"""Following an object that stands out clearly to its end. The network alone tends to stop along a long, thin one."""

import numpy as np
from scipy import ndimage as ndi

from napari_kconvex.imageops.morphology import dilated
from napari_kconvex.imageops.sampler import Sampler
from napari_kconvex.models.objects.cues import Belief, grey_levels
from napari_kconvex.models.objects.marks import Marks

SIMILAR, CLEAR = 3.0, 6.0
"""Voxels within the first number of the object's deviations are like it. At its edge, they soon pass the second."""
MOST_GROWTH = 6.0
"""The region is at most this many times as large as the belief."""
WIDENING = 1.6
"""A region that leaves the window this many times as wide as the object is some large neighbour, such as a wall."""
ODDS = 3.0
"""The least log-odds of its voxels."""


def with_distinct_region(belief: Belief, sampler: Sampler, marks: Marks, room: np.ndarray | bool = True) -> Belief:
    """Return the belief with all that is joined to it and just like it, if that has clear contrast all round.

    It has if it holds no outside mark, and hardly grows when twice the deviation is allowed. It keeps to `room`.
    """
    grid, found = belief.grid, belief.odds > 0
    if not found.any():
        return belief
    deviation = grey_levels(sampler.relative_means(grid), found)[1]

    def region(allowed: float) -> np.ndarray:
        labels, count = ndi.label((np.abs(deviation) < allowed) & room)
        joined = np.zeros(count + 1, bool)
        joined[labels[found]] = True
        joined[0] = False
        return joined[labels]

    loose, size = region(CLEAR), np.count_nonzero(found)
    if np.count_nonzero(loose) > MOST_GROWTH * size or loose[*grid.voxels(marks.outside).T].any():
        return belief
    tight = region(SIMILAR)
    for axis in np.flatnonzero(np.array(grid.shape) > 3):
        widest = np.moveaxis(found, axis, 0).sum(axis=(1, 2)).max()
        if max(np.count_nonzero(tight.take(end, axis)) for end in (0, -1)) > WIDENING * widest:
            return belief
    more = tight > dilated(found)
    if not more.any() or np.count_nonzero(loose > dilated(tight)) > 0.02 * size or abs(np.median(deviation[more])) > 1:
        return belief
    return Belief(grid, np.where(dilated(more) & tight, np.maximum(belief.odds, ODDS), belief.odds))
