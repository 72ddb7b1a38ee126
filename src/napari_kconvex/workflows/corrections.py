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
from napari_kconvex.models.objects.correction import correction_model
from napari_kconvex.models.objects.marks import Marks
from napari_kconvex.models.objects.parts import added_seeds
from napari_kconvex.progress import Progress, silent, ticking, within
from napari_kconvex.prompts import Prompts
from napari_kconvex.results import patching
from napari_kconvex.results.patching import flat_patch
from napari_kconvex.results.segmentation import Part, Segmentation, outline_3d, under, union_over
from napari_kconvex.solver.moves.coarse_to_fine import solve
from napari_kconvex.solver.moves.task import Task
from napari_kconvex.solver.priors.prior import ShapePrior
from napari_kconvex.solver.priors.star import Star
from napari_kconvex.workflows.inputs import seeds_of
from napari_kconvex.workflows.object_marks import marks_in
from napari_kconvex.workflows.segmenter import Memo

if TYPE_CHECKING:
    from napari_kconvex.workflows.object_segmenter import ObjectSegmenter

OVERHANG = 2
"""By how many pixels a brush may pass an outline by accident."""
DRIFT = 0.25
"""A mend is cut again once the outline has moved, in and beside it, by this share of what it mended."""


class Mend(NamedTuple):
    """What a correction's cut gave: its first `part` with that part's `prior`, and the union of all, the `whole`.

    `wrong` is what was on the wrong side at the time, in a `box` round them.
    """

    part: Patch
    prior: ShapePrior
    whole: Patch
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
        segmenter, settings, mark = self._segmenter, result.settings, as_3d(points)
        background, missed = without(seeds_of(result).background, points), ~under(result.parts, points)
        fresh: Part | None = None
        addition = pinned = patches.of_points(mark)
        if missed.any():
            said = marks_in(result, self._basis, segmenter.sampler)
            said = replace(said, inside=joined(said.inside, mark), outside=as_3d(background)).overruled_at(mark)
            mend = self._mended(result, said, mark, missed, True, progress)
            new_id, name = new_id or max(result.ids) + 1, result.parts[0].object
            box, mask = mend.whole
            addition = patching.attached((box, mask > union_over(result.parts, box)), mark[missed])
            fresh = Part(new_id, *flat_patch(mend.part, segmenter.ndim), points, name, prior=mend.prior)
            stray = patches.difference(mend.part, [addition, outline_3d(result.parts)])
            fresh = patching.grown_by(patching.shrunk_by(fresh, stray) if stray[1].size else fresh, addition)
        free = [own for own in result.parts if own.id not in locked]
        target = patching.host(free, addition, segmenter.sampler.shape) if part is None else result.part(part)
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
        return self._corrected(result, parts, background, addition[0])

    def exclude(
        self,
        result: Segmentation,
        points: np.ndarray,
        progress: Progress = silent,
        *,
        locked: frozenset[int] = frozenset(),
    ) -> Segmentation:
        """Return `result` without `points` and the leak round them. Locked parts stay whole."""
        mark, held = as_3d(points), under([part for part in result.parts if part.id in locked], points)
        background = joined(seeds_of(result).background, points[~held])
        leaked = under([part for part in result.parts if part.id not in locked], points)
        if not leaked.any():
            return replace(result, background=background)
        said = marks_in(result, self._basis, self._segmenter.sampler)
        said = replace(said, inside=without(said.inside, mark), outside=joined(said.outside, mark))
        box, mask = self._mended(result, said, mark, leaked, False, progress).whole
        removal = patching.attached((box, mask & union_over(result.parts, box)), mark[leaked])
        parts = [part if part.id in locked else patching.shrunk_by(part, removal) for part in result.parts]
        return self._corrected(result, parts, background, removal[0])

    def _mended(
        self, result: Segmentation, said: Marks, mark: np.ndarray, wrong: np.ndarray, include: bool, progress: Progress
    ) -> Mend:
        """Return parts that hold the error at the `wrong` pixels of `mark`; they may also reach over what is right."""
        segmenter, settings, outline = self._segmenter, result.settings, outline_3d(result.parts)
        sampler, smoothness, spots = segmenter.sampler, segmenter.smoothness(settings), mark[wrong]
        opposed = said.outside if include else said.inside
        if _only_overhangs(mark, wrong, outline, include, sampler.shape):
            own = patches.of_points(spots)
            return Mend(own, Star(spots), own, *own)
        mend = self._memo.get(key := (mark.tobytes(), include, smoothness, settings.prior, settings.theta))
        if mend is not None and _fits(mend, boxes.painted([outline], mend.box) != include, spots, opposed, said):
            return mend
        model = correction_model(
            sampler, outline, said, spots, include, ticking(within(progress, 0, 0.5), "Correcting")
        )

        def prior_at(seeds: np.ndarray) -> ShapePrior:
            own = settings.replace(parts={}, prior="hedgehog" if settings.prior == "convex" else settings.prior)
            return segmenter.prior(0, seeds, own, lambda: model) if include else Star(seeds)

        priors = [prior_at(spots)]
        priors += map(prior_at, added_seeds(model, priors, prior_at))
        energy_on = partial(model.energy_on, smoothness=smoothness)
        task = Task(
            sampler.shape, segmenter.ndim, priors, [0] * len(priors), opposed, energy_on, engine=settings.engine
        )
        grids = model.pyramid(priors)
        solved = solve(task, grids[1:] or grids, within(progress, 0.5, 1)).patches()
        box, mask = patches.union(solved)
        mask = mask > (model.marks.forbidden(sampler.grid(box)) > boxes.marked(spots, box))
        frame = boxes.grown(box, 3, sampler.shape)
        self._memo[key] = mend = Mend(
            solved[0], priors[0], (box, mask), frame, boxes.painted([outline], frame) != include
        )
        return mend

    def _corrected(
        self, result: Segmentation, parts: Sequence[Part], background: np.ndarray, changed: Box
    ) -> Segmentation:
        """Return `result` with new parts whose union differs only in the box `changed`."""
        energy, settings, sampler = result.energy, result.settings, self._segmenter.sampler
        grid = sampler.grid(changed, 5 * max(sampler.pixel))
        before, after = (union_over(own, grid.box) for own in (result.parts, parts))
        if energy is not None and (self._basis.strokes or len(self._basis.around)):
            terms = self._segmenter.model(self._basis, settings).energy_on(grid, self._segmenter.smoothness(settings))
            old, new = (terms.total(np.broadcast_to(own, terms.unaries.shape)) for own in (before, after))
            energy += (new - old) * terms.unit
        if (sure := result.parts[0].confidence) is not None:
            # Dice rises by about half the share of the object that was mended.
            gain = np.count_nonzero(before != after) / (2 * np.count_nonzero(outline_3d(result.parts)[1]))
            sure += min(float(gain), (1 - sure) / 3)
        left = tuple(replace(part, confidence=sure) for part in parts if part.patch.any())
        return replace(result, parts=left, background=background, energy=energy)


def _only_overhangs(mark: np.ndarray, wrong: np.ndarray, outline: Patch, include: bool, shape: tuple[int, ...]) -> bool:
    """Return whether a mark lies on the right side but for the rim of the brush, which mends nothing beyond itself."""
    box = boxes.grown(boxes.around_points(mark), OVERHANG, shape)
    near = dilated(boxes.painted([outline], box) == include, (0, OVERHANG, OVERHANG))
    return bool(wrong.mean() < 1 / 3 and patches.covers((box, near), mark).all())


def _fits(mend: Mend, wrong: np.ndarray, spots: np.ndarray, opposed: np.ndarray, said: Marks) -> bool:
    """Return whether a mend still serves, where `wrong` is now on the wrong side."""
    if not patches.covers(mend.whole, spots).all() or patches.covers(mend.whole, opposed).any():
        return False
    if not Marks(within=said.within, others=said.others).allows(without(patches.pixels(mend.whole), spots)).all():
        return False
    part = boxes.painted([mend.whole], mend.box)
    return bool(np.count_nonzero((wrong != mend.wrong) & dilated(part)) <= DRIFT * np.count_nonzero(part & mend.wrong))
