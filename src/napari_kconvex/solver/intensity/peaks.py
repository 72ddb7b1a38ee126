"""The number of classes, from the peaks of the histogram."""

import numpy as np

from napari_kconvex.solver.intensity.histogram import Histogram

MAX_PEAKS = 8
_GRID = 256
_BANDWIDTH = 0.012
"""The least smoothing, as a share of the bulk's range."""
_DIP = 0.15
"""The share of its height by which a peak must rise above the valley that parts it from a higher one."""
_SMALLEST = 0.002
"""The share of the samples that a peak must hold above that valley."""


def count_peaks(histogram: Histogram, floors: np.ndarray) -> int:
    """Return the most peaks that any channel shows. No detail finer than a channel's floor is counted."""
    found = (
        _peaks(axis.levels, np.bincount(index, histogram.counts), max(axis.step, floor))
        for axis, index, floor in zip(histogram.axes, histogram.cells, floors, strict=True)
    )
    return min(max(1, *found), MAX_PEAKS, len(histogram.counts))


def _peaks(levels: np.ndarray, counts: np.ndarray, step: float) -> int:
    total = counts.sum()
    width = min(max(_BANDWIDTH, 0.8 * step, 0.25 * total**-0.5), 1.0) * _GRID
    # Whatever lies beyond the bulk is gathered at one place on each side.
    places = np.where(levels < -0.01, -0.25, np.where(levels > 1.01, 1.25, levels)) * _GRID
    places -= places[0]
    below = places.astype(int)
    share, size = places - below, below[-1] + 2
    piled = np.bincount(below, counts * (1 - share), size) + np.bincount(below + 1, counts * share, size)
    reach = int(3 * width) + 1
    bell = np.exp(-0.5 * (np.arange(-reach, reach + 1) / width) ** 2)
    curve = np.pad(np.convolve(piled, bell), 1)
    found = 0
    for top in np.flatnonzero((curve[1:-1] > curve[:-2]) & (curve[1:-1] >= curve[2:])) + 1:
        height = curve[top]
        left = np.flatnonzero(curve[:top] >= height).max(initial=0)
        right = top + np.flatnonzero(curve[top:] > height).min(initial=len(curve) - top)
        valley = max(curve[left:top].min(), curve[top:right].min())
        start, stop = np.flatnonzero(curve[:top] <= valley)[-1], top + np.flatnonzero(curve[top:] <= valley)[0]
        held = (curve[start + 1 : stop] - valley).sum() / bell.sum()
        # The curve counts samples, so its root has a noise of about 0.42 at any height.
        clear = np.sqrt(height) - np.sqrt(valley) > min(2.0, 0.3 * np.sqrt(total))
        found += bool(clear and valley < (1 - _DIP) * height and held >= _SMALLEST * total)
    return found
