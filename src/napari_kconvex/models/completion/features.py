"""What a decision tree may ask of an object, beyond the four measures of shape."""

import numpy as np

from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.models.completion.complete import Whole
from napari_kconvex.models.completion.harmonics import DEGREES, harmonics
from napari_kconvex.models.completion.outline import spread

FORM = ("spikiness", "taper", "pinch", "triangularity", "squareness", "ellipse_misfit", "ellipse_aspect_ratio")
INTENSITY = ("intensity_variation", "middle_intensity", "centre_intensity")
MOST_PIXELS = 20_000


def form_features(whole: Whole) -> dict[str, float]:
    """Return measures that are 0 for an ellipse, and the aspect ratio of the object's ellipse or rim.

    The first five are moments of the object after it is stretched until round, so a tilted view does not change them.
    """
    points = _rounded(whole.mask)[1]
    ndim, squares = points.shape[1], np.square(points).sum(axis=1)
    weighted = points.T * squares / len(points)
    fourth = weighted @ points
    waves = _mean_waves(points, DEGREES[ndim]) ** 2
    radii = whole.ellipse.radii
    values = (
        np.trace(fourth) - ndim / (ndim + 4),
        np.linalg.norm(weighted.sum(axis=1)),
        np.linalg.norm(fourth - np.trace(fourth) / ndim * np.eye(ndim)),
        np.sqrt(waves[DEGREES[ndim] == 3].sum()),
        np.sqrt(waves[DEGREES[ndim] == 4].sum()),
        whole.model.misfit,
        radii[0] / radii[-1],
    )
    return dict(zip(FORM, np.array(values, float).tolist(), strict=True))


def intensity_features(mask: np.ndarray, grey: np.ndarray) -> dict[str, float]:
    """Return the spread of an object's grey values, and the means of its inner half and quarter, relative to its edge.

    All are shares of the mean, so they do not change with the exposure.
    """
    pixels, points = _rounded(mask)
    levels, values = np.linalg.norm(points, axis=1), grey[tuple(pixels.T)].astype(float)
    scale = np.abs(values).mean() or 1.0
    ordered = values[np.argsort(levels, kind="stable")] / scale
    quarter, half, inner, outer = (max(1, int(len(values) * level**mask.ndim)) for level in (0.25, 0.5, 0.6, 0.85))
    edge = ordered[min(inner, outer - 1) : outer].mean()
    features = ordered[:outer].std(), ordered[:half].mean() - edge, ordered[:quarter].mean() - ordered[:half].mean()
    return {name: float(value) for name, value in zip(INTENSITY, features, strict=True)}


def _rounded(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return pixels of a mask, and their places when it is stretched to the second moments of the unit ball."""
    pixels = np.flatnonzero(mask)
    pixels = np.stack(np.unravel_index(pixels[spread(len(pixels), MOST_PIXELS)], mask.shape), axis=1)
    offsets = pixels - pixels.mean(axis=0)
    covariance = offsets.T @ offsets / len(pixels) + np.eye(mask.ndim) / 12
    return pixels, offsets @ np.linalg.cholesky(np.linalg.inv((mask.ndim + 2) * covariance))


@kernel
def _mean_waves(points: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Return the mean over the points x of each harmonic of their direction, times |x| to its degree."""
    means, basis, direction = np.zeros(len(degrees)), np.empty(len(degrees)), np.empty(points.shape[1])
    for i in range(len(points)):
        length = 1e-18
        for k in range(len(direction)):
            length += points[i, k] ** 2
        length = np.sqrt(length)
        for k in range(len(direction)):
            direction[k] = points[i, k] / length
        harmonics(direction, basis)
        for j in range(len(degrees)):
            means[j] += basis[j] * length ** degrees[j] / len(points)
    return means
