"""Seeds from 3D Slicer's markups. Each point of a point list is a part, and so is each line or curve."""

import csv
import json
import re
from itertools import product
from pathlib import Path

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.io.geometry import factor, is_length, versions
from napari_kconvex.io.seeds.marks import Marks, Target, lps_positions, shape_pixels

_SIGNS = {"LPS": (1, 1, 1), "RAS": (-1, -1, 1)}


def read(target: Target) -> Marks:
    if target.scan.geometry.direction is None and is_length(target.scan.units):
        raise InputError(
            f"{target.path} holds physical positions, and the image has none; "
            "export the image from 3D Slicer as NRRD and use that."
        )
    found: list[np.ndarray] = []
    markups = read_markups(target.path)
    # All points of a file go by one geometry.
    placed = _positions(target, np.concatenate([np.empty((0, 3)), *(points for _, points in markups)]))
    for kind, points in markups:
        positions, placed = placed[: len(points)], placed[len(points) :]
        if kind == "Fiducial":
            found.extend(target.pixels(positions, [f"point {n + 1}" for n in range(len(points))])[:, None])
        elif kind == "ROI":
            found.append(_middle_planes(target, positions, f"markup {len(found) + 1}"))
        elif kind not in ("Line", "Curve", "ClosedCurve"):
            raise InputError(
                f"{target.path} holds a markup of type {kind}; seeds are point lists, lines, curves or ROIs."
            )
        elif len(points):
            line = np.concatenate([positions, positions[:1]]) if kind == "ClosedCurve" else positions
            found.append(shape_pixels(target, [line], f"markup {len(found) + 1}", filled=False))
    return dict(enumerate(found, 1))


def _middle_planes(target: Target, corners: np.ndarray, name: str) -> np.ndarray:
    """Return the pixels of the three planes through the middle of a box, which stand for it."""
    low, high = corners.min(axis=0), corners.max(axis=0)
    planes = []
    for axis in range(3 if len(target.scan.shape) == 3 else 1):
        ring = np.array([low, low, high, high])
        ring[:, axis], ring[[1, 3], axis - 1] = np.round((low[axis] + high[axis]) / 2), (high[axis - 1], low[axis - 1])
        planes.append(shape_pixels(target, [ring], name, filled=True))
    return np.unique(np.concatenate(planes), axis=0)


def _positions(target: Target, points: np.ndarray) -> np.ndarray:
    """Return LPS points in pixels. Slicer ignores a NRRD's unit, so its millimetres may be the image's own units."""
    stated = target.from_lps(points, "mm")
    if target.holds(stated).all():
        return stated
    own = versions(target.scan.geometry)[-1]
    relabelled = lps_positions(points, own.units, own)
    return relabelled if target.holds(relabelled).all() else stated


def read_markups(path: Path) -> list[tuple[str, np.ndarray]]:
    """Return each markup's type, and its placed control points, or a box's corners, as LPS (x, y, z) in millimetres."""
    text = path.read_text("utf-8-sig")
    if path.suffix.lower() == ".fcsv":
        stated = re.search(r"^# *CoordinateSystem *= *(\w+)", text, re.MULTILINE)
        system = {"0": "RAS", "1": "LPS"}.get(stated[1], stated[1]) if stated else "RAS"
        rows = csv.reader(line for line in text.splitlines() if line.strip() and not line.startswith("#"))
        return [("Fiducial", np.array([row[1:4] for row in rows], float).reshape(-1, 3) * _SIGNS[system])]
    markups = []
    for markup in json.loads(text)["markups"]:
        points = markup.get("controlPoints", [])
        placed = [point["position"] for point in points if point.get("positionStatus", "defined") == "defined"]
        if markup["type"] == "ROI":
            corners = np.array(list(product((-0.5, 0.5), repeat=3))) * markup["size"]
            placed = corners @ np.reshape(markup["orientation"], (3, 3)).T + markup["center"]
        units = markup.get("coordinateUnits", "mm")
        lps = np.array(placed, float).reshape(-1, 3) * _SIGNS[markup.get("coordinateSystem", "LPS").upper()]
        markups.append((markup["type"], lps * factor(units if isinstance(units, str) else units[0], "mm")))
    return markups
