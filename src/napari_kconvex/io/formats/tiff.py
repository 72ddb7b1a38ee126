"""TIFF through tifffile, with its dialects: ImageJ, OME-TIFF, Zeiss LSM and Aperio SVS.

The pixels are a dask array in a tiled file over 256 MiB, a movie over 32 MiB and any file over 1 GiB. A `BinaryOnly`
OME-TIFF needs its companion file beside it. Planes of over 2**25 pixels are written tile by tile, as OME-TIFF whatever
the ending. Ids above 65,535 need OME-TIFF too.
"""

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

from napari_kconvex.errors import InputError
from napari_kconvex.io import records
from napari_kconvex.io.formats import tiff_metadata
from napari_kconvex.io.formats.raw_image import RawImage, Series, Window, require_room, size_text
from napari_kconvex.io.geometry import is_length, unit_name
from napari_kconvex.io.names import ending
from napari_kconvex.io.read_errors import reading
from napari_kconvex.scan import Geometry

LAZY_IF_MOVIE, LAZY_IF_TILED, LAZY = 2**25, 2**28, 2**30
"""The sizes in bytes above which pixels are read only when they are used."""

TILE = 1024
_OME_UNITS = {"um": "\u00b5m", "angstrom": "\u00c5", "inch": "in"}


@contextmanager
def _opened(path: Path) -> Iterator[tifffile.TiffFile]:
    """Open a file under its OME metadata, wherever that is kept. tifffile's log is muted, as faults are raised here."""
    thread = threading.get_ident()

    def is_of_another_thread(entry: logging.LogRecord) -> bool:
        return entry.thread != thread

    tifffile.logger().addFilter(is_of_another_thread)
    try:
        # Micro-Manager's own index would fold the stage positions into one series.
        with tifffile.TiffFile(path, is_mmstack=False) as file:
            companion = _companion(path, file)
            if companion is None:
                yield file
                return
        is_xml = not ending(companion, (".tif", ".tiff", ".btf"))
        xml = companion.read_text("utf-8-sig") if is_xml else None
        with tifffile.TiffFile(path if is_xml else companion, omexml=xml, is_mmstack=False) as file:
            yield file
    finally:
        tifffile.logger().removeFilter(is_of_another_thread)


def _companion(path: Path, file: tifffile.TiffFile) -> Path | None:
    """Return the file that holds the metadata of a `BinaryOnly` OME-TIFF."""
    xml = (file.pages and file.pages.first.is_ome and file.pages.first.description) or ""
    pointer = ElementTree.fromstring(xml).find("{*}BinaryOnly") if "BinaryOnly" in xml else None
    if pointer is None:
        return None
    companion = path.parent / pointer.attrib["MetadataFile"]
    if not companion.is_file():
        raise InputError(f"{path} keeps its axes and pixel size in {companion.name}; put that file beside it.")
    return companion


def _require_whole(file: tifffile.TiffFile) -> None:
    """Refuse a damaged file, of which tifffile would return the pages that it finds, or zeros."""
    if not file.series:
        raise ValueError("it holds no image")
    first, imagej = file.series[0], file.imagej_metadata or {}
    if first.kind == "generic" and imagej.get("images", 1) > len(file.pages):
        raise ValueError(f"it holds fewer than the {imagej['images']} planes that its header announces")
    if first.kind == "generic" and file.is_ome and len(file.pages) > 1:
        raise ValueError("its OME metadata does not describe its planes")
    if first.kind != "imagej" or first.dataoffset is None:  # ImageJ reads a contiguous stack from its first page
        file.filehandle.seek(file.pages.next_page_offset or 0)
        if file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize):
            raise ValueError(f"its list of pages breaks off after page {len(file.pages)}")


def series(path: Path, *, as_labels: bool = False, as_movie: bool = False) -> list[Series]:
    """List the images in a file. With `as_labels` they are read as the stored numbers, not as they are displayed."""
    with _opened(path) as file:
        _require_whole(file)
        alike = {(one.shape, one.dtype) for one in file.series}
        is_plain = file.series[0].kind in ("shaped", "generic") and file.series[0].axes in ("YX", "YXS")
        if is_plain and len(file.series) > 1 and len(alike) == 1:
            return [Series((), path.name, partial(_read_pages, path, as_labels))]
        return [
            Series(
                (one.name,),
                f"{one.name} {size_text(one.shape)} ({one.axes})".strip(),
                partial(_read, path, at, as_labels, as_movie or "T" in one.axes),
            )
            for at, one in enumerate(file.series)
            if not (at and (one.keyframe.is_reduced or one.name.lower() in ("thumbnail", "label", "macro")))
        ]


def says_more_than_pixels(path: Path) -> bool:
    """Whether the file has a pixel size, channels, times, a result, or values that are not shown as they are stored."""
    with reading(path, "TIFF"), _opened(path) as file:
        _require_whole(file)
        first, header = file.series[0], tiff_metadata.header(file, 0)
        return (
            first.kind in ("ome", "lsm", "svs")
            or (file.is_imagej and not {"C", "T"}.isdisjoint(first.axes))
            or not {"xorigin", "yorigin", "inverty"}.isdisjoint(file.imagej_metadata or {})
            or header.record is not None
            or header.geometry.units != "pixel"
            or set(header.geometry.spacing) != {1}
            or tiff_metadata.value_map(file, first.keyframe, as_labels=False) is not None
            or (first.axes[-1] == "S" and first.shape[-1] > 3 and not _declares_alpha(first.keyframe))
        )


def from_imagej_origin(path: Path, positions: np.ndarray) -> np.ndarray:
    """Return (y, x) positions from the image's corner, given those from ImageJ's origin. Both are in pixels."""
    with reading(path, "TIFF"), _opened(path) as file:
        imagej, height = file.imagej_metadata or {}, file.pages.first.imagelength
    (y, x), top, left = positions.T, float(imagej.get("yorigin", 0)), float(imagej.get("xorigin", 0))
    return np.column_stack([(top or height - 1) - y if imagej.get("inverty") else y + top, x + left])


def _read_pages(path: Path, as_labels: bool) -> RawImage:
    """Read a stack that was saved slice by slice, each as a series of its own."""
    with _opened(path) as file:
        first = file.series[0]
        require_room(path, (len(file.series), *first.shape), 2 * first.dtype.itemsize)
        data = np.stack([one.asarray() for one in file.series])
        (data,), axes = _interpreted(file, first.keyframe, [data], "Q" + first.axes, as_labels)
        return RawImage(data, axes, tiff_metadata.header(file, 0).geometry, (path,))


def _read(path: Path, at: int, as_labels: bool, is_movie: bool) -> RawImage:
    with _opened(path) as file:
        one, header = file.series[at], tiff_metadata.header(file, at)
        is_large = one.nbytes > (LAZY_IF_MOVIE if is_movie else LAZY_IF_TILED if one.keyframe.is_tiled else LAZY)
        if not is_large:
            require_room(path, one.shape, one.dtype.itemsize)
        sources = _whole_files(one)
        if file.is_ome:
            with tifffile.TiffFile(path, is_mmstack=False) as named:
                sources |= {companion.resolve()} if (companion := _companion(path, named)) else set()
        levels = [_lazy(path, at, *level) for level in enumerate(one.levels)] if is_large else [one.asarray()]
        if levels[0].shape != one.shape:
            raise ValueError("it holds fewer pixels than its header announces")
        axes = re.sub("[^TZCSYX]", "Q", one.axes)
        (data, *coarser), axes = _interpreted(file, one.keyframe, levels, axes, as_labels)
        files = (path, *sorted(sources - {path.resolve()}))
        return RawImage(data, axes, header.geometry, files, header.record, tuple(coarser), header.channel_names)


def _interpreted(
    file: tifffile.TiffFile, page: Any, levels: list[Any], axes: str, as_labels: bool
) -> tuple[list[Any], str]:
    """Return the levels of a pyramid with the values that they stand for and without transparency, and their axes."""
    if axes[-1] == "S" and page.extrasamples[-1:] in ((1,), (2,)):
        if as_labels or _declares_alpha(page) or _is_opacity(levels[-1][..., -1]):
            levels = [level[..., :-1] for level in levels]
        elif page.dtype == np.uint8 and "C" not in axes:
            axes = axes[:-1] + "C"  # four 8-bit samples would be shown as colour and opacity
    if (convert := tiff_metadata.value_map(file, page, as_labels=as_labels)) is not None:
        levels = [convert(level) for level in levels]
    return levels, axes + "S" * (levels[0].ndim - len(axes))


def _declares_alpha(page: Any) -> bool:
    """Whether a picture's last sample is meant as opacity. tifffile calls the last of any four channels so."""
    return page.dtype == np.uint8 and page.extrasamples[-1:] in ((1,), (2,)) and page.software != "tifffile.py"


def _is_opacity(sample: Any) -> bool:
    """Whether a sample is opaque in most places, as no stain is. Of a lazy image only the middle is read."""
    if not isinstance(sample, np.ndarray):
        sample = np.asarray(sample.blocks[tuple(count // 2 for count in sample.numblocks)])
    opaque = np.iinfo(sample.dtype).max if sample.dtype.kind in "iu" else 1
    return bool((sample == opaque).mean() > 0.5)


def _whole_files(one: Any) -> set[Path]:
    """Return the files that a series lies in, having checked that they hold all of its pixels."""
    first, files = one.keyframe, set[Path]()
    if one.dataoffset is not None:
        if one.dataoffset + one.nbytes > first.parent.filehandle.size:
            raise ValueError(f"it ends before the last of its {size_text(one.shape)} pixels")
        return files
    for page in one:
        if page is None:
            raise ValueError("some of its planes are missing, or the files that hold them")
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
    import zarr

    with _opened(path) as file, file.series[at].aszarr(level=level) as store:
        return np.asarray(zarr.open_array(store, mode="r")[index])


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
