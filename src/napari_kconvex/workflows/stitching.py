"""Joining the cells of overlapping tiles, so that each is kept once and whole."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.contacts import meeting_boxes
from napari_kconvex.imageops.patches import iou
from napari_kconvex.results.segmentation import Part, cell_name

SAME_IOU = 0.5
RIVAL_SHARE = 1 / 3


@dataclass(frozen=True, eq=False)
class Sighting:
    """A cell as one tile saw it. `depth` is how far inside that tile's core its seed lies; negative in the halo."""

    part: Part
    tile: tuple[int, ...]
    depth: float


def stitch(sightings: Iterable[Sighting], *, numbered: bool) -> tuple[Part, ...]:
    """Return each cell once, as seen by the tile in which it lies deepest. The order of `sightings` does not matter.

    If the cells were `numbered` by the user, their ids say which are the same. Otherwise their overlap does, and they
    are numbered here in raster order.
    """
    ranked = sorted(sightings, key=lambda seen: (-seen.depth, seen.tile, seen.part.id))
    if numbered:
        deepest = {seen.part.id: seen.part for seen in reversed(ranked)}
        return tuple(deepest[part_id] for part_id in sorted(deepest))
    parts = sorted(_distinct(ranked), key=lambda part: part.seeds[0].tolist())
    return tuple(replace(part, id=number, object=cell_name(number)) for number, part in enumerate(parts, 1))


def _distinct(ranked: list[Sighting]) -> list[Part]:
    near = meeting_boxes([seen.part.box for seen in ranked])

    # First, sightings of the same outline become one cell, which remembers the tiles that saw it.
    seen_by: dict[int, set[tuple[int, ...]]] = {}
    for number, seen in enumerate(ranked):
        others = [other for other in near[number] if other in seen_by and seen.tile not in seen_by[other]]
        best, twin = max(
            ((iou(seen.part.pixels, ranked[other].part.pixels), other) for other in others), default=(0, 0)
        )
        if best > SAME_IOU:
            seen_by[twin].add(seen.tile)
        else:
            seen_by[number] = {seen.tile}

    # Two cells that no tile saw together are rival readings of one clump, not overlapping neighbours.
    kept: dict[int, Part] = {}
    for number, tiles in seen_by.items():
        part = ranked[number].part
        rivals = [kept[other] for other in near[number] if other in kept and not tiles & seen_by[other]]
        if not rivals or _covered(part, rivals) <= RIVAL_SHARE * part.patch.sum():
            kept[number] = part
    return list(kept.values())


def _covered(part: Part, others: list[Part]) -> int:
    return int((part.patch & np.any([boxes.reframed(o.patch, o.box, part.box) for o in others], axis=0)).sum())
