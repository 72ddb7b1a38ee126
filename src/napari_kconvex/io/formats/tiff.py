"""TIFF, ImageJ hyperstacks and OME-TIFF through tifffile."""

import logging
import math
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from napari_kconvex.io import records
from napari_kconvex.io.failures import reading
from napari_kconvex.io.formats.stored import Series, Stored, Window, require_room, size_text
from napari_kconvex.io.names import ending
from napari_kconvex.io.space import factor, is_length, unit_name
from napari_kconvex.scan import Geometry

LAZY_IF_TILED, LAZY = 2**28, 2**30
"""The sizes in bytes above which pixels are read only when they are used."""

_COARSEST_MICROSCOPE = 20.0
"""A plain TIFF whose resolution gives larger pixels, in micrometres, states a print size and no measurement."""

TILE = 1024
_OME_UNITS = {"um": "\u00b5m", "angstrom": "\u00c5", "inch": "in"}


@contextmanager
def _opened(path: Path) -> Iterator[tifffile.TiffFile]:
    """Open a file, and fail on damage that tifffile would only log before it returns the pages that it has."""
    thread, faults = threading.get_ident(), []

    def noted(entry: logging.LogRecord) -> bool:
        message = entry.getMessage()
        if entry.thread == thread and re.search(r"page offset|corrupted|missing \d+ frames|failed to re", message):
            faults.append(re.sub(r"^<.*?> ", "", message).partition(". ")[0])
        return entry.thread != thread

    tifffile.logger().addFilter(noted)
    try:
        # Micro-Manager's own index would fold the stage positions into one series.
        with tifffile.TiffFile(path, is_mmstack=False) as file:
            if not file.series or faults:
                raise ValueError(faults[0] if faults else "it holds no image")
            yield file
        if faults:
            raise ValueError(faults[0])
    finally:
        tifffile.logger().removeFilter(noted)


def series(path: Path) -> list[Series]:
    with _opened(path) as file:
        alike = {(one.shape, one.dtype) for one in file.series}
        if not file.is_ome and len(file.series) > 1 and len(alike) == 1 and file.series[0].axes in ("YX", "YXS"):
            return [Series((), path.name, partial(_read_pages, path))]
        return [
            Series((one.name,), f"{one.name} {size_text(one.shape)} ({one.axes})".strip(), partial(_read, path, at))
            for at, one in enumerate(file.series)
            if not (at and (one.keyframe.is_reduced or one.name.lower() in ("thumbnail", "label", "macro")))
        ]


def says_more_than_pixels(path: Path) -> bool:
    """Whether the file has a pixel size, channels or times to be named, or a result in it."""
    with reading(path, "TIFF"), _opened(path) as file:
        geometry, record = _calibration(file, 0)
        has_axes = file.is_ome or (file.is_imagej and not {"C", "T"}.isdisjoint(file.series[0].axes))
        return has_axes or record is not None or geometry != Geometry((1.0,) * 3)


def _read_pages(path: Path) -> Stored:
    """Read a stack that was saved slice by slice, each as a series of its own."""
    with _opened(path) as file:
        first = file.series[0]
        require_room(path, (len(file.series), *first.shape), 2 * first.dtype.itemsize)
        data = np.stack([one.asarray() for one in file.series])
        return Stored(data, "Q" + first.axes, _calibration(file, 0)[0], (path,))


def _read(path: Path, at: int) -> Stored:
    with _opened(path) as file:
        one = file.series[at]
        geometry, record = _calibration(file, at)
        is_large = one.nbytes > (LAZY_IF_TILED if one.keyframe.is_tiled else LAZY)
        if not is_large:
            require_room(path, one.shape, one.dtype.itemsize)
        sources = _whole_files(one)
        if is_large:
            data, *coarser = (_lazy(path, at, number, level) for number, level in enumerate(one.levels))
        else:
            data, coarser = one.asarray(), []
        if data.shape != one.shape:
            raise ValueError("it holds fewer pixels than its header announces")
        axes = re.sub("[^TZCSYX]", "Q", one.axes)
        if axes[-1] == "S" and one.keyframe.extrasamples[-1:] in ((1,), (2,)):
            data, *coarser = (level[..., :-1] for level in (data, *coarser))
        return Stored(data, axes, geometry, (path, *sorted(sources - {path.resolve()})), record, tuple(coarser))


def _whole_files(one: Any) -> set[Path]:
    """Return the files that a series lies in, having checked that they hold all of its pixels."""
    first, files = one.keyframe, set[Path]()
    if one.dataoffset is not None:
        if one.dataoffset + one.nbytes > first.parent.filehandle.size:
            raise ValueError(f"it ends before the last of its {size_text(one.shape)} pixels")
        return files
    for page in filter(None, one):
        ends = [start + size for start, size in zip(page.dataoffsets, page.databytecounts, strict=True)]
        too_few = first.compression == 1 and all(page.databytecounts) and sum(page.databytecounts) < first.size // 8
        if max(ends) > page.parent.filehandle.size or len(ends) < math.prod(first.chunked) or too_few:
            raise ValueError(f"it ends before the last of its {size_text(one.shape)} pixels")
        files.add(Path(page.parent.filehandle.path).resolve())
    return files


def _lazy(path: Path, at: int, number: int, level: Any) -> Any:
    page, dtype = level.keyframe, level.dtype.newbyteorder("=")
    if level.dataoffset is not None and not page.is_tiled:
        stored = level.dtype.newbyteorder(page.parent.byteorder)
        fetch = partial(_mapped, path.resolve(), level.dataoffset, level.shape, stored)
        sides = {"Y": 1024, "X": 1024}
    else:
        fetch = partial(_decoded, path.resolve(), at, number)
        sides = {"Y": page.tilelength or page.rowsperstrip, "X": page.tilewidth or page.imagewidth, "Z": page.tiledepth}
    chunks = [size if axis == "S" else sides.get(axis, 1) for axis, size in zip(level.axes, level.shape, strict=True)]
    return Window(path, level.shape, dtype, fetch).lazy(chunks)


def _mapped(path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype, index: Any) -> np.ndarray:
    return np.array(np.memmap(path, dtype, "r", offset, shape)[index])


def _decoded(path: Path, at: int, level: int, index: Any) -> np.ndarray:
    """The file is opened anew, so that the lazy array holds no handle and can be sent to another process."""
    return tifffile.imread(path, series=at, level=level, selection=index, is_mmstack=False)


def _calibration(file: tifffile.TiffFile, at: int) -> tuple[Geometry, records.Record | None]:
    if file.series[at].kind == "ome":
        image = ElementTree.fromstring(file.ome_metadata or "").findall("{*}Image[{*}Pixels]")[at]
        stated = image.findall("{*}Pixels")[0].attrib
        sizes = [
            (float(stated.get(f"PhysicalSize{axis}", 0)), stated.get(f"PhysicalSize{axis}Unit", "um")) for axis in "ZYX"
        ]
        return _geometry(sizes), records.from_text(image.findtext("{*}Description"))
    page, imagej = file.series[at].keyframe, file.imagej_metadata or {}
    width, height = (1 / count if count else 0 for count in page.resolution)
    if "unit" in imagej:
        unit = str(imagej["unit"])
        sizes = [(abs(float(imagej.get("spacing", 1))), imagej.get("zunit", unit)), (height, imagej.get("yunit", unit))]
        geometry = _geometry([*sizes, (width, unit)])
    else:
        scale = {2: 25400.0, 3: 1e4, 4: 1e3, 5: 1.0}.get(page.resolutionunit, 0)
        scale *= width * scale < _COARSEST_MICROSCOPE
        geometry = _geometry([(float(imagej.get("spacing", 0)), "um"), (height * scale, "um"), (width * scale, "um")])
    return geometry, records.from_text(str(imagej.get("Info", "")))


def _geometry(sizes: list[tuple[float, str]]) -> Geometry:
    """Return the geometry for sizes along z, y and x, each with its unit. A size that is 0 is taken from x."""
    width, units = sizes[-1][0], unit_name(sizes[-1][1])
    if not 0 < width < math.inf:
        return Geometry((1.0,) * 3)
    return Geometry(tuple(size * factor(unit, units) if 0 < size < math.inf else width for size, unit in sizes), units)


def write(path: Path, pixels: np.ndarray, axes: str, geometry: Geometry, record: records.Record) -> None:
    """Write OME-TIFF if the name asks for it or ImageJ has no such pixel type, and else an ImageJ hyperstack."""
    if axes[-1] == "S" and (pixels.dtype != np.uint8 or pixels.shape[-1] != 3):
        pixels, axes = np.moveaxis(pixels, -1, 0), "C" + axes[:-1]
    if pixels.dtype.kind in "iu" and pixels.dtype.itemsize == 8:
        pixels = pixels.astype(np.int32 if -(2**31) <= pixels.min() <= pixels.max() < 2**31 else np.float64)
    if ending(path, (".ome.tif", ".ome.tiff")) or pixels.dtype.name not in ("uint8", "uint16", "float32"):
        write_ome(path, pixels, pixels.shape, pixels.dtype, axes, geometry, record)
        return
    if axes.startswith("CZ"):
        pixels, axes = pixels.swapaxes(0, 1), "ZC" + axes[2:]
    depth = {"spacing": geometry.spacing[0]} if "Z" in axes else {}
    tifffile.imwrite(
        path,
        pixels,
        imagej=True,
        resolution=(1 / geometry.spacing[-1], 1 / geometry.spacing[-2]),
        metadata={"axes": axes, "unit": _known_unit(geometry), "Info": records.to_text(record), **depth},
        **_encoding(axes),
    )


def write_ome(
    path: Path,
    pixels: np.ndarray | Iterator[np.ndarray],
    shape: tuple[int, ...],
    dtype: np.dtype,
    axes: str,
    geometry: Geometry,
    record: records.Record,
) -> None:
    """Write OME-TIFF from an array, or from its tiles of side `TILE`, plane by plane in raster order."""
    units = _known_unit(geometry)
    metadata: dict[str, Any] = {"axes": axes, "Description": _as_xml_text(records.to_text(record))}
    for axis, step in zip("XYZ", geometry.spacing[::-1], strict=False):
        metadata |= {f"PhysicalSize{axis}": step, f"PhysicalSize{axis}Unit": _OME_UNITS.get(units, units)}
    tifffile.imwrite(
        path,
        pixels,
        shape=shape,
        dtype=dtype,
        ome=True,
        bigtiff=math.prod(shape) * dtype.itemsize > 2**31,
        tile=None if isinstance(pixels, np.ndarray) else (TILE, TILE),
        metadata=metadata,
        **_encoding(axes),
    )


def _known_unit(geometry: Geometry) -> str:
    return unit_name(geometry.units) if is_length(geometry.units) else "pixel"


def _encoding(axes: str) -> dict[str, Any]:
    photometric = "rgb" if axes[-1] == "S" else "minisblack"
    return {"photometric": photometric, "compression": "zlib", "compressionargs": {"level": 1}, "buffersize": 2**25}


def _as_xml_text(json_text: str) -> str:
    """Spell the characters of markup as JSON escapes. tifffile takes a name that holds "&amp;" for escaped already."""
    return re.sub("[&<>]", lambda found: f"\\u{ord(found[0]):04x}", json_text)
