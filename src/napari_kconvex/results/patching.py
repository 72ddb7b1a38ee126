"""Putting a mended error into a result, or taking it out, with every other pixel left as it is."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_kconvex.imageops import boxes, patches
from napari_kconvex.imageops.boxes import Patch
from napari_kconvex.imageops.morphology import connected_components, dilated
from napari_kconvex.imageops.points import among, as_3d, joined
from napari_kconvex.prompts import Prompts
from napari_kconvex.results.segmentation import Part, Segmentation, outline_3d, solid_patch, union_over
from napari_kconvex.settings import Settings
from napari_kconvex.solver.priors.relaxed import PartPrior, RelaxedPrior

OWN_PART = 0.25
"""An addition larger than this share of the part beside it becomes a part of its own."""
IN_PIECES = (
    "The object is in pieces, as corrections and locked parts overrule `connected`; include a stroke between them."
)


def flat_patch(patch: Patch, ndim: int) -> Patch:
    """Undo `solid_patch`."""
    return patch[0][-ndim:], patch[1].reshape(patch[1].shape[-ndim:])


def attached(patch: Patch, mark: np.ndarray) -> Patch:
    """Return the pieces of `patch` that hold a pixel of `mark`."""
    box, mask = patch
    if not mask.size:
        return patch
    labels, count = connected_components(mask)
    kept = np.zeros(count + 1, bool)
    kept[labels[boxes.marked(mark, box)]] = True
    kept[0] = False
    return boxes.cropped(box, kept[labels])


def host(parts: Sequence[Part], addition: Patch, shape: tuple[int, ...]) -> Part | None:
    """Return the part that an addition touches most, or None if it touches none or is too large to join one."""
    box = boxes.grown(addition[0], 1, shape)
    rim = dilated(boxes.painted([addition], box))
    contacts = [np.count_nonzero(rim & union_over([part], box)) for part in parts]
    if not any(contacts):
        return None
    part = parts[int(np.argmax(contacts))]
    return part if np.count_nonzero(addition[1]) <= OWN_PART * np.count_nonzero(part.patch) else None


def nearest_part(parts: Sequence[Part], patch: Patch) -> Part:
    """Return the part that a patch touches most, or else the one whose box is nearest."""
    box = boxes.between(boxes.corner(patch[0]) - 1, boxes.corner(patch[0]) + boxes.extent(patch[0]) + 1)
    rim = dilated(boxes.painted([patch], box))

    def closeness(part: Part) -> tuple[int, int]:
        gaps = (max(0, s.start - t.stop, t.start - s.stop) for s, t in zip(part.box, patch[0], strict=True))
        return int(np.count_nonzero(rim & union_over([part], box))), -sum(gap**2 for gap in gaps)

    return max(parts, key=closeness)


def grown_by(part: Part, addition: Patch, points: np.ndarray | None = None) -> Part:
    """Return `part` with more pixels, and with `points` as seeds too. Its prior is lifted there."""
    own, gains = (
        solid_patch(part),
        [patches.as_3d(addition), *([] if points is None else [patches.of_points(as_3d(points))])],
    )
    added = patches.difference(patches.union(gains), [own])
    seeds = part.seeds if points is None else joined(part.seeds, points)
    if not added[1].any():
        return part if seeds is part.seeds else replace(part, seeds=seeds)
    return _changed(part, patches.union([own, added]), seeds, relaxed(part.prior, added=boxes.cropped(*added)))


def shrunk_by(part: Part, removal: Patch) -> Part:
    """Return `part` without some pixels and the seeds in them. Its prior is lifted there, so nothing is shadowed.

    A part that loses its last seed takes the nearest pixel that it has left.
    """
    (box, before), removal = solid_patch(part), patches.as_3d(removal)
    if not patches.meet((box, before), removal):
        return part
    lost = before & boxes.painted([removal], box)
    left, seeds = before > lost, part.seeds[~patches.covers(removal, as_3d(part.seeds))]
    if len(part.seeds) and not len(seeds) and left.any():
        pixels = patches.pixels((box, left))[:, -part.patch.ndim :]
        seeds = pixels[[np.square(pixels - part.seeds.mean(axis=0)).sum(axis=1).argmin()]]
    return _changed(part, (box, left), seeds, relaxed(part.prior, removed=boxes.cropped(box, lost)))


def beside(part: Part, fixed: Sequence[Part], settings: Settings) -> Part:
    """Return a part that was solved beside `fixed` ones, without any overlap that the model forbids."""
    if settings.model == "k-convexity" or not fixed:
        return part
    return shrunk_by(part, (part.box, union_over(fixed, part.box)))


def confined(part: Part, prompts: Prompts) -> Part:
    """Return `part` without the pixels that the prompts forbid, nor what that cuts off from its seeds. Those stay."""
    if (prompts.within is None and not prompts.others) or not part.patch.size:
        return part
    forbidden = prompts.forbidden(part.box) > boxes.marked(part.seeds, part.box)
    if not (forbidden & part.patch).any():
        return part
    allowed = part.patch > forbidden
    kept = boxes.painted([attached((part.box, allowed), part.seeds)], part.box) if len(part.seeds) else allowed
    return shrunk_by(part, (part.box, ~kept))


def mended(part: Part, solved: Part, points: np.ndarray, include: bool) -> Part:
    """Return `part` with the pixels that `solved` has gained at `points`, or without those that it has lost there."""
    if solved is part or (include and not among(points, solved.seeds).any()):
        return part
    before, after = (solved, part) if include else (part, solved)
    change = attached(patches.difference(before.pixels, [after.pixels]), points)
    return (grown_by if include else shrunk_by)(part, change) if change[1].size else part


def with_pieces_noted(result: Segmentation) -> Segmentation:
    """Return `result`, saying whether it has come apart although it should be connected."""
    if not result.settings.connected or not result.parts:
        return result
    apart = connected_components(outline_3d(result.parts)[1])[1] > 1
    return replace(result, notes=(*(note for note in result.notes if note != IN_PIECES), *[IN_PIECES] * apart))


def relaxed(prior: PartPrior | None, added: Patch | None = None, removed: Patch | None = None) -> PartPrior | None:
    """Return `prior` lifted where pixels were added or removed. A later change undoes an earlier one's record."""
    if prior is None or not any(own[1].any() for own in (added, removed) if own):
        return prior
    prior = prior if isinstance(prior, RelaxedPrior) else RelaxedPrior(prior)

    def net(change: Patch | None, undone: Sequence[Patch]) -> tuple[Patch, ...]:
        return () if change is None else ((change[0], change[1] > boxes.painted(undone, change[0])),)

    def kept(earlier: Sequence[Patch], change: Patch | None) -> tuple[Patch, ...]:
        return tuple((box, mask > boxes.painted([change] if change else [], box)) for box, mask in earlier)

    return RelaxedPrior(
        prior.prior,
        kept(prior.added, removed) + net(added, prior.removed),
        kept(prior.removed, added) + net(removed, prior.added),
    )


def _changed(part: Part, patch: Patch, seeds: np.ndarray, prior: PartPrior | None) -> Part:
    box, mask = flat_patch(boxes.cropped(*patch), part.patch.ndim)
    return replace(part, box=box, patch=mask, seeds=seeds, prior=prior)
