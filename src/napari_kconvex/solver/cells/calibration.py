"""Working out from an image, and from any clicks, whether its cells are bright or dark, how large and how strong."""

import math

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from napari_kconvex.solver import boxes
from napari_kconvex.solver.boxes import Box
from napari_kconvex.solver.cells.density import BACKGROUND_WINDOW, Calibration, grey_image, relief, working_grid
from napari_kconvex.solver.cells.nuclei import nuclear_spots
from napari_kconvex.solver.grids import Grid, resample

SAMPLE = 1_200_000
"""The most pixels that are examined at any one scale."""
_BALL = {1: 2, 2: np.pi, 3: 4 * np.pi / 3}
CLEAR = 25
"""The blur is raised until a typical cell stands this many deviations of noise above the background."""


def estimate(
    channels: np.ndarray, spacing: tuple[float, ...], clicks: np.ndarray, polarity: str, diameter: float | None
) -> Calibration:
    """Return the calibration of `channels`, shape (c, z, y, x). `clicks` is (n, 3), and may be empty."""
    weights = _channel_weights(channels)
    grey = grey_image(channels, tuple(weights))
    if polarity == "dark" or (polarity == "auto" and not _cells_are_bright(grey, spacing, clicks)):
        weights, grey = -weights, np.negative(grey, out=grey)
    radius = diameter / 2 if diameter else _typical_radius(grey, spacing, clicks)
    box = _busiest(grey, spacing, clicks, (40 if grey.shape[0] == 1 else 14) * radius)
    grey, clicks = grey[box], clicks[boxes.holds(box, clicks)] - boxes.corner(box)
    grid = working_grid(grey.shape, spacing, radius)
    blur = max(min(0.6 * _finest(grid), radius / 16), 0.3 * _finest(grid), 0.03 * radius)
    for last in (False, False, True):
        heights = relief(grey, grid, blur, BACKGROUND_WINDOW * radius)
        floor, noise, threshold = _levels(heights)
        cells = _thinned(heights[heights > threshold])
        level = max(float(np.median(cells)) - floor if len(cells) else 0, 3 * noise, 1e-6)
        wanted = min(blur * (CLEAR * _grain(heights, grid, 2 * blur) / level) ** (2 / max(grid.ndim, 2)), radius / 7)
        if last or wanted < 1.2 * blur:
            break
        blur = wanted
    heights = (heights - floor) / level
    coarse = grid.coarsened(radius / (12 if grid.ndim < 3 else 7))
    heights = resample(heights, grid, coarse)
    spots = _nuclei(heights, coarse, radius, weights.sum() < 0)
    nucleated = len(spots) > 0
    if not diameter:
        # A nucleus that nobody clicked still has its share of a clump.
        unclicked = KDTree(clicks * spacing).query(spots * spacing)[0] > 0.7 * radius
        marks = np.r_[clicks, spots[unclicked]]
        cut = (threshold - floor) / level
        radius = (
            _measure(heights, cut if nucleated else max(cut, 0.6), coarse, coarse.cells(marks))[
                0
            ]
            or radius
        )
    radius = max(radius, 1.5 * _finest(Grid.native(box, spacing)))
    return Calibration(tuple(weights.tolist()), 2 * radius, blur, floor, level, noise / level, nucleated)


def _nuclei(heights: np.ndarray, grid: Grid, radius: float, dark: bool) -> np.ndarray:
    """Return the pixels of the nuclei if most cells have one, and otherwise none.

    Bright spots in bright things are often chromatin, so they must stand out more to count.
    """
    scale = radius / np.array(grid.spacing)
    if radius < 16 * min(grid.pixel):
        return np.empty((0, 3), np.int64)
    spots = nuclear_spots(heights, scale, 0.45 if dark else 0.7)
    cells = np.count_nonzero(heights > 0.3) * grid.cell_volume / (_BALL[grid.ndim] * radius**grid.ndim)
    return ((spots + 0.5) * grid.stride).astype(np.int64)[: len(spots) * (len(spots) > (0.4 if dark else 0.6) * cells)]


def _finest(grid: Grid) -> float:
    return min((step for step, n in zip(grid.spacing, grid.shape, strict=True) if n > 1), default=min(grid.spacing))


def _thinned(values: np.ndarray, count: int = 60_000) -> np.ndarray:
    return values.ravel()[:: values.size // count | 1]


def _grain(heights: np.ndarray, grid: Grid, lag: float) -> float:
    """Return the deviation of noise, from second differences at a distance beyond the blur."""
    axis = int(np.argmin(np.where(np.array(grid.shape) > 1, grid.spacing, np.inf)[::-1]))
    lines, step = np.moveaxis(heights, 2 - axis, 0), math.ceil(lag / _finest(grid))
    if len(lines) <= 2 * step:
        return 0.0
    return 0.7 * float(np.median(np.abs(_thinned(lines[2 * step :] - 2 * lines[step:-step] + lines[: -2 * step]))))


def _channel_weights(channels: np.ndarray) -> np.ndarray:
    """Weigh each channel by its deviation, and scale the sum to a deviation near 1."""
    stride = max(1, int((channels[0].size / 250_000) ** (1 / max(1, sum(n > 1 for n in channels.shape[1:])))))
    sample = channels[:, ::stride, ::stride, ::stride].reshape(len(channels), -1).astype(float)
    top = max(float(np.abs(sample).max()), 1e-300)
    spread = (sample / top).std(axis=1)
    return (spread / (spread @ spread) if spread.any() else np.ones(len(spread))) / top


def _otsu(values: np.ndarray) -> float:
    """Return the value that best splits `values` in two. Importing scikit-image's would take longer than a job."""
    ordered = np.sort(_thinned(values)).astype(float)
    below = np.arange(1, len(ordered))
    if not len(below):
        return float(ordered[0])
    split = int(np.argmax(np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (below * below[::-1])))
    return float(ordered[split : split + 2].mean())


def _levels(heights: np.ndarray) -> tuple[float, float, float]:
    """Return the background's height and deviation, and a threshold low enough to keep faint cells."""
    sample = _thinned(heights)
    floor = float(np.quantile(sample, 0.2))
    for _ in range(2):
        # The root draws bright cells, and the nuclei of pale ones, toward the rest.
        threshold = floor + _otsu(np.sqrt(np.maximum(sample - floor, 0))) ** 2
        floor = float(np.median(sample[sample <= max(threshold, sample.min())]))
    noise = 1.48 * float(np.median(floor - sample[sample <= floor]))
    return floor, noise, max(threshold, floor + 3 * noise)


def _cells_are_bright(grey: np.ndarray, spacing: tuple[float, ...], clicks: np.ndarray) -> bool:
    """Cells are the side that the clicks stand out on; or else the side that most of the outlines curve round."""
    box = _busiest(grey, spacing, clicks, np.inf, 4 * SAMPLE)
    native = Grid.native(box, spacing)
    grid = native.coarsened((native.size * native.cell_volume / 60_000) ** (1 / native.ndim))
    span = max(np.multiply(grid.shape, grid.spacing))
    detail = resample(grey[box], native, grid, _finest(grid))
    coarse = grid.coarsened(span / 24)
    detail -= resample(resample(detail, grid, coarse, span / 4), coarse, grid)
    low, middle, high = np.quantile(detail, [0.15, 0.5, 0.85])
    if len(cells := grid.cells(clicks)):
        clicked = np.median(detail[tuple(cells.T)])
        if abs(clicked - middle) > high - low:
            return bool(clicked > middle)
    detail = ndimage.gaussian_filter(detail.squeeze(), 1).astype(float)
    if detail.ndim < 2:
        return bool(detail.mean() >= middle)
    steps = [step for step, n in zip(grid.spacing, grid.shape, strict=True) if n > 1]
    slope = np.array(np.gradient(detail, *steps))
    steepness = np.linalg.norm(slope, axis=0)
    bend = -sum(np.gradient(slope[a] / (steepness + 1e-30), step, axis=a) for a, step in enumerate(steps))
    if DEBUG:
        print("  bend", (steepness**2 * np.sign(bend)).sum() / (steepness**2).sum())
    return bool((steepness**2 * np.sign(bend)).sum() >= 0)


def _busiest(
    grey: np.ndarray, spacing: tuple[float, ...], clicks: np.ndarray, side: float, pixels: float = np.inf
) -> Box:
    """Return a box of at most that physical side and that many pixels, round the clicks or the most contrast."""
    extent = np.minimum(grey.shape, np.maximum(side / np.array(spacing), 8))
    while extent.prod() > pixels:
        extent[np.argmax(extent * spacing * (extent > 8))] *= 0.9
    extent = extent.astype(int)
    if (extent == grey.shape).all():
        return boxes.whole(grey.shape)
    if len(clicks):
        some = clicks[:: len(clicks) // 200 + 1]
        crowd = KDTree(clicks / extent).query_ball_point(some / extent, 0.5, p=np.inf, return_length=True)
        centre = some[np.argmax(crowd)]
    else:
        stride = np.maximum(extent // 48, 1)
        sample = grey[tuple(slice(None, None, step) for step in stride)]
        contrast = np.abs(sample - ndimage.uniform_filter(sample, 9))
        busy = ndimage.uniform_filter(contrast, extent // stride, mode="constant")
        centre = np.unravel_index(np.argmax(busy), busy.shape) * stride
    start = np.clip(centre - extent // 2, 0, grey.shape - extent)
    return boxes.between(start, start + extent)


def _typical_radius(grey: np.ndarray, spacing: tuple[float, ...], clicks: np.ndarray) -> float:
    """Return the radius at the coarsest scale that shows well-resolved things with sharp outlines.

    Coming from coarse to fine finds a cell before its nucleus. The test of sharpness passes over patches of light.
    """
    whole = Grid.native(boxes.whole(grey.shape), spacing)
    pixel = _finest(whole)
    span, least = (256, 5) if whole.ndim < 3 else (64, 4)
    step = max(pixel, (min(whole.size, 16 * SAMPLE) * whole.cell_volume) ** (1 / whole.ndim) / span)
    window, radius = 0.75 * span * step, 4 * pixel
    while window > 12 * pixel:
        box = _busiest(grey, spacing, clicks, 1.5 * span * step)
        grid = Grid.native(boxes.whole(boxes.extent(box)), spacing).coarsened(step)
        heights = relief(grey[box], grid, step, window)
        floor, _, threshold = _levels(heights)
        found, sharp = _measure(heights - floor, threshold - floor, grid, grid.cells(clicks - boxes.corner(box)))
        if DEBUG:
            print(f"   step {step:.2f} win {window:.0f} r {found:.1f} sharp {sharp:.2f}")
        radius = found or radius
        if sharp > SHARP and (found >= least * step or step == pixel) and 2.5 * found < window < 40 * found:
            break
        step, window = max(pixel, step / 2), window / 2
    return max(radius, 1.5 * pixel)


DEBUG = False
SHARP = 1.0


def _measure(heights: np.ndarray, threshold: float, grid: Grid, clicks: np.ndarray) -> tuple[float, float]:
    """Return the typical radius of what stands out in `heights`, and its outline's slope in heights per radius."""
    used = [axis for axis in range(3) if grid.shape[axis] > 1]
    mask = heights > threshold
    if not used or mask.all() or not mask.any():
        return 0, 0
    spacing = np.array(grid.spacing)[used]
    heights, mask, clicks = heights.squeeze(), mask.squeeze(), clicks[:, used]
    mask = without_holes(mask, 0.01 * mask.size)
    depth = ndimage.distance_transform_edt(mask, spacing) if not mask.all() else mask * spacing.max()
    peaks = np.argwhere(mask & (depth == ndimage.maximum_filter(depth, 5)))
    depths = depth[tuple(peaks.T)]
    clicks = clicks[mask[tuple(clicks.T)]]
    if len(clicks):
        # A click's cell is no larger than its share of the mask, nor much larger than the widest ball round it.
        nearest = KDTree(clicks * spacing).query(np.argwhere(mask)[::3] * spacing)[1]
        shares = (3 * np.bincount(nearest, minlength=len(clicks)) * spacing.prod() / _BALL[len(used)]) ** (
            1 / len(used)
        )
        gaps, near = KDTree(peaks * spacing).query(clicks * spacing, [1, 2, 3, 4][: len(peaks)])
        widest = np.maximum((depths[near] * (gaps < depths[near])).max(axis=1), depth[tuple(clicks.T)])
        radius = float(np.median(np.minimum(1.1 * shares, 1.25 * widest)))
    else:
        depths = np.sort(depths)
        radius = 1.15 * float(depths[np.searchsorted(np.cumsum(depths**2), (depths**2).sum() / 2)])
    rim = mask & (depth <= spacing.max())
    slopes = np.linalg.norm(np.reshape(np.gradient(heights, *spacing), (len(used), *mask.shape)), axis=0)
    slope = np.median(slopes[rim])
    if DEBUG:
        print("   rel", slope / np.quantile(slopes, 0.999))
    return radius, float(
        slope * radius / np.median(heights[heights > threshold]) * (slope > 0.1 * np.quantile(slopes, 0.999))
    )


def without_holes(mask: np.ndarray, largest: float) -> np.ndarray:
    """Return `mask` with the pale centres of its cells filled: the holes of under `largest` pixels."""
    gaps, count = ndimage.label(~mask)
    sizes = np.bincount(gaps.ravel(), minlength=count + 1)
    small = sizes < largest
    for axis in range(mask.ndim):
        small[gaps.take([0, -1], axis)] = False
    return mask | small[gaps]
