"""Which of many boxes intersect, found in time proportional to their number."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from napari_kconvex.imageops.boxes import Box


def bounds_of(boxes: Sequence[Box]) -> np.ndarray:
    """Return the start and the stop of each of one or more boxes, shape (n, 2, ndim)."""
    ends = np.array([end for box in boxes for side in box for end in (side.start, side.stop)])
    return ends.reshape(len(boxes), -1, 2).mT


def meeting_boxes(boxes: Sequence[Box]) -> list[list[int]]:
    """Return, for each box, the rising indices of the other boxes that share a pixel with it."""
    return meeting_bounds(bounds_of(boxes)) if boxes else []


def meeting_bounds(bounds: np.ndarray) -> list[list[int]]:
    """Return `meeting_boxes`, from `bounds_of` the boxes."""
    low, high, count = bounds[:, 0], bounds[:, 1], len(bounds)
    centres, sizes = (low + high) / 2, (high - low).max(axis=1)
    # Two boxes that meet have centres within the larger one's size. Only a large box needs a search of its own.
    usual, tree = 2 * np.median(sizes), KDTree(centres, balanced_tree=False)
    large = np.flatnonzero(sizes > usual)
    found = tree.query_ball_point(centres[large], sizes[large], p=np.inf)
    pairs = [np.c_[np.full(len(near), i), near] for i, near in zip(large, found, strict=True)]
    a, b = np.concatenate([tree.query_pairs(usual, p=np.inf, output_type="ndarray"), *pairs]).T
    meet = (a != b) & (np.maximum(low[a], low[b]) < np.minimum(high[a], high[b])).all(axis=1)
    a, b = np.divmod(np.unique(np.r_[a[meet] * count + b[meet], b[meet] * count + a[meet]]), count)
    others = b.tolist()
    return [others[start:stop] for start, stop in pairwise(np.searchsorted(a, np.arange(count + 1)).tolist())]


def greedy_colouring(meeting: Sequence[Sequence[int]], order: Sequence[int]) -> list[list[int]]:
    """Return the boxes `order` in few groups, in each of which no two meet."""
    taken = [0] * len(meeting)
    groups: dict[int, list[int]] = {}
    for box in order:
        # A group is a bit, and this is the lowest that no neighbour has.
        bit = ~taken[box] & (taken[box] + 1)
        groups.setdefault(bit, []).append(box)
        for other in meeting[box]:
            taken[other] |= bit
    return list(groups.values())
