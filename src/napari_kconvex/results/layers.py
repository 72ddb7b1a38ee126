"""Overlapping parts to label images, and label images to parts."""

from collections.abc import Sequence

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Patch
from napari_kconvex.results.segmentation import Part

Masks = dict[int, Patch]
"""For each label, a box and the boolean mask over it."""


def pack(parts: Sequence[Part], shape: tuple[int, ...]) -> list[list[Part]]:
    """Put each part into the first layer in which it overlaps no other."""
    layers: list[list[Part]] = []
    # One bit a pixel keeps the layers of a whole slide small.
    taken: list[np.ndarray] = []
    for part in parts:
        last = part.box[-1]
        place = (*part.box[:-1], slice(last.start // 8, -(-last.stop // 8)))
        aligned = np.zeros((*part.patch.shape[:-1], 8 * (place[-1].stop - place[-1].start)), bool)
        aligned[..., last.start % 8 :][..., : part.patch.shape[-1]] = part.patch
        bits = np.packbits(aligned, axis=-1)
        free = next((at for at, used in enumerate(taken) if not (used[place] & bits).any()), len(taken))
        if free == len(taken):
            layers.append([])
            taken.append(np.zeros((*shape[:-1], -(-shape[-1] // 8)), np.uint8))
        layers[free].append(part)
        taken[free][place] |= bits
    return layers


def masks_of(labels: np.ndarray) -> Masks:
    """Return the mask of each label in an image of non-negative integers."""
    from scipy.ndimage import find_objects

    frame = boxes.around_mask(labels)
    numbered = labels = labels[frame]
    if not labels.size:
        return {}
    ids = np.arange(int(min(labels.max(), labels.size)) + 1)
    if labels.max() > labels.size:
        ids = np.union1d(labels, np.zeros(1, labels.dtype))
        numbered = np.searchsorted(ids, labels)
    return {
        int(label): (boxes.shifted(box, frame), labels[box] == label)
        for label, box in zip(ids[1:], find_objects(numbered), strict=False)
        if box is not None
    }
