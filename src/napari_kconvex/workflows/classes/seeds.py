"""Turning a class into marks for the seeded workflows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import ndimage

from napari_kconvex.errors import InputError, require_memory
from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.morphology import eroded
from napari_kconvex.workflows.inputs import as_spacing

_MARGIN = 2
"""How many of the finest pixels a mark keeps from its class's outline, where the class is least sure."""
_CORE = 0.6
"""A seed is the pixels of a piece that lie at least this share of its greatest depth inside it."""


def class_background(
    labels: Any, number: int | Sequence[int], spacing: Sequence[float] | float | None = None
) -> np.ndarray:
    """Return a mask of the pixels that lie well inside class `number`, to pass as `background`.

    Several numbers stand for the union of those classes.
    """
    labels = np.asarray(labels)
    if labels.ndim not in (2, 3) or labels.dtype.kind not in "bui" or np.asarray(number).dtype.kind not in "ui":
        raise InputError(
            "Pass the 2D or 3D labels that `predict` returned, and the number of a class or a list of them."
        )
    steps = np.array(as_spacing(spacing, labels.ndim))
    inside = eroded(np.isin(labels, number), np.round(_MARGIN * steps.min() / steps).astype(int))
    if not inside.any():
        raise InputError(
            f"Class {_listed(number)} is nowhere {2 * _MARGIN + 1} pixels wide, so it gives no marks; "
            "choose another class, or raise the smoothness."
        )
    return inside


def class_seeds(labels: Any, number: int | Sequence[int], spacing: Sequence[float] | float | None = None) -> np.ndarray:
    """Return seed labels: the core of each piece of class `number`, or of several together, numbered from 1.

    A piece with a waist, such as two touching cells, has a core on each side. Specks and thin lines have none.
    """
    inside = class_background(labels, number, spacing)
    steps = as_spacing(spacing, inside.ndim)
    pieces = ndimage.label(np.isin(labels, number))[0]
    frames = ndimage.find_objects(pieces)
    cores = np.zeros(inside.shape, bool)
    for piece in np.unique(pieces[inside]):
        box = boxes.grown(frames[piece - 1], 1, inside.shape)
        own = pieces[box] == piece
        require_memory(50 * own.size, "Finding the seeds", "crop the image, or use the class as background")
        depth = np.ones(own.shape) if own.all() else ndimage.distance_transform_edt(own, steps)
        cores[box] |= depth >= _CORE * depth.max()
    seeds, count = ndimage.label(cores, np.ones((3,) * cores.ndim))
    return seeds.astype(np.min_scalar_type(count))


def _listed(number: int | Sequence[int]) -> str:
    return " + ".join(map(str, np.ravel(number)))
