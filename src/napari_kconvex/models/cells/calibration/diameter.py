"""How large the cells of an image typically are."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.distance import depth_in
from napari_kconvex.imageops.grids import Grid
from napari_kconvex.imageops.morphology import dilated
from napari_kconvex.imageops.points import ball_radius
from napari_kconvex.imageops.quantiles import quantile, weighted_median
from napari_kconvex.models.cells.calibration.subsample import busiest, clicked_voxels, lattice, untied
from napari_kconvex.models.cells.calibration.threshold import estimate_noise, levels, stands_out, without_holes
from napari_kconvex.models.cells.normalise import top_hat

SPAN = {1: 256, 2: 256, 3: 64}
"""About how many steps across the view is at each scale."""
PROMINENT = 0.1
"""An outline with less than this share of the image's steepest slopes is that of a patch of light."""


class Size(NamedTuple):
    """The typical radius of what stands out, or 0, and how sharp its outline is.

    Attributes
    ----------
    sharpness, prominence
        The outline's slope, in heights per radius, and as a share of the image's steepest slopes.
    """

    radius: float = 0
    sharpness: float = 0
    prominence: float = 0


def rough_radius(grey: np.ndarray, spacing: tuple[float, ...], clicks: np.ndarray) -> float:
    """Return the radius at the coarsest scale that shows well-resolved things with sharp outlines.

    Coming from coarse to fine finds a cell before its nucleus. The test of sharpness passes over patches of light.
    """
    whole = Grid.native(boxes.whole(grey.shape), spacing)
    pixel, span = whole.finest, SPAN[whole.ndim]
    coarsest = max(pixel, (whole.size * whole.voxel_volume) ** (1 / whole.ndim) / span)
    # Seen from too far, crowds of small cells look like large ones, so a wider view is taken only if cells fill this.
    step = min(coarsest, (4.5 if whole.ndim < 3 else 3) * pixel)
    while (radius := _radius_below(grey, whole, clicks, step)) > span * step / 8 and step < coarsest:
        step = min(coarsest, 3 * step)
    return max(radius, 1.5 * pixel)


def _radius_below(grey: np.ndarray, whole: Grid, clicks: np.ndarray, step: float) -> float:
    """Search from a grid of `step` down."""
    spacing, pixel, span = whole.pixel, whole.finest, SPAN[whole.ndim]
    window, radius, least = 0.75 * span * step, 8 * pixel, 5 if whole.ndim < 3 else 4
    while window > 12 * pixel:
        box = busiest(grey, spacing, clicks, 1.5 * span * step)
        grid = Grid.native(boxes.whole(boxes.extent(box)), spacing).coarsened(step)
        heights = top_hat(grey[box], grid, step, window, corners=False)
        floor, noise, threshold = levels(heights, estimate_noise(heights, grid, step))
        size = Size()
        if stands_out(heights - floor, noise, threshold - floor):
            marks = clicked_voxels(grid, clicks - boxes.corner(box))
            size = measured(heights - floor, threshold - floor, grid, marks)
        radius = size.radius if size.sharpness > 1 else radius
        sharp = size.sharpness > 1 and size.prominence > (PROMINENT if 2.5 * size.radius < window else 0.25)
        if sharp and (size.radius >= least * step or step == pixel) and window < 40 * size.radius:
            break
        step, window = max(pixel, step / 2), window / 2
    return radius


def measured(heights: np.ndarray, threshold: float, grid: Grid, clicks: np.ndarray) -> Size:
    """Return the size of the things that exceed `threshold`: of those at the voxels `clicks`, if there are any."""
    used = np.array(grid.shape) > 1
    heights, spacing, clicks = heights.squeeze(), np.array(grid.spacing)[used], clicks[:, used]
    high = heights > threshold
    mask = without_holes(high, 0.01 * high.size)
    if mask.all() or not mask.any():
        return Size()
    clicks = clicks[mask[tuple(clicks.T)]]
    (depth, peaks), (slopes, steepest) = _depths(mask, spacing), _slopes(heights, spacing)
    depths = depth[tuple(peaks.T)].astype(float)
    stretch = _flatness(mask, peaks, depths, spacing) if mask.ndim == 3 else 1.0
    if len(clicks):
        # A click's cell is no larger than its share of the mask, nor much larger than the widest ball round it.
        gaps, near = KDTree(peaks * spacing).query(untied(clicks, mask.shape) * spacing, [1, 2, 3, 4][: len(peaks)])
        widest = np.maximum((depths[near] * (gaps < depths[near])).max(axis=1), depth[tuple(clicks.T)])
        radius = np.median(
            np.minimum(1.1 * ball_radius(_volumes(mask, clicks, spacing), grid.ndim), 1.25 * stretch * widest)
        )
    else:
        radius = 1.15 * stretch * _median_of_balls(depths, depths)
    # Only the outline of things of that size counts, or sharp specks would vouch for a patch of light.
    outline, ball = mask & (depth < 1.001 * spacing.max()), radius / stretch
    wide = outline & dilated(depth > 0.4 * ball, np.ceil(ball / 2 / spacing).astype(int))
    slope = quantile(slopes[wide if wide.any() else outline])
    return Size(float(radius), float(slope * radius / quantile(heights[high])), float(slope / steepest))


def _depths(mask: np.ndarray, spacing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distance to the outside of `mask`, and the centres of the locally widest balls."""
    depth = depth_in(mask, spacing.tolist())
    return depth, np.argwhere(mask & (depth == dilated(depth, 2)))


def _volumes(mask: np.ndarray, clicks: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Return the volume of `mask` that is nearest to each click."""
    axes = lattice(mask.shape, 2)
    some = mask[np.ix_(*axes)]
    voxels = np.stack([axis[i] for axis, i in zip(axes, np.nonzero(some), strict=True)], axis=1)
    nearest = KDTree(untied(clicks, mask.shape) * spacing).query(voxels * spacing)[1]
    return np.maximum(np.bincount(nearest, minlength=len(clicks)), 1) * mask.size / some.size * spacing.prod()


def _slopes(heights: np.ndarray, spacing: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the slope everywhere, and nearly the steepest."""
    unit = spacing.min()
    slopes = np.sqrt(
        sum(np.square(np.gradient(heights, axis=a) / np.float32(step / unit)) for a, step in enumerate(spacing))
    )
    return slopes / unit, max(float(quantile(slopes, 0.999)) / unit, 1e-300)


def _median_of_balls(values: np.ndarray, depths: np.ndarray) -> float:
    """Return the median over balls of radii `depths`. Weighing by area keeps specks from counting."""
    return weighted_median(values, depths**2)


def _flatness(mask: np.ndarray, peaks: np.ndarray, depths: np.ndarray, spacing: np.ndarray) -> float:
    """Return how much larger than their widest balls the things in a volume are for being flat, as on a coverslip."""
    chords = []
    for axis, step in enumerate(spacing):
        lines = np.moveaxis(mask, axis, -1)[*np.delete(peaks, axis, axis=1).T]
        runs = np.cumsum(~lines, axis=1)
        chords.append(step * (lines & (runs == np.take_along_axis(runs, peaks[:, [axis]], 1))).sum(axis=1))
    # The longest chord may run along a row of cells, so the middle one stands for both of the long axes.
    # In a ball among others it is a little longer than the ball is wide, too.
    return float(np.clip(_median_of_balls(np.median(chords, axis=0) / 2 / depths, depths) - 0.4, 1, 4) ** (2 / 3))
