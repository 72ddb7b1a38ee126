"""What a correction says about the error round it.

The error is treated as a small object of its own, with the correction as its seed. All that is already on the wanted
side counts as covered, so the cut can only mend, and an outline that it removes is a gain.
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
from napari_kconvex.models.objects.energy import Evidence
from napari_kconvex.models.objects.geodesic_term import Ground, calmed

SMOOTHNESS = 0.3
"""The share of the object's smoothness that a correction keeps: errors are the thin things that smoothing lost."""
FAITH = {True: 13.2, False: 8.5}
"""What the marked pixels gain, by whether they are included. Misses are long lobes, but leaks have no clear end."""


def meant(evidence: Evidence, mark: np.ndarray, wrong: np.ndarray) -> np.ndarray:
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
    values = evidence.picture.at(mark[wrong])
    values = evidence.scale.holding(np.median(values, axis=1)).of(values.T)
    gaps = np.abs(values - np.median(values, axis=0)).max(axis=1)
    return mark[wrong][gaps <= 4 * max(evidence.noise, 1.5 * np.median(gaps))]


def error_evidence(
    evidence: Evidence, mark: np.ndarray, wanted: Callable[[Box], np.ndarray], opposed: np.ndarray, include: bool
) -> Evidence:
    """Return the evidence for the error that holds the pixels `mark`.

    Parameters
    ----------
    evidence
        The object's.
    wanted
        Returns where, in a box, the result already is as the mark should be: in if `include`, else out.
    opposed
        Seed pixels of the other kind.
    """
    picture, radius = evidence.picture, evidence.radius
    depth = _depth(evidence, mark, wanted)
    native = picture.grid(boxes.around_points(mark), 0.3 * radius + 3.5 * depth)
    grid = native.coarsened(max(radius / 30, depth / (10 if native.ndim == 3 else 30)))
    # The mark may lie on something so unlike the object that the object's scale clips it.
    scale = evidence.scale.holding(np.median(picture.at(mark), axis=1))
    means, cells, cells_a_radius = picture.means(grid, scale), grid.cells(mark), radius / np.array(grid.spacing)
    calm = calmed(means, cells_a_radius) / np.float32(np.sqrt(len(means)))
    toll = np.float32(10) * resample(wanted(grid.box), native, grid)

    def distance(seeds: np.ndarray) -> np.ndarray:
        start = np.where(boxes.marked(seeds, boxes.whole(grid.shape)), np.float32(0), FAR)
        return geodesic_distance(start, calm, tuple(2 / cells_a_radius), toll)

    along, apart = distance(cells), nearest_point(cells, boxes.whole(grid.shape), grid.spacing)[0]
    # The object's evidence says where else it was unsure. At the mark it is overruled, however sure it was.
    against = resample(evidence.gain, evidence.grid, grid) * np.float32(-0.45 if include else 0.45)
    against = np.maximum(against - max(np.median(against[*cells.T]) - 4, 0), 0)
    gain = FAITH[include] - against - 2 * np.log1p(apart / np.float32(depth)) - 3.5 * np.log1p(along)
    # An error is often unlike the object, such as a vessel, and lies along the outline.
    gain += 0.8 * np.minimum(np.sqrt(np.square(calm).sum(axis=0)), 6) * (along < 8)
    if (right := toll > 5).any():
        off = geodesic_distance(np.where(right, np.float32(0), FAR), calm[:0], grid.spacing, rounds=1)
        gain -= 2 * np.minimum(off / np.float32(depth), 3)
    if len(rivals := grid.cells(opposed)):
        gain = np.where(distance(rivals) < along, np.minimum(gain, -3), gain)
    # A spot is excluded from the middle of a leak, so what is nearer to it than the outline is most likely leak too.
    core = apart < (0 if include else depth)
    gain += np.float32(1.5) * core
    level = _restraint(gain, ~right, calm, int((core | (apart < 2 * min(depth, 0.15 * radius))).sum()))
    # A leak has so little gain that it would shrink to the mark if that were lowered within it too.
    gain -= level * (include | (gain <= level))
    frame = picture.grid(grid.box, 10 * max(grid.spacing)).box
    gain = np.maximum(gain, -12).astype(np.float32)
    return replace(
        evidence, grid=grid, scale=scale, means=means, nearness=gain, trust=0, covered=(frame, wanted(frame))
    )


def _restraint(gain: np.ndarray, wrong: np.ndarray, calm: np.ndarray, modest: int) -> float:
    """Return how far to lower `gain` so that the error either ends at edges or has at most `modest` cells."""
    ground, level = Ground(calm), 0.0
    while np.count_nonzero(error := wrong & (gain > level)) > modest:
        if ground.flat_share(error, wrong > error) < 0.7:
            break
        level += 0.5
    return level


def _depth(evidence: Evidence, mark: np.ndarray, wanted: Callable[[Box], np.ndarray]) -> float:
    """Return how far the mark lies from the outline, which is about the error's half-width; at most the radius."""
    for share in (0.25, 1):
        native = evidence.picture.grid(boxes.around_points(mark), share * evidence.radius)
        if (right := wanted(native.box)).any():
            depth = nearest_point(mark, native.box, native.pixel)[0].min(where=right, initial=np.inf)
            thickness = len(mark) ** (1 / 2) * min(native.pixel) / 2
            return float(np.clip(depth + min(thickness, depth), evidence.radius / 24, evidence.radius))
    return evidence.radius
