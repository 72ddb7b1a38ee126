"""GeoJSON as QuPath imports it: an object for each part in each slice, in pixels from the image's corner."""

from pathlib import Path
from typing import Any

from napari_kconvex.io import records
from napari_kconvex.io.outlines import Polygon, outlines
from napari_kconvex.results.colours import colour_bytes
from napari_kconvex.results.segmentation import Segmentation


def write(path: Path, result: Segmentation) -> None:
    colours = {part.object: colour_bytes(part) for part in reversed(result.parts)}
    classes = {name: {"classification": {"name": name, "color": colour}} for name, colour in colours.items()}
    features = [
        {
            "type": "Feature",
            "geometry": _geometry(polygons, z),
            "properties": {
                "objectType": "detection" if result.kind == "cells" else "annotation",
                "name": part.title,
                "color": colour_bytes(part),
                "measurements": {"id": part.id},
                **({} if result.kind == "cells" else classes[part.object]),
            },
        }
        for part in result.parts
        for z, polygons in outlines(part)
    ]
    collection = {"type": "FeatureCollection", "features": features, "kconvex": records.provenance(result)}
    path.write_text(records.to_text(collection), "ascii")


def _geometry(polygons: list[Polygon], z: int) -> dict[str, Any]:
    closed = [[[*ring.tolist(), ring[0].tolist()] for ring in polygon] for polygon in polygons]
    kind, coordinates = ("Polygon", closed[0]) if len(closed) == 1 else ("MultiPolygon", closed)
    return {"type": kind, "coordinates": coordinates, **({"plane": {"c": -1, "z": z, "t": 0}} if z else {})}
