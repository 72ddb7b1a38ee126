"""Correcting an object: including or excluding a spot, and the error around it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from napari_kconvex.imageops import boxes, patches
from napari_kconvex.imageops.boxes import Box, Patch
from napari_kconvex.imageops.morphology import dilated
from napari_kconvex.imageops.points import as_3d, joined, without
from napari_kconvex.imageops.sampler import Sampler
from napari_kconvex.models.objects.correction_energy import correction_model, inlier_pixels
from napari_kconvex.models.objects.energy import ObjectModel
from napari_kconvex.models.objects.roi import pyramid
from napari_kconvex.models.objects.weights import PRESETS
from napari_kconvex.progress import Progress, silent, within
from napari_kconvex.prompts import Prompts
from napari_kconvex.results import patching
from napari_kconvex.results.patching import flat_patch
from napari_kconvex.results.segmentation import Part, Segmentation, solid_patch, under, union_over
from napari_kconvex.solver.moves.coarse_to_fine import solve
from napari_kconvex.solver.moves.task import Task
from napari_kconvex.solver.priors.prior import ShapePrior
from napari_kconvex.solver.priors.star import Star
from napari_kconvex.workflows.inputs import seeds_of
from napari_kconvex.workflows.segmenter import Memo

if TYPE_CHECKING:
    from napari_kconvex.workflows.object_segmenter import ObjectSegmenter


LONG_STROKE = 0.35
"""An included stroke longer than this share of the object's radius marks a lobe, not an error in the outline."""
DRIFT = 0.25
"""A mend is cut again once the outline has moved, in and beside it, by this share of what it mended."""


class Mend(NamedTuple):
    """The part that a correction's cut gave, a `box` round it, and what was on the `wrong` side there at the time."""

    part: Patch
    box: Box
    wrong: np.ndarray


class Corrector:
    """Corrects results that were solved from `basis`. A correction in `memo` is made as then, if that still fits."""

    def __init__(self, segmenter: "ObjectSegmenter", basis: Prompts, memo: Memo | None = None) -> None:
        self._segmenter, self._basis, self._memo = segmenter, basis, {} if memo is None else memo

    def include(
        self,
        result: Segmentation,
        points: np.ndarray,
        part: int | None = None,
        progress: Progress = silent,
        *,
        locked: frozenset[int] = frozenset(),
        new_id: int | None = None,
    ) -> Segmentation:
        """Return `result` with `points` and what was missed round them: in `part`, one that suits, or a new one."""
        segmenter, old, settings, mark = self._segmenter, seeds_of(result), result.settings, as_3d(points)
        background, missed = without(old.background, points), ~under(result.parts, points)
        evidence = segmenter.evidence(self._basis, settings, within(progress, 0, 0.3))
        new_id, name = new_id or max(result.ids) + 1, result.parts[0].object
        fresh: Part | None = None
        addition = pinned = patches.of_points(mark)
        if missed.any():
            spots, stage = inlier_pixels(evidence, mark, missed), within(progress, 0.3, 1)
            length = np.linalg.norm(np.ptp(mark, axis=0) * evidence.sampler.pixel)
            if len(spots) and length > LONG_STROKE * evidence.radius:
                seeds = replace(self._basis, strokes={**old.strokes, new_id: points}, background=background)
                solved = segmenter.solve(
                    seeds, settings, stage, name=name, previous=result, locked=frozenset(result.ids)
                )
                fresh = solved.part(new_id)
            else:
                prior = segmenter.prior(new_id, points, settings, self._basis)
                patch = self._mended(evidence, result, mark, prior, spots, as_3d(background), True, stage)
                fresh = Part(new_id, *flat_patch(patch, segmenter.ndim), points, name, prior=prior)
                fresh = patching.confined(fresh, self._basis)
            box, mask = solid_patch(fresh)
            addition = patching.attached((box, mask > union_over(result.parts, box)), mark[missed])
        free = [own for own in result.parts if own.id not in locked]
        target = patching.host(free, addition, evidence.sampler.shape) if part is None else result.part(part)
        if target is not None:
            taker = patching.grown_by(target, addition, points)
        elif fresh is not None:
            taker = patching.grown_by(fresh, pinned, points)
        else:
            return replace(result, background=background)
        others = [own for own in result.parts if own is not target]
        if settings.model != "k-convexity":
            others = [own if own.id in locked else patching.shrunk_by(own, pinned) for own in others]
        parts = sorted([*others, patching.beside(taker, others, settings)], key=lambda own: own.id)
        return self._corrected(result, parts, background, evidence, addition[0])

    def exclude(
        self,
        result: Segmentation,
        points: np.ndarray,
        progress: Progress = silent,
        *,
        locked: frozenset[int] = frozenset(),
    ) -> Segmentation:
        """Return `result` without `points` and the leak round them. Locked parts stay whole."""
        old, mark = seeds_of(result), as_3d(points)
        held = under([part for part in result.parts if part.id in locked], points)
        background = joined(old.background, points[~held])
        leaked = under([part for part in result.parts if part.id not in locked], points)
        if not leaked.any():
            return replace(result, background=background)
        evidence = self._segmenter.evidence(self._basis, result.settings, within(progress, 0, 0.3))
        opposed = without(as_3d(np.concatenate([points[:0], *old.strokes.values()])), mark)
        prior, spots, stage = (
            Star(mark[leaked]),
            inlier_pixels(evidence, mark, leaked),
            within(progress, 0.3, 1),
        )
        box, mask = self._mended(evidence, result, mark, prior, spots, opposed, False, stage)
        removal = patching.attached((box, mask & union_over(result.parts, box)), mark[leaked])
        parts = [part if part.id in locked else patching.shrunk_by(part, removal) for part in result.parts]
        return self._corrected(result, parts, background, evidence, removal[0])

    def _mended(
        self,
        evidence: ObjectModel,
        result: Segmentation,
        mark: np.ndarray,
        prior: ShapePrior,
        spots: np.ndarray,
        opposed: np.ndarray,
        include: bool,
        progress: Progress,
    ) -> Patch:
        """Return a part with `prior` that holds the error at `spots`; it may also reach over what is right."""

        def right(box: Box) -> np.ndarray:
            return union_over(result.parts, box) == include

        if not len(spots):
            return patches.of_points(prior.seeds)
        shape, smoothness = evidence.sampler.shape, self._segmenter.smoothness(result.settings)
        mend = self._memo.get(key := (mark.tobytes(), include, smoothness))
        if mend is None or not _fits(mend, ~right(mend.box), prior, opposed, evidence.sampler):
            local = correction_model(evidence, spots, right, opposed, include)
            energy_on = partial(local.energy_on, smoothness=smoothness)
            task = Task(shape, self._segmenter.ndim, [prior], [0], opposed, energy_on, engine=result.settings.engine)
            grids = pyramid(local, prior.seeds)
            part = solve(task, grids[1:] or grids, progress).patches()[0]
            box = boxes.grown(part[0], 3, shape)
            mend = Mend(part, box, ~right(box))
        self._memo[key] = mend
        return mend.part

    def _corrected(
        self, result: Segmentation, parts: Sequence[Part], background: np.ndarray, evidence: ObjectModel, changed: Box
    ) -> Segmentation:
        """Return `result` with new parts whose union differs only in the box `changed`."""
        energy, settings, picture = result.energy, result.settings, evidence.sampler
        if energy is not None:
            grid = picture.grid(changed, 5 * max(picture.pixel))
            terms = evidence.energy_on(grid, self._segmenter.smoothness(settings), PRESETS[settings.energy])
            before, after = (
                np.broadcast_to(union_over(own, grid.box), terms.unaries.shape) for own in (result.parts, parts)
            )
            energy += (terms.total(after) - terms.total(before)) * terms.unit
        left = tuple(part for part in parts if part.patch.any())
        return replace(result, parts=left, background=background, energy=energy)


def _fits(mend: Mend, wrong: np.ndarray, prior: ShapePrior, opposed: np.ndarray, picture: Sampler) -> bool:
    """Whether a mend still serves under `prior`, where `wrong` is now on the wrong side."""
    box, seeds = mend.box, prior.seeds
    part = boxes.painted([mend.part], box)
    if np.count_nonzero(part & boxes.marked(seeds, box)) < len(seeds) or (part & boxes.marked(opposed, box)).any():
        return False
    moved = np.count_nonzero((wrong != mend.wrong) & dilated(part))
    return not (moved > DRIFT * np.count_nonzero(part & mend.wrong) or prior.violations(part, box, picture.pixel).any())
