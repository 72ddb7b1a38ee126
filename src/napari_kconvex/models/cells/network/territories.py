"""Dividing maps of foreground and depth among cells: the core of each cell, and the pixels nearest to each core."""

import heapq
from typing import Any

import numpy as np

from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.imageops.neighbours import flat_offsets, neighbour_steps


def _rimmed(values: np.ndarray, fill: float) -> np.ndarray:
    """Return `values` with a rim of one pixel, so that kernels need not test for the edge."""
    rimmed = np.full([n + 2 * (n > 1) for n in values.shape], fill, values.dtype)
    rimmed[_within_rim(values.shape)] = values
    return rimmed


def _within_rim(shape: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(slice(1, -1) if n > 1 else slice(None) for n in shape)


def cores(depth: np.ndarray, least_peak: float, saddle: float, share: float) -> np.ndarray:
    """Label the hills of `depth`, (z, y, x), each down to `share` of its peak.

    A hill counts if it reaches `least_peak`, and if every way to a higher one falls below `saddle` times its peak.
    """
    heights = _rimmed(depth, 0)
    pixels = np.flatnonzero(heights > share * least_peak)
    pixels = pixels[np.argsort((65535 * (1 - heights.ravel()[pixels])).astype(np.uint16), kind="stable")]
    offsets = flat_offsets(neighbour_steps(depth.shape), heights.shape)
    labels = _hills(heights.ravel(), pixels, offsets, least_peak, saddle, share).reshape(heights.shape)
    return labels[_within_rim(depth.shape)]


@kernel
def _root(parents: np.ndarray, hill: Any) -> Any:
    while parents[hill] != hill:
        parents[hill] = parents[parents[hill]]
        hill = parents[hill]
    return hill


@kernel
def _hills(
    heights: np.ndarray, pixels: np.ndarray, offsets: np.ndarray, least_peak: float, saddle: float, share: float
) -> np.ndarray:
    """`pixels` are in falling order, so a hill with a lower number has a higher peak."""
    labels = np.zeros(len(heights), np.int32)
    parents, peaks, count = np.zeros(len(pixels) + 1, np.int32), np.zeros(len(pixels) + 1, np.float32), 0
    for p in pixels:
        own, highest = 0, np.float32(-1)
        for offset in offsets:
            if labels[p + offset] and heights[p + offset] > highest:
                own, highest = labels[p + offset], heights[p + offset]
        if not own:
            count += 1
            own = count
            parents[own], peaks[own] = own, heights[p]
        own = _root(parents, own)
        labels[p] = own
        for offset in offsets:
            other = _root(parents, np.int64(labels[p + offset]))
            if other and other != own:
                low = max(own, other)
                if heights[p] > saddle * peaks[low] or peaks[low] < least_peak:
                    own = min(own, other)
                    parents[low] = own
    numbers = np.cumsum((parents[: count + 1] == np.arange(count + 1)) & (peaks[: count + 1] >= least_peak))
    for p in pixels:
        hill = _root(parents, np.int64(labels[p]))
        labels[p] = numbers[hill] * (peaks[hill] >= least_peak and heights[p] >= share * peaks[hill])
    return labels


def territories(markers: np.ndarray, cost: np.ndarray, shared: np.ndarray, spacing: tuple[float, ...]) -> np.ndarray:
    """Return, as (2, z, y, x), the marker that reaches each pixel most cheaply, and where `shared` also the next.

    A step costs its length times the `cost` of the pixel that it enters; none enters a pixel of infinite cost. No path
    crosses another marker's pixels, except where they are shared.
    """
    steps, tolls = neighbour_steps(cost.shape), _rimmed(cost, np.inf)
    lengths = np.linalg.norm(steps * spacing, axis=1) / min(spacing)
    starts, twice = (_rimmed(each, 0).ravel() for each in (markers.astype(np.int32, copy=False), shared))
    owners = _spread(starts, twice, tolls.ravel(), flat_offsets(steps, tolls.shape), lengths).reshape(2, *tolls.shape)
    return owners[:, *_within_rim(cost.shape)]


@kernel
def _spread(
    markers: np.ndarray, shared: np.ndarray, cost: np.ndarray, offsets: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    """Dijkstra's search, in which a shared pixel is settled twice."""
    owners, least = np.zeros((2, len(markers)), np.int32), np.full(len(markers), np.inf, np.float32)
    owners[0] = markers
    queue = [(np.float32(0), np.int32(0), np.int32(0)) for _ in range(0)]
    starts, done = np.flatnonzero(markers), 0
    while done < len(starts) or queue:
        if done < len(starts):
            far, p, label = np.float32(0), np.int32(starts[done]), markers[starts[done]]
            done += 1
        else:
            far, p, label = heapq.heappop(queue)
            if not owners[0, p]:
                owners[0, p] = label
            elif shared[p] and not owners[1, p] and owners[0, p] != label:
                owners[1, p] = label
            else:
                continue
        for k in range(len(offsets)):
            q = p + offsets[k]
            offer = np.float32(far + lengths[k] * cost[q])
            if shared[q] and offer < np.inf:
                if not owners[1, q] and owners[0, q] != label:
                    heapq.heappush(queue, (offer, np.int32(q), label))
            elif not owners[0, q] and offer < least[q]:
                least[q] = offer
                heapq.heappush(queue, (offer, np.int32(q), label))
    return owners


def to_outline(labels: np.ndarray, spacing: tuple[float, ...] = (1.0, 1.0, 1.0)) -> np.ndarray:
    """Return the chamfer distance of each labelled pixel, (z, y, x), to a change of label. The array's edge is none."""
    steps, padded = neighbour_steps(labels.shape), _rimmed(labels.astype(np.int32, copy=False), -1)
    # The factor centres the error of a chamfer distance on 0.
    lengths = (0.96 * np.linalg.norm(steps * spacing, axis=1)).astype(np.float32)
    distance = _chamfer(padded.ravel(), flat_offsets(steps, padded.shape), lengths).reshape(padded.shape)
    return distance[_within_rim(labels.shape)]


@kernel
def _chamfer(labels: np.ndarray, offsets: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    distance = np.zeros(len(labels), np.float32)
    pixels = np.flatnonzero(labels > 0)
    distance[pixels] = 1e3 * lengths.sum()
    for i in range(2 * len(pixels)):
        p = pixels[i if i < len(pixels) else 2 * len(pixels) - 1 - i]
        least = distance[p]
        for k in range(len(offsets)):
            q = np.uint64(p + offsets[k])
            if labels[q] >= 0:
                least = min(least, distance[q] + lengths[k] if labels[q] == labels[p] else lengths[k] / np.float32(2))
        distance[p] = least
    return distance


@kernel
def greatest(values: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Return the greatest of the flat, positive `values` for each label from 0 to `count`."""
    most = np.full(count + 1, 1e-3, np.float32)
    for p in range(len(labels)):
        most[labels[p]] = max(most[labels[p]], values[p])
    return most
