"""The frames of a DICOM file: where each lies, when it was taken and how large its pixels are.

Reconstructed SPECT is placed by its detector information, and its gates are time points. Raster OCT without positions
takes its step from `SpacingBetweenSlices`, or else `SliceThickness`. A Siemens mosaic needs the private CSA header.
Ultrasound frames are time points. Other frames without positions are a volume if the file states a step and no frame
time, and otherwise time points.
"""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import uid

NOT_IMAGES = ("SEG", "RTDOSE")
"""Modalities that have pixels but are no scan."""

_TIME_ORDER = (
    ("FrameContentSequence", "TemporalPositionIndex"),
    ("", "TemporalPositionIdentifier"),
    ("", "AcquisitionNumber"),
    ("", "EchoNumbers"),
    ("", "TriggerTime"),
    ("", "InstanceNumber"),
)
_PIXEL_SIZES = (
    ("PixelMeasuresSequence", "PixelSpacing"),
    ("FramePixelDataPropertiesSequence", "ImagerPixelSpacing"),
    ("", "ImagePlanePixelSpacing"),
    ("", "NominalScannedPixelSpacing"),
)
_TIMED = ("FrameTime", "FrameTimeVector", "TimeSliceVector", "TimeSlotVector", "PhaseVector")
_REGION_2D, _REGION_IN_CM = 1, 3


@contextmanager
def quietly() -> Iterator[None]:
    """Silence pydicom's warnings: scanners and anonymisers break the standard in many small ways."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def read_dataset(path: Path, **options: Any) -> pydicom.Dataset:
    """Read a file with or without its preamble and file meta information. The options are `dcmread`'s."""
    with path.open("rb") as file:
        source = BytesIO(bytes(128) + b"DICM" + file.read()) if file.read(4) == b"DICM" else path
    dataset = pydicom.dcmread(source, force=True, **options)
    if not dataset.file_meta.get("TransferSyntaxUID"):
        is_implicit, is_little = dataset.original_encoding
        explicit = uid.ExplicitVRLittleEndian if is_little else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if is_implicit else explicit
    return dataset


def number(value: Any) -> float:
    """Return a numeric attribute's value, or 0 if it is absent or no number."""
    return float(value) if isinstance(value, int | float) else 0.0


@dataclass(frozen=True, eq=False)
class Frame:
    """One 2D image of a file.

    Attributes
    ----------
    index
        Which of the file's frames holds it.
    depth
        Its distance along the normal from the file's position, where frames have no positions of their own.
    tile
        The rows and columns that it takes up in a mosaic.
    """

    path: Path
    header: pydicom.Dataset
    index: int
    depth: float | None = None
    tile: tuple[slice, slice] | None = None

    def get(self, group: str, keyword: str, default: Any = None) -> Any:
        """Return an attribute from the frame's own functional group, the shared one, or the file."""
        holders = [*(item for one in self._groups if group for item in one.get(group) or []), self.header]
        return next((value for holder in holders if (value := holder.get(keyword)) not in (None, "")), default)

    @cached_property
    def _groups(self) -> list[pydicom.Dataset]:
        own = (self.header.get("PerFrameFunctionalGroupsSequence") or [])[self.index : self.index + 1]
        return [*own, *(self.header.get("SharedFunctionalGroupsSequence") or [])]

    def _placement(self, group: str, keyword: str, size: int) -> np.ndarray:
        """Nuclear medicine states position and orientation for its detectors."""
        detectors = self.header.get("DetectorInformationSequence") or [{}]
        values = np.array(self.get(group, keyword) or detectors[0].get(keyword) or (), float)
        return values if values.size == size else np.empty(0)

    @cached_property
    def orientation(self) -> np.ndarray:
        """The directions of a row and of a column in LPS, as six numbers. Empty if the file states none."""
        cosines = self._placement("PlaneOrientationSequence", "ImageOrientationPatient", 6)
        return cosines if cosines.any() else np.empty(0)

    @cached_property
    def position(self) -> np.ndarray:
        """The LPS position of the first pixel. Empty unless the file states both it and the orientation."""
        position = self._placement("PlanePositionSequence", "ImagePositionPatient", 3)
        if not (position.size and self.orientation.size):
            return np.empty(0)
        across, down = self.orientation.reshape(2, 3)
        if self.tile:
            # A mosaic states the corner of one large slice with the same centre as its first.
            rows, columns = np.subtract((self.header.Rows, self.header.Columns), self.shape) / 2 * self.pixel_size
            position = position + rows * down + columns * across
        return position + self.depth * np.cross(across, down) if self.depth else position

    @property
    def shape(self) -> tuple[int, ...]:
        if self.tile:
            return tuple(side.stop - side.start for side in self.tile)
        return self.header.Rows, self.header.Columns

    @cached_property
    def pixel_size(self) -> Any:
        """The (y, x) spacing in millimetres, or None."""
        stated = [self.get(*key, ()) for key in _PIXEL_SIZES] + [_ultrasound_pixel_size(self.header)]
        sizes = (np.array(size, float) for size in stated)
        return next((size for size in sizes if size.shape == (2,) and size.min() > 0), None)

    def measure(self, keyword: str) -> float:
        """Return `SliceThickness` or `SpacingBetweenSlices`, or 0."""
        return number(self.get("PixelMeasuresSequence", keyword))

    @property
    def stated_step(self) -> float:
        """The signed step between frames that have no positions, or 0. OCT devices give it as the thickness."""
        return self.measure("SpacingBetweenSlices") or self.measure("SliceThickness")

    @property
    def time_order(self) -> tuple[Any, ...]:
        """What sorts the frames at one position. The dimension indices set echoes and b-values apart."""
        dimensions = np.ravel(self.get("FrameContentSequence", "DimensionIndexValues", ())).tolist()
        stated = [number(self.get(*key)) for key in _TIME_ORDER]
        return *stated, dimensions, str(self.header.get("AcquisitionTime") or ""), self.index


def _ultrasound_pixel_size(header: pydicom.Dataset) -> tuple[float, ...]:
    """Return the pixel size on which the 2D regions agree. Doppler and M-mode traces have time as an axis.

    A region that is wider than the image shows that the image was shrunk since, so that its scale no longer holds.
    """
    sizes = [
        (abs(10 * region.PhysicalDeltaY), abs(10 * region.PhysicalDeltaX))
        for region in header.get("SequenceOfUltrasoundRegions") or []
        if region.get("RegionSpatialFormat", _REGION_2D) == _REGION_2D
        and region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == _REGION_IN_CM
        and region.get("RegionLocationMaxX1", 0) <= header.Columns
    ]
    return sizes[0] if sizes and np.allclose(sizes, sizes[0], rtol=1e-3, atol=0) else ()


def frames_of(path: Path) -> list[Frame]:
    """Return the frames of a file, or none if it is no image."""
    header = read_dataset(path, stop_before_pixels=True)
    kind = uid.UID(header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID") or "").name
    if not header or ("Image Storage" in kind and "BitsAllocated" not in header) or not (kind or "Rows" in header):
        raise ValueError("it ends within its header")
    if "Rows" not in header or header.get("Modality") in NOT_IMAGES:
        return []
    count = int(header.get("NumberOfFrames") or 1)
    if count > path.stat().st_size // 8:
        raise ValueError(f"it is too small for its {count} frames")
    frames = [Frame(path, header, index) for index in range(count)]
    if _is_mosaic(header):
        return _mosaic_slices(frames[0]) or frames
    depths = _depths(frames) if count > 1 else None
    if depths is None:
        return frames
    return [Frame(path, header, index, float(depth)) for index, depth in zip(range(count), depths, strict=True)]


def _depths(frames: list[Frame]) -> Any:
    """Return the depth of each frame if the frames are slices that have no positions of their own."""
    first, header = frames[0], frames[0].header
    if any(not np.array_equal(frame.position, first.position) for frame in frames):
        return None
    if "SliceVector" in header:
        return (np.ravel(header.SliceVector) - 1) * (first.stated_step or 1)
    if "SliceLocationVector" in header:
        return np.subtract(header.SliceLocationVector, header.SliceLocationVector[0])
    if first.get("PlanePositionVolumeSequence", "ImagePositionVolume"):
        return [frame.get("PlanePositionVolumeSequence", "ImagePositionVolume")[2] for frame in frames]
    if header.get("Modality") == "OPT" or header.get("SOPClassUID") == uid.OphthalmicTomographyImageStorage:
        is_volume = len(lines := _scan_lines(frames)) < 2 or lines[0] != lines[1]
    else:
        is_timed = any(keyword in header for keyword in _TIMED)
        is_timed = is_timed or (first.position.size > 0 and "PerFrameFunctionalGroupsSequence" in header)
        is_volume = bool(first.measure("SpacingBetweenSlices")) and not is_timed
    return np.arange(len(frames)) * (first.stated_step or 1) if is_volume else None


def _scan_lines(frames: list[Frame]) -> list[list[float]]:
    """Return where the B-scans of an OCT lie on the fundus image, as (row, column) of their points."""
    lines = (frame.get("OphthalmicFrameLocationSequence", "ReferenceCoordinates") for frame in frames)
    return [list(line) for line in lines if line]


def _is_mosaic(header: pydicom.Dataset) -> bool:
    return "MOSAIC" in (header.get("ImageType") or ())


def _mosaic_slices(whole: Frame) -> list[Frame]:
    """Return the slices in a Siemens mosaic, or none if its private header, which counts them, is gone."""
    from nibabel.nicom.dicomwrappers import wrapper_from_data

    mosaic: Any = wrapper_from_data(whole.header)
    if not (mosaic.is_mosaic and whole.position.size and whole.stated_step):
        return []
    rows, columns, count = mosaic.image_shape
    step = math.copysign(whole.stated_step, mosaic.slice_normal @ np.cross(*whole.orientation.reshape(2, 3)))
    corners = np.transpose(np.divmod(np.arange(count), mosaic.mosaic_size)) * (rows, columns)
    return [
        Frame(whole.path, whole.header, 0, at * step, np.s_[y : y + rows, x : x + columns])
        for at, (y, x) in enumerate(corners.tolist())
    ]


def unsupported(frames: list[Frame]) -> str:
    """Return what the frames are and what to do, if they are neither slices nor time points. Otherwise ""."""
    header = frames[0].header
    if "TotalPixelMatrixRows" in header and len(frames) > 1:
        return "the tiles of a whole-slide image; convert it to OME-TIFF, for example with QuPath or bfconvert"
    if _is_mosaic(header) and not frames[0].tile:
        return "a Siemens mosaic without the private header that locates its slices; convert it with dcm2niix"
    if "AngularViewVector" in header:
        return "the projections of a SPECT scan; export the reconstructed volume"
    if len(lines := _scan_lines(frames)) > 1 and frames[0].depth is not None:
        # The lines of a raster scan are all one vector from start to end, to within a few pixels.
        spans = np.array([np.subtract(line[-2:], line[:2]) for line in lines])
        if np.ptp(spans, axis=0).max() >= 0.05 * np.linalg.norm(spans[0]) or len(lines[0]) > 4:
            return "a radial or circular OCT scan, whose B-scans are not parallel; export them one by one"
    return ""
