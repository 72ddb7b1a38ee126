"""Verifying each part of a result against its seeds and its prior."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_kconvex.imageops import boxes, patches
from napari_kconvex.imageops.morphology import connected_components
from napari_kconvex.imageops.points import describe_location
from napari_kconvex.results.segmentation import Part, Segmentation, union_over

SHOWN = 10
"""The most faults, or ids, that the text of a report lists."""


@dataclass(frozen=True, eq=False)
class Fault:
    """What is wrong with the part of id `part`, and at which `pixels`, (n, ndim)."""

    part: int
    reason: str
    pixels: np.ndarray

    def __str__(self) -> str:
        count, place = len(self.pixels), describe_location(self.pixels, self.pixels.shape[1])
        return f"Part {self.part} {self.reason}: {'' if count == 1 else f'{count:,} pixels, one '}at {place}."


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """A report, which is true if it has no faults.

    Attributes
    ----------
    checked, unchecked
        The ids of the parts whose prior is known and unknown. The seeds of both kinds are checked.
    """

    faults: tuple[Fault, ...]
    checked: tuple[int, ...]
    unchecked: tuple[int, ...]

    def __bool__(self) -> bool:
        return not self.faults

    def __repr__(self) -> str:
        lines = [str(fault) for fault in self.faults[:SHOWN]]
        if len(self.faults) > SHOWN:
            lines.append(f"`faults` lists {len(self.faults) - SHOWN:,} more.")
        if self:
            lines.append(f"No faults; parts checked against their prior: {len(self.checked):,}.")
        if self.unchecked:
            ids = ", ".join(map(str, self.unchecked[:SHOWN])) + ", ..." * (len(self.unchecked) > SHOWN)
            lines.append(f"Only the seeds were checked where the prior is not known (parts {ids}).")
        return "\n".join(lines)


def check(result: Segmentation) -> Check:
    """Verify that each part holds its seeds, no background seed, and a shape that its prior and the model allow."""
    faults = []
    for each in result.objects:
        own, parts = replace(result, settings=each.settings), result.parts_of(each.name)
        for part in parts:
            faults += [*_seed_faults(own, part), *_shape_faults(own, part, parts)]
        if result.kind == "object":
            faults += _model_faults(own, parts)
    checked = tuple(part.id for part in result.parts if part.prior is not None)
    unchecked = tuple(part.id for part in result.parts if part.prior is None)
    return Check(tuple(fault for fault in faults if len(fault.pixels)), checked, unchecked)


def _seed_faults(result: Segmentation, part: Part) -> Iterator[Fault]:
    if len(part.seeds):
        yield Fault(part.id, "lacks seeds of its own", part.seeds[~part.covers(part.seeds)])
    if result.background is not None and len(result.background):
        yield Fault(part.id, "covers background seeds", result.background[part.covers(result.background)])


def _shape_faults(result: Segmentation, part: Part, siblings: Sequence[Part]) -> Iterator[Fault]:
    if part.prior is None:
        return
    missing = 3 - len(result.shape)
    seeds = part.prior.seeds[:, missing:]
    box = boxes.grown(boxes.enclosing([part.box, boxes.around_points(seeds)]), 3, result.shape)
    # In k-regions, an edge that leads into another part's region is met by that part.
    shared = result.kind == "object" and result.settings.model == "k-regions"
    mask = union_over(siblings if shared else [part], box)
    pixel = result.geometry.solid_spacing
    broken = part.prior.violations(mask[(None,) * missing], (slice(0, 1),) * missing + box, pixel).reshape(mask.shape)

    broken = broken & union_over([part], box) if shared else broken
    yield Fault(part.id, f"is not {part.prior.title}", patches.pixels((box, broken)))


def _model_faults(result: Segmentation, parts: Sequence[Part]) -> Iterator[Fault]:
    if result.settings.model != "k-convexity":
        for number, part in enumerate(parts):
            for other in parts[:number]:
                both = part.patch & union_over([other], part.box)
                yield Fault(part.id, f"overlaps part {other.id}", patches.pixels((part.box, both)))
    if result.settings.connected:
        box = boxes.enclosing(part.box for part in parts)
        labels = connected_components(union_over(parts, box))[0]
        largest = 1 + np.argmax(np.bincount(labels.ravel(), minlength=2)[1:])
        for part in parts:
            apart = part.patch & (labels[boxes.inside(part.box, box)] != largest)
            yield Fault(part.id, "is apart from the rest of the object", patches.pixels((part.box, apart)))
