"""Save a result in the format that its file name asks for, and load one."""

import math
from collections.abc import Iterable
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from napari_kconvex.errors import InputError, require_memory
from napari_kconvex.io import arrays, images, records
from napari_kconvex.io.formats.raw_image import RawImage
from napari_kconvex.io.labels import Grid, grid_mapping, label_scan
from napari_kconvex.io.meshes import write_meshes
from napari_kconvex.io.names import MESH_FORMATS, ending
from napari_kconvex.io.outputs import atomic, check_output
from napari_kconvex.io.read_errors import PathLike, as_path, reading
from napari_kconvex.io.tables import write_table
from napari_kconvex.results.blocks import label_blocks
from napari_kconvex.results.layers import masks_of
from napari_kconvex.results.nesting import merged_objects, with_children
from napari_kconvex.results.segmentation import Segmentation
from napari_kconvex.scan import Scan

Content = Literal["objects", "labels", "union", "parts"]

TILED_ABOVE = 2**25
"""A TIFF whose planes have more pixels than this is written tile by tile, as OME-TIFF."""

_BYTES_TO_PARTITION = 4
_WRITERS = {".zip": "rois", ".json": "coco", ".geojson": "geojson", ".dcm": "dicom_seg", ".html": "html_report"}
DERIVED_SUFFIXES = (".csv", ".html", *MESH_FORMATS.values())
"""The formats that describe a result and do not hold its pixels."""
RESULT_SUFFIXES = (".seg.nrrd", *arrays.ARRAY_SUFFIXES, ".zip", ".json", ".geojson", ".dcm", *DERIVED_SUFFIXES)


def save(
    result: Segmentation,
    path: PathLike,
    *,
    content: Content = "objects",
    overwrite: bool = False,
    inputs: Iterable[PathLike | None] = (),
    source: Scan | None = None,
) -> None:
    """Write a result. The file appears whole or not at all.

    Parameters
    ----------
    path
        Its ending picks the format. `.seg.nrrd` keeps everything. `.nii.gz`, `.nii`, `.tif`, `.ome.tif`, `.nrrd`,
        `.mha` and `.png` are label images. `.zip` is ImageJ ROIs, `.json` COCO, `.geojson` QuPath objects,
        `.dcm` DICOM SEG, `.csv` the measurements and `.html` a report. `.glb`, `.stl`, `.ply` and `.obj` are surfaces.
    content
        "objects" writes a segment, label, outline or row for each object, and "labels" one for each part. For a label
        image, "union" is one mask of all, and "parts" a stack with a mask a part; other formats take these two as
        "objects" and "labels".
    overwrite
        Whether to replace an existing file. The image's files and `inputs` are never replaced.
    source
        The image that was segmented, if the result does not know it. DICOM SEG refers to its slices.
    """
    source = source or result.scan
    inputs = (*inputs, *(file for scan in (source, result.scan) if scan for file in scan.sources))
    path = _checked(path, result.shape, source, content, overwrite, inputs)
    suffix, by_object = ending(path, RESULT_SUFFIXES), unit_of(content) == "object"
    if suffix in MESH_FORMATS.values():
        write_meshes(result, path, overwrite=overwrite, inputs=inputs)
        return
    if suffix == ".csv":
        table = replace(result, scan=source).measure(by=unit_of(content))
        write_table(table, path, overwrite=overwrite, inputs=inputs)
        return
    if suffix == ".seg.nrrd":
        from napari_kconvex.io.formats import seg_nrrd

        with atomic(path, overwrite=overwrite, inputs=inputs) as draft:
            seg_nrrd.write(draft, result, by_object=by_object)
        return
    if content == "objects" or (by_object and suffix not in arrays.ARRAY_SUFFIXES):
        result, content = merged_objects(result), "labels"
    if (
        suffix == ".dcm"
        and source
        and result.geometry.origin is not None
        and grid_mapping(path, result, source) is not None
    ):
        raise InputError(f"The result lies on another grid than its DICOM source, so {path} would be misplaced.")
    if _goes_in_tiles(path, result.shape, content):
        with atomic(path, overwrite=overwrite, inputs=inputs) as draft:
            _write_tiles(draft, result, content)
        return
    if suffix in arrays.ARRAY_SUFFIXES:
        array, record = _flat(result, content), _record(result, content)
        axis = 0 if content == "parts" else None
        arrays.write_array(
            array, result.geometry, path, channel_axis=axis, overwrite=overwrite, inputs=inputs, record=record
        )
        return
    result = replace(result, scan=source)
    with atomic(path, overwrite=overwrite, inputs=inputs) as draft:
        import_module(f"{__package__}.formats.{_WRITERS[suffix]}").write(draft, result)


def unit_of(content: Content) -> Literal["object", "part"]:
    """Return what a segment, an outline or a row stands for."""
    return "object" if content in ("objects", "union") else "part"


def check_result_path(
    path: PathLike,
    scan: Scan,
    *,
    content: Content = "objects",
    overwrite: bool = False,
    inputs: Iterable[PathLike | None] = (),
) -> Path:
    """Raise now, before a solve, what `save` would raise for a result of `scan`."""
    return _checked(path, scan.shape, scan, content, overwrite, (*inputs, *scan.sources))


def _checked(
    path: PathLike,
    shape: tuple[int, ...],
    scan: Scan | None,
    content: Content,
    overwrite: bool,
    inputs: Iterable[PathLike | None],
) -> Path:
    if content not in get_args(Content):
        raise InputError(f"content is {content!r}; choose one of {', '.join(get_args(Content))}.")
    path = check_output(path, overwrite=overwrite, inputs=inputs, suffixes=RESULT_SUFFIXES)
    suffix = ending(path, RESULT_SUFFIXES)
    if suffix in MESH_FORMATS.values() and len(shape) != 3:
        raise InputError(f"{path} would be a surface, which only a 3D result has; write outlines as .zip or .geojson.")
    arrays.require_fit(path, (1, *shape) if content == "parts" else shape)
    if suffix in (*arrays.ARRAY_SUFFIXES, ".dcm") and not _goes_in_tiles(path, shape, content):
        cure = "write .seg.nrrd, .ome.tif, .zip or .geojson, which are written piece by piece"
        require_memory(_BYTES_TO_PARTITION * math.prod(shape), f"Writing {path}", cure)
    if suffix == ".json" and len(shape) != 2:
        raise InputError(f"{path} would be COCO, which holds only 2D masks; write .seg.nrrd or .geojson.")
    if suffix == ".dcm":
        if scan is None or not scan.sources or not images.is_dicom(scan.sources[0]):
            raise InputError(f"{path} would be DICOM SEG, which needs an image read from DICOM; write .seg.nrrd.")
        import_module(f"{__package__}.formats.dicom_seg").source_slices(scan, shape)
    return path


def _goes_in_tiles(path: Path, shape: tuple[int, ...], content: Content) -> bool:
    return bool(ending(path, (".tif", ".tiff"))) and content != "parts" and math.prod(shape[-2:]) > TILED_ABOVE


def _write_tiles(path: Path, result: Segmentation, content: Content) -> None:
    from napari_kconvex.io.formats import tiff

    tiles = ((tile > 0).view(np.uint8) if content == "union" else tile for _, tile in label_blocks(result, tiff.TILE))
    dtype, axes = np.dtype(np.uint8) if content == "union" else result.label_type, "ZYX"[-len(result.shape) :]
    record = records.stamped(result.geometry, {**_record(result, content), "axes": axes, "sizes": result.shape})
    planes = (tile.reshape(tile.shape[-2:]) for tile in tiles)
    tiff.write_ome(path, planes, result.shape, dtype, axes, result.geometry, record)


def _record(result: Segmentation, content: Content) -> records.Record:
    record = records.provenance(result) if content == "union" else records.describe(result)
    if content == "labels":
        del record["parts"]["prior"]  # a part's share of the partition need not satisfy it
    return {**record, "content": content}


def _flat(result: Segmentation, content: Content) -> np.ndarray:
    if content != "parts":
        return result.union if content == "union" else result.labels
    shape = (max(1, len(result.parts)), *result.shape)
    require_memory(2 * math.prod(shape), f"A stack of {shape[0]} masks", "write .seg.nrrd")
    stack = np.zeros(shape, bool)
    for mask, part in zip(stack, result.parts, strict=False):
        mask[part.box] = part.patch
    return stack


def load(path: PathLike, like: Grid | None = None) -> Segmentation:
    """Read a result from `.seg.nrrd` (this program's or 3D Slicer's), DICOM SEG, RTSTRUCT or any label image.

    A label image that this program wrote keeps its names, colours and settings. In another, each label is an object.
    `like` is the image of a DICOM file. An RTSTRUCT needs it unless its series lies beside it.
    """
    path = as_path(path)
    if ending(path, [".seg.nrrd"]):
        from napari_kconvex.io.formats import seg_nrrd

        with reading(path, "a segmentation"):
            return seg_nrrd.read(path)
    if images.is_dicom(path):
        from napari_kconvex.io.formats import dicom_seg

        with reading(path, "a DICOM segmentation"):
            return dicom_seg.read(path, like)
    if ending(path, [".zip", ".json", ".geojson", *DERIVED_SUFFIXES]):
        raise InputError(f"{path} is an export for other programs and cannot be loaded; save results as .seg.nrrd.")
    return from_stored(images.open_stored(path, as_labels=True))


def from_stored(stored: RawImage) -> Segmentation:
    """Return the result in a label image or a stack of masks."""
    with reading(stored.sources[0], "a label image"):
        record = stored.record if stored.record and "content" in stored.record else {}
        if record.get("content") == "parts":
            shape, geometry = stored.data.shape[1:], stored.geometry
            found = [masks_of((np.asarray(mask) != 0).view(np.uint8)) for mask in stored.data]
            ids = record["parts"]["id"] if "parts" in record else range(1, len(found) + 1)
            masks = {label: one[1] for label, one in zip(ids, found, strict=False) if one}
        else:
            labels = label_scan(stored)
            shape, geometry, masks = labels.shape, labels.geometry, masks_of(labels.data)
        geometry = replace(geometry, spacing=geometry.spacing[-len(shape) :])
        result = records.restore(records.stamped(geometry, {**records.blank(shape, geometry), **record}), masks)
        if names := {} if record else stored.label_names:
            result = replace(result, parts=tuple(replace(p, object=names.get(p.id, p.object)) for p in result.parts))
        return with_children(result)  # a label image shows a child in place of its parent
