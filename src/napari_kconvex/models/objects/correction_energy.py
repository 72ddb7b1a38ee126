"""The energy of the error round a correction.

The error is segmented as a small object of its own, with the correction's mark as its seed. All that is already on the
wanted side counts as covered, so the cut can only correct, and it saves the cost of any outline that it removes.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import ndimage as ndi

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.distance import nearest_point
from napari_kconvex.imageops.geodesic import FAR, geodesic_distance
from napari_kconvex.imageops.grids import resample
from napari_kconvex.models.objects.energy import ObjectModel
from napari_kconvex.models.objects.geodesic_term import EdgeSupport, denoise
from napari_kconvex.models.objects.weights import CORRECTIONS


def inlier_pixels(model: ObjectModel, mark: np.ndarray, wrong: np.ndarray) -> np.ndarray:
    """Return the pixels of `mark` that stand for an error, given which of them are on the `wrong` side.

    A brush overhangs edges. So a little of its rim stands for nothing, nor do a few pixels unlike the others.
    """
    if wrong.mean() < 1 / 3:
        box = boxes.around_points(mark)
        used = np.array(boxes.extent(box)) > 1
        depth = ndi.distance_transform_edt(np.pad(boxes.marked(mark, box).squeeze(), 1))
        middle = (depth > 0.7 * ndi.maximum_filter(depth, 2 * int(depth.max()) + 1))[
            *((mark - boxes.corner(box))[:, used] + 1).T
        ]
        if not (middle & wrong).any():
            return mark[:0]
    values = model.sampler.at(mark[wrong])
    values = model.scale.widened_to(np.median(values, axis=1)).of(values.T)
    gaps = np.abs(values - np.median(values, axis=0)).max(axis=1)
    return mark[wrong][gaps <= 4 * max(model.noise, 1.5 * np.median(gaps))]


def correction_model(
    model: ObjectModel, mark: np.ndarray, wanted: Callable[[Box], np.ndarray], opposed: np.ndarray, include: bool
) -> ObjectModel:
    """Return the model of the error that holds the pixels `mark`.

    Parameters
    ----------
    model
        The object's.
    wanted
        Returns where, in a box, the result already is as the mark should be: in if `include`, else out.
    opposed
        Seed pixels of the other kind.
    """
    sampler, radius, w = model.sampler, model.radius, CORRECTIONS[include]
    depth = _depth(model, mark, wanted)
    native = sampler.grid(boxes.around_points(mark), 0.3 * radius + 3.5 * depth)
    grid = native.coarsened(max(radius / 30, depth / (10 if native.ndim == 3 else 30)))
    # The mark may lie on something so unlike the object that the object's scale clips it.
    scale = model.scale.widened_to(np.median(sampler.at(mark), axis=1))
    means, voxels, voxels_per_radius = sampler.means(grid, scale), grid.voxels(mark), radius / np.array(grid.spacing)
    features = model.appearance.features(means, grid)
    denoised = denoise(features, voxels_per_radius, model.weights.denoising) / np.float32(np.sqrt(len(features)))
    correct = resample(wanted(grid.box), native, grid)
    path_cost, right = np.float32(w.correct_path) * correct, correct > 0.5

    def distance(seeds: np.ndarray) -> np.ndarray:
        start = np.where(boxes.marked(seeds, boxes.whole(grid.shape)), np.float32(0), FAR)
        return geodesic_distance(start, denoised, tuple(2 / voxels_per_radius), path_cost)

    geodesic, euclidean = distance(voxels), nearest_point(voxels, boxes.whole(grid.shape), grid.spacing)[0]
    # The object's unary term says where else it was unsure. At the mark it is overruled, however sure it was.
    against = resample(model.unary, model.grid, grid) * np.float32(-w.object_unary if include else w.object_unary)
    against = np.maximum(against - max(np.median(against[*voxels.T]) - w.overruled, 0), 0)
    unary = w.mark - against - w.euclidean * np.log1p(euclidean / np.float32(depth)) - w.geodesic * np.log1p(geodesic)
    unary += w.unlike * np.minimum(np.sqrt(np.square(denoised).sum(axis=0)), 6) * (geodesic < 8)
    if right.any():
        off = geodesic_distance(np.where(right, np.float32(0), FAR), denoised[:0], grid.spacing, rounds=1)
        unary -= w.off_outline * np.minimum(off / np.float32(depth), 3)
    if len(rivals := grid.voxels(opposed)):
        unary = np.where(distance(rivals) < geodesic, np.minimum(unary, -w.opposed), unary)
    core = euclidean < w.core * depth
    unary += np.float32(w.core_bonus) * core
    small = int((core | (euclidean < 2 * min(depth, 0.15 * radius))).sum())
    level = _threshold(unary, ~right, EdgeSupport(denoised), small, w.unsupported)
    # A leak's term is so weak that it would shrink to the mark if that were lowered within it too.
    unary -= level * (include | (unary <= level))
    frame = sampler.grid(grid.box, 10 * max(grid.spacing)).box
    local = replace(model, grid=grid, scale=scale, means=means, covered=(frame, wanted(frame)))
    weights = model.weights._replace(
        log_odds=0, geodesic=1, outline=tuple(w.smoothness * x for x in model.weights.outline)
    )
    return replace(local, geodesic=np.maximum(unary, -12).astype(np.float32), weights=weights)


def _threshold(unary: np.ndarray, wrong: np.ndarray, edges: EdgeSupport, small: int, unsupported: float) -> float:
    """Return the lowest level of `unary` above which the error ends at edges, or has at most `small` voxels."""
    level = 0.0
    while np.count_nonzero(error := wrong & (unary > level)) > small:
        if edges.unsupported(error, wrong > error) < unsupported:
            break
        level += 0.5
    return level


def _depth(model: ObjectModel, mark: np.ndarray, wanted: Callable[[Box], np.ndarray]) -> float:
    """Return how far the mark lies from the outline, which is about the error's half-width; at most the radius."""
    for share in (0.25, 1):
        native = model.sampler.grid(boxes.around_points(mark), share * model.radius)
        if (right := wanted(native.box)).any():
            depth = nearest_point(mark, native.box, native.pixel)[0].min(where=right, initial=np.inf)
            thickness = len(mark) ** (1 / 2) * min(native.pixel) / 2
            return float(np.clip(depth + min(thickness, depth), model.radius / 24, model.radius))
    return model.radius
