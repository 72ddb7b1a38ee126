"""DICOM RT structure sets: contours, filled on the grid of their image.

Contours are filled by pixel centres, one within another is a hole, and slices without one stay empty.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pydicom

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes, patches
from napari_kconvex.imageops.rasterise import line, within
from napari_kconvex.io import records
from napari_kconvex.io.formats.dicom import referenced_grid
from napari_kconvex.io.geometry import require_same_space
from napari_kconvex.io.seeds.marks import lps_positions
from napari_kconvex.results.segmentation import Segmentation
from napari_kconvex.scan import Geometry

_OFF_SLICE = 0.25
"""How far from a slice, in slices, a contour may lie that was drawn on it."""


def read(path: Path, dataset: pydicom.Dataset, grid: tuple[tuple[int, ...], Geometry] | None) -> Segmentation:
    """Return each structure as an object, on `grid` or else on that of the series that the file refers to."""
    rois = {int(roi.ROINumber): roi for roi in dataset.StructureSetROISequence}
    drawn = {int(item.ReferencedROINumber): item for item in dataset.ROIContourSequence}
    contours = {key: drawn.get(key, {}).get("ContourSequence") or [] for key in rois}
    for key, roi in rois.items():
        if grid and contours[key]:
            require_same_space(path, roi.get("ReferencedFrameOfReferenceUID"), grid[1])
    closed = [_points(one) for group in contours.values() for one in group if _is_closed(one)]
    given = grid
    if not (grid and _lie_in_slices(closed, *grid)):
        grid = referenced_grid(path, dataset)
    if not (grid and _lie_in_slices(closed, *grid)):
        raise InputError(
            f"The contours in {path} do not lie in the image's slices; put the series that they were drawn on in the "
            "same folder, or use that series as the image."
            if given or grid
            else f"{path} is an RTSTRUCT, whose contours need their image; put that series in the same folder, give "
            "the file as seeds or labels of that image, or pass the image to `load` as like=."
        )
    shape, geometry = grid
    ids = dict(zip(rois, rois if min(rois, default=1) > 0 else range(1, len(rois) + 1), strict=True))
    pieces = {ids[key]: _filled(group, shape, geometry) for key, group in contours.items()}
    if any(contours.values()) and not any(pieces.values()):
        raise InputError(f"All contours in {path} lie outside the image; check that they belong together.")
    names = [str(roi.get("ROIName") or f"label {ids[key]}") for key, roi in rois.items()]
    colours = [[value / 255 for value in drawn.get(key, {}).get("ROIDisplayColor") or ()] or None for key in rois]
    parts = {"id": list(ids.values()), "object": names, "name": names, "colour": colours}
    masks = {label: patches.union(group) for label, group in pieces.items() if group}
    return records.restore({**records.blank(shape, geometry), "parts": parts}, masks)


def _points(contour: pydicom.Dataset) -> np.ndarray:
    """Return the LPS points. pydicom would make an object of each number, and there can be millions."""
    value = contour.get_item("ContourData").value
    return np.array(value.strip(b"\0 ").split(b"\\") if isinstance(value, bytes) else value, float).reshape(-1, 3)


def _is_closed(contour: pydicom.Dataset) -> bool:
    return contour.ContourGeometricType.startswith("CLOSED")


def _lie_in_slices(contours: list[np.ndarray], shape: tuple[int, ...], geometry: Geometry) -> bool:
    """Whether each contour that passes through the image lies in one of its slices."""
    if geometry.direction is None:
        return False
    depth = (1, *shape)[-3]
    heights = (lps_positions(points, "mm", geometry)[:, 0] for points in contours)
    return all(
        np.abs(z - round(z.mean())).max() < _OFF_SLICE for z in heights if z.max() > -0.5 and z.min() < depth - 0.5
    )


def _filled(contours: list[pydicom.Dataset], shape: tuple[int, ...], geometry: Geometry) -> list[boxes.Patch]:
    """Return the pieces of a structure. A contour within another in the same slice is a hole."""
    volume, rings, pieces = (1, *shape)[-3:], defaultdict(list), []

    def add(pixels: np.ndarray) -> None:
        pixels = pixels[((pixels >= 0) & (pixels < volume)).all(axis=1), -len(shape) :]
        if len(pixels):
            pieces.append(patches.of_points(pixels))

    for contour in contours:
        # Rounding puts points that were meant to lie on a pixel's centre on it.
        positions = lps_positions(_points(contour), "mm", geometry).round(3)
        if _is_closed(contour) and len(positions) > 2:
            rings[round(positions[:, 0].mean())].append(positions[:, 1:])
        else:
            add(line(positions.clip(-max(volume), 2 * max(volume))))
    for z, group in rings.items():
        add(np.insert(within(group, volume[1:]), 0, z, axis=1))
    return pieces
