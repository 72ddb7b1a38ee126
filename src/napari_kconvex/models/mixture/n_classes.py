"""The number of classes, from the peaks of the histogram."""

import itertools

import numpy as np
from scipy import ndimage

from napari_kconvex.models.mixture.histogram import Histogram

MAX_PEAKS = 12
_GRID = {1: 256, 2: 64, 3: 32}
"""Bins across the bulk of each channel, by the number of channels."""
_BANDWIDTH = {1: 0.012, 2: 0.02, 3: 0.025}
"""The least smoothing, as a share of the bulk's range."""
_DIP = 0.15
"""The share of its height by which a peak must rise above the pass that leads to a higher one."""
_SMALLEST = 0.002
"""The share of the samples that a peak must hold above that pass."""


def count_peaks(histogram: Histogram, floors: np.ndarray) -> int:
    """Return the number of clear peaks of the joint histogram. No detail finer than a channel's floor is counted."""
    counts, total = histogram.counts, histogram.counts.sum()
    points = histogram.points()
    # Whatever lies beyond the bulk is gathered at one place on each side.
    points = np.where(points < -0.01, -0.2, np.where(points > 1.01, 1.2, points))
    steps = np.maximum([axis.step for axis in histogram.axes], floors)
    if points.shape[1] > 3:
        points, steps = _principal(points, counts), np.full(3, np.median(steps))
    ndim = points.shape[1]
    widths = np.clip(0.8 * steps, max(_BANDWIDTH[ndim], 0.25 * total ** (-1 / (ndim + 1))), 1) * _GRID[ndim]
    density = ndimage.gaussian_filter(_pile(points * _GRID[ndim], counts), widths, mode="constant", truncate=3)
    # The density times this is a count of independent samples, whose root has a noise of a half.
    volume = np.prod(2 * np.sqrt(np.pi) * widths)
    found = sum(
        saddle < (1 - _DIP) * height
        and held >= _SMALLEST * total
        and np.sqrt(height * volume) - np.sqrt(saddle * volume) > min(2.4, 0.3 * np.sqrt(total))
        for height, saddle, held in _summits(density)
    )
    return min(max(1, int(found)), MAX_PEAKS, len(counts))


def _principal(points: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the points along their three principal axes, the longest range being 1."""
    along = points @ np.linalg.eigh(np.cov(points.T, aweights=counts, ddof=0))[1][:, -3:]
    return along / (np.ptp(along, axis=0).max() or 1)


def _pile(places: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return a grid on which each count is shared linearly among the bins around its place."""
    places = places - places.min(axis=0)
    below = places.astype(int)
    shape = tuple(below.max(axis=0) + 2)
    grid = np.zeros(np.prod(shape))
    for corner in itertools.product((0, 1), repeat=len(shape)):
        shares = np.abs(1 - np.array(corner) - (places - below)).prod(axis=1)
        grid += np.bincount(np.ravel_multi_index(tuple((below + corner).T), shape), counts * shares, len(grid))
    return grid.reshape(shape)


def _summits(density: np.ndarray) -> list[tuple[float, float, float]]:
    """Return each local maximum's height, that of its pass to a higher one (0 if none), and its mass above that."""
    flat = density.ravel()
    # Ranks settle ties, so that each basin has one top.
    order = np.argsort(flat, kind="stable")
    rank = np.empty(len(flat), int)
    rank[order] = np.arange(len(flat))
    heights, ranks = flat[order], rank.reshape(density.shape)
    uphill = ndimage.maximum_filter(ranks, 3).ravel()[order]
    while not np.array_equal(higher := uphill[uphill], uphill):
        uphill = higher
    basins, passes = uphill[ranks], []
    for axis in range(density.ndim):
        basin, level = np.moveaxis(basins, axis, 0), np.moveaxis(ranks, axis, 0)
        lower = np.minimum(level[1:], level[:-1])
        border = (basin[1:] != basin[:-1]) & (heights[lower] > 0)
        passes.append(np.stack([lower[border], basin[1:][border], basin[:-1][border]], axis=1))
    rows = np.concatenate(passes)
    rows = rows[np.argsort(-rows[:, 0], kind="stable")]
    rows = rows[np.sort(np.unique(rows[:, 1] * len(flat) + rows[:, 2], return_index=True)[1])]
    tops = [top for top in np.flatnonzero(uphill == np.arange(len(flat))).tolist() if heights[top] > 0]
    owner, saddles = {top: top for top in tops}, dict.fromkeys(tops, 0.0)
    members = {top: [top] for top in tops}
    for level, a, b in rows.tolist():
        lost, kept = sorted((owner[a], owner[b]))
        if lost != kept:
            saddles[lost] = heights[level]
            owner |= dict.fromkeys(members[lost], kept)
            members[kept] += members[lost]
    summits = []
    for top, saddle in saddles.items():
        above = slice(np.searchsorted(heights, saddle, side="right"), top + 1)
        held = (heights[above] - saddle)[np.isin(uphill[above], members[top])].sum()
        summits.append((heights[top], saddle, held))
    return summits
