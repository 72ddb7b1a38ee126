"""The weighted histogram that a mixture is fitted to, so that a fit costs the same for any number of pixels."""

from typing import NamedTuple

import numpy as np

_OUTER_BINS = 32
"""Bins of growing width on each side of the bulk, for padding values and sparse bright objects."""


class Axis(NamedTuple):
    """The bins of one channel, in units where the bulk of the samples spans 0 to 1: `(x - origin) / unit`.

    Attributes
    ----------
    levels
        The mean of the samples in each occupied bin, rising.
    step
        The finest difference that the bins, or the samples' own quantisation, can show.
    least, most
        The range of the samples, in their own units, without stray values such as a hot pixel.
    """

    levels: np.ndarray
    step: float
    origin: float
    unit: float
    least: float
    most: float


class Histogram(NamedTuple):
    """Occupied bins: bin i holds `counts[i]` samples, at level `bin_levels[c, i]` of the axis of each channel c."""

    axes: tuple[Axis, ...]
    bin_levels: np.ndarray
    counts: np.ndarray

    def points(self) -> np.ndarray:
        """Return the bins' positions, shape (bins, channels)."""
        return np.stack([axis.levels[index] for axis, index in zip(self.axes, self.bin_levels, strict=True)], axis=1)

    def values(self) -> np.ndarray:
        """Return those positions in the samples' own units."""
        return self.points() * [axis.unit for axis in self.axes] + [axis.origin for axis in self.axes]


def tabulate(samples: np.ndarray, bins: int, counts: np.ndarray | None = None) -> Histogram:
    """Return the histogram of finite (n, channels) samples, each seen `counts` times, with `bins` across the bulk.

    The order of the samples makes no difference.
    """
    axes: list[Axis] = []
    indices: list[np.ndarray] = []
    for column in samples.T:
        if counts is not None:
            values, inverse = np.unique(column, return_inverse=True)
            seen = np.bincount(inverse, counts)
        else:
            values, seen = np.unique(column, return_counts=True)
        axis, starts = _divide(values.astype(float), seen.astype(float), bins)
        if samples.shape[1] == 1:
            return Histogram((axis,), np.arange(len(starts))[None], np.add.reduceat(seen, starts).astype(float))
        axes.append(axis)
        indices.append(np.asarray(np.searchsorted(values[starts[1:]], column, side="right")))
    keys = np.zeros(len(samples), np.int64)
    for axis, index in zip(axes, indices, strict=True):
        if keys.max() > 2**48:
            keys = np.unique(keys, return_inverse=True)[1]
        keys = keys * len(axis.levels) + index
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    bin_levels = np.array([index[first] for index in indices])
    return Histogram(tuple(axes), bin_levels, np.bincount(inverse, counts).astype(float))


def _divide(values: np.ndarray, counts: np.ndarray, bins: int) -> tuple[Axis, np.ndarray]:
    """Bin rising distinct values. Returns the axis, and the first value of each bin."""
    start, stop = _bulk(values, counts)
    if start == stop:
        return Axis(np.zeros(1), 0.0, start, 1.0, start, stop), np.zeros(1, int)
    total = counts.sum()
    stray = min(3 + 1e-4 * total, 0.01 * total)
    least = start if counts[: np.searchsorted(values, start)].sum() <= stray else values[0]
    most = stop if counts[np.searchsorted(values, stop, side="right") :].sum() <= stray else values[-1]
    places = (np.clip(values, least, most) - start) / (stop - start)
    outer = np.geomspace(0.0503, max(-places[0], places[-1] - 1, 1) * 1.01, _OUTER_BINS)
    # The odd offset keeps whole numbers off the bins' edges, where rounding would decide their bin.
    edges = np.r_[-np.inf, -outer[::-1], (np.arange(bins + 1) - 0.50731) / (bins - 1), 1 + outer]
    starts = np.unique(np.searchsorted(places, edges))
    starts = starts[starts < len(places)]
    levels = np.add.reduceat(places * counts, starts) / np.add.reduceat(counts, starts)
    # A few distinct values are classes of their own; among more, the usual gap is the quantisation.
    gap = np.median(np.diff(levels)) if len(levels) > 4 else np.diff(levels).min() / 8
    step = max(1 / (bins - 1), min(float(gap), 0.25))
    return Axis(levels, step, start, stop - start, float(least), float(most)), starts


def _bulk(values: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """Return the range of the values that lie near the rest. Piles at the two ends, such as padding, have no say."""
    if len(values) > 8:
        running = np.cumsum(counts[1:-1])
        first, last = values[1 + np.searchsorted(running, running[-1] * np.array([0.00503, 0.99497]))]
        if first < last:
            margin = 0.5031 * (last - first)
            values = values[np.searchsorted(values, first - margin) : np.searchsorted(values, last + margin, "right")]
    elif len(values) > 2:
        # Too few values for quantiles: an end is stray if its gap dwarfs the range of the others.
        if values[-1] - values[-2] > 30 * (values[-2] - values[0]):
            values = values[:-1]
        elif values[1] - values[0] > 30 * (values[-1] - values[1]):
            values = values[1:]
    return float(values[0]), float(values[-1])
