"""Moving masks from another tool to the edges of the image."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage as ndi

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes, patches
from napari_kconvex.imageops.boxes import Patch
from napari_kconvex.imageops.morphology import connected_components, eroded
from napari_kconvex.models.objects.confidence import confidence
from napari_kconvex.models.objects.fit import fit_object_model
from napari_kconvex.models.objects.marks import NO_POINTS, Marks
from napari_kconvex.models.objects.parts import added_seeds, central_seed
from napari_kconvex.models.objects.search import Search
from napari_kconvex.models.objects.weights import PRESETS
from napari_kconvex.progress import Progress, silent, ticking, within
from napari_kconvex.results import patching
from napari_kconvex.results.segmentation import Object, Part, Segmentation, outline_3d
from napari_kconvex.settings import Settings
from napari_kconvex.solver.moves.coarse_to_fine import solve
from napari_kconvex.solver.moves.task import Task
from napari_kconvex.workflows.given import from_labels
from napari_kconvex.workflows.inputs import as_settings
from napari_kconvex.workflows.object_segmenter import ObjectSegmenter

LEAST_PIECE = 0.02
"""A piece with less than this share of its object's pixels, or with under `LEAST_PIXELS`, is kept as it is."""
LEAST_PIXELS = 20
LEAST_AGREEMENT = 0.55
"""A refined piece whose Dice with the given one is less is some other thing, and the given one is kept."""


def refine(
    image: Any,
    labels: Any,
    spacing: Sequence[float] | float | None = None,
    *,
    channel_axis: int | None = None,
    units: str | None = None,
    settings: Settings | Mapping[str, Any] | None = None,
    progress: Progress | None = None,
) -> Segmentation:
    """Return a mask, or each object of a label image, moved to the image's edges.

    An object keeps its name, its colour, and its label as the id of its one part. Objects that did not overlap still do
    not. What is too thin or too small to judge is kept as it is, and so is a mask that the image does not bear out.

    Parameters
    ----------
    image, spacing, channel_axis, units, settings, progress
        As for `segment`.
    labels
        A mask or label image of the image's shape, or anything else that `from_labels` takes.

    Examples
    --------
    >>> y, x = np.indices((80, 80))
    >>> disc, rough = np.hypot(y - 40, x - 40) < 20, np.hypot(y - 42, x - 38) < 22
    >>> bool((refine(disc * 100, rough).union != disc).sum() < 10)
    True
    """
    given, chosen = from_labels(labels, image, spacing, units=units, channel_axis=channel_axis), as_settings(settings)
    if given.kind == "cells" or not given.parts or (scan := given.scan) is None:
        raise InputError("There is no object to refine; pass an image, and a mask or labels that are not all 0.")
    segmenter, names = ObjectSegmenter(scan), [own.name for own in given.objects]
    before = {name: outline_3d(given.parts_of(name)) for name in names}
    room = {
        name: (box, eroded(np.pad(mask, 1), np.array(mask.shape) > 2)[1:-1, 1:-1, 1:-1])
        for name, (box, mask) in before.items()
    }
    parts, kept = [], []
    for number, name in enumerate(sorted(names, key=lambda name: np.count_nonzero(before[name][1]))):
        others = tuple(
            room[other] for other in names if other != name and not patches.meet(before[name], before[other])
        )
        stage = within(progress or silent, number / len(names), (number + 1) / len(names))
        part = _refined(segmenter, given.parts_of(name)[0], before[name], others, chosen, stage)
        kept += [name] * (part.prior is None)
        room[name] = outline_3d([part])
        parts.append(part)
    notes = (f"Kept as given, being too thin or too unlike anything in the image: {', '.join(kept)}.",) * bool(kept)
    records = tuple(Object(own.name, chosen, parent=own.parent, colour=own.colour) for own in given.objects)
    ordered = tuple(sorted(parts, key=lambda part: part.id))
    return Segmentation(ordered, scan.shape, scan.geometry, "object", chosen, notes=notes, scan=scan, records=records)


def _refined(
    segmenter: ObjectSegmenter,
    like: Part,
    outline: Patch,
    others: tuple[Patch, ...],
    settings: Settings,
    progress: Progress,
) -> Part:
    """Return one object as a part with the id and name of `like`. Its pieces are refined one by one."""
    (box, mask), ndim = outline, segmenter.ndim
    labels = connected_components(mask)[0]
    sizes, places = np.bincount(labels.ravel())[1:], ndi.find_objects(labels)
    large = [n for n in np.argsort(-sizes) if sizes[n] >= max(LEAST_PIECE * sizes.sum(), LEAST_PIXELS)]
    solved, rest = [], mask.copy()
    for step, n in enumerate(large):
        piece = boxes.shifted(places[n], box), labels[places[n]] == n + 1
        stage = within(progress, step / len(large), (step + 1) / len(large))
        if (part := _solved(segmenter, like, piece, Marks(others=others), settings, stage)) is not None:
            solved.append(part)
            rest[places[n]] &= ~piece[1]
    left = patches.difference(boxes.cropped(box, rest), others)
    if not solved:
        own_box, patch = patching.flat_patch(left if left[1].size else outline, ndim)
        return replace(like, box=own_box, patch=patch, seeds=NO_POINTS[:, -ndim:], prior=None, confidence=None)
    first, *more = solved
    for addition in [*(part.pixels for part in more), *[left] * bool(left[1].size)]:
        first = patching.grown_by(first, addition)
    return first


def _solved(
    segmenter: ObjectSegmenter, like: Part, piece: Patch, marks: Marks, settings: Settings, progress: Progress
) -> Part | None:
    """Return one piece as a part whose seeds are as many points as it takes, or None if it is best left alone."""
    sampler, ndim = segmenter.sampler, segmenter.ndim
    found = Search(sampler, marks, ticking(within(progress, 0, 0.3), "Finding the edges")).from_mask(piece)
    if found is None:
        return None
    model = fit_object_model(sampler, marks, found.belief, PRESETS[settings.energy])
    prior_at = partial(segmenter.prior, like.id, settings=settings, model=lambda: model)
    prior = prior_at(central_seed(model))
    if not prior.convex:
        prior = prior_at(np.concatenate([prior.seeds, *added_seeds(model, [prior], prior_at)]))
    energy_on = partial(model.energy_on, smoothness=segmenter.smoothness(settings))
    task = Task(sampler.shape, ndim, [prior], [0], NO_POINTS, energy_on, engine=settings.engine)
    (patch,) = solve(task, model.pyramid([prior], settings.exact), within(progress, 0.3, 1)).patches()
    shared = np.count_nonzero(boxes.painted([patch], piece[0]) & piece[1])
    if 2 * shared < LEAST_AGREEMENT * (np.count_nonzero(patch[1]) + np.count_nonzero(piece[1])):
        return None
    box, mask = patching.flat_patch(patch, ndim)
    sure = confidence(found, model, patch)
    part = replace(like, box=box, patch=mask, seeds=prior.seeds[:, -ndim:], prior=prior, confidence=sure)
    for other in marks.others:
        part = patching.shrunk_by(part, other)
    return part
