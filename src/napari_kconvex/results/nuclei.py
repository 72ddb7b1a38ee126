"""Which nucleus is whose. The ties are worked out from the outlines, so they follow every edit of the cells."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from napari_kconvex.imageops import boxes, patches
from napari_kconvex.imageops.boxes import Patch
from napari_kconvex.imageops.contacts import meeting_boxes
from napari_kconvex.results.segmentation import Part, Segmentation
from napari_kconvex.scan import Scan

_memos: "WeakKeyDictionary[Scan, WeakKeyDictionary[Part, dict]]" = WeakKeyDictionary()
"""What is known of each cell of a smear. An edit leaves most cells as they were."""


@dataclass(frozen=True, eq=False)
class Nuclei:
    """The nuclei of an image. Those of a `smear` were found in the cells, and are found again if the image is known."""

    outlines: tuple[Patch, ...]
    smear: bool = False


def nuclei_of(result: Segmentation) -> dict[int, Patch]:
    """Return by cell id the pixels of its nuclei that lie in it."""
    if result.kind != "cells":
        return {}
    cells = sorted((part for part in (*result.parts, *result.excluded) if part.patch.any()), key=lambda part: part.id)
    if result.nuclear is not None and (not result.nuclear.smear or result.scan is None):
        return tied(cells, result.nuclear.outlines)
    if result.scan is None or len(result.shape) != 2 or result.settings.appearance == "solid":
        return {}
    from napari_kconvex.models.cells.smear import smear_nuclei

    memos = [_memos.setdefault(result.scan, WeakKeyDictionary()).setdefault(cell, {}) for cell in cells]
    sure = result.settings.appearance == "nucleated"
    return tied(cells, smear_nuclei(result.scan, [cell.pixels for cell in cells], memos, sure=sure))


def tied(cells: Sequence[Part], nuclei: Sequence[Patch]) -> dict[int, Patch]:
    """Give each nucleus to one of the cells that hold most of it: the nearest, and if it can, one that has none."""
    claims = sorted(_claims(cells, nuclei))
    owners: dict[int, int] = {}
    served: set[int] = set()
    for _, nucleus, cell in claims:
        if nucleus not in owners and cell not in served:
            owners[nucleus] = cell
            served.add(cell)
    for _, nucleus, cell in claims:
        owners.setdefault(nucleus, cell)
    owned = defaultdict(list)
    for nucleus, cell in owners.items():
        owned[cell].append(nuclei[nucleus])
    return {
        cells[at].id: boxes.cropped(cells[at].box, cells[at].patch & boxes.painted(owned[at], cells[at].box))
        for at in sorted(owned)
    }


def _claims(cells: Sequence[Part], nuclei: Sequence[Patch]) -> Iterator[tuple[float, int, int]]:
    """Yield the distance in radii from each nucleus to the middle of each cell that holds it; 0 if it has its seed."""
    meeting = meeting_boxes([*(box for box, _ in nuclei), *(cell.box for cell in cells)]) if nuclei else []
    for at, (box, mask) in enumerate(nuclei):
        near = (other - len(nuclei) for other in meeting[at] if other >= len(nuclei))
        half = np.count_nonzero(mask) / 2
        holders = [i for i in near if np.count_nonzero(mask & boxes.painted([cells[i].pixels], box)) > half]
        if len(holders) == 1:
            yield -1.0, at, holders[0]
            continue
        for i in holders:
            pixels = patches.pixels(cells[i].pixels)
            offset = np.linalg.norm(patches.pixels((box, mask)).mean(axis=0) - pixels.mean(axis=0))
            seeded = patches.covers((box, mask), cells[i].seeds).any()
            yield 0.0 if seeded else float(offset) / len(pixels) ** (1 / mask.ndim), at, i
