"""GeoJSON as QuPath reads and writes it: an object for each part in each slice, in pixels from the image's corner."""

import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import patches
from napari_kconvex.imageops.boxes import Patch
from napari_kconvex.io import records
from napari_kconvex.io.outlines import Polygon, outlines
from napari_kconvex.io.seeds.marks import Target, shape_pixels
from napari_kconvex.results.colours import colour_bytes
from napari_kconvex.results.segmentation import Segmentation

_TO_CENTRES = 1e-6 - 0.5


def write(path: Path, result: Segmentation) -> None:
    colours = {part.object: colour_bytes(part) for part in reversed(result.parts)}
    classes = {name: {"classification": {"name": name, "color": colour}} for name, colour in colours.items()}
    rows = result.measure().select_dtypes(["number", "bool"]).astype(float).to_dict("records")
    features = []
    for part, row in zip(result.parts, rows, strict=True):
        own = result.nuclei.get(part.id)
        nucleus = dict(outlines(replace(part, box=own[0], patch=own[1]))) if own else {}
        measurements = {name: value for name, value in row.items() if math.isfinite(value)} | {"id": part.id}
        features += [
            {
                "type": "Feature",
                "geometry": _geometry(polygons, z),
                **({"nucleusGeometry": _geometry(nucleus[z], z)} if z in nucleus else {}),
                "properties": {
                    "objectType": "cell" if z in nucleus else "detection" if result.kind == "cells" else "annotation",
                    "name": part.title,
                    "color": colour_bytes(part),
                    "measurements": measurements,
                    **({} if result.kind == "cells" else classes[part.object]),
                },
            }
            for z, polygons in outlines(part)
        ]
    collection = {"type": "FeatureCollection", "features": features, records.KEY: records.provenance(result)}
    path.write_text(records.to_text(collection), "ascii")


def _geometry(polygons: list[Polygon], z: int) -> dict[str, Any]:
    closed = [[[*ring.tolist(), ring[0].tolist()] for ring in polygon] for polygon in polygons]
    kind, coordinates = ("Polygon", closed[0]) if len(closed) == 1 else ("MultiPolygon", closed)
    return {"type": kind, "coordinates": coordinates, **({"plane": {"c": -1, "z": z, "t": 0}} if z else {})}


def read(target: Target) -> tuple[dict[int, Patch], dict[int, str], list[Patch]]:
    """Return the cells and their names by id, and the nuclei. Annotations beside detections are regions, not cells."""
    content = json.loads(target.path.read_bytes())
    if isinstance(content, dict) and "type" not in content:
        raise InputError(f"{target.path} is JSON but not GeoJSON; export the cells as GeoJSON, ROIs or a label image.")
    listed = content if isinstance(content, list) else content.get("features", content.get("geometries", [content]))
    features = [each if "geometry" in each else {"geometry": each} for each in listed]
    features = [{**each, "properties": each.get("properties") or {}} for each in features if each["geometry"]]
    features = [each for each in features if each["properties"].get("objectType") in ("cell", "detection")] or features
    now = target.is_now(np.array([each["geometry"].get("plane", {}).get("t", 0) for each in features]))
    is_ours = isinstance(content, dict) and records.KEY in content
    slices: dict[int, list[Patch]] = {}
    names, nuclei = {}, []
    for number, feature in enumerate(features, 1):
        if now[number - 1] or is_ours:
            properties, title = feature["properties"], f"object {number}"
            cell = int(properties["measurements"]["id"]) if is_ours else number
            slices.setdefault(cell, []).append(_filled(target, feature["geometry"], title))
            name = str(properties.get("name") or "")
            names[cell] = "" if is_ours and name.endswith(f"({cell})") else name
            if feature.get("nucleusGeometry"):
                nuclei.append(_filled(target, feature["nucleusGeometry"], title))
    return {cell: patches.union(own) for cell, own in slices.items()}, names, nuclei


def _filled(target: Target, geometry: dict[str, Any], title: str) -> Patch:
    if geometry["type"] not in ("Polygon", "MultiPolygon"):
        raise InputError(f"{target.path}: {title} is a {geometry['type']} and no area; export only the cells.")
    polygons = [geometry["coordinates"]] if geometry["type"] == "Polygon" else geometry["coordinates"]
    z = geometry.get("plane", {}).get("z", 0)
    rings = [np.array(ring, float)[:, 1::-1] + _TO_CENTRES for polygon in polygons for ring in polygon]
    return patches.of_points(shape_pixels(target, [np.insert(r, 0, z, axis=1) for r in rings], title, filled=True))
