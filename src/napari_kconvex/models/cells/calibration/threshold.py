"""A rough split of an image into cells and background."""

import math

import numpy as np
from scipy import ndimage

from napari_kconvex.imageops.grids import Grid
from napari_kconvex.imageops.quantiles import quantile
from napari_kconvex.models.cells.calibration.subsample import thinned

SURE = 10
"""Noise, even that of a few photons, does not reach this many deviations."""


def levels(heights: np.ndarray, sigma: float, power: float = 0.5) -> tuple[float, float, float]:
    """Return the background's height and deviation, and the threshold of cells.

    The heights are split at this `power`. A root draws bright cells, and the nuclei of pale ones, toward the rest, and
    so keeps faint cells.
    """
    sample = np.sort(thinned(heights)).astype(float)
    floor, low, middle, high = (_quantile(sample, share) for share in (0.2, 0.25, 0.5, 0.75))
    # If noise accounts for the spread of the middle half, that half is background.
    sparse = high - low < 2.2 * sigma
    floor = middle if sparse else floor
    for _ in range(2):
        threshold = floor + _otsu(np.maximum(sample - floor, 0) ** power) ** (1 / power)
        floor = _quantile(sample[sample <= max(threshold, floor + 4 * sigma * sparse)], 0.5)
    noise = max(1.48 * (floor - _quantile(sample[sample <= floor], 0.5)), sigma * sparse)
    if sparse and threshold < floor + 3 * noise and len(sure := heights[heights > floor + SURE * noise]):
        # Where cells are very few, the split falls within the noise.
        threshold = floor + 0.35 * (float(np.median(sure)) - floor)
    return floor, noise, max(threshold, floor + 3 * noise)


def stands_out(heights: np.ndarray, noise: float, threshold: float) -> bool:
    """Whether heights over the background hold anything but noise: something very high, or much above `threshold`."""
    return bool(heights.max() > SURE * noise or (heights > threshold).mean() > 0.05)


def estimate_noise(heights: np.ndarray, grid: Grid, blur: float) -> float:
    """Return the deviation of noise, from second differences at a distance beyond the blur."""
    lag, bends = math.ceil(2 * blur / grid.finest - 1e-6), []
    for axis, step in enumerate(grid.spacing):
        lines = np.moveaxis(heights, axis, 0)
        if len(lines) > 2 * lag and step < 1.1 * grid.finest:
            a, b, c = (thinned(lines[n * lag : len(lines) - (2 - n) * lag], 30_000) for n in range(3))
            bends.append(np.abs(a + c - 2 * b))
    return 0.7 * float(quantile(np.concatenate(bends))) if bends else 0.0


def without_holes(mask: np.ndarray, largest: float) -> np.ndarray:
    """Return `mask` with the pale centres of its cells filled: the holes of under `largest` pixels."""
    gaps, count = ndimage.label(~mask)
    sizes = np.bincount(gaps.ravel(), minlength=count + 1)
    small = sizes < largest
    for axis in range(mask.ndim):
        small[gaps.take([0, -1], axis)] = False
    return mask | small[gaps]


def _quantile(ordered: np.ndarray, share: float) -> float:
    return float(ordered[round(share * (len(ordered) - 1))])


def _otsu(ordered: np.ndarray) -> float:
    """Return the value that best splits sorted values in two. Importing scikit-image's would take longer than a job."""
    below = np.arange(1, len(ordered))
    if not len(below):
        return float(ordered[0])
    split = int(np.argmax(np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (below * below[::-1])))
    return float(ordered[split : split + 2].mean())
