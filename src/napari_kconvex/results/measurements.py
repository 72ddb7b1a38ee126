"""The table of a result: a row a part, in physical units."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy import sparse

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Patch
from napari_kconvex.imageops.contacts import meeting_boxes
from napari_kconvex.results import shapes
from napari_kconvex.results.intensities import STATISTICS, Intensities
from napari_kconvex.results.segmentation import Part, Segmentation
from napari_kconvex.scan import Scan

Columns = dict[str, Any]

_REGIONS = ("exclusive", "nucleus", "cytoplasm", "corrected", "unmixed")
_outlines: "WeakKeyDictionary[Part, tuple[tuple[float, ...], float, int]]" = WeakKeyDictionary()
"""Each cell's spacing, boundary and hull. They take longest, and an edit leaves most cells as they were."""


def measure(
    result: Segmentation, image: Scan | np.ndarray | None = None, *, needed: Collection[str] | None = None
) -> pd.DataFrame:
    """Return a table with a row a part. Intensities are of `image`, or else of the image segmented, if it is known.

    A cell is measured whole, overlaps included, and beside any cells that were filtered out. A part of an object is
    measured over its share of that object, so that the volumes of the parts add up to the object's. Slow columns are
    left out if those `needed` can be had without them.
    """
    scan = result.scan if image is None else measured_scan(image, result)
    if result.scan is None and result.nuclear is None and scan is not None:
        result = replace(result, scan=scan)
    cells, parts = result.kind == "cells", (*result.parts, *result.excluded)
    patches = [(part.box, part.patch if cells else result.shares[part.id]) for part in parts]
    overlaps, alone = _overlaps(parts)
    columns = _basics(result, parts, patches, overlaps, alone)

    def wanted() -> bool:
        return needed is None or not columns.keys() >= set(needed)

    regions: dict[str, Sequence[np.ndarray | None]] = {"": [mask for _, mask in patches]}
    if cells:
        regions["_exclusive"] = alone
        columns["confidence"] = np.array([part.confidence for part in parts], float)
        if wanted():
            columns |= _shapes(result, parts, columns["pixels"])
        if wanted() and (result.nuclei or result.nuclear is not None):
            regions |= _compartments(result, parts)
            columns |= _compartment_sizes(result, regions)
    if scan is not None and wanted():
        found = Intensities(scan, patches, regions, cells=cells)
        columns |= _intensities(found, overlaps if cells else None, columns["pixels"], channel_suffixes(scan))
    return pd.DataFrame(columns).iloc[: len(result.parts)]


def channel_suffixes(scan: Scan | None) -> list[str]:
    """Return the end of each channel's columns: its name if that tells it apart, or else "_c0" and so on."""
    if scan is None or scan.channel_axis is None:
        return [""] * (scan is not None)
    names = [" ".join(name.split()) for name in scan.channel_names] or [""] * scan.data.shape[scan.channel_axis]
    if names == [""]:
        return names
    plain = [f"c{number}" for number in range(len(names))]
    chosen = [name if name and names.count(name) == 1 else other for name, other in zip(names, plain, strict=True)]
    clash = len(set(chosen)) < len(chosen) or any(name.startswith(_REGIONS) for name in chosen)
    return [f"_{name}" for name in (plain if clash else chosen)]


def size_word(result: Segmentation) -> str:
    return "area" if len(result.shape) == 2 else "volume"


def size_column(result: Segmentation, region: str = "") -> str:
    """Return the name of the column of sizes, such as "area_um2"."""
    return f"{size_word(result)}{region}_{result.geometry.length_unit}{len(result.shape)}"


def _counts(masks: Sequence[np.ndarray | None]) -> np.ndarray:
    return np.array([np.nan if mask is None else np.count_nonzero(mask) for mask in masks], float)


def _overlaps(parts: Sequence[Part]) -> tuple[sparse.csr_array, list[np.ndarray]]:
    """Return how many pixels each two parts share, and the mask of each that lies under no other."""
    alone = [part.patch for part in parts]
    entries = [(i, i, np.count_nonzero(part.patch)) for i, part in enumerate(parts)]
    for i, near in enumerate(meeting_boxes([part.box for part in parts])):
        for j in (j for j in near if j > i):
            box = boxes.shared(parts[i].box, parts[j].box)
            here, there = boxes.inside(box, parts[i].box), boxes.inside(box, parts[j].box)
            common = parts[i].patch[here] & parts[j].patch[there]
            if count := np.count_nonzero(common):
                entries += [(i, j, count), (j, i, count)]
                for k, place in ((i, here), (j, there)):
                    alone[k] = alone[k].copy()
                    alone[k][place] &= ~common
    rows, others, counts = np.array(entries, np.int64).reshape(-1, 3).T
    return sparse.csr_array((counts, (rows, others)), shape=(len(parts),) * 2), alone


def _basics(
    result: Segmentation,
    parts: Sequence[Part],
    patches: Sequence[Patch],
    overlaps: sparse.csr_array,
    alone: Sequence[np.ndarray],
) -> Columns:
    ndim, unit, pixel = len(result.shape), result.geometry.length_unit, math.prod(result.spacing)
    counts = _counts([mask for _, mask in patches])
    columns: Columns = {
        "id": np.array([part.id for part in parts], np.int64),
        "object": [part.object for part in parts],
        "name": [part.name for part in parts],
        size_column(result): counts * pixel,
    }
    if result.kind == "cells":
        shared = counts - _counts(alone)
        columns[size_column(result, "_exclusive")] = (counts - shared) * pixel
        columns[size_column(result, "_shared")] = shared * pixel
        columns["shared_fraction"] = shared / np.maximum(counts, 1)
    if result.units == "mm" and ndim == 3:
        columns["volume_ml"] = counts * pixel / 1000
    columns["pixels"] = counts.astype(np.int64)
    met = np.split(overlaps.indices, overlaps.indptr[1:])
    columns["overlaps"] = [
        " ".join(map(str, sorted(parts[j].id for j in met[i].tolist() if j != i))) for i in range(len(parts))
    ]
    columns["touches_border"] = np.array([touches_border(patch, result.shape) for patch in patches], bool)
    centroids, lengths = _centroids_and_axes(patches, result.spacing)
    columns |= {f"centroid_{axis}_{unit}": values for axis, values in zip("zyx"[-ndim:], centroids.T, strict=True)}
    axes = ("major", "minor") if ndim == 2 else ("major", "middle", "minor")
    return columns | {f"axis_{axis}_{unit}": values for axis, values in zip(axes, lengths.T, strict=True)}


def touches_border(patch: Patch, shape: tuple[int, ...]) -> bool:
    """An axis one pixel long has no border: every part would touch it."""
    box, mask = patch
    return bool(mask.size) and any(
        (side.start == 0 and mask.take(0, axis).any()) or (side.stop == length and mask.take(-1, axis).any())
        for axis, (side, length) in enumerate(zip(box, shape, strict=True))
        if length > 1
    )


def _centroids_and_axes(patches: Sequence[Patch], spacing: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The axes are the full lengths of the ellipse or ellipsoid with the same second moments."""
    ndim = len(spacing)
    moments = np.zeros((len(patches), ndim + 1, ndim + 1))
    for moment, (_, mask) in zip(moments, patches, strict=True):
        indices = mask.nonzero()
        points = np.ones((ndim + 1, len(indices[0])))
        points[:-1] = indices
        np.matmul(points, points.T, out=moment)
    counts = moments[:, -1:, -1].copy()
    moments /= np.maximum(counts, 1)[:, None]
    means = moments[:, -1, :-1]
    covariances = (moments[:, :-1, :-1] - means[:, None] * means[..., None]) * np.outer(spacing, spacing)
    lengths = 2 * np.sqrt((ndim + 2) * np.linalg.eigvalsh(covariances)[:, ::-1].clip(min=0))
    corners = np.reshape([[side.start for side in box] for box, _ in patches], (-1, ndim))
    return np.where(counts, (means + corners) * spacing, np.nan), np.where(counts, lengths, np.nan)


def _shapes(result: Segmentation, parts: Sequence[Part], counts: np.ndarray) -> Columns:
    spacing, unit = result.spacing, result.geometry.length_unit
    found = np.empty((len(parts), 2))
    for row, part in zip(found, parts, strict=True):
        known = _outlines.get(part)
        if known is None or known[0] != spacing:
            known = _outlines[part] = spacing, shapes.boundary(part.patch, spacing), shapes.hull_pixels(part.patch)
        row[:] = known[1:]
    names = (f"perimeter_{unit}", "circularity") if len(spacing) == 2 else (f"surface_{unit}2", "sphericity")
    return {
        names[0]: found[:, 0],
        names[1]: shapes.roundness(counts * math.prod(spacing), found[:, 0], len(spacing)),
        "solidity": counts / np.where(counts, found[:, 1], np.nan),
    }


def _compartments(result: Segmentation, parts: Sequence[Part]) -> dict[str, Sequence[np.ndarray | None]]:
    """Return each cell's nucleus and cytoplasm. A neighbour's nucleus is still cytoplasm to the cell under it."""
    found = [result.nuclei.get(part.id) for part in parts]
    nuclei = [own and boxes.painted([own], part.box) for part, own in zip(parts, found, strict=True)]
    rest = [None if own is None else part.patch > own for part, own in zip(parts, nuclei, strict=True)]
    return {"_nucleus": nuclei, "_cytoplasm": rest}


def _compartment_sizes(result: Segmentation, regions: dict[str, Sequence[np.ndarray | None]]) -> Columns:
    nucleus, cytoplasm = (_counts(regions[name]) * math.prod(result.spacing) for name in ("_nucleus", "_cytoplasm"))
    return {
        f"nucleus_{size_column(result)}": nucleus,
        f"cytoplasm_{size_column(result)}": cytoplasm,
        "nc_ratio": nucleus / np.where(cytoplasm > 0, cytoplasm, np.nan),
    }


def _intensities(
    found: Intensities, overlaps: sparse.csr_array | None, counts: np.ndarray, suffixes: list[str]
) -> Columns:
    """Return the columns of every channel. `overlaps` is given for cells."""
    values = {f"{key}{region}": own[key] for region, own in found.of.items() for key in STATISTICS}
    if overlaps is not None:
        values["background"] = background = found.background
        values["mean_unmixed"] = found.unmixed(overlaps)
        for region in ("", "_unmixed", "_nucleus", "_cytoplasm"):
            if f"mean{region}" in values:
                values[f"mean{region}_corrected"] = values[f"mean{region}"] - background
        values["sum_corrected"] = values["mean_corrected"] * counts[:, None]
    return {f"{name}{suffix}": own[:, at] for at, suffix in enumerate(suffixes) for name, own in values.items()}


def measured_scan(image: Any, result: Segmentation) -> Scan:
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
