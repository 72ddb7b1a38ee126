"""Telling a loop that was drawn round an object from a stroke that was drawn in one."""

import numpy as np
from scipy import ndimage as ndi

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.grids import Grid, resample
from napari_kconvex.imageops.sampler import Sampler
from napari_kconvex.models.objects.marks import Loop

GAP = 0.25
"""The widest gap that a loop may have, as a share of its narrower side."""
LEAST_SIDE = 7
"""A loop is at least this many pixels across."""
HOLLOW = 0.3
"""A loop encloses at least this share of its box, beside its own pixels."""
ALIKE = 2.5
"""Values within this many of the stroke's standard deviations are like it."""
_MOST_VOXELS = 128


def as_loop(stroke: np.ndarray, sampler: Sampler) -> Loop | None:
    """Return the loop that a stroke makes, if it closes, or nearly, in one slice.

    It stays a stroke if it runs along a ring, unlike what lies on either side, or in tissue that is the same on both.
    """
    box = boxes.around_points(stroke)
    extent = np.array(boxes.extent(box))
    axis = int(extent.argmin())
    if extent[axis] > 1 or (narrow := np.delete(extent, axis).min()) < LEAST_SIDE:
        return None
    margin = int(narrow // 3 + 2) * (np.arange(3) != axis)
    frame = boxes.between(boxes.corner(box) - margin, boxes.corner(box) + extent + margin)
    drawn = boxes.marked(stroke, frame).squeeze(axis)
    away, reach = ndi.distance_transform_edt(~drawn), max(GAP * narrow / 2, 1)
    thickened = ndi.binary_fill_holes(away <= reach)
    filled = (ndi.distance_transform_edt(thickened) > reach) | drawn
    if not (thickened & (away > reach)).any() or np.count_nonzero(filled > drawn) < HOLLOW * extent.prod():
        return None
    loop = Loop(axis, *boxes.cropped(frame, np.expand_dims(filled, axis)), sampler.pixel)
    return (
        loop if _surrounds_something(loop, stroke, sampler, boxes.shared(frame, boxes.whole(sampler.shape))) else None
    )


def _surrounds_something(loop: Loop, stroke: np.ndarray, sampler: Sampler, box: boxes.Box) -> bool:
    grid = Grid(box, tuple(min(n, _MOST_VOXELS) for n in boxes.extent(box)), sampler.pixel)
    values, depth = resample(sampler.relative_means(grid), grid, grid, 0.6 * grid.finest), loop.depth_on(grid)
    on = values[:, *grid.voxels(stroke).T]
    inner, outer = values[:, depth > 0.3 * depth.max()], values[:, depth < -0.3 * depth.max()]
    outer = outer if outer.size else on
    level = np.median(on, axis=1, keepdims=True)
    spread = np.maximum(1.4826 * np.median(np.abs(on - level), axis=1), 0.02 * np.ptp(values, axis=(1, 2, 3)) + 1e-9)
    within, beyond = ((own - level) / spread[:, None] for own in (inner, outer))
    ring = all(np.mean(np.abs(side).max(axis=0) < ALIKE) < 0.3 for side in (within, beyond))
    even = np.abs(within.mean(axis=1)).max() < 0.6 and all(np.abs(side).mean() < 1.3 for side in (within, beyond))
    return not (ring or even)
