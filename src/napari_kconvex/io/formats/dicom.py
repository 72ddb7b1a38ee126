"""DICOM series through pydicom: frames grouped, ordered and spaced by their positions.

Slices are grouped by series, size and orientation, and ordered along their normal. File names, instance numbers and
`SliceThickness` set neither order nor spacing. Repeated positions are time points, ordered by their temporal index. A
series from a tilted gantry is not resampled: it keeps its true positions, and its slice spacing is the distance at
right angles. A gap, uneven spacing, a change of pixel size or a damaged slice is an error that names the files.
"""

import os
import re
from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
import pydicom

from napari_kconvex.errors import InputError
from napari_kconvex.io.formats.dicom_frames import Frame, frames_of, number, quietly, read_dataset, unsupported
from napari_kconvex.io.formats.dicom_pixels import displayed, stored_values
from napari_kconvex.io.formats.raw_image import RawImage, Series, require_room, size_text
from napari_kconvex.io.geometry import geometry_from, untilted
from napari_kconvex.io.images import is_dicom
from napari_kconvex.io.read_errors import reading
from napari_kconvex.scan import Geometry

SEGMENTATIONS = ("SEG", "RTSTRUCT")

_SAME_PLACE = 1e-2
"""Frames less than this many millimetres apart are one slice at two times, unless voxels are nearly as small."""


def series(path: Path) -> list[Series]:
    files = [path]
    if path.is_dir():
        files = sorted(Path(folder, name) for folder, _, names in os.walk(path) for name in names if name[0] != ".")
        files = _dicom_files(files)
    with quietly():
        stacks = stacks_of(files)
        if not stacks and path.is_file() and (kind := modality(path)) in SEGMENTATIONS:
            raise InputError(f"{path} is a DICOM {kind}, not an image; give it as seeds or labels, or use `load`.")
        if not stacks:
            raise InputError(f"{path} holds DICOM objects but no image; name the folder with the slices.")
        return [Series(_names(stack), _about(stack), partial(_read, path, stack)) for stack in stacks]


def modality(path: Path) -> str:
    with reading(path, "DICOM"), quietly():
        return str(read_dataset(path, specific_tags=["Modality"]).get("Modality"))


def _dicom_files(files: list[Path]) -> list[Path]:
    """Return the DICOM files. One that is not, but is named like them, is a slice that was damaged."""
    found = list(filter(is_dicom, files))
    patterns = {re.sub(r"\d+", "0", file.name) for file in found}
    for file in sorted(set(files) - set(found)):
        if file.suffix.lower() == ".dcm" or re.sub(r"\d+", "0", file.name) in patterns:
            raise InputError(f"{file} is empty, damaged or unreadable; copy this slice again, or remove it.")
    return found


def stacks_of(files: list[Path]) -> list[list[Frame]]:
    """Group the frames of image files by series, size and orientation. A second copy of a file is left out."""
    stacks: dict[tuple, list[list[Frame]]] = defaultdict(list)
    seen = set()
    for file in files:
        with reading(file, "DICOM"):
            for frame in frames_of(file):
                header = frame.header
                key = (number(header.get("SeriesNumber")), header.get("SeriesInstanceUID") or "", *frame.shape)
                identity = (key, header.get("SOPInstanceUID") or file, frame.index, *frame.position)
                if identity in seen:
                    continue
                seen.add(identity)
                if (stack := next((one for one in stacks[key] if are_parallel(one[0], frame)), None)) is None:
                    stacks[key].append(stack := [])
                stack.append(frame)
    return [stack for key in sorted(stacks) for stack in stacks[key]]


def are_parallel(a: Frame, b: Frame) -> bool:
    return a.orientation.size == b.orientation.size and np.allclose(a.orientation, b.orientation, atol=1e-3)


def _names(stack: list[Frame]) -> tuple[str, ...]:
    return tuple(str(stack[0].header.get(keyword) or "") for keyword in ("SeriesInstanceUID", "SeriesDescription"))


def _about(stack: list[Frame]) -> str:
    header = stack[0].header
    words = (header.get("Modality"), header.get("SeriesDescription"), size_text((len(stack), *stack[0].shape)))
    return " ".join(str(word) for word in words if word)


def arranged(path: Path, stack: list[Frame]) -> tuple[list[list[Frame]], Geometry]:
    """Return the frames by time point and slice, and their geometry."""
    if what := unsupported(stack):
        raise InputError(f"{path} holds {what}.")
    stack = sorted(stack, key=lambda frame: frame.time_order)
    first, flat = stack[0], flat_geometry(path, stack)
    is_placed = all(frame.position.size for frame in stack)
    if not is_placed and len({frame.path for frame in stack}) > 1:
        raise InputError(f"The slices in {path} state no positions, so they cannot be stacked; name one file.")
    if not is_placed and first.depth is None:
        return [[frame] for frame in stack], flat
    across, down = first.orientation.reshape(2, 3) if is_placed else np.eye(3)[:2]
    positions = np.array([frame.position if is_placed else (0, 0, frame.depth) for frame in stack], float)
    slices = _slices(path, stack, positions, normal := np.cross(across, down))
    affine = np.eye(4)
    affine[:3, 0], affine[:3, 1], affine[:3, 3] = (
        across * flat.spacing[1],
        down * flat.spacing[0],
        positions[slices[0, 0]],
    )
    if len(slices) > 1:
        _require_even(path, stack, slices, positions, normal)
        affine = stacked(affine, positions[slices[-1, 0]], len(slices) - 1)
    else:
        affine[:3, 2] = normal * (abs(first.measure("SliceThickness")) or 1.0)
    geometry = geometry_from(affine, 2 + (len(slices) > 1), flat.units)
    if first.depth is not None and not _has_step(first):
        geometry = flat
    elif not is_placed:
        geometry = replace(geometry, origin=None, direction=None)
    spaces = {frame.header.get("FrameOfReferenceUID") or None for frame in stack}
    geometry = replace(geometry, frame_of_reference=spaces.pop() if len(spaces) == 1 else None)
    return [[stack[at] for at in volume] for volume in slices.T], geometry


def _has_step(frame: Frame) -> bool:
    """Whether the depths of a file's frames are lengths, and not merely their numbers."""
    is_listed = "SliceLocationVector" in frame.header or frame.get("PlanePositionVolumeSequence", "ImagePositionVolume")
    return frame.pixel_size is not None and bool(frame.stated_step or is_listed)


def flat_geometry(path: Path, frames: list[Frame]) -> Geometry:
    """Return the pixel size that all frames share."""
    sizes = [np.zeros(2) if frame.pixel_size is None else frame.pixel_size for frame in frames]
    for frame, size in zip(frames, sizes, strict=True):
        if not np.allclose(size, sizes[0], rtol=1e-3, atol=0):
            first, other = (f"{y:g} x {x:g} mm" if x else "none" for y, x in (sizes[0], size))
            raise InputError(
                f"The PixelSpacing changes within {path}: {frames[0].path.name} states {first} and {frame.path.name} "
                f"{other}; put the slices of each size in a folder of their own, or resample them."
            )
    return Geometry(tuple(sizes[0].tolist()), "mm") if sizes[0].any() else Geometry((1.0, 1.0))


def same_place(frame: Frame) -> float:
    """Return the distance below which two positions are one."""
    sizes = [frame.measure("SliceThickness"), frame.measure("SpacingBetweenSlices")]
    sizes += [] if frame.pixel_size is None else list(frame.pixel_size)
    return min([_SAME_PLACE, *(0.05 * abs(size) for size in sizes if size)])


def _slices(path: Path, stack: list[Frame], positions: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Return the indices of the frames, with a row a slice and a column a time point."""
    order = np.argsort(heights := positions @ normal)
    groups = np.split(order, np.flatnonzero(np.diff(heights[order]) > same_place(stack[0])) + 1)
    if len({len(group) for group in groups}) > 1:
        raise InputError(f"{path} has more images at some positions than at others; a slice is missing or is a stray.")
    slices = np.sort(groups)
    pixel = 1.0 if stack[0].pixel_size is None else stack[0].pixel_size.max()
    if np.ptp(positions[slices], axis=1).max() > pixel:
        raise InputError(
            f"{path} holds images that lie side by side in one plane, as tiles do; stitch them, or name one file."
        )
    return slices


def _require_even(
    path: Path, stack: list[Frame], slices: np.ndarray, positions: np.ndarray, normal: np.ndarray
) -> None:
    frames, positions = [stack[at] for at in slices[:, 0]], positions[slices[:, 0]]
    astray = np.linalg.norm(positions - np.linspace(positions[0], positions[-1], len(frames)), axis=1)
    gaps = np.diff(positions @ normal)
    # Two slices are always evenly spaced; only their numbers can show a gap.
    skips = slices.size == 2 and np.ptp([number(frame.header.get("InstanceNumber")) for frame in frames]) == 2
    if astray.max() > 0.2 * gaps.min() or skips:
        at = int(gaps.argmax())
        raise InputError(
            f"{path} is missing a slice, or is unevenly spaced: {frames[at].path.name} and {frames[at + 1].path.name} "
            f"are {gaps[at]:.4g} mm apart{f' and others {gaps.min():.4g} mm' * (not skips)}; "
            "copy the whole series again, or resample it."
        )


def stacked(affine: np.ndarray, last: np.ndarray, steps: int) -> np.ndarray:
    """Return `affine` with the z axis that reaches `last`. It leaves the normal only if the gantry was tilted."""
    affine = affine.copy()
    affine[:3, 2] = (last - affine[:3, 3]) / steps
    drift = np.linalg.norm(affine - untilted(affine)) * (steps + 1)
    return untilted(affine) if drift < min(0.05, 0.25 * np.linalg.norm(affine[:3, 0])) else affine


def _read(path: Path, stack: list[Frame]) -> RawImage:
    with quietly():
        volumes, geometry = arranged(path, stack)
        frames = [frame for volume in volumes for frame in volume]
        require_room(path, (len(frames), *stack[0].shape), 4 * stack[0].header.get("SamplesPerPixel", 1))
        data = None
        for file, places in groupby(sorted(enumerate(frames), key=lambda one: one[1].path), lambda one: one[1].path):
            with reading(file, "DICOM"):
                pixels = stored_values(read_dataset(file))
                for at, frame in places:
                    values = displayed(frame, pixels)
                    data = np.zeros((len(frames), *values.shape), values.dtype) if data is None else data
                    data = data.astype(np.result_type(data.dtype, values.dtype), copy=False)
                    data[at] = values
    assert data is not None
    stored = RawImage(data, "TYXS"[: data.ndim], geometry, tuple(dict.fromkeys(frame.path for frame in frames)))
    if len(volumes[0]) == 1:
        return stored
    return replace(stored, data=data.reshape(len(volumes), -1, *data.shape[1:]), axes="TZYXS"[: data.ndim + 1])


def referenced_grid(path: Path, dataset: pydicom.Dataset) -> tuple[tuple[int, ...], Geometry] | None:
    """Return the shape and geometry of the series that a segmentation refers to, if it lies near the file.

    Archives put it in the same folder, in one within it, or in one beside it.
    """
    references = [*dataset.get("ReferencedSeriesSequence", []), *dataset.get("ReferencedFrameOfReferenceSequence", [])]
    wanted = {one.value for item in references for one in item.iterall() if one.keyword == "SeriesInstanceUID"}

    def is_wanted(file: Path) -> bool:
        try:
            return (
                is_dicom(file) and read_dataset(file, specific_tags=["SeriesInstanceUID"]).SeriesInstanceUID in wanted
            )
        except Exception:  # another file's damage is no fault of this one
            return False

    home = path.absolute().parent
    for folder in [home, *sorted(home.glob("*/")), *sorted(home.parent.glob("*/"))] if wanted else []:
        files = sorted(folder.glob("[!.]*"))
        # Another folder is known by a few of its files.
        is_likely = folder == home or any(map(is_wanted, files[:: len(files) // 4 + 1]))
        if is_likely and (stacks := stacks_of(list(filter(is_wanted, files)))):
            volumes, geometry = arranged(folder, max(stacks, key=len))
            return (len(volumes[0]), *volumes[0][0].shape)[-len(geometry.spacing) :], geometry
    return None
