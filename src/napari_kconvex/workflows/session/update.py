"""Bringing an object's result up to date with its prompts, at the least cost."""

from dataclasses import replace

import numpy as np

from napari_kconvex.imageops import patches
from napari_kconvex.imageops.boxes import Patch
from napari_kconvex.imageops.points import among, same, without
from napari_kconvex.progress import Progress, within
from napari_kconvex.prompts import ANY_PART, Correction, Prompts
from napari_kconvex.results.patching import shrunk_by, with_pieces_noted
from napari_kconvex.results.segmentation import Segmentation, covering
from napari_kconvex.workflows.segmenter import Segmenter
from napari_kconvex.workflows.session.hand_edits import given_part, imposed
from napari_kconvex.workflows.session.object_state import ObjectState, alike


def updated(
    target: ObjectState,
    segmenter: Segmenter,
    others: tuple[Patch, ...],
    locked: frozenset[int],
    next_id: int,
    progress: Progress,
) -> ObjectState:
    """Return the object with its result up to date, and out of `others`. New parts get ids from `next_id` on.

    New corrections alone change the result only near them. After any other edit it is solved again. Hand edits
    come last.
    """
    old, new, result, memo = target.solved_prompts, target.wanted(locked), target.result, dict(target.memo)
    locked = locked & set(result.ids)
    withdrawn = len(without(*(each.gathered(c.points for c in each.corrections) for each in (old, new)))) > 0
    current = bool(result.parts) and alike(target.settings, target.solved_settings) and new.same_basis(old)
    again = withdrawn or bool(target.held - locked) or not current
    prompts = replace(new, others=others)
    first = again / (1 + 0.2 * len(new.corrections))
    if again:
        basis = segmenter.basis(prompts, old, result, locked, next_id)
        reset = withdrawn or segmenter.replays
        result = _solved(target, segmenter, basis, locked, next_id, reset, within(progress, 0, first))
    made, steps = old.grouped_corrections(), np.linspace(first, 1, len(new.corrections) + 1)
    for correction, start, stop in zip(new.corrections, steps, steps[1:], strict=False):
        fresh = not among(correction.points, made.get(correction[1:], correction.points[:0])).all()
        due = fresh or (again and segmenter.replays) or not _holds(result, correction, new, locked)
        if not due or correction.part in locked or not (result.parts or correction.include):
            continue
        new_id = _former_id(target, correction, result.ids) or max(next_id, max([0, *result.ids, *target.ids]) + 1)
        stage = within(progress, start, stop)
        if result.parts:
            result = segmenter.correct(result, correction, prompts, stage, locked=locked, new_id=new_id, memo=memo)
        else:
            points = correction.points
            alone = replace(prompts, strokes={new_id: points}, background=without(new.background, points))
            result = segmenter.solve(alone, target.settings, stage, name=target.name, next_id=new_id + 1)
    result = imposed(result, new, target.name)
    if result.nuclear is not target.result.nuclear:
        result = replace(result, nuclear=target.result.nuclear)
    if result.kind == "object" and (locked or new.corrections or new.painted or new.erased):
        result = with_pieces_noted(result)
    return replace(target, result=result, solved_prompts=new, solved_settings=target.settings, held=locked, memo=memo)


def _solved(
    target: ObjectState,
    segmenter: Segmenter,
    basis: Prompts,
    locked: frozenset[int],
    next_id: int,
    reset: bool,
    progress: Progress,
) -> Segmentation:
    """Solve from `basis`, beside the locked parts and the given masks. With `reset`, those lose their corrections."""
    result = target.result
    parts = {part.id: part for part in result.parts if part.id in locked or part.id not in target.held}
    for i, patch in basis.masks.items():
        if i not in locked:
            parts[i] = given_part(result, i, patch, target.name) if reset or i not in parts else parts[i]
            if len(covered := basis.background[parts[i].covers(basis.background)]):
                parts[i] = shrunk_by(parts[i], patches.of_points(covered))
    fixed = locked | basis.masks.keys()
    former = [i for i in target.automatic if i not in fixed]
    looped = len(basis.around) > 0 and not (fixed and same(basis.around, target.solved_prompts.around))
    if basis.strokes.keys() <= fixed and not looped and not (former and (basis.strokes or len(basis.around))):
        kept = tuple(parts[i] for i in sorted(fixed) if parts[i].patch.size)
        return replace(result, parts=kept, settings=target.settings, energy=None, background=basis.background, notes=())
    previous = replace(result, parts=tuple(parts[i] for i in sorted(parts))) if parts else None
    solved = segmenter.solve(
        basis, target.settings, progress, name=target.name, previous=previous, locked=fixed, next_id=next_id
    )
    # Parts without a stroke keep their ids, which names and hand edits refer to.
    if ids := dict(zip((i for i in solved.ids if i not in basis.strokes and i not in fixed), former, strict=False)):
        renumbered = (replace(part, id=ids.get(part.id, part.id)) for part in solved.parts)
        return replace(solved, parts=tuple(sorted(renumbered, key=lambda part: part.id)))
    return solved


def _former_id(target: ObjectState, correction: Correction, present: list[int]) -> int | None:
    """Return the id of the part that a correction made last time, if that is free."""
    taken = {*present, *target.prompts.strokes, *target.solved_prompts.strokes}
    born = (part for part in target.result.parts if part.id not in taken)
    return next((part.id for part in born if among(correction.points, part.seeds).any()), None)


def _holds(result: Segmentation, correction: Correction, prompts: Prompts, locked: frozenset[int]) -> bool:
    """Return whether a result obeys a correction, wherever a later hand edit has not overruled that."""
    points, include, part = correction
    for patch in (prompts.erased if include else prompts.painted).values():
        points = points[~patches.covers(patch, points)]
    found = covering(result.parts, points)
    if part != ANY_PART and (part in result.ids or not include):
        found = {part_id: covered for part_id, covered in found.items() if part_id == part}
    if include:
        return bool(np.any([np.zeros(len(points), bool), *found.values()], axis=0).all())
    return found.keys() <= locked
