"""Nuclei inside pale cells: small spots that are much denser than the cytoplasm all round them."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from napari_kconvex.models.cells.normalise import NormalisedImage
from napari_kconvex.models.cells.polygons.rays import rays_along, spanned_axes

RING = 0.3
"""How far from a nucleus's centre the cytoplasm is read, in radii of a cell."""
FAINT_SPOT, CLEAR_SPOT = 0.45, 0.7
"""The contrasts, in levels of a cell, from which a spot is likely to be a nucleus, and nearly sure to be."""


def nuclear_spots(image: np.ndarray, scale: np.ndarray, contrast: float) -> np.ndarray:
    """Return the indices of the spots that stand out by `contrast`, clearest first. `scale` is a radius in steps."""
    smooth = ndimage.gaussian_filter(image, 0.05 * scale * (np.array(image.shape) > 1), truncate=2.5)
    sides = 2 * np.minimum(np.ceil(0.15 * scale).astype(int), np.array(image.shape) - 1) + 1
    peaks = np.argwhere((smooth == ndimage.maximum_filter(smooth, sides)) & (smooth > 1))
    if not len(peaks):
        return peaks
    ring = peaks[:, None] + RING * rays_along(spanned_axes(image.shape)).sparse() * scale
    low, high = np.quantile(ndimage.map_coordinates(smooth, ring.T, order=1, mode="nearest"), [0.15, 0.8], axis=0)
    rise = smooth[tuple(peaks.T)] - high
    found = np.flatnonzero((rise > contrast) & (low > 0.25))
    found = found[np.argsort(-rise[found], kind="stable")]
    spots, rise = peaks[found], rise[found]
    # A nucleus may have several peaks, and a far fainter spot beside it is a fold or a corner where cells overlap.
    strong, weak = KDTree(spots / scale).query_pairs(0.8, output_type="ndarray").T
    close = np.linalg.norm((spots[weak] - spots[strong]) / scale, axis=1) < 0.25
    return np.delete(spots, weak[close | (rise[weak] < 0.35 * rise[strong])], axis=0)


def onto_nuclei(image: NormalisedImage, clicks: np.ndarray) -> np.ndarray:
    """Return the positions `clicks`, each moved to the centre of a nearby nucleus that is nearer no other click."""
    directions = rays_along(spanned_axes(image.values.shape[:3])).sparse()
    rings = np.linspace(0.03, RING, 7)
    offsets = (rings[:, None, None] * directions).reshape(-1, 3)
    around = clicks[:, None] + offsets
    values = image.at(around) * (KDTree(clicks).query(around)[1] == np.arange(len(clicks))[:, None])
    excess = np.maximum(values - (np.median(values, axis=1) + values.max(axis=1))[:, None] / 2, 0)
    weights = excess**2 * np.repeat(rings, len(directions))
    # With no spot to speak of, the small constant keeps the click where it is.
    return clicks + weights @ offsets / (weights.sum(axis=1)[:, None] + 1e-3)
