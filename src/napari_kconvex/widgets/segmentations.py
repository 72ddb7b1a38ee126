"""From a segmentation to Labels layers, and back from layers that may have been painted on."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import napari
import numpy as np
from napari.layers import Image
from scipy import ndimage

from napari_kconvex.errors import InputError, require_memory
from napari_kconvex.imageops import boxes
from napari_kconvex.io.layering import masks_of
from napari_kconvex.results.segmentation import Part, Segmentation
from napari_kconvex.scan import Geometry
from napari_kconvex.widgets.arrangement import MOST_LAYERS, Content, arranged, objects_of, stamped, union_of
from napari_kconvex.widgets.placement import LayerData, Meta, about, geometry_of, matrix_of, noted, place_of, placed
from napari_kconvex.widgets.scans import Source
from napari_kconvex.widgets.styles import result_style


def result_layers(result: Segmentation, name: str, source: Source | None = None) -> list[LayerData]:
    """Return Labels layers of the image's shape, in which the value is the part's id, and the union of each object."""
    contents: dict[int | None, Content] = {None: union_of(result)} if result.kind == "object" and result.parts else {}
    layers = []
    for number, content in (contents | dict(enumerate(arranged(result.parts) or [{}], 1))).items():
        labels = stamped(content, boxes.whole(result.shape), label_type(result))
        title, style = layer_title(content, result, name, number), result_style(content if number else None)
        labels, meta, _ = (
            source.layer_data(labels, "labels", title, **style)
            if source
            else (labels, placed(result.geometry, title, **style), "")
        )
        role, ids = ("parts", list(content)) if number else ("union", [])
        layers.append((labels, noted(meta, key=(role, number), role=role, ids=ids, result=result), "labels"))
    return layers


def label_type(result: Segmentation) -> np.dtype:
    """Return the type of a result's layers, if one of them fits in memory."""
    dtype = np.min_scalar_type(max(result.ids, default=0))
    require_memory(float(dtype.itemsize * np.prod(result.shape, dtype=float)), "Showing the result", "crop the image")
    return dtype


def layer_title(content: Content, result: Segmentation, name: str, number: int | None) -> str:
    """Return the name of the union, or of the parts' layer with this number."""
    if number is not None and len(content) == 1 and len(result.parts) <= MOST_LAYERS:
        return title_of(content[min(content)][0], result)
    return name if number is None else f"{name} {number}{'' if content else ' (empty)'}"


def title_of(part: Part, result: Segmentation) -> str:
    return (part.name or part.object) if result.kind == "cells" else part.title


def result_of(layers: Sequence[LayerData]) -> Segmentation:
    """Return the segmentation that Labels layers show, with any hand edits.

    Layers of this plugin give their parts' names, seeds and settings too. In others each label is a part.
    """
    proper = [layer for layer in layers if about(layer[1]).get("role") in (None, "union", "parts")]
    if any("result" in about(meta) for _, meta, _ in proper):
        layers = proper  # seeds and highlights that were selected along with a result are no parts of it
    pictures = [(_flat(data, meta), meta) for data, meta, kind in layers if kind == "labels"]
    if not pictures:
        raise InputError("None of the layers is a Labels layer; select the result's layers.")
    labels, meta = next((pair for pair in pictures if "result" in about(pair[1])), pictures[0])
    for other, other_meta in pictures:
        if other.shape != labels.shape or not _coincide(meta, other_meta):
            raise InputError(
                f"Layers '{meta.get('name')}' and '{other_meta.get('name')}' differ in shape or position; "
                "save them one at a time."
            )
    known = about(meta).get("result")
    if known is None or known.shape != labels.shape:
        known = Segmentation((), labels.shape, _header(meta, labels.shape))
    else:
        spatial = [
            axis
            for axis in range(labels.ndim + len(about(meta).get("flat", [])))
            if axis not in about(meta).get("flat", [])
        ]
        known = replace(known, geometry=geometry_of(meta, labels.ndim, spatial))

    only_unions = all(about(meta).get("role") == "union" for _, meta in pictures)
    parts: dict[int, Part] = {}
    for labels, meta in pictures:
        if only_unions or about(meta).get("role") != "union":
            for part in _parts(labels, meta):
                number = max(parts) + 1 if part.id in parts else part.id
                parts[number] = replace(part, id=number)
    for labels, meta in pictures:
        if not only_unions and about(meta).get("role") == "union":
            parts = _following(labels, about(meta)["result"], parts)
    ordered = tuple(parts[number] for number in sorted(parts))
    same = [part.id for part in ordered] == known.ids and all(
        new.box == old.box and np.array_equal(new.patch, old.patch)
        for new, old in zip(ordered, known.parts, strict=True)
    )
    return known if same else replace(known, parts=ordered, energy=None)


def _flat(data: Any, meta: Meta) -> np.ndarray:
    """Return a layer's labels without the time and channel axes that only place it in the viewer."""
    labels = np.asarray(data[0] if meta.get("multiscale") else data)
    labels = labels[tuple(0 if axis in about(meta).get("flat", []) else slice(None) for axis in range(labels.ndim))]
    if labels.ndim not in (2, 3):
        raise InputError(f"Layer '{meta.get('name')}' has {labels.ndim} axes; save one time point at a time.")
    return labels


def _coincide(a: Meta, b: Meta) -> bool:
    first, second = (matrix_of(meta, len(meta.get("scale", "zyx"))) for meta in (a, b))
    return first.shape == second.shape and np.allclose(first, second, rtol=1e-5)


def _header(meta: Meta, shape: tuple[int, ...]) -> Geometry:
    """Return a layer's geometry. One that was painted in napari has the header of the image that it lies on."""
    viewer = napari.current_viewer()
    if "geometry" not in about(meta) and viewer is not None:
        for image in viewer.layers:
            fits = isinstance(image, Image) and tuple(image.level_shapes[0][: image.ndim]) == shape
            if fits and "geometry" in about(image) and _coincide(place_of(image), meta):
                return geometry_of(noted(meta, geometry=about(image)["geometry"]), len(shape))
    return geometry_of(meta, len(shape))


def _parts(labels: np.ndarray, meta: Meta) -> Iterable[Part]:
    known, no_seeds = about(meta).get("result"), np.empty((0, labels.ndim), np.int64)
    union = about(meta).get("role") == "union"
    names = dict(enumerate(objects_of(known), 1)) if union and known else {}
    olds = {} if union or known is None or known.shape != labels.shape else {part.id: part for part in known.parts}
    if labels.dtype.kind == "i" and labels.min() < 0:
        raise InputError(
            f"Layer '{meta.get('name')}' holds negative labels; use 0 for background and 1, 2, ... for parts."
        )
    for value, (box, patch) in masks_of(labels).items():
        if old := olds.get(value):
            same = np.array_equal(boxes.reframed(patch, box, old.box), old.patch) and patch.sum() == old.patch.sum()
            yield old if same else replace(old, box=box, patch=patch)
        else:
            yield Part(value, box, patch, no_seeds, names.get(value, f"{meta.get('name') or 'object'} {value}"))


def _following(union: np.ndarray, known: Segmentation, parts: dict[int, Part]) -> dict[int, Part]:
    """Return the parts with what was erased from a union layer erased, and what was added in the nearest part."""
    objects = objects_of(known)
    changed = union != stamped(union_of(known), boxes.whole(known.shape), np.min_scalar_type(len(objects)))
    if not changed.any():
        return parts
    frame = boxes.enclosing([boxes.around_mask(changed), *(part.box for part in parts.values())])
    union, changed = union[frame], changed[frame]
    masks = {number: boxes.reframed(part.patch, part.box, frame) & ~changed for number, part in parts.items()}
    edited = dict(parts)
    for value in np.unique(union[changed & (union > 0)]).tolist():
        name, added = objects[value - 1] if value <= len(objects) else f"object {value}", changed & (union == value)
        owner = np.zeros(union.shape, np.int32)
        for number, part in parts.items():
            owner[masks[number] & (part.object == name)] = number
        if not owner.any():
            number = max(edited, default=0) + 1
            masks[number], edited[number] = added, Part(number, frame, added, np.empty((0, union.ndim), np.int64), name)
            continue
        near = ndimage.distance_transform_edt(owner == 0, known.spacing, return_distances=False, return_indices=True)
        owner = owner[tuple(near)]
        for number in parts:
            masks[number] |= added & (owner == number)
    tight = {number: boxes.around_mask(mask) for number, mask in masks.items() if mask.any()}
    return {n: replace(edited[n], box=boxes.shifted(box, frame), patch=masks[n][box]) for n, box in tight.items()}
