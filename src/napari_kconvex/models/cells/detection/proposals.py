"""Positions where a cell may be, each with a radius: far more than there are cells."""

from collections.abc import Callable, Sequence

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.distance import depth_in
from napari_kconvex.imageops.grids import Grid, resample
from napari_kconvex.imageops.morphology import dilated
from napari_kconvex.imageops.threads import in_parallel
from napari_kconvex.models.cells.calibration.threshold import without_holes
from napari_kconvex.models.cells.normalise import NormalisedImage, sampled

Balls = tuple[np.ndarray, np.ndarray]
"""Positions and radii."""
RADII = (0.35, 0.55, 0.85, 1.3)
"""The sizes at which blobs are looked for, in typical radii."""


def proposals(image: NormalisedImage) -> Balls:
    """Return the positions and radii of the widest balls inside the intensity's foreground, and of its blobs."""
    grid, values = _coarse(image)
    # The root lets a dim cell show beside a bright one.
    roots = np.sqrt(np.maximum(values, 0) + 0.1)

    def blobs(radius: float) -> Balls:
        width = radius / np.sqrt(max(grid.ndim, 2))
        response = resample(roots, grid, grid, 0.75 * width) - resample(roots, grid, grid, 1.25 * width)
        peaks = _peaks(response, 0.015 + 0.15 * image.noise / radius)
        return _positions(peaks, grid, image), np.full(len(peaks), radius)

    return _concatenated([_balls(image, grid, values, 0.3), *_each(blobs, RADII, grid)])


def widest_balls(image: NormalisedImage, least: float) -> Balls:
    """Return the locally widest balls, of radius `least` or more, in the foreground and in its core."""
    return _balls(image, *_coarse(image), least)


def _balls(image: NormalisedImage, grid: Grid, values: np.ndarray, least: float) -> Balls:
    spacing = np.array(grid.spacing)[np.array(grid.shape) > 1]

    def inside(height: float) -> Balls:
        mask = without_holes((values > height).squeeze(), 2 / grid.voxel_volume)
        if mask.all() or not mask.any():
            return np.empty((0, 3)), np.empty(0)
        depth = depth_in(mask, spacing.tolist())
        depth = resample(depth.reshape(grid.shape), grid, grid, 0.1)
        peaks = _peaks(depth, least)
        return _positions(peaks, grid, image), np.minimum(depth[tuple(peaks.T)], 2.5).astype(float)

    return _concatenated(_each(inside, (0.4, 0.8), grid))


def _each(search: Callable[[float], Balls], values: Sequence[float], grid: Grid) -> list[Balls]:
    """On the small grid of one edit, threads would only wait for each other."""
    return in_parallel(search, values) if grid.size > 20_000 else [search(value) for value in values]


def _concatenated(found: list[Balls]) -> Balls:
    positions, radii = map(np.concatenate, zip(*found, strict=True))
    return positions, radii


def _coarse(image: NormalisedImage) -> tuple[Grid, np.ndarray]:
    grid = image.coarse_grid()
    return grid, sampled(image.values[..., 0], grid)


def _positions(voxels: np.ndarray, grid: Grid, image: NormalisedImage) -> np.ndarray:
    return image.positions((voxels + 0.5) * grid.stride + boxes.corner(grid.box) - 0.5)


def _peaks(values: np.ndarray, least: float) -> np.ndarray:
    """Return the peaks, highest first: of two candidates that come to the same, the first is kept.

    Of equal ones, that nearer the middle is first, so that a flip of the image changes nothing.
    """
    peaks = np.argwhere((values > least) & (values == dilated(values)))
    outward = np.linalg.norm(2 * peaks + 1 - values.shape, axis=1)
    return peaks[np.argsort(1e-6 * outward - values[*peaks.T], kind="stable")]
