"""Reading another tool's cells, exactly as it outlined them.

ROIs and GeoJSON objects keep their names. In a stack, ROIs named `NAME z1`, `NAME z2` are one cell. Of QuPath's
objects, the detections are taken if there are any, with their nuclei.
"""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import patches
from napari_kconvex.imageops.boxes import Patch
from napari_kconvex.io import images, masks
from napari_kconvex.io.labels import grid_mapping, read_labels, resampled
from napari_kconvex.io.names import ending
from napari_kconvex.io.read_errors import PathLike, as_path, reading
from napari_kconvex.io.results import load
from napari_kconvex.io.seeds.marks import Target
from napari_kconvex.results.layers import masks_of
from napari_kconvex.results.nuclei import Nuclei
from napari_kconvex.results.segmentation import Part, Segmentation, cell_name
from napari_kconvex.scan import Scan

_GEOJSON, _ROIS = (".geojson", ".json"), (".zip", ".roi")
OUTLINE_SUFFIXES = (*_GEOJSON, *_ROIS)


def read_cells(path: PathLike, scan: Scan, *, time: int | None = None) -> Segmentation:
    """Return the cells of a label image, a mask, ImageJ ROIs, GeoJSON or a `.seg.nrrd`, on the grid of `scan`.

    Labels are ids; each piece of a binary mask is a cell; outlines are numbered in their order, and may overlap.
    `time` picks one of several time points.
    """
    path = as_path(path)
    names: dict[int, str] = {}
    nuclei: list[Patch] = []
    if images.is_segmentation(path):
        return replace(placed(load(path, scan), path, scan), kind="cells")
    if ending(path, _GEOJSON):
        from napari_kconvex.io.formats import geojson

        with reading(path, "GeoJSON"):
            cells, names, nuclei = geojson.read(Target(path, scan, time, None, print))
    elif ending(path, _ROIS):
        with reading(path, "ImageJ ROIs"):
            cells, names = _of_rois(Target(path, scan, time, None, print))
    else:
        labels = read_labels(path, scan, time=time)
        cells = masks_of(masks.numbered(labels) if masks.is_binary(labels) else labels)
    parts = tuple(Part.of_pixels(i, cells[i], cell_name(i), names.get(i, "")) for i in sorted(cells))
    nuclear = Nuclei(tuple(nuclei)) if nuclei else None
    return Segmentation(parts, scan.shape, scan.geometry, "cells", scan=scan, nuclear=nuclear)


def placed(result: Segmentation, path: Path, scan: Scan) -> Segmentation:
    """Return the result of a file on the image's grid: an editor may have cropped it, or dropped its pixel size."""
    mapping = grid_mapping(path, result, scan)
    if mapping is None and result.shape == scan.shape:
        return replace(result, geometry=scan.geometry, scan=scan)
    parts, no_seeds = [], np.empty((0, len(scan.shape)), np.int64)
    for part in result.parts:
        box, patch = resampled(part.box, part.patch, np.eye(4) if mapping is None else mapping, scan.shape)
        parts.append(replace(part, box=box, patch=patch, seeds=no_seeds, prior=None))
    moved = replace(result, parts=tuple(parts), shape=scan.shape, geometry=scan.geometry, scan=scan)
    return replace(moved, background=None, records=(), nuclear=None, excluded=())


def _of_rois(target: Target) -> tuple[dict[int, Patch], dict[int, str]]:
    """In a stack, the ROIs whose names differ only in a last " z3" or the like are the slices of one cell."""
    from roifile import ROI_TYPE

    from napari_kconvex.io.seeds import roi_shapes, rois

    listed = rois.read_rois(target.path)
    for roi in listed:
        if roi.roitype in (ROI_TYPE.POINT, *roi_shapes.LINES):
            raise InputError(f"{target.path}: ROI {roi.name!r} is no area; delete it, or give the file as seeds.")
    groups: dict[tuple[str, int], list[Patch]] = {}
    for number, pixels in rois.read(target).items():
        name, sliced = re.subn(r" z\d+$", "", listed[number - 1].name or "")
        groups.setdefault((name, 0 if sliced else number), []).append(patches.of_points(pixels))
    cells = {i: patches.union(slices) for i, slices in enumerate(groups.values(), 1)}
    return cells, {i: name for i, (name, _) in enumerate(groups, 1)}
