"""Completing partly hidden objects: one mask, or every object of a label image."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import ndimage

from napari_kconvex.errors import InputError, require_memory
from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.morphology import connected_components
from napari_kconvex.models.completion.complete import complete_objects
from napari_kconvex.models.completion.window import OCCLUDER, Scene
from napari_kconvex.progress import Progress, silent
from napari_kconvex.results.completion import Completion, Completions, Stage
from napari_kconvex.results.segmentation import Segmentation
from napari_kconvex.scan import Geometry, Scan, is_channel_like
from napari_kconvex.workflows.inputs import as_scan, require_finite

Spacing = Sequence[float] | float | None

# The objects' boxes may cover the image this many times. Beyond that the labels are strewn about, and no objects.
MAX_COVER = 30


def complete(
    visible: Any,
    occluder: Any = None,
    image: Any = None,
    spacing: Spacing = None,
    *,
    units: str | None = None,
    channel_axis: int | None = None,
) -> Completion:
    """Rebuild the hidden part of one object from its ellipse and its symmetry.

    Visible pixels never change, and nothing is added over visible background. An object that is too small, too hidden
    or not symmetric comes back unchanged and `flagged`.

    Parameters
    ----------
    visible
        A 2D or 3D mask of what is seen of the object.
    occluder
        A mask of whatever may hide it. The image border always may.
    image
        The picture, or what `read` returned, if the hidden pixels are to be rebuilt too.
    spacing, units
        The pixel size. By default that of the file, or else pixels.
    channel_axis
        Which axis of `image` holds channels, if that is not the last.

    Examples
    --------
    >>> y, x = np.indices((60, 80))
    >>> disc, cover = np.hypot(y - 30, x - 40) < 20, x > 45
    >>> whole = complete(disc & ~cover, cover)
    >>> whole.status, round(whole.ellipse.radius)
    ('completed', 20)
    """
    mask, known = _labels(visible, "visible")
    seen = mask != 0
    box = boxes.around_mask(seen)
    values = mask[box][seen[box]]
    if not len(values):
        raise InputError("visible is empty; mark the pixels at which the object is seen.")
    if values.min() != values.max():
        raise InputError("visible holds several labels; pass the mask of one object, or use `complete_labels` for all.")
    cover = _cover(occluder, seen.shape)
    stage = _staged(seen.view(np.int8), np.arange(2), known, cover, image, spacing, units, channel_axis)[0]
    box = tuple(span for axis, span in enumerate(box) if axis != stage.flat_axis)
    return Completion(1, complete_objects(stage.scene, [(1, box)])[0], stage)


def complete_labels(
    labels: Any,
    occluder: Any = None,
    image: Any = None,
    spacing: Spacing = None,
    *,
    units: str | None = None,
    channel_axis: int | None = None,
    progress: Progress = silent,
) -> Completions:
    """Complete every object of a label image, after working out which neighbours, or the border, hide it.

    Parameters
    ----------
    labels
        A 2D or 3D label image, what `read` returned for one, or a `Segmentation`. In a binary mask, whose value is
        True, 1, 255 or 65535, each connected piece is an object; but pieces of label 1 that the occluder joins are one.
    occluder
        A mask of things that may hide objects but are none themselves.
    image, spacing, units, channel_axis
        As for `complete`.
    """
    array, known = _labels(labels, "labels")
    cover = _cover(occluder, array.shape)
    numbers, ids = _numbered(array, not isinstance(labels, Segmentation) and _is_binary(array, cover))
    stage, geometry = _staged(numbers, ids, known, cover, image, spacing, units, channel_axis)
    places = ndimage.find_objects(stage.scene.numbers, len(ids) - 1) if len(ids) > 1 else []
    found = [(number, box) for number, box in enumerate(places, 1) if box is not None]
    if sum(math.prod(boxes.extent(box)) for _, box in found) > MAX_COVER * max(array.size, 10**4):
        raise InputError(
            "The pixels of each label are strewn over the image, as in a photograph; "
            "pass a label image, with 0 for background and 1, 2, ... for the objects."
        )
    wholes = zip((int(ids[number]) for number, _ in found), complete_objects(stage.scene, found, progress), strict=True)
    objects = {object_id: Completion(object_id, whole, stage) for object_id, whole in wholes}
    parts = tuple(one.part() for one in objects.values())
    progress(1.0, "Completing the objects")
    return Completions(parts, array.shape, geometry, "cells", scan=stage.scan, completed=objects, stage=stage)


def _labels(value: Any, what: str) -> tuple[np.ndarray, Geometry | None]:
    """Return a mask or a label image as an array of whole numbers, and its geometry if it has one."""
    if isinstance(value, Segmentation):
        value = Scan(value.labels, value.geometry)
    known = value.geometry if isinstance(value, Scan) else None
    if isinstance(value, Scan) and (value.channel_axis, value.time_axis) != (None, None):
        raise InputError(f"{what} has channels or time points; pass one of them.")
    data = value.data if isinstance(value, Scan) else value
    require_memory(8 * math.prod(getattr(data, "shape", ())), f"Completing {what}", "crop it")
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise InputError(f"{what} cannot be read as an array: {error}") from None
    if array.dtype.kind not in "buif" or array.ndim not in (2, 3) or not array.size:
        raise InputError(f"{what} has shape {array.shape} and type {array.dtype}; pass a 2D or 3D array of numbers.")
    if array.dtype == np.uint8 and not isinstance(value, Scan) and is_channel_like(array.shape, -1):
        raise InputError(f"{what} has shape {array.shape}, like a colour picture; pass one of its channels.")
    if array.dtype.kind != "b" and not (
        0 <= array.min().item() <= array.max().item() < 2**31
        and (array.dtype.kind != "f" or (array == np.floor(array)).all())
    ):
        raise InputError(f"{what} holds values that are no labels; use 0 and whole numbers from 1 to {2**31 - 1}.")
    return array, known


def _cover(occluder: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    if occluder is None:
        return None
    cover = _labels(occluder, "occluder")[0]
    if cover.shape != shape:
        raise InputError(f"occluder has shape {cover.shape} and the objects {shape}; give both the same.")
    return cover != 0


def _is_binary(labels: np.ndarray, cover: np.ndarray | None) -> bool:
    """Whether an image only marks the foreground. Label 1 alone may also be one object that `cover` splits."""
    highest = int(labels.max())
    if highest not in (1, 255, 65535) or ((labels > 0) & (labels < highest)).any():
        return False
    if highest > 1 or labels.dtype == bool or cover is None:
        return True
    joined = connected_components((labels != 0) | cover)[0][labels != 0]
    return bool(joined.min() != joined.max())


def _numbered(labels: np.ndarray, binary: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return an int32 image of the objects' numbers, and the rising ids that the numbers stand for."""
    if binary:
        numbers, count = connected_components(labels != 0)
        return numbers, np.arange(count + 1)
    numbers, highest = labels.astype(np.int32), int(labels.max())
    if highest < 10**6:
        return numbers, np.arange(highest + 1)
    ids = np.union1d(numbers, [0])
    return np.searchsorted(ids, numbers).astype(np.int32), ids


def _staged(
    numbers: np.ndarray,
    ids: np.ndarray,
    known: Geometry | None,
    cover: np.ndarray | None,
    image: Any,
    spacing: Spacing,
    units: str | None,
    channel_axis: int | None,
) -> tuple[Stage, Geometry]:
    """Check the other inputs against `numbers`, into which the occluder is written."""
    shape, scan = numbers.shape, None
    if cover is not None:
        numbers[cover & (numbers == 0)] = OCCLUDER
    if image is not None:
        scan = as_scan(image, spacing, channel_axis, units, like=numbers)
        if scan.shape != shape:
            raise InputError(f"The image has shape {scan.shape} and the objects {shape}; give both the same.")
        if isinstance(scan.data, np.ndarray):
            require_finite(scan.data)
        if isinstance(image, Scan) and (known is None or known.units == "pixel"):
            known = image.geometry
    geometry = as_scan(Scan(numbers, known) if known else numbers, spacing, units=units, like=numbers).geometry
    steps = geometry.spacing
    if len(shape) == 3 and 1 in shape:
        numbers, steps = numbers.squeeze(shape.index(1)), tuple(np.delete(steps, shape.index(1)).tolist())
    scan = scan and replace(scan, geometry=geometry)
    return Stage(Scene(numbers, steps), ids, shape, geometry.units, scan), geometry
