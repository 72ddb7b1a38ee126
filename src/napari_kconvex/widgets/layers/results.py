"""From a segmentation to Labels layers, and back from layers that may have been painted on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import napari
import numpy as np
from napari.layers import Image

from napari_kconvex.errors import InputError, require_memory
from napari_kconvex.imageops import boxes
from napari_kconvex.results.colours import object_colours
from napari_kconvex.results.layers import masks_of
from napari_kconvex.results.nesting import merged_objects
from napari_kconvex.results.segmentation import Part, Segmentation
from napari_kconvex.scan import Geometry
from napari_kconvex.widgets.layers.arrangement import MOST_LAYERS, Content, arranged, objects_of, stamped, union_of
from napari_kconvex.widgets.layers.image_source import Source
from napari_kconvex.widgets.layers.repaints import Repaint, record_repaint
from napari_kconvex.widgets.layers.styles import colour_map, content_colours
from napari_kconvex.widgets.layers.transforms import (
    LayerData,
    Meta,
    about,
    geometry_of,
    matrix_of,
    noted,
    place_of,
    placed,
)
from napari_kconvex.workflows.session.session import Session


def result_layers(result: Segmentation, name: str, source: Source | None = None) -> list[LayerData]:
    """Return Labels layers of the image's shape, in which the value is the part's id, and the union of each object."""
    contents: dict[int | None, Content] = {None: union_of(result)} if result.kind == "object" and result.parts else {}
    layers = []
    for number, content in (contents | dict(enumerate(arranged(result.parts) or [{}], 1))).items():
        labels = stamped(content, boxes.whole(result.shape), label_type(result))
        title = layer_title(content, result, name, number)
        colours = content_colours(content, None) if number else dict(enumerate(object_colours(result).values(), 1))
        style = {"opacity": 0.5 if number else 0.2, "colormap": colour_map(colours)}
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
    dtype = result.label_type
    require_memory(float(dtype.itemsize * np.prod(result.shape, dtype=float)), "Showing the result", "crop the image")
    return dtype


def layer_title(content: Content, result: Segmentation, name: str, number: int | None) -> str:
    """Return the name of the union, or of the parts' layer with this number."""
    if number is not None and len(content) == 1 and (result.kind == "object" or len(result.parts) <= MOST_LAYERS):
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
    pictures = [(flat_labels(data, meta), meta) for data, meta, kind in layers if kind == "labels"]
    if not pictures:
        raise InputError("None of the layers is a Labels layer; select the result's layers.")
    labels, meta = next((pair for pair in pictures if "result" in about(pair[1])), pictures[0])
    for other, other_meta in pictures:
        if other.shape != labels.shape or not _coincide(meta, other_meta):
            raise InputError(
                f"Layers '{meta.get('name')}' and '{other_meta.get('name')}' differ in shape or position; "
                "save them one at a time."
            )
    ours = [pair for pair in pictures if getattr(about(pair[1]).get("result"), "shape", None) == labels.shape]
    if ours:
        flat = about(meta).get("flat", [])
        spatial = [axis for axis in range(labels.ndim + len(flat)) if axis not in flat]
        known = max((about(meta)["result"] for _, meta in ours), key=lambda result: len(result.parts))
        ours = [pair for pair in ours if about(pair[1])["result"] is known or not about(pair[1])["result"].parts]
        result, geometry = _repainted(known, ours), geometry_of(meta, labels.ndim, spatial)
        result = result if geometry == result.geometry else replace(result, geometry=geometry)
    else:
        result = Segmentation((), labels.shape, _header(meta, labels.shape))
    for other, other_meta in pictures:
        if not any(other is own for own, _ in ours):
            result = _with_labels(result, other, other_meta.get("name") or "object")
    return result


def flat_labels(data: Any, meta: Meta) -> np.ndarray:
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


def _repainted(known: Segmentation, pictures: list[tuple[np.ndarray, Meta]]) -> Segmentation:
    """Return those parts of a result that its layers show, or for a union alone its objects, as they are now."""
    session = (
        Session.resume(known, np.broadcast_to(False, known.shape)) if known.scan is None else Session.resume(known)
    )
    session.live, shown = False, set()
    for labels, meta in pictures:
        own, union = about(meta)["result"], about(meta)["role"] == "union"
        content = union_of(own) if union else {i: (own.part(i), i) for i in about(meta)["ids"]}
        before = stamped(content, boxes.whole(labels.shape), label_type(own))
        if repaint := Repaint.between(before, labels, objects_of(own) if union else None):
            record_repaint(session, repaint)
            shown |= set() if union else set(np.unique(repaint.after).tolist())
        shown |= set(about(meta)["ids"])
    result = replace(session.result, scan=known.scan) if session.can_undo else known
    if all(about(meta)["role"] == "union" for _, meta in pictures):
        return merged_objects(result)
    if any(about(meta)["role"] == "union" for _, meta in pictures) or not (hidden := set(known.ids) - shown):
        return result
    parts = tuple(part for part in result.parts if part.id not in hidden)
    return replace(
        result, parts=parts, energy=None, records=tuple(replace(each, prompts=None) for each in result.records)
    )


def _with_labels(result: Segmentation, labels: np.ndarray, name: str) -> Segmentation:
    """Return `result` with an object more for each label of a layer."""
    if labels.dtype.kind == "i" and labels.min() < 0:
        raise InputError(f"Layer '{name}' holds negative labels; use 0 for background and 1, 2, ... for parts.")
    parts = {part.id: part for part in result.parts}
    for value, patch in masks_of(labels).items():
        number = max(parts) + 1 if value in parts else value
        parts[number] = Part.of_pixels(number, patch, f"{name} {value}")
    return replace(result, parts=tuple(parts[number] for number in sorted(parts)), energy=None)
