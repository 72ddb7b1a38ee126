"""NRRD through pynrrd, with attached or detached pixels.

Units are mm unless the header states one, and pixels if it states no spacing. A 3D Slicer sequence is time; any other
list axis is channels.
"""

import gzip
import os
import re
from collections.abc import Iterable, Mapping
from io import BytesIO
from itertools import takewhile
from pathlib import Path
from typing import Any, BinaryIO

import nrrd
import numpy as np

from napari_kconvex.io import records
from napari_kconvex.io.formats.raw_image import RawImage, Series, require_room
from napari_kconvex.io.geometry import affine_of, factor, geometry_from, is_length, unit_name
from napari_kconvex.io.names import ending
from napari_kconvex.scan import Geometry

_COMPRESSION = 3
_TO_LPS = {
    **dict.fromkeys(["right-anterior-superior", "ras", "rast"], (-1, -1, 1)),
    **dict.fromkeys(["left-anterior-superior", "las", "last"], (1, -1, 1)),
}
_DOMAIN_KINDS = ("domain", "space", "???", "none")
_MOST_FILES = 10**6


def series(path: Path) -> list[Series]:
    return [Series((), path.name, lambda: _read(path))]


def _read(path: Path) -> RawImage:
    with path.open("rb") as file:
        header = read_header(file)
        sizes, axes = header["sizes"], _axes(header, is_sequence=bool(ending(path, [".seq.nrrd", ".seq.nhdr"])))
        dtype = stored_type(header)
        require_room(path, sizes, 3 * dtype.itemsize)
        name = header.pop("data file", None) or header.pop("datafile", None)
        files = data_files(path, name, file) if name else []
        pieces = [] if files else [_read_pixels(file, header, sizes.prod())]
    for one in files:
        with one.open("rb") as file:
            pieces.append(_read_pixels(file, header, sizes.prod() // len(files)))
    data = (pieces[0] if len(pieces) == 1 else np.concatenate(pieces)).reshape(sizes[::-1])
    # Channels go last, where other formats have their colours.
    order = sorted(range(len(axes)), key=lambda at: "TZYXS".index(axes[::-1][at]))
    data = np.ascontiguousarray(data.transpose(order), dtype.newbyteorder("="))
    record = records.from_text(unescaped(header.get(records.KEY, "")))
    return RawImage(data, "".join(axes[::-1][at] for at in order), geometry_of(header), (path, *files), record)


def read_header(file: BinaryIO) -> dict[str, Any]:
    """Return the fields, and leave `file` at the pixels or at the list of their files."""
    lines = []
    for line in takewhile(bytes.strip, file):
        # From bytes, pynrrd would drop all letters beyond ASCII.
        lines.append(line.decode(errors="replace"))
        if re.match(rb"data ?file: LIST(\s|$)", line):
            break
    return nrrd.read_header(lines)


def data_files(header: Path, value: str, rest: BinaryIO) -> list[Path]:
    """Return the files that a detached header names: one, a numbered run, or a LIST in the `rest` of its lines."""
    if re.fullmatch(r"LIST(\s+\w+)?", value):
        names = [os.fsdecode(line.strip()) for line in rest if line.strip()]
    elif run := re.fullmatch(r"(.*%\d{0,2}d.*?)\s+(-?\d+)\s+(-?\d+)\s+(-?\d+)(\s+\d+)?", value):
        first, last, step = map(int, run.group(2, 3, 4))
        names = [run[1] % number for number in range(first, last + (1 if step > 0 else -1), step)[:_MOST_FILES]]
    else:
        names = [value]
    return [header.parent / name for name in names]


def _read_pixels(file: BinaryIO, header: Mapping[str, Any], count: int) -> np.ndarray:
    """Return `count` values from one file."""
    flat = {**header, "dimension": 1, "sizes": np.array([count])}
    size = count * stored_type(header).itemsize
    if header["encoding"] == "raw" and os.fstat(file.fileno()).st_size - file.tell() > size:
        # The format allows bytes after the pixels, which pynrrd ignores only in a buffer.
        return nrrd.read_data(flat, BytesIO(file.read()))
    if header["encoding"].startswith(("gz", "bz")) and header.get("byte skip", header.get("byteskip")):
        # pynrrd would skip the bytes both before and after unpacking.
        flat["byteskip"] = -1
    return nrrd.read_data(flat, file)


def _spatial_axes(header: Mapping[str, Any]) -> list[int]:
    """Return which of the file's axes are x, y and z."""
    count = len(header["sizes"])
    kinds, directions = header.get("kinds", ["domain"] * count), header.get("space directions", np.ones(count))
    return [
        at
        for at in range(count)
        if kinds[at].lower() in _DOMAIN_KINDS and np.isfinite(np.array(directions[at], float)).all()
    ][:3]


def _axes(header: Mapping[str, Any], *, is_sequence: bool) -> str:
    """Return a letter for each of the file's axes, fastest first."""
    spatial = dict(zip(_spatial_axes(header), "XYZ", strict=False))
    if len(spatial) < 2:
        raise ValueError("it holds no 2D or 3D image")
    is_sequence = is_sequence or "MultiVolume.NumberOfFrames" in header

    def letter(at: int, kind: str) -> str:
        # 3D Slicer saves a sequence as a list axis that has an index.
        if kind == "time" or f"axis {at} index type" in header or (is_sequence and kind == "list"):
            return "T"
        return "T" if kind in _DOMAIN_KINDS and at == 3 else "S"

    kinds = header.get("kinds", ["domain"] * len(header["sizes"]))
    return "".join(spatial.get(at) or letter(at, kind.lower()) for at, kind in enumerate(kinds))


def geometry_of(header: Mapping[str, Any]) -> Geometry:
    """Return the geometry that a header states. Without a unit it is in millimetres, as ITK takes it."""
    spatial, affine = _spatial_axes(header), np.eye(4)
    if "space directions" in header:
        steps = np.array([header["space directions"][at] for at in spatial], float)[:, :3].T
        origin, units = header.get("space origin", np.zeros(len(steps)))[:3], header.get("space units", [])[:3]
    else:
        sizes = np.array(header.get("spacings", np.full(len(header["sizes"]), np.nan)))[spatial]
        if not np.isfinite(sizes[:2]).all():
            return Geometry((1.0,) * len(spatial))
        if not np.isfinite(sizes).all():
            spatial, sizes = spatial[:2], sizes[:2]
        steps, origin = np.diag(sizes), np.zeros(len(spatial))
        units = [unit for at, unit in enumerate(header.get("units", [])) if at in spatial]
    unit = unit_name(next(filter(is_length, units), "mm"))
    affine[: len(steps), : len(spatial)], affine[: len(origin), 3] = steps, np.nan_to_num(origin)
    affine[: len(units)] *= np.array([factor(one, unit) for one in units]).reshape(-1, 1)
    affine[:3] *= np.array(_TO_LPS.get(header.get("space", "").lower().removesuffix("-time"), (1, 1, 1)))[:, None]
    if len(spatial) == 2:
        normal = np.cross(affine[:3, 0], affine[:3, 1]) if len(steps) == 3 else np.array([0.0, 0, 1])
        affine[:3, 2] = normal * np.linalg.norm(affine[:3, 0]) / (np.linalg.norm(normal) or 1)
    return geometry_from(affine, len(spatial), unit)


def stored_type(header: Mapping[str, Any]) -> np.dtype:
    """Return the type of the pixels, in the file's byte order, without reading any."""
    nothing = {"dimension": 1, "sizes": np.zeros(1, int), "encoding": "raw"}
    return nrrd.read_data({"type": header["type"], "endian": header.get("endian", "little")} | nothing, BytesIO()).dtype


def write(path: Path, pixels: np.ndarray, axes: str, geometry: Geometry, record: records.Record) -> None:
    if axes[0] == "C":
        pixels = np.moveaxis(pixels, 0, -1)
    shape = pixels.shape if axes.strip("ZYX") else (*pixels.shape, 1)
    header = _header(shape, geometry)
    header[records.KEY] = _escaped(records.to_text(record))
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
