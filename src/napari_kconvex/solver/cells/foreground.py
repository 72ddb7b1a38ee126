"""A rough split of an image into cells and background."""

import numpy as np
from scipy import ndimage

from napari_kconvex.solver.cells.sampling import thinned

SURE = 8
"""Noise, even that of a few photons, does not reach this many deviations."""


def levels(heights: np.ndarray) -> tuple[float, float, float]:
    """Return the background's height and deviation, and a threshold low enough to keep faint cells."""
    sample = thinned(heights)
    floor = float(np.quantile(sample, 0.2))
    for _ in range(2):
        # The root draws bright cells, and the nuclei of pale ones, toward the rest.
        threshold = floor + _otsu(np.sqrt(np.maximum(sample - floor, 0))) ** 2
        floor = float(np.median(sample[sample <= max(threshold, sample.min())]))
    noise = 1.48 * float(np.median(floor - sample[sample <= floor]))
    if threshold < floor + 3 * noise:
        # Where cells are very few, the split falls within the noise.
        sure = heights[heights > floor + SURE * noise]
        threshold = floor + max(3 * noise, 0.35 * (float(np.median(sure)) - floor) if len(sure) else 0)
    return floor, noise, threshold


def without_holes(mask: np.ndarray, largest: float) -> np.ndarray:
    """Return `mask` with the pale centres of its cells filled: the holes of under `largest` pixels."""
    gaps, count = ndimage.label(~mask)
    sizes = np.bincount(gaps.ravel(), minlength=count + 1)
    small = sizes < largest
    for axis in range(mask.ndim):
        small[gaps.take([0, -1], axis)] = False
    return mask | small[gaps]



def _otsu(values: np.ndarray) -> float:
    """Return the value that best splits `values` in two. Importing scikit-image's would take longer than a job."""
    ordered = np.sort(thinned(values)).astype(float)
    below = np.arange(1, len(ordered))
    if not len(below):
        return float(ordered[0])
    split = int(np.argmax(np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (below * below[::-1])))
    return float(ordered[split : split + 2].mean())


