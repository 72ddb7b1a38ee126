"""Merging and splitting cells. The new outlines take effect at once, and no solve changes them."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes, patches, rasterise
from napari_kconvex.imageops.boxes import Box, Patch
from napari_kconvex.imageops.morphology import dilated, eroded
from napari_kconvex.imageops.points import joined, same
from napari_kconvex.prompts import Prompts
from napari_kconvex.results.segmentation import Part, covering
from napari_kconvex.workflows.session.hand_edits import given_part
from napari_kconvex.workflows.session.object_state import ObjectState

CRUMB = 0.04
"""A piece smaller than this share of its cell joins the piece beside it."""
SHORTFALL = 0.2
"""A line that stops short of a cell's edge is drawn on by this share of the cell's width."""


def merged(target: ObjectState, ids: set[int]) -> ObjectState:
    """Return the cells with some made one, under the least of their ids. A thin gap between them is closed."""
    if len(ids) < 2:
        raise InputError("It takes two cells or more to merge; choose another.")
    outlines, shape = [target.result.part(i).pixels for i in ids], target.result.shape
    box = boxes.grown(boxes.enclosing(own for own, _ in outlines), 2, shape)
    masks = [boxes.painted([own], box) for own in outlines]
    union = np.any(masks, axis=0)
    between = (np.sum([dilated(mask) for mask in masks], axis=0) > 1) & eroded(dilated(union))
    return _replaced(target, ids, {min(ids): boxes.cropped(box, union | between)})


def split(target: ObjectState, line: np.ndarray, ids: set[int], free_id: int) -> ObjectState:
    """Return the cells with those of `ids` that a line crosses cut along it. The largest piece keeps the id."""
    crossed = covering((part for part in target.result.parts if part.id in ids), rasterise.line(line))
    new: dict[int, Patch] = {}
    for part_id in crossed:
        first, *others = _pieces(target.result.part(part_id), line, target.result.spacing)
        if others:
            new |= {part_id: first, **dict(enumerate(others, free_id))}
            free_id += len(others)
    if not new:
        raise InputError("The line divides no cell; draw it right across one, from edge to edge.")
    return _replaced(target, new.keys() & crossed.keys(), new)


def _pieces(cell: Part, line: np.ndarray, spacing: tuple[float, ...]) -> list[Patch]:
    """Return the pieces of a cell, largest first. In a volume, a line in one slice cuts through all."""
    through = [int(np.ptp(line, axis=0).argmin())] if cell.patch.ndim == 3 else []
    plane = [axis for axis in range(cell.patch.ndim) if axis not in through]
    box, least = tuple(cell.box[axis] for axis in plane), CRUMB * np.count_nonzero(cell.patch)

    def sizeable(mask: np.ndarray) -> tuple[np.ndarray, list[int]]:
        labels = ndimage.label(mask)[0]
        sizes = np.bincount(labels.ravel())[1:]
        return labels, [int(at) + 1 for at in np.argsort(-sizes, kind="stable") if sizes[at] >= least]

    for reach in (0, SHORTFALL * max(boxes.extent(box))):
        cut = boxes.marked(rasterise.line(_drawn_on(line[:, plane], reach)), box)
        labels, kept = sizeable(cell.patch > np.expand_dims(cut, tuple(through)))
        if len(kept) > max(len(sizeable(cell.patch)[1]), 1):
            nearest = ndimage.distance_transform_edt(~np.isin(labels, kept), spacing, False, True)
            return [boxes.cropped(cell.box, cell.patch & (labels[tuple(nearest)] == label)) for label in kept]
    return [cell.pixels]


def _drawn_on(line: np.ndarray, reach: float) -> np.ndarray:
    """Return a line with both ends longer by `reach`, each in the direction of its last quarter."""
    back = max(1, len(line) // 4) % len(line)
    ends, headings = line[[0, -1]], line[[0, -1]] - line[[back, -1 - back]]
    first, last = ends + reach * headings / np.maximum(np.linalg.norm(headings, axis=1, keepdims=True), 1e-9)
    return np.vstack([first, line, last])


def without_found(target: ObjectState, spared: set[int]) -> ObjectState:
    """Return the cells without those that were found and never touched since, so that they can be found anew."""
    prompts = target.prompts
    touched = {*spared, *prompts.painted, *prompts.erased, *target.settings.parts}
    touched |= {correction.part for correction in prompts.corrections}
    edits = [*(c.points for c in prompts.corrections), *map(patches.pixels, prompts.erased.values())]
    touched |= covering(target.result.parts, prompts.gathered(edits)).keys()
    found = {i for i, seed in target.found.items() if i in prompts.strokes and same(seed, prompts.strokes[i])}
    fresh = _replaced(target, found - touched, {})
    return replace(fresh, prompts=replace(fresh.prompts, deleted=prompts.deleted))


def outlined(target: ObjectState, part_id: int, area: Patch, vertices: np.ndarray) -> ObjectState:
    """Return the cells with the area of a polygon as the outline of one. In a volume, its other slices stay."""
    shape = target.result.shape
    if len(shape) == 3 and part_id in target.result.ids:
        plane = plane_of(area[0], vertices, shape)
        rest = patches.difference(target.result.part(part_id).pixels, [(plane, np.ones(boxes.extent(plane), bool))])
        area = patches.union([area, rest]) if rest[1].size else area
    return redrawn(target, {part_id: area})


def plane_of(box: Box, vertices: np.ndarray, shape: tuple[int, ...]) -> Box:
    """Return the whole slice in which a polygon with this box was drawn; in 2D, the image."""
    across = np.ptp(vertices, axis=0).argmin() if len(shape) == 3 else None
    return tuple(box[axis] if axis == across else slice(0, n) for axis, n in enumerate(shape))


def redrawn(target: ObjectState, new: dict[int, Patch]) -> ObjectState:
    """Return the cells with these outlines in place of those that they have."""
    return _replaced(target, set(new), new)


def _replaced(target: ObjectState, ids: set[int], new: dict[int, Patch]) -> ObjectState:
    """Put the `new` masks in place of some cells, in the prompts and in the result together."""
    result = target.result
    seeds = target.prompts.gathered(part.seeds for part in result.parts if part.id in ids)

    def edited(prompts: Prompts) -> Prompts:
        rest = prompts.without_parts(ids, seeds)
        return replace(rest, masks=rest.masks | new, deleted=joined(rest.deleted, seeds))

    parts = {part.id: part for part in result.parts if part.id not in ids}
    parts |= {i: replace(given_part(result, i, patch, target.name), confidence=None) for i, patch in new.items()}
    settings = target.settings.replace(parts={i: own for i, own in target.settings.parts.items() if i not in ids})
    return replace(
        target,
        prompts=edited(target.prompts),
        solved_prompts=edited(target.solved_prompts),
        settings=settings,
        result=replace(result, parts=tuple(parts[i] for i in sorted(parts)), energy=None),
    )
