"""NIfTI-1, streamed. ITK is asked only where a header leaves the position open to interpretation.

ITK's own reader fills a file that is cut short with zeros and turns NaN into zero, and its writer does not notice a
full disk or store an extension.
"""

import math
import struct
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from napari_kconvex.io import records
from napari_kconvex.io.formats.stored import Series, Stored, require_room, rescaled
from napari_kconvex.io.formats.streams import compressing, filled, opened, require_end
from napari_kconvex.io.space import affine_of, factor, geometry_from, is_length, unit_name
from napari_kconvex.scan import Geometry

# Offsets into the header, and the codes of nifti1.h.
_SIZE, _DIM, _DATATYPE, _VOX_OFFSET, _UNITS, _QFORM_CODE, _SROW = 348, 40, 70, 108, 123, 252, 280
_PIXDIM, _QUATERN = 76, 256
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
    if sform > 0 and np.linalg.det(stated) and (qform <= 0 or _is_tilted(stated) or _qform_is(stated, raw, order)):
        return geometry_from(stated, ndim, units)
    from napari_kconvex.io.formats import itk

    affine = itk.header_affine(itk.header_of(path, "NiftiImageIO"))
    affine[:3] *= factor("mm", units)
    geometry = geometry_from(affine, ndim, units)
    return geometry if qform > 0 or sform > 0 else replace(geometry, origin=None, direction=None)


def _qform_is(affine: np.ndarray, raw: bytes, order: str) -> bool:
    """Whether the header's second statement of the position, by a quaternion, agrees with `affine`."""
    steps, turn, offset = _qform(affine)
    stored_steps = np.frombuffer(raw, order + "f4", 4, _PIXDIM)
    stored_turn, stored_offset = np.frombuffer(raw, order + "f4", 6, _QUATERN).reshape(2, 3)
    is_half_turn = abs(turn @ turn - 1) < 1e-6
    same_turn = any(np.allclose(sign * turn, stored_turn, atol=1e-4) for sign in (1, -1)[: 1 + is_half_turn])
    return same_turn and np.allclose([*steps, *offset], [*stored_steps, *stored_offset], atol=1e-4)


def _qform(affine: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return handedness and spacing, the quaternion's last three numbers, and the RAS offset."""
    ras = _RAS_TO_LPS @ affine
    steps, handedness = np.linalg.norm(ras[:3, :3], axis=0), np.sign(np.linalg.det(ras))
    turn = ras[:3, :3] / steps * (1, 1, handedness)
    # For a rotation with the unit quaternion q, this matrix is 4 q q^T.
    outer = np.empty((4, 4))
    outer[0] = outer[:, 0] = 1 + turn.trace(), *(turn - turn.T)[(2, 0, 1), (1, 2, 0)]
    outer[1:, 1:] = turn + turn.T + (1 - turn.trace()) * np.eye(3)
    row = outer[outer.diagonal().argmax()]
    return np.append(handedness, steps), np.copysign(1, row[0]) * row[1:] / np.linalg.norm(row), ras[:3, 3]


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
    header = _header(pixels.dtype, affine_of(geometry, units))
    comment = records.to_text(record).encode()
    comment += bytes(-(len(comment) + 8) % 16)
    struct.pack_into("=8h", header, _DIM, pixels.ndim, *pixels.shape[::-1], *[1] * (7 - pixels.ndim))
    struct.pack_into("=2f", header, _VOX_OFFSET, _SIZE + 12 + len(comment), 1)
    header[_UNITS] = 0 if unit_name(geometry.units) == "pixel" else _MICRON if units == "um" else _MILLIMETRE
    with path.open("wb") as plain, compressing(plain, path.suffix.lower() == ".gz") as file:
        file.write(header + struct.pack("=4B2i", 1, 0, 0, 0, len(comment) + 8, _COMMENT) + comment)
        for plane in np.ndindex(pixels.shape[:-2]):
            file.write(np.ascontiguousarray(pixels[plane]).data)


def _header(dtype: np.dtype, affine: np.ndarray) -> bytearray:
    """Return a header that states the position both ways, in the scanner's space. A quaternion cannot state a tilt."""
    header, (steps, turn, offset) = bytearray(_SIZE), _qform(affine)
    code = next(code for code, name in _TYPES.items() if dtype == name)
    struct.pack_into("=i", header, 0, _SIZE)
    struct.pack_into("=2h", header, _DATATYPE, code, 8 * dtype.itemsize)
    struct.pack_into("=8f", header, _PIXDIM, *steps, 1, 1, 1, 1)
    struct.pack_into("=2h6f", header, _QFORM_CODE, not _is_tilted(affine), 1, *turn, *offset)
    struct.pack_into("=12f", header, _SROW, *(_RAS_TO_LPS @ affine)[:3].ravel())
    header[-4:] = b"n+1\0"
    return header
