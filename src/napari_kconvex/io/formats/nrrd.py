"""Writing NRRD. ITK's writer takes time that grows with the square of the number of header fields."""

import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from napari_kconvex.io import records
from napari_kconvex.io.formats.streams import compressing
from napari_kconvex.io.space import affine_of, is_length
from napari_kconvex.scan import Geometry

RECORD_KEY = "kconvex"


def write(path: Path, pixels: np.ndarray, axes: str, geometry: Geometry, record: records.Record) -> None:
    if axes[0] == "C":
        pixels = np.moveaxis(pixels, 0, -1)
    elif axes[-1] != "S":
        pixels = pixels[..., None]
    write_slabs(path, pixels, pixels.shape, pixels.dtype, geometry, {RECORD_KEY: records.to_text(record)})


def write_slabs(
    path: Path,
    slabs: Iterable[np.ndarray],
    shape: tuple[int, ...],
    dtype: np.dtype,
    geometry: Geometry,
    fields: Mapping[str, object],
) -> None:
    """Write an image of `shape` (channels last) from its pieces along the first axis. A 2D image is one slice.

    Positions are in millimetres, since 3D Slicer and ITK take them so whatever the header says.
    """
    affine, channels = affine_of(geometry, "mm"), shape[-1]
    sizes = (*shape[-2::-1], 1)[:3]
    axes = [(size, _vector(affine[:3, axis]), "domain") for axis, size in enumerate(sizes)]
    if channels > 1:
        axes.insert(0, (channels, "none", "list"))
    header = {
        "type": {"float32": "float", "float64": "double"}.get(dtype.name, dtype.name),
        "dimension": len(axes),
        "space": "left-posterior-superior",
        "sizes": " ".join(str(axis[0]) for axis in axes),
        "space directions": " ".join(axis[1] for axis in axes),
        "kinds": " ".join(axis[2] for axis in axes),
        "endian": sys.byteorder,
        "encoding": "gzip",
        "space origin": _vector(affine[:3, 3]),
        **({"space units": '"mm" "mm" "mm"'} if is_length(geometry.units) else {}),
    }
    lines = ["NRRD0004", *(f"{key}: {value}" for key, value in header.items())]
    lines += [f"{key}:={_escaped(str(value))}" for key, value in fields.items()]
    with path.open("wb") as plain:
        plain.write("\n".join([*lines, "", ""]).encode(errors="replace"))
        with compressing(plain) as file:
            for slab in slabs:
                file.write(np.ascontiguousarray(slab).data)


def unescaped(text: str) -> str:
    return re.sub(r"\\([\\n])", lambda found: "\n" if found[1] == "n" else "\\", text)


def _escaped(text: str) -> str:
    """Keep a value on its line, so that a name cannot end the header or add a field."""
    return re.sub(r"[\x00-\x1f\x7f\x85\u2028\u2029]", " ", text.replace("\\", "\\\\"))


def _vector(values: np.ndarray) -> str:
    return f"({','.join(map(repr, values.tolist()))})"
