"""Painting and erasing by hand. These edits take effect at once, hold exactly, and outlast every solve."""

from collections.abc import Callable
from dataclasses import replace

from napari_kconvex.imageops import boxes, patches
from napari_kconvex.imageops.boxes import Patch
from napari_kconvex.imageops.morphology import dilated
from napari_kconvex.prompts import ANY_PART, Prompts
from napari_kconvex.results import patching
from napari_kconvex.results.segmentation import Part, Segmentation, cell_name, under
from napari_kconvex.workflows.session.object_state import ObjectState

RIM = 2
"""What lies outside the outline within this many pixels of an erasure stays outside, or a solve would leave slivers."""


def painted(target: ObjectState, patch: Patch, part_id: int) -> ObjectState:
    """Return the object with a patch painted into a part. A new id makes a part of just that patch."""
    new = {} if part_id in target.ids else {part_id: patch}
    return _edited(target, lambda prompts: replace(prompts.with_painted(patch, part_id), masks=prompts.masks | new))


def erased(target: ObjectState, patch: Patch, part_id: int = ANY_PART) -> ObjectState:
    """Return the object with a patch erased from one part or from all. What leaves the outline stays out of it."""
    result = target.result
    losing = [part.pixels for part in result.parts if part_id in (ANY_PART, part.id)]
    if not any(patches.meet(patch, own) for own in losing):
        return target
    box = boxes.grown(patch[0], RIM, result.shape)
    near = boxes.reframed(patch[1], patch[0], box)
    for _ in range(RIM):
        near = dilated(near)
    gone = patches.union([patch, patches.difference((box, near), losing)])
    target = _edited(target, lambda prompts: prompts.with_erased(gone, part_id))
    if result.kind == "object" and part_id != ANY_PART:
        outside = patches.difference(gone, (part.pixels for part in target.result.parts))
        target = _edited(target, lambda prompts: prompts.with_erased(outside, ANY_PART)) if outside[1].size else target
    lost = set(result.ids) - set(target.result.ids)
    # A cell or a mask that is erased whole is deleted. A stroke stays, since the object's other parts rest on it.
    lost = lost if result.kind == "cells" else lost & target.prompts.masks.keys()
    if lost and result.kind == "cells":  # a later click may bring the cell back whole
        freed = patches.union(result.part(i).pixels for i in lost)
        freed = patches.difference(freed, (part.pixels for part in result.parts if part.id not in lost))
        target = _edited(target, lambda prompts: prompts.without_erased(freed))
    return replace(replace(target, result=result).without_parts(lost), result=target.result)


def imposed(result: Segmentation, prompts: Prompts, name: str) -> Segmentation:
    """Return `result` with all that was painted and erased; the same object if it has that already."""
    if not prompts.painted and not prompts.erased:
        return result
    parts = {part.id: part for part in result.parts}
    for i, patch in prompts.painted.items():
        parts[i] = patching.grown_by(parts[i], patch) if i in parts else given_part(result, i, patch, name)
    for i, patch in prompts.erased.items():
        for part in [parts[i]] if i in parts else list(parts.values()) if i == ANY_PART else []:
            parts[part.id] = patching.shrunk_by(part, patch)
    ordered = tuple(parts[i] for i in sorted(parts) if parts[i].patch.size)
    if len(ordered) == len(result.parts) and all(a is b for a, b in zip(ordered, result.parts, strict=True)):
        return result
    background = None if result.background is None else result.background[~under(ordered, result.background)]
    return replace(result, parts=ordered, background=background, energy=None)


def given_part(result: Segmentation, part_id: int, patch: Patch, name: str) -> Part:
    """Return a part that is exactly `patch`, with the name and colour that it has in `result`, if any."""
    part = Part.of_pixels(part_id, patch, cell_name(part_id) if result.kind == "cells" else name)
    if part_id in result.ids:
        return replace(result.part(part_id), box=part.box, patch=part.patch, seeds=part.seeds, prior=None)
    return part


def _edited(target: ObjectState, edit: Callable[[Prompts], Prompts]) -> ObjectState:
    """Make an edit to the prompts and to the result together, so that it needs no solve."""
    target = target.started()
    prompts = edit(target.prompts)
    solved = prompts if target.solved_prompts is target.prompts else edit(target.solved_prompts)
    return replace(target, prompts=prompts, solved_prompts=solved, result=imposed(target.result, prompts, target.name))
