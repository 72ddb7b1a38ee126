"""Calibrating the ray model: the polarity, diameter and contrast of cells that are brighter or darker than all else."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.grids import Grid, resample
from napari_kconvex.imageops.points import UNIT_BALL
from napari_kconvex.imageops.quantiles import quantile
from napari_kconvex.models.cells.calibration.diameter import PROMINENT, Size, measured, rough_radius
from napari_kconvex.models.cells.calibration.subsample import busiest, clicked_voxels, thinned
from napari_kconvex.models.cells.calibration.threshold import estimate_noise, levels, stands_out
from napari_kconvex.models.cells.normalise import (
    BACKGROUND_WINDOW,
    RayCalibration,
    grey_image,
    sampled,
    top_hat,
    working_grid,
)
from napari_kconvex.models.cells.nuclei import CLEAR_SPOT, FAINT_SPOT, nuclear_spots
from napari_kconvex.settings import Settings

QUIET = 25
"""The blur is raised until a typical cell stands this many deviations of noise above the background."""


def estimate(
    channels: np.ndarray, spacing: tuple[float, ...], clicks: np.ndarray, settings: Settings
) -> RayCalibration:
    """Return the calibration of `channels`, shape (c, z, y, x). `clicks` is (n, 3), and may be empty."""
    weights = _channel_weights(channels)
    grey = grey_image(channels, tuple(weights))
    dark = settings.polarity == "dark" or (settings.polarity == "auto" and not _cells_are_bright(grey, spacing, clicks))
    if dark:
        weights, grey = -weights, np.negative(grey, out=grey)
    radius = settings.diameter / 2 if settings.diameter else rough_radius(grey, spacing, clicks)
    box = busiest(grey, spacing, clicks, (40 if min(grey.shape) == 1 else 14) * radius)
    grey, clicks = grey[box], clicks[boxes.holds(box, clicks)] - boxes.corner(box)
    calibration, size = _fitted(grey, spacing, clicks, radius, tuple(weights.tolist()), settings, 0.5)
    if size.radius > 1.5 * radius and size.prominence < PROMINENT:
        # Dark halos and dirt pull the envelope down, and the background between them has passed for faint cells.
        calibration, size = _fitted(grey, spacing, clicks, radius, calibration.weights, settings, 1)
    if settings.diameter or not size.radius:
        return calibration
    return replace(calibration, diameter=2 * max(size.radius, 1.5 * Grid.native(box, spacing).finest))


def _fitted(
    grey: np.ndarray,
    spacing: tuple[float, ...],
    clicks: np.ndarray,
    radius: float,
    weights: tuple[float, ...],
    settings: Settings,
    power: float,
) -> tuple[RayCalibration, Size]:
    """Return the calibration for cells of `radius`, and the size of what then stands out. `power` is for `levels`."""
    grid = working_grid(grey.shape, spacing, radius)
    blur = max(grid.finest * min(max(radius / grid.finest / 16, 0.3), 0.6), 0.03 * radius)
    for last in (False, False, True):
        heights = top_hat(grey, grid, blur, BACKGROUND_WINDOW * radius, corners=False)
        sigma = estimate_noise(heights, grid, blur)
        floor, noise, threshold = levels(heights, sigma, power)
        above = heights[heights > threshold]
        level = max(float(quantile(above)) - floor if len(above) else 0, 3 * noise, 1e-6)
        wanted = min(blur * (QUIET * sigma / level) ** (2 / max(grid.ndim, 2)), radius / 7)
        if last or wanted < 1.2 * blur:
            break
        blur = wanted
    step = max(grid.finest, radius / (12 if grid.ndim < 3 else 7))
    coarse = Grid.native(boxes.whole(grey.shape), spacing).coarsened(step)
    heights, threshold = resample((heights - floor) / level, grid, coarse), (threshold - floor) / level
    nucleated = settings.appearance == "nucleated" or (
        settings.appearance == "auto" and _show_nuclei(heights, coarse, radius, sum(weights) < 0)
    )
    calibration = RayCalibration(weights, 2 * radius, blur, floor, level, max(noise, sigma) / level, nucleated)
    if not stands_out(heights, noise / level, threshold):
        return calibration, Size()
    marks = clicked_voxels(coarse, clicks)
    if nucleated:
        # A nucleus that nobody clicked still has its share of a clump.
        scale = radius / np.array(coarse.spacing)
        spots = nuclear_spots(heights, scale, FAINT_SPOT)
        marks = np.r_[marks, spots[KDTree(marks / scale).query(spots / scale)[0] > 0.7]]
    return calibration, measured(heights, threshold if nucleated else max(threshold, 0.6), coarse, marks)


def _show_nuclei(image: np.ndarray, grid: Grid, radius: float, dark: bool) -> bool:
    """Whether many of the cells show a nucleus. Spots in bright things are often chromatin, so they count for less."""
    if radius < (16 if dark else 28) * min(grid.pixel):
        return False
    spots = nuclear_spots(image, radius / np.array(grid.spacing), FAINT_SPOT if dark else CLEAR_SPOT)
    cells = np.count_nonzero(image > 0.3) * grid.voxel_volume / (UNIT_BALL[grid.ndim] * radius**grid.ndim)
    return bool(len(spots) > (0.4 if dark else 0.6) * cells)


def _channel_weights(channels: np.ndarray) -> np.ndarray:
    """Return a weight for each channel, in proportion to its deviation, so that their sum's deviation is near 1."""
    sample = np.array([thinned(channel, 20_000) for channel in channels], float)
    top = max(float(np.abs(sample).max()) or 1.0, 1e-300)
    spread = (sample / top).std(axis=1)
    return (spread / (spread @ spread) if spread.any() else np.ones(len(spread))) / top


def _cells_are_bright(grey: np.ndarray, spacing: tuple[float, ...], clicks: np.ndarray) -> bool:
    """Return whether the clicks stand out as bright or, failing that, most outlines curve round bright things."""
    box = busiest(grey, spacing, clicks, np.inf, 2e6)
    grey, clicks = grey[box], clicks - boxes.corner(box)
    native = Grid.native(boxes.whole(grey.shape), spacing)
    grid = native.coarsened((native.size * native.voxel_volume / 60_000) ** (1 / native.ndim))
    span = max(np.multiply(grid.shape, grid.spacing))
    detail = sampled(grey, grid, grid.finest)
    coarse = grid.coarsened(span / 24)
    detail -= resample(resample(resample(detail, grid, coarse), coarse, coarse, span / 4), coarse, grid)
    low, middle, high = quantile(detail, [0.15, 0.5, 0.85])
    if len(voxels := clicked_voxels(grid, clicks)):
        clicked = np.median(detail[tuple(voxels.T)])
        if abs(clicked - middle) > high - low:
            return bool(clicked > middle)
    detail = ndimage.gaussian_filter(detail.squeeze(), 1).astype(float)
    if detail.ndim < 2:
        return bool(detail.mean() >= middle)
    steps = [step for step, n in zip(grid.spacing, grid.shape, strict=True) if n > 1]
    slope = np.array(np.gradient(detail, *steps))
    steepness = np.linalg.norm(slope, axis=0)
    bend = -sum(np.gradient(slope[a] / (steepness + 1e-30), step, axis=a) for a, step in enumerate(steps))
    return bool((steepness**2 * np.sign(bend)).sum() >= 0)
