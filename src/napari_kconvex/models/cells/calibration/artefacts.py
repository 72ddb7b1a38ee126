"""What is in an image but not of the specimen: padding, frames, burnt-in marks, hot pixels, a dark surround."""

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.distance import nearest_point
from napari_kconvex.imageops.grids import Grid, regridded, resample
from napari_kconvex.imageops.morphology import connected_components, dilated, eroded
from napari_kconvex.imageops.neighbours import neighbour_steps
from napari_kconvex.imageops.quantiles import quantile
from napari_kconvex.models.cells.calibration.subsample import thinned

STROKE = 3
"""The half width, in pixels, of the boldest lettering. A mark is filled in from its surroundings this far."""
_PLANE = (0, 1, 1)


def cleaned(channels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Return `channels`, (c, z, y, x), with artefacts filled in, and a mask of any padding or frame.

    A camera's picture is noisy and blurred. What a program adds has one exact value, and an abrupt edge.
    """
    if min(channels.shape[2:]) < 16:
        return channels, None
    marks, padding = np.zeros((2, *channels.shape[1:]), bool)
    for channel in channels:
        sample = thinned(channel, 20_000)
        corners = channel[:: max(len(channel) - 1, 1), :: channel.shape[1] - 1, :: channel.shape[2] - 1]
        values, counts = np.unique(corners, return_counts=True)
        values = np.unique([channel.min(), channel.max(), *values[counts > 1]])
        rest = sample[~np.isin(sample, values)]
        # Where neighbouring samples are mostly equal, the image is a drawing, in which every edge is abrupt.
        if len(rest) < 0.03 * len(sample) or np.mean(rest[1:] != rest[:-1]) < 0.3:
            continue
        for value in values:
            _mark_constant(channel, value, rest.astype(float), marks, padding)
        marks[*_outliers(channel, rest).T] = True
    if not (marks.any() or padding.any()):
        return channels, None
    # Lettering has smoothed edges.
    return filled(channels, dilated(marks, _PLANE), padding), padding if padding.any() else None


def _mark_constant(channel: np.ndarray, value: float, rest: np.ndarray, marks: np.ndarray, padding: np.ndarray) -> None:
    """Mark the regions of exactly `value` that end abruptly and have the shape of padding, a bar or lettering."""
    equal, (low, middle, high) = channel == value, quantile(rest, [0.05, 0.5, 0.95])
    steps, gap = np.abs(np.diff(rest)), abs(np.clip(value, low, high) - value)
    if np.count_nonzero(equal) < 3 or gap < 4 * quantile(steps[steps > 0], 0.25):
        return
    box = boxes.grown(boxes.around_mask(equal), 2 * STROKE, equal.shape)
    labels, count = connected_components(equal := equal[box])
    ring = dilated(equal, _PLANE if not equal.all(axis=(1, 2)).any() else 1) > equal
    owners, points = np.zeros(np.count_nonzero(ring), labels.dtype), np.argwhere(ring)
    for step in neighbour_steps(equal.shape):
        owners = np.maximum(owners, labels[*np.clip(points + step, 0, np.array(equal.shape) - 1).T])
    # Beside a saturated cell or a clipped background, the pixels come close to the value.
    far = np.abs(channel[box][ring] - float(value)) > 0.6 * min(abs(middle - value), 4 * gap)
    abrupt = np.bincount(owners, np.where(far, 1, -3), count + 1) > 0
    abrupt[0] = False
    places = ndimage.find_objects(labels) if abrupt.any() else []
    for label in np.flatnonzero(abrupt):
        place = boxes.grown(places[label - 1], _PLANE, equal.shape)
        region, there = labels[place] == label, boxes.shifted(place, box)
        sides = sum((s.start == 0) + (s.stop == n) for s, n in zip(there[1:], channel.shape[1:], strict=True))
        if sides >= 2 and _is_field(~boxes.reframed(region, there, boxes.whole(channel.shape))):
            padding[there] |= region
        elif (labels[places[label - 1]] == label).mean() > 0.95 or not eroded(region, (0, STROKE, STROKE)).any():
            marks[there] |= region


def _is_field(mask: np.ndarray) -> bool:
    """Whether a mask is what padding leaves, and not cells on an erased background: one piece, straight or convex."""
    plane = mask.max(axis=0)
    if not plane.any() or np.bincount(connected_components(plane)[0][plane]).max() < 0.9 * plane.sum():
        return False
    squares = plane[1:, 1:].astype(np.int8) + plane[1:, :-1] + plane[:-1, 1:] + plane[:-1, :-1]
    straight = np.count_nonzero(squares % 2) <= 0.1 * np.count_nonzero(squares == 2)
    return bool(straight or (_is_convex(plane) and _reaches_sides(plane, 0.8)))


def _is_convex(plane: np.ndarray) -> bool:
    points = np.argwhere(plane > eroded(np.pad(plane, 1))[1:-1, 1:-1])
    return len(points) > 8 and plane.sum() > 0.95 * ConvexHull(points, qhull_options="QJ").volume


def _reaches_sides(plane: np.ndarray, share: float) -> bool:
    return max(np.divide(boxes.extent(boxes.around_mask(plane)), plane.shape)) >= share


def _outliers(channel: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Return the pixels that stand above or below nearly all their neighbours by much of the image's whole range."""
    low, high = quantile(sample, [0.005, 0.995])
    least = 0.7 * (high - low)
    # An outlier differs from all its neighbours but one, so from one of the two in its row.
    jumps = np.pad(
        np.abs(np.diff(channel.astype(np.result_type(channel, np.float32)))) > least, ((0, 0), (0, 0), (1, 1))
    )
    suspects = (jumps[..., 1:] | jumps[..., :-1]) & ((channel > high) | (channel < low))
    points = np.stack(np.unravel_index(np.flatnonzero(suspects), channel.shape), axis=1)
    around = np.abs(points[:, None] + neighbour_steps((1, *channel.shape[1:])))
    around = np.minimum(around, 2 * (np.array(channel.shape) - 1) - around)
    others, own = np.sort(channel[*around.T].astype(float), axis=0), channel[*points.T].astype(float)
    return points[np.maximum(own - others[-2], others[1] - own) > np.maximum(least, others[-2] - others[1])]


def surround(band: np.ndarray, pixel: tuple[float, ...]) -> np.ndarray | None:
    """Return a mask of the dark, even surround of a round field of view in `band`, (z, y, x), if it has one."""
    native = Grid.native(boxes.whole(band.shape), pixel)
    if min(band.shape[1:]) < 64:
        return None
    grid = Grid(native.box, (1, *(min(n, 256) for n in band.shape[1:])), pixel)
    small = resample(band, native, grid)[0]
    corners = np.sort(small[:: len(small) - 1, :: small.shape[1] - 1], axis=None)
    middle = small[tuple(slice(n // 4, n - n // 4) for n in small.shape)]
    dark, light = corners[1], quantile(middle, 0.2)
    lit = small > (dark + light) / 2
    if not lit.any() or lit.all() or np.ptp(quantile(small[~lit], [0.25, 0.75])) > light - dark:
        return None
    pieces = connected_components(lit)[0]
    field = ndimage.binary_fill_holes(pieces == np.bincount(pieces[pieces > 0]).argmax())
    outside = small[~dilated(field, 2)]
    even = len(outside) > 0.01 * small.size and np.ptp(quantile(outside, [0.05, 0.95])) < 0.25 * (light - dark)
    if not (even and field.mean() > 0.25 and _reaches_sides(field, 0.75) and _is_convex(field)):
        return None
    return regridded(~eroded(field, 2)[None], grid, native, native.box)


def filled(channels: np.ndarray, marks: np.ndarray, padding: np.ndarray) -> np.ndarray:
    """Return a copy in which thin marks take the nearest true pixel, and all else the background with its noise."""
    result, unknown = channels.astype(np.result_type(channels, np.float32)), marks | padding
    ring = dilated(unknown, 2) > unknown
    if not ring.any():
        return channels
    rng, points = np.random.default_rng(0), np.argwhere(dilated(marks, _PLANE) > unknown)
    for channel in result:
        true = thinned(channel)[~thinned(unknown)]
        true = true if len(true) > 1 else channel[ring]
        pairs = ring[..., 1:] & ring[..., :-1]
        noise = np.median(np.abs(channel[..., 1:][pairs] - channel[..., :-1][pairs])) if pairs.any() else 0
        level = np.median(channel[ring] if padding.any() else true)
        channel[unknown] = level + noise * rng.standard_normal(np.count_nonzero(unknown))
    if len(points):
        box = boxes.around_points(points)
        distance, rows = nearest_point(points, box, (2.0 * STROKE, 1.0, 1.0))
        near = marks[box] & (distance <= STROKE + 1)
        result[:, *box][:, near] = result[:, *points[rows[near]].T]
    return result
