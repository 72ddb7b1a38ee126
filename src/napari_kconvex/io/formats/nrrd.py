"""NRRD headers and writing through pynrrd. ITK's writer takes time that grows with the square of the header."""

import gzip
import re
from collections.abc import Iterable, Mapping
from io import BytesIO
from itertools import takewhile
from pathlib import Path
from typing import Any, BinaryIO

import nrrd
import numpy as np

from napari_kconvex.io import records
from napari_kconvex.io.space import affine_of, is_length
from napari_kconvex.scan import Geometry

RECORD_KEY = "kconvex"
_COMPRESSION = 3


def read_header(file: BinaryIO) -> dict[str, Any]:
    """Return the fields, and leave `file` at the pixels. From bytes, pynrrd would drop all letters beyond ASCII."""
    lines = (line.decode(errors="replace") for line in takewhile(bytes.strip, file))
    # Lines without a colon list the data files of a detached header.
    return nrrd.read_header(line for at, line in enumerate(lines) if not at or ":" in line)


def stored_type(header: Mapping[str, Any]) -> np.dtype:
    """Return the type of the pixels, in the file's byte order, without reading any."""
    nothing = {"dimension": 1, "sizes": np.zeros(1, int), "encoding": "raw"}
    return nrrd.read_data({key: header.get(key) for key in ("type", "endian")} | nothing, BytesIO()).dtype


def write(path: Path, pixels: np.ndarray, axes: str, geometry: Geometry, record: records.Record) -> None:
    if axes[0] == "C":
        pixels = np.moveaxis(pixels, 0, -1)
    shape = pixels.shape if axes.strip("ZYX") else (*pixels.shape, 1)
    header = _header(shape, geometry)
    header[RECORD_KEY] = _escaped(records.to_text(record))
    with path.open("wb") as file:
        nrrd.write(file, pixels.reshape(header["sizes"][::-1]), header, compression_level=_COMPRESSION, index_order="C")


def write_slabs(
    path: Path,
    slabs: Iterable[np.ndarray],
    shape: tuple[int, ...],
    dtype: np.dtype,
    geometry: Geometry,
    fields: Mapping[str, object],
) -> None:
    """Write an image of `shape` (channels last) from its pieces along the first axis.

    pynrrd needs the whole array twice in memory, and refuses names beyond ASCII. So it writes the header of one
    voxel, which gets the true sizes and the `fields` here.
    """
    header = _header(shape, geometry)
    sizes = nrrd.format_number_list(header["sizes"])
    nrrd.write(voxel := BytesIO(), np.zeros([1] * len(header["sizes"]), dtype), header)
    standard = voxel.getvalue().partition(b"\n\n")[0].decode().splitlines()
    lines = [f"sizes: {sizes}" if line.startswith("sizes:") else line for line in standard if line[0] != "#"]
    lines += [f"{key}:={_escaped(str(value))}" for key, value in fields.items()]
    with path.open("wb") as plain:
        plain.write("\n".join([*lines, "", ""]).encode(errors="replace"))
        with gzip.GzipFile("", "wb", _COMPRESSION, plain, mtime=0) as file:
            for slab in slabs:
                file.write(slab.tobytes())


def _header(shape: tuple[int, ...], geometry: Geometry) -> dict[str, Any]:
    """Describe an image of `shape`, channels last. A 2D image is one slice.

    Positions are in millimetres, since 3D Slicer and ITK take them so whatever the header says.
    """
    affine, listed = affine_of(geometry, "mm"), shape[-1] > 1
    return {
        "space": "left-posterior-superior",
        "sizes": [shape[-1]] * listed + [*shape[-2::-1], 1][:3],
        "space directions": np.array([[np.nan] * 3] * listed + affine[:3, :3].T.tolist()),
        "kinds": ["list"] * listed + ["domain"] * 3,
        "space origin": affine[:3, 3],
        **({"space units": ["mm"] * 3} if is_length(geometry.units) else {}),
    }


def unescaped(text: str) -> str:
    return re.sub(r"\\([\\n])", lambda found: "\n" if found[1] == "n" else "\\", text)


def _escaped(text: str) -> str:
    """Keep a value on its line, so that a name cannot end the header or add a field."""
    return re.sub(r"[\x00-\x1f\x7f\x85\u2028\u2029]", " ", text.replace("\\", "\\\\"))
