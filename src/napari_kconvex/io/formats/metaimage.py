"""MetaImage: a header of `key = value` lines, and pixels that follow it or lie in other files.

ITK's MetaIO reports truncated pixels and failed writes only on standard error, so it is not used.
"""

import os
import zlib
from pathlib import Path
from typing import BinaryIO

import numpy as np

from napari_kconvex.io import records
from napari_kconvex.io.formats.nrrd import data_files
from napari_kconvex.io.formats.raw_image import RawImage, Series, require_room
from napari_kconvex.io.geometry import affine_of, geometry_from, is_length, unit_name
from napari_kconvex.scan import Geometry

_SIGNED = {"CHAR": "i1", "SHORT": "i2", "INT": "i4", "LONG_LONG": "i8", "LONG": "i4"}
_TYPES = {
    **{f"MET_{name}": code for name, code in _SIGNED.items()},
    **{f"MET_U{name}": code.replace("i", "u") for name, code in _SIGNED.items()},
    **{"MET_FLOAT": "f4", "MET_DOUBLE": "f8"},
}
_SYNONYMS = {
    **dict.fromkeys(["Position", "Origin"], "Offset"),
    **dict.fromkeys(["Rotation", "Orientation"], "TransformMatrix"),
    "ElementByteOrderMSB": "BinaryDataByteOrderMSB",
}
_LONGEST_FIELD = 30000
"""MetaIO cuts a longer value off."""


def series(path: Path) -> list[Series]:
    return [Series((), path.name, lambda: _read(path))]


def _read(path: Path) -> RawImage:
    with path.open("rb") as file:
        header = _read_header(file)
        sizes, channels = [int(n) for n in header["DimSize"].split()], int(header.get("ElementNumberOfChannels", 1))
        if len(sizes) not in (2, 3, 4) or min(*sizes, channels) < 1:
            raise ValueError(f"its sizes are {header['DimSize']}")
        order = ">" if _is_true(header.get("BinaryDataByteOrderMSB", "False")) else "<"
        dtype = np.dtype(order + _TYPES[header["ElementType"].removesuffix("_ARRAY")])
        require_room(path, sizes, 3 * channels * dtype.itemsize)
        data = np.empty([*sizes[::-1], channels][: len(sizes) + (channels > 1)], dtype.newbyteorder("="))
        if header["ElementDataFile"].upper() == "LOCAL":
            files = []
            data.reshape(-1)[:] = _read_pixels(file, header, dtype, data.size)
        else:
            files = data_files(path, header["ElementDataFile"], file)
            for piece, name in zip(data.reshape(len(files), -1), files, strict=True):
                with name.open("rb") as detached:
                    piece[:] = _read_pixels(detached, header, dtype, piece.size)
    axes, record = "TZYX"[-len(sizes) :] + "S" * (channels > 1), records.from_text(header.get(records.KEY))
    return RawImage(data, axes, _geometry(header, len(sizes)), (path, *files), record)


def _read_header(file: BinaryIO) -> dict[str, str]:
    """Return the fields, and leave `file` after the last, which is always `ElementDataFile`."""
    header = {}
    for line in file:
        key, _, value = (os.fsdecode(word.strip()) for word in line.partition(b"="))
        header[_SYNONYMS.get(key, key)] = value
        if key == "ElementDataFile":
            break
    return header


def _is_true(value: str) -> bool:
    return value.startswith(("T", "t", "1"))


def _read_pixels(file: BinaryIO, header: dict[str, str], dtype: np.dtype, count: int) -> np.ndarray:
    size, skip = count * dtype.itemsize, int(header.get("HeaderSize", 0))
    if skip:
        file.seek(*((skip,) if skip > 0 else (-size, os.SEEK_END)))
    if not _is_true(header.get("BinaryData", "True")):
        return np.array(file.read().split()[:count], dtype).reshape(count)
    if _is_true(header.get("CompressedData", "False")):
        content = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(file.read(), size + 1)
    else:
        content = file.read(size)
    if len(content) < size:
        raise ValueError("its pixels end early")
    return np.frombuffer(content, dtype, count)


def _geometry(header: dict[str, str], ndim: int) -> Geometry:
    def numbers(key: str, default: np.ndarray) -> np.ndarray:
        stated = np.array(header[key].split(), float) if key in header else default.ravel()
        return stated[: default.size].reshape(default.shape)

    used = min(ndim, 3)
    if not {"ElementSpacing", "ElementSize"} & set(header):
        return Geometry((1.0,) * used)
    steps = numbers("ElementSpacing", numbers("ElementSize", np.ones(ndim)))
    affine = np.diag([1, 1, abs(steps[0]), 1])
    affine[:used, :used] = (numbers("TransformMatrix", np.eye(ndim)).T * steps)[:used, :used]
    affine[:used, 3] = numbers("Offset", np.zeros(ndim))[:used]
    units = header.get("DistanceUnits", "")
    return geometry_from(affine, used, unit_name(units) if is_length(units) else "mm")


def write(path: Path, pixels: np.ndarray, axes: str, geometry: Geometry, record: records.Record) -> None:
    """Write one compressed file, in millimetres. A 2D image with a position is one slice."""
    pixels = np.moveaxis(pixels, 0, -1) if axes[0] == "C" else pixels if axes[-1] == "S" else pixels[..., None]
    if "Z" not in axes and geometry.origin is not None:
        pixels = pixels[None]
    ndim, affine = pixels.ndim - 1, affine_of(geometry, "mm")
    steps = np.linalg.norm(affine[:ndim, :ndim], axis=0)
    content = zlib.compress(np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("<")).data, 3)
    brief = records.to_text({key: record[key] for key in record if key not in ("parts", "background", "notes")})
    header = {
        "ObjectType": "Image",
        "NDims": ndim,
        "BinaryData": True,
        "BinaryDataByteOrderMSB": False,
        "CompressedData": True,
        "CompressedDataSize": len(content),
        "TransformMatrix": (affine[:ndim, :ndim] / steps).T,
        "Offset": affine[:ndim, 3],
        "ElementSpacing": steps,
        records.KEY: brief if len(brief) < _LONGEST_FIELD else records.to_text(records.stamped(geometry)),
        "DimSize": pixels.shape[-2::-1],
        "ElementNumberOfChannels": pixels.shape[-1],
        "ElementType": next(name for name, code in _TYPES.items() if code == pixels.dtype.str[1:]),
        "ElementDataFile": "LOCAL",
    }
    lines = (f"{key} = {' '.join(map(str, np.ravel(value).tolist()))}\n" for key, value in header.items())
    with path.open("wb") as file:
        file.writelines(["".join(lines).encode(), content])
