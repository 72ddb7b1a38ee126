"""Euclidean distance to a set of points, over a box."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box, Patch
from napari_kconvex.imageops.kernels import kernel


def nearest_point(points: np.ndarray, box: Box, spacing: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each pixel of `box`, the distance to the nearest of the points and that point's row.

    The points may lie outside the box. Each axis starts with only the coordinates that points have and the sparsest
    axis is filled last, so a stroke in one slice costs little more than writing the result.
    """
    used, ranks = zip(*(np.unique(column, return_inverse=True) for column in points.T), strict=True)
    squared = np.full([len(at) for at in used], np.inf, np.float32)
    rows = np.zeros(squared.shape, np.int32)
    squared[ranks], rows[ranks] = 0, np.arange(len(points))
    unit = min(spacing)
    # The order decides between equally near points, so it must not depend on the box.
    for axis in sorted(range(len(box)), key=lambda a: -len(used[a])):
        before, after = squared.shape[:axis], squared.shape[axis + 1 :]
        lines = (math.prod(before), len(used[axis]), math.prod(after))
        shape = (lines[0], box[axis].stop - box[axis].start, lines[2])
        filled, sources = np.empty(shape, np.float32), np.empty(shape, np.int32)
        at = (used[axis] - box[axis].start).astype(float)
        _lower_envelope(squared.reshape(lines), rows.reshape(lines), at, (spacing[axis] / unit) ** 2, filled, sources)
        squared, rows = filled.reshape(*before, shape[1], *after), sources.reshape(*before, shape[1], *after)
    np.sqrt(squared, out=squared)
    squared *= np.float32(unit)
    return squared, rows


def depth_in(mask: np.ndarray, spacing: Sequence[float]) -> np.ndarray:
    """Return each pixel's distance to the nearest one outside `mask`. It is quick for small things."""
    squared, unit = np.where(mask, np.float32(np.inf), np.float32(0)), min(spacing)
    for axis, step in enumerate(spacing):
        _deepen(squared.reshape(math.prod(mask.shape[:axis]), mask.shape[axis], -1), (step / unit) ** 2)
    return np.sqrt(squared) * np.float32(unit)


def nearest_partition(patches: Sequence[Patch], distances: Iterable[np.ndarray]) -> list[np.ndarray]:
    """Return, of each patch, the pixels where no other that covers them is nearer. Of equals the first wins."""
    frame = boxes.enclosing(box for box, _ in patches)
    least = np.full(boxes.extent(frame), np.inf, np.float32)
    owner = np.zeros(least.shape, np.min_scalar_type(len(patches)))
    places = [boxes.inside(box, frame) for box, _ in patches]
    solid = (1,) * (3 - least.ndim) + least.shape
    for number, ((_, mask), place, distance) in enumerate(zip(patches, places, distances, strict=True), 1):
        shape, start = (1, 1, *mask.shape)[-3:], np.r_[0, 0, boxes.corner(place)][-3:]
        mask, distance = (
            np.ascontiguousarray(mask).reshape(shape),
            np.ascontiguousarray(distance, np.float32).reshape(shape),
        )
        _claim(mask, distance, start, number, least.reshape(solid), owner.reshape(solid))
    return [owner[place] == number for number, place in enumerate(places, 1)]


@kernel
def _claim(
    mask: np.ndarray, distance: np.ndarray, start: np.ndarray, number: int, least: np.ndarray, owner: np.ndarray
) -> None:
    """Give `number` the pixels of a mask, whose corner is at `start`, where its distance is the `least` so far."""
    first = np.uint64(start[2])
    for a in range(mask.shape[0]):
        for b in range(mask.shape[1]):
            z, y = np.uint64(start[0] + a), np.uint64(start[1] + b)
            for c in range(np.uint64(mask.shape[2])):
                wins = mask[a, b, c] & (distance[a, b, c] < least[z, y, first + c])
                least[z, y, first + c] = distance[a, b, c] if wins else least[z, y, first + c]
                owner[z, y, first + c] = number if wins else owner[z, y, first + c]


@kernel
def _deepen(lines: np.ndarray, stretch: float) -> None:
    """Along the middle axis, lower each value to the least `lines[j] + stretch (i - j)^2`.

    Only a j within the root of the value can lower it, so in a mask of small things little is searched.
    """
    line, last = np.empty(lines.shape[1], np.float32), lines.shape[1] - 1
    for a in range(lines.shape[0]):
        for b in range(lines.shape[2]):
            finite = False
            for i in range(len(line)):
                line[i] = lines[a, i, b]
                finite |= line[i] < np.inf
            for i in range(len(line) * finite):
                least, gap = np.float64(line[i]), 1
                while stretch * gap * gap < least:
                    nearer = min(line[np.uint64(max(i - gap, 0))], line[np.uint64(min(i + gap, last))])
                    least, gap = min(least, nearer + stretch * gap * gap), gap + 1
                lines[a, i, b] = least


@kernel
def _lower_envelope(
    cost: np.ndarray, rows: np.ndarray, at: np.ndarray, stretch: float, filled: np.ndarray, sources: np.ndarray
) -> None:
    """Along the middle axis, `filled[i]` is the least `cost[j] + stretch (i - at[j])^2`; `sources` is its row."""
    if len(at) == 1:
        for a in range(cost.shape[0]):
            for i in range(filled.shape[1]):
                rise = np.float32(stretch * (i - at[0]) ** 2)
                for b in range(cost.shape[2]):
                    filled[a, i, b] = cost[a, 0, b] + rise
                    sources[a, i, b] = rows[a, 0, b]
        return
    hull = np.empty(len(at), np.int64)
    start = np.empty(len(at))
    for a in range(cost.shape[0]):
        for b in range(cost.shape[2]):
            top = -1
            for j in range(len(at)):
                if cost[a, j, b] == np.inf:
                    continue
                cross = -np.inf
                while top >= 0:
                    h = hull[top]
                    cross = ((cost[a, j, b] - cost[a, h, b]) / (stretch * (at[j] - at[h])) + at[j] + at[h]) / 2
                    if cross > start[top]:
                        break
                    top -= 1
                top += 1
                hull[top], start[top] = j, cross
            if top < 0:
                top, hull[0] = 0, 0
            piece = 0
            for i in range(filled.shape[1]):
                while piece < top and start[piece + 1] < i:
                    piece += 1
                j = hull[piece]
                filled[a, i, b] = cost[a, j, b] + stretch * (i - at[j]) ** 2
                sources[a, i, b] = rows[a, j, b]
