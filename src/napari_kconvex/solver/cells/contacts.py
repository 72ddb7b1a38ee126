"""Which cells can touch, found in time proportional to their number."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from napari_kconvex.solver.boxes import Box


def meeting_boxes(boxes: Sequence[Box]) -> list[list[int]]:
    """Return, for each box, the rising indices of the other boxes that share a pixel with it."""
    if not boxes:
        return []
    bounds = np.array([[(side.start, side.stop) for side in box] for box in boxes])
    centres, extents = bounds.mean(axis=2), bounds[..., 1] - bounds[..., 0]
    # Two boxes that meet have centres within the larger one's extent, so the larger one finds the pair.
    found = KDTree(centres).query_ball_point(centres, extents.max(axis=1), p=np.inf)
    a, b = np.repeat(np.arange(len(boxes)), [len(near) for near in found]), np.concatenate(list(found))
    meet = (a != b) & (np.maximum(bounds[a, :, 0], bounds[b, :, 0]) < np.minimum(bounds[a, :, 1], bounds[b, :, 1])).all(
        1
    )
    a, b = a[meet], b[meet]
    meeting: list[list[int]] = [[] for _ in boxes]
    for pair in np.unique(np.r_[a * len(boxes) + b, b * len(boxes) + a]).tolist():
        meeting[pair // len(boxes)].append(pair % len(boxes))
    return meeting


def apart(meeting: Sequence[Sequence[int]], order: Sequence[int]) -> list[list[int]]:
    """Sort the cells `order` into few groups, in each of which no two meet."""
    group_of: dict[int, int] = {}
    groups: list[list[int]] = []
    for cell in order:
        taken = {group_of.get(other) for other in meeting[cell]}
        group_of[cell] = next(group for group in range(len(groups) + 1) if group not in taken)
        if group_of[cell] == len(groups):
            groups.append([])
        groups[group_of[cell]].append(cell)
    return groups
