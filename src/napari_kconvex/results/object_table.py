"""The table of a result's objects: a row each, in physical units."""

import math
from typing import Any

import numpy as np
import pandas as pd

from napari_kconvex.imageops import boxes, patches
from napari_kconvex.imageops.boxes import Patch
from napari_kconvex.imageops.morphology import connected_components
from napari_kconvex.results.anatomy import lesions_of
from napari_kconvex.results.diameters import diameters
from napari_kconvex.results.measurements import channel_suffixes, measured_scan, size_column, size_word, touches_border
from napari_kconvex.results.nesting import object_ids
from napari_kconvex.results.resection import resection
from napari_kconvex.results.segmentation import Segmentation
from napari_kconvex.scan import Scan

Row = dict[str, Any]

_STATISTICS: dict[str, Any] = {
    "mean": np.mean,
    "std": np.std,
    "median": np.median,
    "min": np.min,
    "max": np.max,
    "sum": np.sum,
}


def size_unit(result: Segmentation) -> tuple[str, float]:
    """Return the unit in which areas or volumes are quoted, and the size of one square or cubic length unit in it."""
    unit = f"{result.geometry.length_unit}{len(result.shape)}"
    return ("ml", 1e-3) if unit == "mm3" else (unit, 1.0)


def measure_objects(result: Segmentation, image: Scan | np.ndarray | None = None) -> pd.DataFrame:
    """Return a table with a row an object. Each is measured over its whole outline, with all that lies in it."""
    scan = result.scan if image is None else measured_scan(image, result)
    outlines = {each.name: result.outline(each.name) for each in result.objects}
    counts = {name: int(np.count_nonzero(mask)) for name, (_, mask) in outlines.items()}
    parents, ids = {each.parent for each in result.objects}, object_ids(result)
    size, length, (unit, scale) = size_word(result), result.geometry.length_unit, size_unit(result)
    pixel = math.prod(result.spacing)
    rows: dict[str, Row] = {}
    for each in result.objects:
        outline, pixels = outlines[each.name], counts[each.name]
        known = [part.confidence for part in result.parts_of(each.name) if part.confidence is not None]
        row = rows[each.name] = {
            "id": ids[each.name],
            "object": each.name,
            "parent": each.parent if each.parent in outlines else "",
            size_column(result): pixels * pixel,
            f"{size}_{unit}": pixels * pixel * scale,
            "pixels": pixels,
            "percent_of_parent": _percent(pixels, counts.get(each.parent or "", 0)),
            "confidence": min(known, default=math.nan),
            "touches_border": touches_border(outline, result.shape),
        }
        if found := diameters(outline, result.geometry):
            row[f"longest_diameter_{length}"], row[f"perpendicular_diameter_{length}"] = found[:2]
            row["diameter_slice"] = found.slice
            row |= zip(_centroid_columns(result), _centroid(outline) * result.spacing, strict=True)
        if each.name in parents:
            lesions = [outlines[name] for name in lesions_of(result, each.name)]
            diseased = int(np.count_nonzero(patches.union(lesions)[1])) if lesions else 0
            row["lesions"] = sum(connected_components(mask)[1] for _, mask in lesions if mask.size)
            row[f"lesion_{size}_{unit}"] = diseased * pixel * scale
            row["tumour_burden_percent"] = _percent(diseased, pixels)
        if scan is not None and pixels:
            for suffix, channel in zip(channel_suffixes(scan), scan.channels(outline[0]), strict=True):
                values = channel[outline[1]].astype(float)
                row |= {f"{name}{suffix}": statistic(values) for name, statistic in _STATISTICS.items()}
    for name in (each.name for each in result.objects if each.cut):
        done = resection(result, name)
        rows[name][f"remnant_{unit}"] = done.remnant_volume * scale
        rows[name][f"resected_{unit}"] = done.resected_volume * scale
        rows[name]["remnant_percent"] = done.remnant_percent
        for lesion, margin in done.margins.items():
            rows[lesion] |= {"cut_side": margin.side, f"cut_distance_{length}": margin.distance}
    return pd.DataFrame(list(rows.values()), columns=_columns(result, scan))


def _columns(result: Segmentation, scan: Scan | None) -> list[str]:
    size, length, unit = size_word(result), result.geometry.length_unit, size_unit(result)[0]
    of_cuts = [f"remnant_{unit}", f"resected_{unit}", "remnant_percent", "cut_side", f"cut_distance_{length}"]
    return [
        *("id", "object", "parent"),
        *dict.fromkeys([f"{size}_{unit}", size_column(result)]),
        *("pixels", "percent_of_parent", f"longest_diameter_{length}", f"perpendicular_diameter_{length}"),
        *["diameter_slice"] * (len(result.shape) == 3),
        *("lesions", f"lesion_{size}_{unit}", "tumour_burden_percent", "confidence", "touches_border"),
        *_centroid_columns(result),
        *(f"{name}{suffix}" for suffix in channel_suffixes(scan) for name in _STATISTICS),
        *of_cuts * any(each.cut for each in result.objects),
    ]


def _centroid_columns(result: Segmentation) -> list[str]:
    return [f"centroid_{axis}_{result.geometry.length_unit}" for axis in "zyx"[-len(result.shape) :]]


def _centroid(outline: Patch) -> np.ndarray:
    box, mask = outline
    rows, columns = mask.sum(axis=-1, dtype=np.int32), mask.sum(axis=tuple(range(mask.ndim - 1)), dtype=np.int32)
    profiles = [rows, columns] if mask.ndim == 2 else [rows.sum(axis=1), rows.sum(axis=0), columns]
    return boxes.corner(box) + [np.average(np.arange(len(profile)), weights=profile) for profile in profiles]


def _percent(part: int, whole: int) -> float:
    return 100 * part / whole if whole else math.nan
