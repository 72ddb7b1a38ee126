"""Finding cells without clicks."""

import numpy as np
from scipy import ndimage

from napari_kconvex.progress import Progress
from napari_kconvex.solver.cells.calibration import without_holes
from napari_kconvex.solver.cells.density import Density


def detect(density: Density, progress: Progress) -> np.ndarray:
    """Return a pixel in each cell."""
    mask = without_holes(density.values[..., 0].squeeze() > 0.5).reshape(density.values.shape[:3])
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(mask, 1 / density.scale), 1)
    peaks = np.argwhere(
        (depth > 0.3) & (depth == ndimage.maximum_filter(depth, (density.scale // 2 * 2 + 1).astype(int)))
    )
    return np.rint((peaks - density.shift) / density.scale / density.pixel).astype(np.int64)
