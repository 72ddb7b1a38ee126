"""Putting a mended error into a result, or taking it out, with every other pixel left as it is."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Patch
from napari_kconvex.imageops.morphology import connected_components, dilated
from napari_kconvex.imageops.points import as_3d
from napari_kconvex.results.segmentation import Part, Segmentation, solid_patch, under, union_over
from napari_kconvex.settings import Settings
from napari_kconvex.solver.priors.prior import ShapePrior
from napari_kconvex.solver.priors.relaxed import PartPrior, RelaxedPrior
from napari_kconvex.workflows.marks import joined, without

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


def grown_by(part: Part, addition: Patch, points: np.ndarray) -> Part:
    """Return `part` with more pixels and the seeds `points`. Its prior is lifted there, and keeps its field."""
    box = boxes.enclosing([solid_patch(part)[0], addition[0], boxes.around_points(as_3d(points))])
    before = union_over([part], box)
    after = before | boxes.painted([addition], box) | boxes.marked(as_3d(points), box)
    seeds = joined(part.seeds, points)
    return _changed(part, (box, after), seeds, loosened(part.prior, added=boxes.cropped(box, after > before)))


def shrunk_by(part: Part, removal: Patch, points: np.ndarray) -> Part:
    """Return `part` without some pixels, nor seeds at `points`. Its prior is lifted there, so nothing is shadowed.

    A part that loses its last seed takes the nearest pixel that it has left.
    """
    box, before = solid_patch(part)
    lost = before & boxes.painted([removal], box)
    if not lost.any():
        return part
    rule = loosened(part.prior, removed=boxes.cropped(box, lost))
    left, seeds = before > lost, without(part.seeds, points)
    if not len(seeds) and left.any():
        pixels = (np.argwhere(left) + boxes.corner(box))[:, -part.patch.ndim :]
        seeds = pixels[[np.square(pixels - points.mean(axis=0)).sum(axis=1).argmin()]]
    return _changed(part, (box, left), seeds, rule)


def beside(part: Part, fixed: Sequence[Part], settings: Settings) -> Part:
    """Return a part that was solved beside `fixed` ones, without any overlap that the model forbids."""
    if settings.model == "k-convexity" or not fixed:
        return part
    box = solid_patch(part)[0]
    return shrunk_by(part, (box, union_over(fixed, box)), part.seeds[under(fixed, part.seeds)])


def with_pieces_noted(result: Segmentation) -> Segmentation:
    """Return `result`, saying whether it has come apart although it should be connected."""
    if not result.settings.connected or not result.parts:
        return result
    apart = (
        connected_components(union_over(result.parts, boxes.enclosing(solid_patch(part)[0] for part in result.parts)))[
            1
        ]
        > 1
    )
    return replace(result, notes=(*(note for note in result.notes if note != IN_PIECES), *[IN_PIECES] * apart))


def loosened(rule: PartPrior | None, added: Patch | None = None, removed: Patch | None = None) -> PartPrior | None:
    """Return `rule` lifted where pixels were added or removed. A later change undoes an earlier one's record."""
    if rule is None or not any(own[1].any() for own in (added, removed) if own):
        return rule
    rule = RelaxedPrior(rule) if isinstance(rule, ShapePrior) else rule

    def net(change: Patch | None, undone: Sequence[Patch]) -> tuple[Patch, ...]:
        return () if change is None else ((change[0], change[1] > boxes.painted(undone, change[0])),)

    def kept(earlier: Sequence[Patch], change: Patch | None) -> tuple[Patch, ...]:
        return tuple((box, mask > boxes.painted([change] if change else [], box)) for box, mask in earlier)

    return RelaxedPrior(
        rule.prior,
        kept(rule.added, removed) + net(added, rule.removed),
        kept(rule.removed, added) + net(removed, rule.added),
    )


def _changed(part: Part, patch: Patch, seeds: np.ndarray, rule: PartPrior | None) -> Part:
    box, mask = flat_patch(boxes.cropped(*patch), part.patch.ndim)
    return replace(part, box=box, patch=mask, seeds=seeds, prior=rule)
