"""DICOM series through pydicom: slices grouped, ordered and spaced by their positions, and rescaled."""

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.encaps import generate_frames
from pydicom.pixels import apply_color_lut

from napari_kconvex.errors import InputError
from napari_kconvex.io.failures import reading
from napari_kconvex.io.formats.stored import Series, Stored, require_room, rescaled, size_text
from napari_kconvex.io.images import is_dicom
from napari_kconvex.io.space import geometry_from
from napari_kconvex.scan import Geometry

_TIME_ORDER = ("TemporalPositionIdentifier", "AcquisitionNumber", "EchoNumbers", "TriggerTime", "InstanceNumber")
_RESCALE = (("RescaleSlope", 1), ("RescaleIntercept", 0))
_RARE_JPEG = (pydicom.uid.JPEGLossless, pydicom.uid.JPEGLosslessSV1, pydicom.uid.JPEGExtended12Bit)
_SAME_PLACE = 1e-2
"""Slices less than this many millimetres apart are one slice at two times."""


@dataclass(frozen=True, eq=False)
class Plane:
    """One frame of one file."""

    path: Path
    header: pydicom.Dataset
    frame: int

    def get(self, group: str, keyword: str, default: Any = None) -> Any:
        """Return an attribute from the frame's own functional group, the shared one, or the file."""
        own = (self.header.get("PerFrameFunctionalGroupsSequence") or [])[self.frame : self.frame + 1]
        groups = [*own, *(self.header.get("SharedFunctionalGroupsSequence") or [])]
        holders = [*(item for one in groups for item in one.get(group) or []), self.header]
        return next((value for holder in holders if (value := holder.get(keyword)) not in (None, "")), default)

    @property
    def position(self) -> np.ndarray:
        return np.array(self.get("PlanePositionSequence", "ImagePositionPatient", ()), float)

    @property
    def orientation(self) -> np.ndarray:
        return np.array(self.get("PlaneOrientationSequence", "ImageOrientationPatient", ()), float)


@contextmanager
def quietly() -> Iterator[None]:
    """Scanners and anonymisers break the standard in small ways, and pydicom warns of each."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def series(path: Path) -> list[Series]:
    files = [path]
    if path.is_dir():
        files = sorted(Path(folder, name) for folder, _, names in os.walk(path) for name in names if name[0] != ".")
        files = _dicom_files(files)
    with quietly():
        stacks = stacks_of(files)
        if not stacks:
            raise InputError(f"{path} holds DICOM objects but no image; name the folder with the slices.")
        return [Series(_names(stack), _about(stack), partial(_read, path, stack)) for stack in stacks]


def is_segmentation(path: Path) -> bool:
    with reading(path, "DICOM"), quietly():
        return pydicom.dcmread(path, specific_tags=["Modality"]).get("Modality") == "SEG"


def _dicom_files(files: list[Path]) -> list[Path]:
    """Return the DICOM files. One that is not, but is named like them, is a slice that was damaged."""
    found = list(filter(is_dicom, files))
    patterns = {re.sub(r"\d+", "0", file.name) for file in found}
    for file in sorted(set(files) - set(found)):
        if file.suffix.lower() == ".dcm" or re.sub(r"\d+", "0", file.name) in patterns:
            raise InputError(f"{file} is empty, damaged or unreadable; copy this slice again, or remove it.")
    return found


def stacks_of(files: list[Path]) -> list[list[Plane]]:
    """Group the frames of image files by series, size and orientation. A second copy of a file is left out."""
    stacks: dict[tuple, list[tuple[np.ndarray, list[Plane]]]] = defaultdict(list)
    seen = set()
    for file in files:
        with reading(file, "DICOM"):
            for plane in _planes(file):
                header, turn = plane.header, plane.orientation
                key = (
                    _number(header, "SeriesNumber"),
                    header.get("SeriesInstanceUID", ""),
                    header.Rows,
                    header.Columns,
                )
                identity = (key, header.get("SOPInstanceUID") or file, plane.frame, *plane.position)
                if identity in seen:
                    continue
                seen.add(identity)
                alike = (s for o, s in stacks[key] if o.shape == turn.shape and np.allclose(o, turn, atol=1e-3))
                if (stack := next(alike, None)) is None:
                    stacks[key].append((turn, stack := []))
                stack.append(plane)
    return [stack for key in sorted(stacks) for _, stack in stacks[key]]


def _planes(file: Path) -> list[Plane]:
    header = pydicom.dcmread(file, stop_before_pixels=True)
    kind = (header.get("SOPClassUID") or header.file_meta.MediaStorageSOPClassUID).name
    if not header or ("Image Storage" in kind and "BitsAllocated" not in header):
        raise ValueError("it ends within its header")
    if "Rows" not in header or header.get("Modality") in ("SEG", "RTDOSE"):
        return []
    frames = int(header.get("NumberOfFrames") or 1)
    if frames > file.stat().st_size // 8:
        raise ValueError(f"it is too small for its {frames} frames")
    return [Plane(file, header, frame) for frame in range(frames)]


def _number(header: pydicom.Dataset, keyword: str) -> float:
    value = header.get(keyword)
    return float(value) if isinstance(value, int | float) else 0.0


def _names(stack: list[Plane]) -> tuple[str, ...]:
    return tuple(str(stack[0].header.get(keyword) or "") for keyword in ("SeriesInstanceUID", "SeriesDescription"))


def _about(stack: list[Plane]) -> str:
    header = stack[0].header
    words = (
        header.get("Modality"),
        header.get("SeriesDescription"),
        size_text((len(stack), header.Rows, header.Columns)),
    )
    return " ".join(str(word) for word in words if word)


def arranged(path: Path, stack: list[Plane]) -> tuple[list[list[Plane]], Geometry]:
    """Return the planes by time point and slice, and their geometry."""
    first = stack[0]
    size = first.get("PixelMeasuresSequence", "PixelSpacing") or first.header.get("ImagerPixelSpacing")
    steps, units = ([float(step) for step in size], "mm") if size and min(size) > 0 else ([1.0, 1.0], "pixel")
    stack = sorted(stack, key=lambda plane: [*(_number(plane.header, key) for key in _TIME_ORDER), plane.frame])
    if first.orientation.size != 6 or any(plane.position.size != 3 for plane in stack):
        if len({plane.path for plane in stack}) > 1:
            raise InputError(f"The slices in {path} state no positions, so they cannot be stacked; name one file.")
        return [[plane] for plane in stack], Geometry((steps[0], steps[1]), units)
    across, down = first.orientation.reshape(2, 3)
    normal = np.cross(across, down)
    heights = np.array([plane.position @ normal for plane in stack])
    order = np.argsort(heights)
    cuts = np.flatnonzero(np.diff(heights[order]) > _SAME_PLACE) + 1
    slices = [[stack[at] for at in sorted(group)] for group in np.split(order, cuts)]
    if len({len(times) for times in slices}) > 1:
        raise InputError(f"{path} has more images at some positions than at others; a slice is missing or is a stray.")
    thickness = abs(float(first.get("PixelMeasuresSequence", "SliceThickness", 0))) or 1.0
    step = _step(path, [times[0] for times in slices], normal) if len(slices) > 1 else normal * thickness
    affine = np.eye(4)
    affine[:3] = np.stack([across * steps[1], down * steps[0], step, slices[0][0].position], axis=1)
    geometry = geometry_from(affine, 2 + (len(slices) > 1), units)
    return [list(volume) for volume in zip(*slices, strict=True)], geometry


def _step(path: Path, planes: list[Plane], normal: np.ndarray) -> np.ndarray:
    """Return the vector from one slice to the next. It leaves the normal only if the gantry was tilted."""
    positions = np.array([plane.position for plane in planes])
    step, gaps = (positions[-1] - positions[0]) / (len(planes) - 1), np.diff(positions @ normal)
    astray = np.linalg.norm(positions - positions[0] - np.arange(len(planes))[:, None] * step, axis=1)
    # Two slices are always evenly spaced; only their numbers can show a gap.
    skips = len(planes) == 2 and np.ptp([_number(plane.header, "InstanceNumber") for plane in planes]) == 2
    if astray.max() > 0.2 * gaps.min() or skips:
        at = int(gaps.argmax())
        raise InputError(
            f"{path} is missing a slice, or is unevenly spaced: {planes[at].path.name} and {planes[at + 1].path.name} "
            f"are {gaps[at]:.4g} mm apart{f' and others {gaps.min():.4g} mm' * (not skips)}; "
            "copy the whole series again, or resample it."
        )
    upright = normal * (step @ normal) / (normal @ normal)
    return upright if np.linalg.norm(step - upright) * len(planes) < 0.05 else step


def _read(path: Path, stack: list[Plane]) -> Stored:
    with quietly():
        volumes, geometry = arranged(path, stack)
        header, planes = stack[0].header, [plane for volume in volumes for plane in volume]
        require_room(path, (len(planes), header.Rows, header.Columns), 4 * header.get("SamplesPerPixel", 1))
        data = None
        for file, places in groupby(
            sorted(enumerate(planes), key=lambda item: item[1].path), lambda item: item[1].path
        ):
            with reading(file, "DICOM"):
                frames = _frames(file)
                for at, plane in places:
                    scale = (float(plane.get("PixelValueTransformationSequence", *key)) for key in _RESCALE)
                    values = rescaled(frames[plane.frame], *scale)
                    data = np.zeros((len(planes), *values.shape), values.dtype) if data is None else data
                    data = data.astype(np.result_type(data.dtype, values.dtype), copy=False)
                    data[at] = values
    assert data is not None
    stored = Stored(data, "TYXS"[: data.ndim], geometry, tuple(dict.fromkeys(plane.path for plane in planes)))
    if len(volumes[0]) == 1:
        return stored
    return replace(stored, data=data.reshape(len(volumes), -1, *data.shape[1:]), axes="TZYXS"[: data.ndim + 1])


def _frames(file: Path) -> np.ndarray:
    """Return the stored values of a file, frames first."""
    dataset = pydicom.dcmread(file)
    if not any(keyword in dataset for keyword in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
        raise ValueError("it ends before its pixels do")
    pixels = _jpeg_pixels(dataset) if dataset.file_meta.TransferSyntaxUID in _RARE_JPEG else dataset.pixel_array
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        pixels = apply_color_lut(pixels, dataset)
    pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    return pixels if int(dataset.get("NumberOfFrames") or 1) > 1 else pixels[None]


def _jpeg_pixels(dataset: pydicom.Dataset) -> np.ndarray:
    """Decode lossless and 12-bit JPEG, common in hospital archives, for which pydicom brings no decoder."""
    import imagecodecs

    count = int(dataset.get("NumberOfFrames") or 1)
    frames = [imagecodecs.jpeg_decode(frame) for frame in generate_frames(dataset.PixelData, number_of_frames=count)]
    pixels = np.stack(frames) if count > 1 else frames[0]
    unused = 8 * pixels.itemsize - dataset.BitsStored
    return (pixels << unused).view(f"i{pixels.itemsize}") >> unused if dataset.PixelRepresentation else pixels
