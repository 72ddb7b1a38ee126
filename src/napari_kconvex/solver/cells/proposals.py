"""Places where a cell may be, each with a radius: far more than there are cells."""

import numpy as np
from scipy import ndimage

from napari_kconvex.solver import boxes
from napari_kconvex.solver.cells.calibration import without_holes
from napari_kconvex.solver.cells.density import Density
from napari_kconvex.solver.grids import Grid, resample

RADII = (0.35, 0.55, 0.85, 1.3)
"""The sizes at which blobs are looked for, in typical radii."""


def proposals(density: Density) -> tuple[np.ndarray, np.ndarray]:
    """Return the places and radii of the density's blobs, and of the widest balls inside its foreground."""
    source = Grid.native(boxes.whole(density.values.shape[:3]), tuple(1 / density.scale))
    grid = source.coarsened(1 / 8 if source.ndim < 3 else 1 / 5)
    values, spacing = resample(density.values[..., 0], source, grid), np.array(grid.spacing)
    # The root lets a dim cell show beside a bright one.
    tamed = np.sqrt(np.maximum(values, 0) + 0.1)
    found = []
    for radius in RADII:
        width = radius / np.sqrt(max(grid.ndim, 2))
        response = resample(tamed, grid, grid, 0.75 * width) - resample(tamed, grid, grid, 1.25 * width)
        peaks = _peaks(response, 0.015 + 0.15 * density.noise / radius)
        found.append((peaks, np.full(len(peaks), radius)))
    for height in (0.4, 0.8):
        mask = without_holes((values > height).squeeze(), 2 / grid.cell_volume).reshape(grid.shape)
        if not mask.all():
            depth = resample(ndimage.distance_transform_edt(mask, spacing), grid, grid, 0.1)
            peaks = _peaks(depth, 0.3)
            found.append((peaks, np.minimum(depth[tuple(peaks.T)], 2.5)))
    peaks, radii = (np.concatenate(column) for column in zip(*found, strict=True))
    return ((peaks + 0.5) * grid.stride - 0.5 - density.shift) / density.scale, radii


def _peaks(values: np.ndarray, least: float) -> np.ndarray:
    return np.argwhere((values > least) & (values == ndimage.maximum_filter(values, np.minimum(values.shape, 3))))
