"""NIfTI-1. ITK interprets and composes the header; the block of voxels after it is streamed here.

ITK would fill a file that is cut short with zeros, turn NaN into zero, and not notice a full disk.
"""

import math
import struct
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
import SimpleITK as sitk

from napari_kconvex.io import records
from napari_kconvex.io.formats import itk
from napari_kconvex.io.formats.stored import Series, Stored, require_room, rescaled
from napari_kconvex.io.formats.streams import compressing, filled, opened, require_end
from napari_kconvex.io.space import affine_of, factor, geometry_from, is_length, unit_name
from napari_kconvex.scan import Geometry

# Offsets into the header, and the codes of nifti1.h.
_SIZE, _DIM, _DATATYPE, _VOX_OFFSET, _UNITS, _QFORM_CODE, _SROW = 348, 40, 70, 108, 123, 252, 280
_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}
_COLOURS = {128: 3, 2304: 4}
_COMMENT, _MILLIMETRE, _MICRON = 6, 2, 3
_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


def series(path: Path) -> list[Series]:
    return [Series((), path.name, lambda: _read(path))]


def _read(path: Path) -> Stored:
    with opened(path) as file:
        raw = filled(file, (_SIZE + 4,), np.dtype("u1")).tobytes()
        if raw[_SIZE - 4 : _SIZE] != b"n+1\0":
            raise ValueError("it has no NIfTI-1 header")
        order = "<" if raw[0] else ">"
        rank, *sizes = struct.unpack_from(order + "8h", raw, _DIM)
        (code,) = struct.unpack_from(order + "h", raw, _DATATYPE)
        start, slope, intercept = struct.unpack_from(order + "3f", raw, _VOX_OFFSET)
        if not 2 <= rank <= 7 or min(sizes[:rank]) < 1 or (code not in _TYPES and code not in _COLOURS):
            raise ValueError("it holds no 2D or 3D image of real numbers")
        shape, axes = sizes[:rank][::-1], "QQCTZYX"[-rank:]
        if code in _COLOURS:
            shape, axes = [*shape, _COLOURS[code]], axes + "S"
        dtype = np.dtype(order + _TYPES.get(code, "u1"))
        require_room(path, shape, dtype.itemsize * (1 if slope in (0, 1) or math.isnan(slope) else 3))
        record = _record(file, raw, order, int(start))
        data = filled(file, shape, dtype)
        require_end(file)
    if slope and math.isfinite(slope + intercept) and code in _TYPES:
        data = rescaled(data, slope, intercept)
    return Stored(data, axes, _geometry(path, raw, order, min(rank, 3)), (path,), record)


def _record(file: BinaryIO, raw: bytes, order: str, start: int) -> records.Record | None:
    """Read up to the first voxel, and return the record among the extensions on the way."""
    rest, record = memoryview(file.read(max(0, start - len(raw)))), None
    while raw[_SIZE] and len(rest) >= 16:
        size, code = struct.unpack_from(order + "2i", rest)
        if code == _COMMENT:
            record = record or records.from_text(bytes(rest[8:size]).rstrip(b"\0").decode(errors="replace"))
        rest = rest[max(size, 16) :]
    return record


def _geometry(path: Path, raw: bytes, order: str, ndim: int) -> Geometry:
    units = "um" if raw[_UNITS] & 7 == _MICRON else "mm"
    qform, sform = struct.unpack_from(order + "2h", raw, _QFORM_CODE)
    stated = np.eye(4)
    stated[:3] = np.frombuffer(raw, order + "f4", 12, _SROW).reshape(3, 4)
    stated = _RAS_TO_LPS @ stated
    if sform > 0 and _is_tilted(stated):
        return geometry_from(stated, ndim, units)
    affine = itk.header_affine(itk.header_of(path, "NiftiImageIO"))
    affine[:3] *= factor("mm", units)
    geometry = geometry_from(affine, ndim, units)
    return geometry if qform > 0 or sform > 0 else replace(geometry, origin=None, direction=None)


def _is_tilted(affine: np.ndarray) -> bool:
    """Whether the slices are sheared, as from a tilted gantry. ITK would straighten or refuse them."""
    steps = np.linalg.norm(affine[:3, :3], axis=0)
    return bool(0 < abs(np.linalg.det(affine[:3, :3])) < steps.prod() * (1 - 1e-7))


def write(path: Path, pixels: np.ndarray, axes: str, geometry: Geometry, record: records.Record) -> None:
    """Write NIfTI. Channels go on the fourth axis, where viewers show them as a series of volumes."""
    if axes[-1] == "S":
        pixels, axes = np.moveaxis(pixels, -1, 0), "C" + axes[:-1]
    if "Z" not in axes and (axes[0] == "C" or geometry.origin is not None):
        pixels = np.expand_dims(pixels, -3)
    units = "um" if factor(geometry.units, "um") <= 1 and is_length(geometry.units) else "mm"
    affine = affine_of(geometry, units)
    header = _header(path, pixels.dtype, affine)
    comment = records.to_text(record).encode()
    comment += bytes(-(len(comment) + 8) % 16)
    struct.pack_into("=8h", header, _DIM, pixels.ndim, *pixels.shape[::-1], *[1] * (7 - pixels.ndim))
    struct.pack_into("=f", header, _VOX_OFFSET, _SIZE + 12 + len(comment))
    header[_UNITS] = 0 if unit_name(geometry.units) == "pixel" else _MICRON if units == "um" else _MILLIMETRE
    with path.open("wb") as plain, compressing(plain, path.suffix.lower() == ".gz") as file:
        file.write(header + struct.pack("=4B2i", 1, 0, 0, 0, len(comment) + 8, _COMMENT) + comment)
        for plane in np.ndindex(pixels.shape[:-2]):
            file.write(np.ascontiguousarray(pixels[plane]).data)


def _header(path: Path, dtype: np.dtype, affine: np.ndarray) -> bytearray:
    """Return the header that ITK writes for one voxel at `affine`."""
    upright = affine.copy()
    if _is_tilted(affine):
        left, _, right = np.linalg.svd(affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0))
        upright[:3, :3] = left @ right * np.linalg.norm(affine[:3, :3], axis=0)
    sample = path.with_name(f"{len(path.name)}.nii")
    try:
        sitk.WriteImage(itk.image_at(np.zeros((1, 1, 1), dtype), upright), str(sample), imageIO="NiftiImageIO")
        header = bytearray(sample.read_bytes()[:_SIZE])
        struct.pack_into("=12f", header, _SROW, *(_RAS_TO_LPS @ affine)[:3].ravel())
    except (RuntimeError, struct.error) as error:
        raise OSError("its header could not be stored") from error
    finally:
        sample.unlink(missing_ok=True)
    if _is_tilted(affine):
        struct.pack_into("=h", header, _QFORM_CODE, 0)
    return header
