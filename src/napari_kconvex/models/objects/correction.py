"""The model of the error round a correction. It only adds or only removes, and only what is joined to the mark."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Patch
from napari_kconvex.imageops.distance import nearest_point
from napari_kconvex.imageops.grids import Grid
from napari_kconvex.imageops.morphology import dilated
from napari_kconvex.imageops.points import without
from napari_kconvex.imageops.sampler import Sampler
from napari_kconvex.models.objects import weights, windows
from napari_kconvex.models.objects.cues import SURE, Belief, share_on
from napari_kconvex.models.objects.distinct import with_distinct_region
from napari_kconvex.models.objects.energy import ObjectModel
from napari_kconvex.models.objects.fit import fit_object_model
from napari_kconvex.models.objects.marks import Marks
from napari_kconvex.models.objects.network import predict
from napari_kconvex.models.objects.roi import extent_of, model_grid, radius_of
from napari_kconvex.models.objects.windows import Window

STRAY = 3.5
"""A pixel is unlike its dab if it differs from the median by this many times as much as is usual there."""
MOST_MOVES = 3
"""The window is moved at most this often to hold an error that reaches its side, which bounds what a mark can do."""


def correction_model(
    sampler: Sampler, outline: Patch, marks: Marks, spots: np.ndarray, include: bool, pause: Callable[[], None]
) -> ObjectModel:
    """Return a model whose object is the error at `spots`: pixels that are on the wrong side of `outline`.

    `marks` has all that the user has said, this correction included. What is right already counts as covered.
    """
    strays, spots = _split_strays(spots, sampler)
    marks = replace(marks, inside=without(marks.inside, strays), outside=without(marks.outside, strays))
    w, sign, at = weights.CORRECTION, 1 if include else -1, Marks(spots)
    radius = radius_of(np.count_nonzero(outline[1]) * sampler.grid(boxes.whole(sampler.shape)).voxel_volume, sampler)
    whole = windows.round_box(boxes.enclosing([outline[0], boxes.around_points(spots)]), sampler)
    grid = whole.grid(sampler)
    close = windows.over(boxes.around_points(spots), sampler.pixel)
    depth = min(depth_of(spots, (share_on(outline, grid, sampler.shape) > 0.5) == include, grid), radius)
    side = w.window * depth + 2 * close.sides.max()
    share = max(side / whole.sides[np.array(sampler.shape) > 1].max(initial=side), w.least_window)
    grid = Window(close.centre, share * whole.sides).grid(sampler) if share < 0.8 else grid

    def reluctance(distance: np.ndarray) -> np.ndarray:
        reach = min(w.reach * depth + close.sides.max(), radius)
        return w.reluctance * np.minimum(distance / np.float32(reach), w.farthest)

    belief = None
    for move in range(MOST_MOVES + 1):
        pause()
        present = share_on(outline, grid, sampler.shape)
        wrong, distance = (present > 0.5) != include, distance_to(spots, grid)
        earlier = doubted(2 * present - 1, wrong, distance, depth)
        if belief is not None:
            earlier = sign * np.maximum(sign * earlier, np.tanh(belief.on(grid, -SURE) / 2))
        odds = np.clip(predict(sampler, grid, marks, earlier, move).odds, -SURE, SURE)
        odds[marks.forbidden(grid)] = -SURE
        gain = np.where(wrong, sign * odds - reluctance(distance), -SURE)
        gain[*grid.voxels(spots).T] = SURE
        error = windows.attached(Belief(grid, gain), at)
        if include:
            more = with_distinct_region(Belief(grid, np.where(error, gain, -SURE)), sampler, marks, wrong).odds
            distinct = (more > 0) > error
            odds[distinct], gain[distinct], error = SURE, SURE, error | distinct
        belief = Belief(grid, np.where(dilated(error), gain, -SURE).astype(np.float32))
        if move == MOST_MOVES or not (open_at := windows.open_sides(error, grid, sampler.shape)).any():
            break
        grid = windows.round_box(extent_of(error, grid, outline[0]), sampler, open_at).grid(sampler)

    region = model_grid(sampler, extent_of(error, grid, at.box), radius), radius
    # What was missed is often unlike the rest of the object, so it has an appearance of its own.
    own = [[grid.middles(np.argwhere(error))] * include]
    model = fit_object_model(sampler, marks, Belief(grid, odds), weights.PRESETS["tuned"], own, region=region)
    near = Belief(grid, dilated(error).astype(np.float32)).on(model.grid) > 0.3
    gain = np.where(near, sign * model.unary - reluctance(distance_to(spots, model.grid)), np.float32(-SURE))
    frame = boxes.grown(model.grid.box, np.ceil(10 * model.grid.stride).astype(int), sampler.shape)
    right = frame, boxes.painted([outline], frame) == include
    outline_weights = tuple(w.smoothness * own for own in model.weights.outline)
    return replace(
        model,
        marks=marks if include else Marks(outside=marks.inside),
        terms={"network": gain},
        weights=model.weights._replace(log_odds=0.0, outline=outline_weights),
        covered=right,
    )


def _split_strays(spots: np.ndarray, sampler: Sampler) -> tuple[np.ndarray, np.ndarray]:
    """Return the pixels of a dab that are unlike most of it, as where its rim crosses an edge, and the others."""
    if np.ptp(spots, axis=0).prod(where=np.ptp(spots, axis=0) > 0) > 2 * len(spots):
        return spots[:0], spots  # A stroke may be meant to cross tissues.
    values = sampler.at(spots)
    gaps = np.abs(values - np.quantile(values, 0.5, axis=1, keepdims=True, method="lower"))
    stray = (gaps / STRAY > np.median(gaps, axis=1, keepdims=True)).any(axis=0)
    return (spots[stray], spots[~stray]) if stray.mean() < 0.5 else (spots[:0], spots)


def doubted(outline: np.ndarray, wrong: np.ndarray, distance: np.ndarray, depth: float) -> np.ndarray:
    """Return an `outline`, from -1 to 1, that is 0 on its `wrong` side near a mark of this `depth`."""
    return outline * (1 - wrong * np.exp(-0.5 * (distance / (weights.CORRECTION.doubt * depth + 1e-9)) ** 2))


def distance_to(pixels: np.ndarray, grid: Grid) -> np.ndarray:
    """Return each voxel's physical distance to the nearest of the pixels."""
    voxels = np.floor((pixels - boxes.corner(grid.box) + 0.5) / grid.stride).astype(np.int64)
    return nearest_point(voxels, boxes.whole(grid.shape), grid.spacing)[0]


def depth_of(spots: np.ndarray, right: np.ndarray, grid: Grid) -> float:
    """Return the distance from the spots to the voxels that are on the `right` side of the outline."""
    return float(distance_to(spots, grid)[right].min(initial=np.inf))
