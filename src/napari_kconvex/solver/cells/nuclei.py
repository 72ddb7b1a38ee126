"""Nuclei inside pale cells: small spots that are much denser than the cytoplasm all round them."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from napari_kconvex.solver.cells.density import Density
from napari_kconvex.solver.cells.rays import rays_along, spanned_axes

RING = 0.3
"""How far from a nucleus's centre the cytoplasm is read, in radii of a cell."""


def nuclear_spots(density: np.ndarray, scale: np.ndarray, contrast: float) -> np.ndarray:
    """Return the indices of the spots that stand `contrast` above their surroundings. `scale` is a radius in steps."""
    shape = density.shape
    smooth = ndimage.gaussian_filter(density, 0.05 * scale * (np.array(shape) > 1), truncate=2.5)
    highest = ndimage.maximum_filter(smooth, 2 * np.ceil(0.15 * scale).astype(int) + 1)
    peaks = np.argwhere((smooth == highest) & (smooth > 1))
    if not len(peaks):
        return peaks
    ring = peaks[:, None] + RING * rays_along(spanned_axes(shape)).directions[::2] * scale
    low, high = np.quantile(ndimage.map_coordinates(smooth, ring.T, order=1, mode="nearest"), [0.15, 0.8], axis=0)
    stands_out = (smooth[tuple(peaks.T)] - high > contrast) & (low > 0.25)
    return peaks[stands_out]


def onto_nuclei(density: Density, clicks: np.ndarray) -> np.ndarray:
    """Return the places of `clicks`, each moved to the middle of a nucleus that is near it and nearer no other click."""
    directions = rays_along(spanned_axes(density.values.shape[:3])).directions[::2]
    rings = np.linspace(0.03, RING, 7)
    around = clicks[:, None] + (rings[:, None, None] * directions).reshape(-1, 3)
    values = ndimage.map_coordinates(
        density.values[..., 0], (around * density.scale + density.shift).T, order=1, mode="nearest"
    ).T
    values = values * (KDTree(clicks).query(around)[1] == np.arange(len(clicks))[:, None])
    excess = np.maximum(values - (np.median(values, axis=1) + values.max(axis=1))[:, None] / 2, 0)
    weights = excess**2 * np.repeat(rings, len(directions))
    # With no spot to speak of, the small constant keeps the click where it is.
    return clicks + (weights[..., None] * (around - clicks[:, None])).sum(axis=1) / (
        weights.sum(axis=1)[:, None] + 1e-3
    )
