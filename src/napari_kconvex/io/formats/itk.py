"""NRRD and MetaImage through SimpleITK."""

import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from napari_kconvex.io import records
from napari_kconvex.io.formats.nrrd import RECORD_KEY, read_header
from napari_kconvex.io.formats.stored import Series, Stored, require_room
from napari_kconvex.io.space import affine_of, geometry_from, is_length, unit_name
from napari_kconvex.scan import Geometry

_STANDARD_ERROR = threading.Lock()


def series(path: Path) -> list[Series]:
    return [Series((), path.name, lambda: _read(path))]


def _header_of(path: Path, reader_name: str) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO(reader_name)
    with _complaints_raised():
        reader.ReadImageInformation()
    return reader


def _header_affine(header: sitk.ImageFileReader) -> np.ndarray:
    """Return the matrix of the first three axes."""
    size, affine = header.GetDimension(), np.eye(4)
    used = min(size, 3)
    affine[2, 2] = header.GetSpacing()[0]
    affine[:used, :used] = (np.reshape(header.GetDirection(), (size, size)) * header.GetSpacing())[:used, :used]
    affine[:used, 3] = header.GetOrigin()[:used]
    return affine


def _image_at(pixels: np.ndarray, affine: np.ndarray, *, vector: bool = False) -> sitk.Image:
    """Return a 2D or 3D ITK image of `pixels`."""
    image = sitk.GetImageFromArray(pixels, isVector=vector)
    used = image.GetDimension()
    steps = np.linalg.norm(affine[:used, :used], axis=0)
    image.SetSpacing(steps.tolist())
    image.SetDirection((affine[:used, :used] / steps).ravel().tolist())
    image.SetOrigin(affine[:used, 3].tolist())
    return image


def _read(path: Path) -> Stored:
    is_nrrd = path.suffix.lower() in (".nrrd", ".nhdr")
    header = _header_of(path, "NrrdImageIO" if is_nrrd else "MetaImageIO")
    size, channels = header.GetSize(), header.GetNumberOfComponents()
    if len(size) not in (2, 3, 4):
        raise ValueError(f"it has {len(size)} axes")
    itemsize = sitk.Image([1, 1], header.GetPixelID()).GetSizeOfPixelComponent()
    require_room(path, size, 2 * channels * itemsize)
    with _complaints_raised(strict=not is_nrrd):
        data = sitk.GetArrayFromImage(header.Execute())
    stated, detached = _nrrd_extras(path) if is_nrrd else ("", _meta_data_file(path))
    units = unit_name(stated) if is_length(stated) else "mm"
    record = records.from_text(header.GetMetaData(RECORD_KEY)) if header.HasMetaDataKey(RECORD_KEY) else None
    sources = (path, path.parent / detached) if detached else (path,)
    geometry = geometry_from(_header_affine(header), min(len(size), 3), units)
    return Stored(data, "TZYX"[-len(size) :] + "S" * (channels > 1), geometry, sources, record)


def _nrrd_extras(path: Path) -> tuple[str, str | None]:
    """Return the unit and the detached data file, neither of which ITK passes on."""
    with path.open("rb") as file:
        header = read_header(file)
    units = header.get("space units") or header.get("units") or []
    return next(filter(is_length, units), ""), header.get("data file") or header.get("datafile")


def _meta_data_file(path: Path) -> str | None:
    with path.open("rb") as file:
        line = next(line for line in file if line.lstrip().startswith(b"ElementDataFile"))
    name = os.fsdecode(line.partition(b"=")[2].strip())
    return None if name.upper() == "LOCAL" else name


def write(path: Path, pixels: np.ndarray, axes: str, geometry: Geometry, record: records.Record) -> None:
    """Write MetaImage, which is in millimetres."""
    pixels = np.moveaxis(pixels, 0, -1) if axes[0] == "C" else pixels
    if "Z" not in axes and geometry.origin is not None:
        pixels = pixels[None]
    image = _image_at(pixels, affine_of(geometry, "mm"), vector=axes.strip("ZYX") != "")
    # MetaIO cuts a longer field off.
    brief = {key: value for key, value in record.items() if key not in ("parts", "background", "notes")}
    image.SetMetaData(
        RECORD_KEY, records.to_text(brief if len(records.to_text(brief)) < 30000 else records.stamped(geometry))
    )
    try:
        with _complaints_raised():
            sitk.WriteImage(image, str(path), useCompression=True, imageIO="MetaImageIO")
        # MetaIO does not notice a full disk.
        _read(path)
    except (RuntimeError, ValueError) as error:
        raise OSError("the file came out incomplete") from error


@contextmanager
def _complaints_raised(*, strict: bool = False) -> Iterator[None]:
    """Keep what ITK's libraries print off the terminal. With `strict`, a printed failure is an error.

    MetaIO reports compressed data that are cut short only by printing, and returns what it has.
    """
    if sys.__stderr__ is None:  # a windowed program on Windows
        yield
        return
    with _STANDARD_ERROR, tempfile.TemporaryFile() as log:
        kept = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(kept, 2)
            os.close(kept)
        log.seek(0)
        if strict and re.search(rb"Uncompress failed|not read completely", log.read()):
            raise ValueError("its pixels end early")
