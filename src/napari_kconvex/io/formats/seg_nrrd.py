"""3D Slicer's .seg.nrrd, the native format: layers of labels, so that segments may overlap."""

import gzip
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_kconvex.imageops import boxes, patches
from napari_kconvex.io import records
from napari_kconvex.io.formats.nrrd import geometry_of, read_header, stored_type, unescaped, write_slabs
from napari_kconvex.io.formats.raw_image import require_room
from napari_kconvex.io.prompts import describe_patch, restore_patch
from napari_kconvex.results.colours import colour_of
from napari_kconvex.results.layers import Masks, masks_of, pack
from napari_kconvex.results.nesting import merged_objects
from napari_kconvex.results.segmentation import Part, Segmentation

PIECE = 1 << 22


def write(path: Path, result: Segmentation, *, by_object: bool = True) -> None:
    """Write a segment for each object, whose parts then go into the record, or else one for each part."""
    record = records.describe(result)
    if by_object and result.kind != "cells":
        whole, result = result, merged_objects(result)
        record["segments"] = [
            {"label": one.id, "parts": [[p.id, describe_patch(p.pixels) if len(own) > 1 else None] for p in own]}
            for one in result.parts
            for own in [whole.parts_of(one.object)]
        ]
    layers = pack(result.parts, result.shape) or [[]]
    layer_of = {part.id: number for number, layer in enumerate(layers) for part in layer}
    fields: dict[str, object] = {}
    for number, part in enumerate(result.parts):
        extent = [end for side in (*part.box[::-1], slice(0, 1))[:3] for end in (side.start, side.stop - 1)]
        segment = {
            "ID": f"Segment_{part.id}",
            "Name": part.title,
            "Color": " ".join(f"{value:.4g}" for value in colour_of(part)),
            "Layer": layer_of[part.id],
            "LabelValue": part.id,
            "Extent": " ".join(map(str, extent)),
        }
        fields.update({f"Segment{number}_{key}": value for key, value in segment.items()})
    fields["Segmentation_MasterRepresentation"] = "Binary labelmap"
    fields["Segmentation_ContainedRepresentationNames"] = "Binary labelmap|"
    fields["Segmentation_ReferenceImageExtentOffset"] = "0 0 0"
    fields[records.KEY] = records.to_text(record)
    shape, dtype = (*result.shape, len(layers)), result.label_type
    write_slabs(path, _painted(result.parts, layer_of, shape, dtype), shape, dtype, result.geometry, fields)


def _slabs(shape: tuple[int, ...]) -> list[boxes.Box]:
    """Cut an image, whose last axis is the layers, into boxes of a few million values."""
    depth, whole = max(1, PIECE // math.prod(shape[1:])), boxes.whole(shape[1:-1])
    return [(slice(start, min(start + depth, shape[0])), *whole) for start in range(0, shape[0], depth)]


def _painted(
    parts: tuple[Part, ...], layer_of: dict[int, int], shape: tuple[int, ...], dtype: np.dtype
) -> Iterator[np.ndarray]:
    starts, stops = (np.array([getattr(part.box[0], end) for part in parts]) for end in ("start", "stop"))
    for box in _slabs(shape):
        slab = np.zeros((*boxes.extent(box), shape[-1]), dtype)
        for at in np.flatnonzero((starts < box[0].stop) & (stops > box[0].start)):
            part = parts[at]
            common = boxes.shared(part.box, box)
            layer = slab[..., layer_of[part.id]]
            np.copyto(layer[boxes.inside(common, box)], int(part.id), where=part.patch[boxes.inside(common, part.box)])
        yield slab


def read(path: Path) -> Segmentation:
    with path.open("rb") as plain:
        header = read_header(plain)
        own = {key: unescaped(value) for key, value in header.items() if isinstance(value, str)}
        sizes = [int(size) for size in header["sizes"]]
        if len(sizes) not in (3, 4) or min(sizes) < 1 or header["encoding"] not in ("raw", "gzip", "gz"):
            raise ValueError("it holds no raw or gzip label volume")
        shape = (*sizes[::-1], 1)[:4]
        record, geometry = records.from_text(own.get(records.KEY)), geometry_of(header)
        if record is not None and [1, *record["shape"]][-3:] == list(shape[:3]):
            shape, exact = (*record["shape"], shape[-1]), records.exact_geometry(geometry, record)
            geometry = replace(exact, spacing=exact.spacing[1 - len(shape) :])
        else:
            record = None
        dtype = stored_type(header)
        # The pixels stream through, so only a slab must fit; every use of the result then needs a byte a pixel.
        require_room(path, shape[:-1], max(0.25, dtype.itemsize * shape[-1] / shape[0]))
        with nullcontext(plain) if header["encoding"] == "raw" else gzip.open(plain) as file:
            found = _layers(file, shape, dtype)
    segments = _segments(own, found)
    masks = {label: found[place] for label, (place, _) in segments.items() if place in found}
    parts = None if record is None else _recorded_parts(record, set(segments), masks)
    if record is None or parts is None:
        record, parts = {**(record or records.blank(shape[:-1], geometry)), "parts": _described(segments)}, masks
        record["objects"] = [{**each, "prompts": None, "colour": None} for each in record.get("objects", ())]
    return records.restore(records.stamped(geometry, record), parts)


def _recorded_parts(record: records.Record, labels: set[int], masks: Masks) -> Masks | None:
    """Return the mask of each part of the record, or None if the segments were edited and no longer are those."""
    if "segments" not in record:
        return masks if set(record["parts"]["id"]) == labels else None
    if {segment["label"] for segment in record["segments"]} != labels:
        return None
    parts: Masks = {}
    for segment in record["segments"]:
        shown = [masks[segment["label"]]] if segment["label"] in masks else []
        own = {i: restore_patch(patch, tuple(record["shape"])) for i, patch in segment["parts"] if patch}
        if own:
            frame = boxes.enclosing(box for box, _ in (*own.values(), *shown))
            if not np.array_equal(boxes.painted(own.values(), frame), boxes.painted(shown, frame)):
                return None
            parts |= own
        elif shown:
            parts[segment["parts"][0][0]] = shown[0]
    return parts


def _layers(file: Any, shape: tuple[int, ...], dtype: np.dtype) -> dict[tuple[int, int], Any]:
    """Return the mask at each layer and label value."""
    pieces = defaultdict(list)
    for box in _slabs(shape):
        extent = (*boxes.extent(box), shape[-1])
        slab = np.frombuffer(file.read(math.prod(extent) * dtype.itemsize), dtype, math.prod(extent)).reshape(extent)
        for layer in range(shape[-1]) if slab.any() else ():
            labels = np.ascontiguousarray(slab[..., layer], np.int64 if dtype.kind == "f" else dtype.newbyteorder("="))
            found: Masks = masks_of(labels)
            for value, (place, patch) in found.items():
                pieces[layer, value].append((boxes.shifted(place, box), patch))
    file.read(1)  # gzip verifies its checksum at the end
    return {key: patches.union(group) for key, group in pieces.items()}


def _segments(own: dict[str, str], found: dict[tuple[int, int], Any]) -> dict[int, tuple[tuple[int, int], dict]]:
    """Return by part id each segment's layer and value, and its fields. Ids are the values, if those all differ."""
    numbered: dict[int, dict[str, str]] = defaultdict(dict)
    for key, value in own.items():
        if match := re.fullmatch(r"Segment(\d+)_(\w+)", key):
            numbered[int(match[1])][match[2]] = value
    # Slicer before 4.11 gave each segment a layer of its own, and stated neither layer nor value.
    segments = {
        (int(fields.get("Layer", number)), int(fields.get("LabelValue", 1))): fields
        for number, fields in sorted(numbered.items())
    }
    segments.update({place: {} for place in sorted(found) if place not in segments})
    values = [value for _, value in segments]
    ids = values if len(set(values)) == len(values) else range(1, len(values) + 1)
    return dict(zip(ids, segments.items(), strict=True))


def _described(segments: dict[int, tuple[tuple[int, int], dict]]) -> dict[str, list]:
    names = [fields.get("Name", "") for _, fields in segments.values()]
    return {
        "id": list(segments),
        "object": [name or f"label {label}" for label, name in zip(segments, names, strict=True)],
        "name": names,
        "colour": [[*map(float, fields.get("Color", "").split())] or None for _, fields in segments.values()],
    }
