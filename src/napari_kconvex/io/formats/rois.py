"""A set of ROIs for ImageJ's ROI Manager: one for each part in each slice."""

import re
import zipfile
from pathlib import Path

import numpy as np
from roifile import ROI_TYPE, ImagejRoi

from napari_kconvex.io import records
from napari_kconvex.io.outlines import outlines
from napari_kconvex.results.colours import colour_bytes
from napari_kconvex.results.segmentation import Segmentation

_MOVE, _LINE, _CLOSE = 0, 1, 4
_SHORT_COORDINATES = 2**15


def write(path: Path, result: Segmentation) -> None:
    made_by = records.to_text(records.provenance(result))
    scan, is_stack = result.scan, len(result.shape) == 3
    is_hyperstack = scan is not None and scan.channel_axis is not None and scan.channel_axis < scan.data.ndim - 1
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.comment = made_by.encode()[: 2**16 - 1]
        for part in result.parts:
            for z, polygons in outlines(part):
                roi = _roi([ring for polygon in polygons for ring in polygon])
                roi.name = part.title + f" z{z + 1}" * is_stack
                roi.stroke_color = bytes([255, *colour_bytes(part)])
                if is_stack:
                    roi.z_position, roi.position = z + 1, 0 if is_hyperstack else z + 1
                plain = re.sub(r"[^\w()-]+", "_", roi.name)[:80]
                archive.writestr(
                    zipfile.ZipInfo(f"{part.id:04}-{z + 1:04}-{plain}.roi"), roi.tobytes(), archive.compression
                )


def _roi(rings: list[np.ndarray]) -> ImagejRoi:
    """Return a polygon, or for several rings a composite, which ImageJ fills by the even-odd rule."""
    corners = np.concatenate(rings)
    if len(rings) == 1:
        roi = ImagejRoi.frompoints(corners.astype(np.int32 if corners.max() < _SHORT_COORDINATES else np.float32))
        roi.roitype = ROI_TYPE.POLYGON
        return roi
    roi = ImagejRoi(roitype=ROI_TYPE.RECT)
    (roi.left, roi.top), (roi.right, roi.bottom) = corners.min(axis=0).tolist(), corners.max(axis=0).tolist()
    steps = [np.append(np.insert(ring, 0, [_MOVE] + [_LINE] * (len(ring) - 1), axis=1), _CLOSE) for ring in rings]
    roi.multi_coordinates = np.concatenate(steps).astype(np.float32)
    roi.shape_roi_size = len(roi.multi_coordinates)
    return roi
