"""The table of a result: a row a part, in physical units."""

import math
from typing import Any

import numpy as np
import pandas as pd

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.contacts import meeting_boxes
from napari_kconvex.results.segmentation import Part, Segmentation
from napari_kconvex.scan import Scan

_STATISTICS: dict[str, Any] = {"mean": np.mean, "std": np.std, "min": np.min, "max": np.max, "sum": np.sum}


def measure(result: Segmentation, image: Scan | np.ndarray | None = None) -> pd.DataFrame:
    """Return a table with a row a part. Intensities are of `image`, or else of the image segmented, if it is known.

    A cell is measured whole, overlaps included. A part of an object is measured over its share of that object,
    so that the volumes of the parts add up to the object's.
    """
    scan = result.scan if image is None else _as_scan(image, result)
    rows = []
    for part, others in zip(result.parts, _neighbours(result), strict=True):
        shared, overlaps = np.zeros_like(part.patch), []
        for other in others:
            common = part.patch & boxes.reframed(other.patch, other.box, part.box)
            if common.any():
                shared |= common
                overlaps.append(other.id)
        mask = part.patch if result.kind == "cells" else result.shares[part.id]
        pixels = np.argwhere(mask) + boxes.corner(part.box)
        row = [part.id, part.object, part.name, *_sizes(result, len(pixels), int(shared.sum()))]
        row += [" ".join(map(str, sorted(overlaps))), _touches_border(pixels, result.shape)]
        row += _centroid_and_axes(pixels, result.spacing)
        for values in () if scan is None else scan.channels(part.box):
            for region in (mask, mask > shared) if result.kind == "cells" else (mask,):
                inside = values[region].astype(float)
                row += [statistic(inside) if len(inside) else np.nan for statistic in _STATISTICS.values()]
        rows.append(row)
    return pd.DataFrame(rows, columns=_columns(result, channel_suffixes(scan)))


def channel_suffixes(scan: Scan | None) -> list[str]:
    """Return the end of each channel's columns: its name if that tells it apart, or else "_c0" and so on."""
    if scan is None or scan.channel_axis is None:
        return [""] * (scan is not None)
    names = [" ".join(name.split()) for name in scan.channel_names] or [""] * scan.data.shape[scan.channel_axis]
    if names == [""]:
        return names
    plain = [f"c{number}" for number in range(len(names))]
    chosen = [name if name and names.count(name) == 1 else other for name, other in zip(names, plain, strict=True)]
    clash = len(set(chosen)) < len(chosen) or any(name.startswith("exclusive") for name in chosen)
    return [f"_{name}" for name in (plain if clash else chosen)]


def _columns(result: Segmentation, suffixes: list[str]) -> list[str]:
    ndim, unit = len(result.shape), "px" if result.units == "pixel" else result.units
    size = "area" if ndim == 2 else "volume"
    regions = ("", "_exclusive") if result.kind == "cells" else ("",)
    sizes = (*regions, "_shared") if result.kind == "cells" else regions
    return [
        *("id", "object", "name"),
        *(f"{size}{region}_{unit}{ndim}" for region in sizes),
        *(["volume_ml"] if _has_millilitres(result) else []),
        *("pixels", "overlaps", "touches_border"),
        *(f"centroid_{axis}_{unit}" for axis in "zyx"[-ndim:]),
        *(f"axis_{axis}_{unit}" for axis in (("major", "minor") if ndim == 2 else ("major", "middle", "minor"))),
        *(f"{statistic}{region}{suffix}" for suffix in suffixes for region in regions for statistic in _STATISTICS),
    ]


def _has_millilitres(result: Segmentation) -> bool:
    return result.units == "mm" and len(result.shape) == 3


def _sizes(result: Segmentation, count: int, shared: int) -> list[float]:
    pixel = math.prod(result.spacing)
    sizes = [n * pixel for n in ((count, count - shared, shared) if result.kind == "cells" else (count,))]
    return [*sizes, *([sizes[0] / 1000] if _has_millilitres(result) else []), count]


def _touches_border(pixels: np.ndarray, shape: tuple[int, ...]) -> bool:
    """An axis one pixel long has no border: every part would touch it."""
    last = np.subtract(shape, 1)
    return bool((((pixels == 0) | (pixels == last)) & (last > 0)).any())


def _centroid_and_axes(pixels: np.ndarray, spacing: tuple[float, ...]) -> list[float]:
    """The axes are the full lengths of the ellipse or ellipsoid with the same second moments."""
    ndim = len(spacing)
    if not len(pixels):
        return [np.nan] * (2 * ndim)
    points = pixels * spacing
    centroid = points.mean(axis=0)
    points -= centroid
    variances = np.linalg.eigvalsh(points.T @ points / len(points))[::-1]
    return [*centroid, *(2 * np.sqrt((ndim + 2) * variances.clip(min=0)))]


def _neighbours(result: Segmentation) -> list[list[Part]]:
    return [[result.parts[i] for i in near] for near in meeting_boxes([part.box for part in result.parts])]


def _as_scan(image: Any, result: Segmentation) -> Scan:
    if not isinstance(image, Scan):
        data = image if hasattr(image, "chunks") else np.asarray(image)
        extra = [a for a in range(data.ndim) if data.shape[:a] + data.shape[a + 1 :] == result.shape]
        image = Scan(data, result.geometry, extra[-1] if extra else None)
    if image.shape != result.shape or image.time_axis is not None or np.dtype(image.data.dtype).kind not in "buif":
        raise InputError(
            f"The image to measure has shape {image.data.shape} and type {image.data.dtype}; "
            f"pass numbers in the result's shape {result.shape}, with at most one more axis for channels."
        )
    return image
