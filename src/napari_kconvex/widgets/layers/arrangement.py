"""Which parts share a layer, and which pixels of a layer a new result changes."""

from collections.abc import Sequence
from itertools import count

import numpy as np

from napari_kconvex.imageops import boxes, patches
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.contacts import meeting_boxes
from napari_kconvex.results.segmentation import Part, Segmentation

MOST_LAYERS = 10
"""Up to this many parts get a layer each. napari takes long to add more, so more parts share layers."""

Content = dict[int, tuple[Part, int]]
"""What a Labels layer shows: by id, a part and the value that it has there. A later part covers an earlier one."""


def objects_of(result: Segmentation) -> list[str]:
    return [each.name for each in result.objects]


def union_of(result: Segmentation) -> Content:
    """Return the parts with the value 1 for the first object, 2 for the second and so on."""
    numbers = {name: number for number, name in enumerate(objects_of(result), 1)}
    return {part.id: (part, numbers[part.object]) for part in result.stacked}


def arranged(parts: Sequence[Part], before: Sequence[Content] = (), *, spread: bool = True) -> list[Content]:
    """Put parts into layers in which none overlap, moving as few as possible from the layers `before`.

    Of few parts each gets a layer of its own if one is free, or with `spread` even if that takes more layers.
    """
    few = len(parts) <= MOST_LAYERS
    former = {part_id: (at, part) for at, content in enumerate(before) for part_id, (part, _) in content.items()}
    homes: dict[int, int] = {}
    for part in parts:
        at, old = former.get(part.id, (0, None))
        if old is not None and (at not in homes.values() if few else _same(old, part)):
            homes[part.id] = at
    meeting = meeting_boxes([part.box for part in parts]) if len(homes) < len(parts) else []
    for part, near in zip(parts, meeting, strict=False):
        if part.id in homes:
            continue
        free = next(at for at in count() if at not in homes.values()) if few else None
        if free is None or not (spread or free < len(before)):
            taken = {
                homes[other.id]
                for i in near
                if (other := parts[i]).id in homes and patches.meet(part.pixels, other.pixels)
            }
            old_home = former[part.id][0] if part.id in former else 0
            free = next(at for at in count() if at not in taken) if old_home in taken else old_home
        homes[part.id] = free
    layers: list[Content] = [{} for _ in range(max(len(before), max(homes.values(), default=-1) + 1))]
    for part in parts:
        layers[homes[part.id]][part.id] = part, part.id
    return layers


def stamped(content: Content, box: Box, dtype: np.dtype) -> np.ndarray:
    """Return a box of the label image that shows `content`."""
    labels = np.zeros(boxes.extent(box), dtype)
    for part, value in content.values():
        if all(a.start < b.stop and b.start < a.stop for a, b in zip(box, part.box, strict=True)):
            common = boxes.shared(box, part.box)
            np.copyto(labels[boxes.inside(common, box)], value, where=part.patch[boxes.inside(common, part.box)])
    return labels


def difference(before: Content, after: Content) -> Box | None:
    """Return a box outside which the two show the same, or None if they do everywhere."""
    changed = [part.box for a, b in ((before, after), (after, before)) for i, (part, _) in a.items() if i not in b]
    common = [part_id for part_id in before if part_id in after]
    if common != [part_id for part_id in after if part_id in before]:  # they cover each other in another order
        changed += [after[part_id][0].box for part_id in common]
    for part_id in common:
        (old, old_value), (new, value) = before[part_id], after[part_id]
        if old_value != value:
            changed += [old.box, new.box]
        elif not _same(old, new):
            frame = boxes.enclosing([old.box, new.box])
            differs = boxes.reframed(old.patch, old.box, frame) != boxes.reframed(new.patch, new.box, frame)
            changed += [boxes.shifted(boxes.around_mask(differs), frame)] if differs.any() else []
    return boxes.enclosing(changed) if changed else None


def _same(a: Part, b: Part) -> bool:
    return a.patch is b.patch and a.box == b.box
