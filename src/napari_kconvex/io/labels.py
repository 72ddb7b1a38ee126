"""Label images, placed on the grid of another image by their geometry.

A header left at its defaults counts as no position. A volume whose slices have the image's number of pixels, but
another pixel size and position, is refused as another scan's.

If the user has replaced the image's spacing, labels may have been drawn by either scale. Those on the image's own grid
go pixel for pixel, and flipped, permuted or cropped ones by the scale under which their pixels are the image's. Finer
or coarser ones are refused, unless only the units were converted.
"""

from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Protocol

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes
from napari_kconvex.io import images
from napari_kconvex.io.formats.raw_image import RawImage, require_room, size_text
from napari_kconvex.io.geometry import (
    affine_of,
    factor,
    in_space_of,
    is_length,
    require_same_space,
    transformed,
    versions,
)
from napari_kconvex.io.read_errors import PathLike, as_path
from napari_kconvex.io.strokes import smoothed_strokes
from napari_kconvex.scan import Geometry, Scan

MAX_COLOURS = 4096


class Grid(Protocol):
    """A scan or a result."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def geometry(self) -> Geometry: ...


def read_labels(path: PathLike, like: Grid | None = None, *, time: int | None = None) -> np.ndarray:
    """Return a label image or mask as integers; with `like`, on that grid. `time` picks one of several time points."""
    path = as_path(path)
    if images.is_segmentation(path):
        from napari_kconvex.io.results import load

        result = load(path, like)
        labels = Scan(result.labels, result.geometry)
    else:
        labels = label_scan(images.open_stored(path, as_labels=True), like, time)
    if like is None:
        return labels.data
    if (mapping := grid_mapping(path, labels, like)) is None:
        return labels.data.reshape(like.shape)
    box, patch = resampled(boxes.whole(labels.shape), labels.data, mapping, like.shape)
    if labels.data.any() and not patch.any():
        raise InputError(
            f"By its header, all that {path} marks lies outside the image; check that they belong together."
        )
    return boxes.reframed(patch, box, boxes.whole(like.shape))


def label_scan(stored: RawImage, like: Grid | None = None, time: int | None = None) -> Scan:
    """Return one time point of a stored image as integer labels without channels."""
    path = stored.sources[0]
    if like is not None and len(like.shape) == 3 and stored.data.shape == like.shape and stored.axes[-1] != "T":
        # Programs that save a bare array leave its first axis unnamed, or call it channels or colours.
        stored = replace(stored, axes="ZYX")
    elif like is not None and time is not None and stored.axes in ("QYX", "QZYX", "QQYX"):
        stored = replace(stored, axes="T" + "ZYX"[1 - stored.data.ndim :])
    scan = images.as_scan(stored)
    if scan.time_axis is not None and time is None:
        raise InputError(f"{path} has {images.time_points(scan)} time points or volumes; give labels of one.")
    scan = scan if scan.time_axis is None else images.time_point(scan, time or 0)
    if not isinstance(scan.data, np.ndarray):
        require_room(path, scan.data.shape, 2 * scan.data.dtype.itemsize)
    data = scan.channels()
    is_picture = data.dtype == np.uint8 and data.ndim == 3 and stored.axes in ("YX", "YXS") and len(data) in (1, 3)
    if is_picture and stored.record is None and (strokes := smoothed_strokes(np.moveaxis(data, 0, -1))) is not None:
        return Scan(strokes, scan.geometry)
    if len(data) > 1 and not (data == data[0]).all():
        if len(data) != 3 or data.dtype != np.uint8 or scan.channel_axis != len(scan.shape):
            raise InputError(
                f"{path} has {len(data)} channels; labels need one, with 0 for none and 1, 2, ... for parts."
            )
        return Scan(_numbered_colours(path, data), scan.geometry)
    return Scan(_integers(path, data[0]), scan.geometry)


def _integers(path: Path, data: np.ndarray) -> np.ndarray:
    if data.dtype.kind == "b":
        return data.astype(np.uint8)
    if data.dtype.kind == "u" and data.dtype.itemsize < 4:
        return data
    low, high = data.min(), data.max()
    if not 0 <= low <= high < 2**31 or (data.dtype.kind == "f" and (data != np.floor(data)).any()):
        raise InputError(
            f"{path} holds values from {low:g} to {high:g} that are not all labels; "
            "those are whole numbers, with 0 for none and 1, 2, ... for the parts."
        )
    return data.astype(np.min_scalar_type(int(high))) if data.dtype.kind == "f" else data


def _numbered_colours(path: Path, channels: np.ndarray) -> np.ndarray:
    """Number the colours of a painted picture. Black is no label, or white if most of the picture is white."""
    codes = (channels[0].astype(np.int32) << 16) | (channels[1].astype(np.int32) << 8) | channels[2]
    paper = 0xFFFFFF if (codes == 0xFFFFFF).mean() > 0.5 else 0
    colours = np.unique(codes[codes != paper])
    if len(colours) > MAX_COLOURS or not (codes == paper).any():
        raise InputError(f"{path} looks like a photograph; paint labels in flat colours on black or white.")
    return np.where(codes == paper, 0, np.searchsorted(colours, codes) + 1).astype(np.min_scalar_type(len(colours)))


def grid_mapping(path: Path, labels: Grid, like: Grid) -> np.ndarray | None:
    """Return the matrix from (z, y, x) indices of `labels` to those of `like`, or None if pixel goes to pixel."""
    require_same_space(path, labels.geometry.frame_of_reference, like.geometry)
    same_shape = (1, *labels.shape)[-3:] == (1, *like.shape)[-3:]
    if not (_has_position(labels.geometry, same_shape) and _share_frame(labels.geometry, like.geometry, same_shape)):
        if same_shape:
            return None
        turned = " Its axes seem to be in another order." if sorted(labels.shape) == sorted(like.shape) else ""
        raise InputError(
            f"{path} has {size_text(labels.shape)} pixels and the image {size_text(like.shape)}, and one of them has "
            f"no position to place it by; save it in the image's shape.{turned}"
        )
    geometry = in_space_of(labels.geometry, like.geometry, same_shape=same_shape)
    if same_shape and any(_differ_only_in_spacing(geometry, one) for one in versions(like.geometry)):
        return None
    mapping = _mapping(path, geometry, like.geometry)
    _require_same_scan(path, labels, like, mapping)
    corners = np.array(list(product(*[(0, n - 1) for n in (1, *labels.shape)[-3:]])))
    return None if same_shape and np.abs(transformed(corners, mapping) - corners).max() < 0.25 else mapping


def _require_same_scan(path: Path, labels: Grid, like: Grid, mapping: np.ndarray) -> None:
    """A finer or coarser copy of an image has another number of pixels, but two scans from one scanner do not."""
    stretch = np.linalg.norm(mapping[:3, 1:3], axis=0)
    parallel = np.allclose(mapping[0, 1:3], 0, atol=1e-3)
    if labels.shape[-2:] == like.shape[-2:] and parallel and not np.allclose(stretch, 1, atol=1e-3):
        raise InputError(
            f"{path} has {size_text(like.shape[-2:])} pixels a slice, like the image, but they are {stretch[1]:.4g} "
            "times as wide, so it seems to belong to another scan; check the two names, or resample it to the image."
        )


def _mapping(path: Path, labels: Geometry, image: Geometry) -> np.ndarray:
    """Labels on an image whose spacing was replaced go by the spacing under which their pixels are the image's."""
    flip = np.eye(4)[[2, 1, 0, 3]]
    found = [flip @ np.linalg.inv(affine_of(one)) @ affine_of(labels, one.units) @ flip for one in versions(image)]
    fitting = [one for one in found if np.allclose(np.sort(np.abs(one[:3, :3])), (0, 0, 1), atol=1e-3)] or found
    if not all(np.allclose(one, fitting[0], atol=1e-3) for one in fitting):
        raise InputError(
            f"{path} lies on another grid than the image, whose spacing was replaced, so its place is uncertain; "
            "leave the spacing as the image's file has it, or save the labels on the image's own grid."
        )
    return fitting[0]


def _has_position(geometry: Geometry, same_shape: bool) -> bool:
    """A header left at its defaults, on an array of the image's shape, was never meant as a position."""
    if geometry.origin is None:
        return False
    if geometry.direction is None and not any(geometry.origin):  # OME-Zarr without a translation
        return not same_shape and is_length(geometry.units)
    affine = affine_of(geometry)
    return not (same_shape and any(np.array_equal(affine, np.diag([sign, sign, 1, 1])) for sign in (1, -1)))


def _share_frame(labels: Geometry, image: Geometry, same_shape: bool) -> bool:
    """Whether positions can be compared. One on a microscope's stage says nothing of one in a patient."""
    if image.origin is None or (same_shape and (labels.direction is None) != (image.direction is None)):
        return False
    return labels.direction is not None or is_length(image.units) or not is_length(labels.units)


def _differ_only_in_spacing(a: Geometry, b: Geometry) -> bool:
    """True of an image whose spacing the user has corrected, and labels that were drawn on it before."""
    first, second = (affine_of(replace(one, spacing=(factor(b.units, one.units),) * 3), b.units) for one in (a, b))
    return np.allclose(first, second, rtol=1e-6, atol=1e-5)


def resampled(
    box: boxes.Box, patch: np.ndarray, mapping: np.ndarray, shape: tuple[int, ...]
) -> tuple[boxes.Box, np.ndarray]:
    """Return a box in the grid of `shape`, and over it the value of `patch` at each pixel's centre."""
    from scipy.ndimage import affine_transform

    box, volume = (slice(0, 1), *box)[-3:], (1, *shape)[-3:]
    corners = transformed(np.array(list(product(*[(side.start - 0.5, side.stop - 0.5) for side in box]))), mapping)
    start = np.clip(np.floor(corners.min(axis=0)), 0, volume)
    target = boxes.between(start, np.clip(np.ceil(corners.max(axis=0)) + 1, start, volume))
    back = np.linalg.inv(mapping)
    # The small shift settles centres that fall on a border between two pixels the same way everywhere.
    offset = transformed(start, back) - boxes.corner(box) + 1e-4
    values = np.zeros(boxes.extent(target), patch.dtype)
    if values.size:
        affine_transform(patch.reshape(boxes.extent(box)), back[:3, :3], offset, None, values, 0, "grid-constant")
    if len(shape) == 2:
        return target[1:], values.max(axis=0, initial=0)
    return target, values
