"""Read an image of any supported format as a `Scan`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.io import records
from napari_kconvex.io.formats.raw_image import RawImage, Series, size_text
from napari_kconvex.io.geometry import corrected, factor, is_length, unit_name
from napari_kconvex.io.names import ending, stem
from napari_kconvex.io.read_errors import PathLike, as_path, reading
from napari_kconvex.scan import Geometry, Scan, is_channel_like

__all__ = ["IMAGE_SUFFIXES", "is_image", "list_series", "read", "stem", "time_point", "time_points"]

_FORMATS = {
    **dict.fromkeys([".nii", ".nii.gz"], "nifti"),
    **dict.fromkeys([".nrrd", ".nhdr"], "nrrd"),
    **dict.fromkeys([".mha", ".mhd"], "metaimage"),
    **dict.fromkeys([".tif", ".tiff", ".btf", ".lsm", ".svs"], "tiff"),
    **dict.fromkeys([".czi", ".nd2", ".lif"], "vendors"),
    **dict.fromkeys([".png", ".jpg", ".jpeg"], "pictures"),
    **dict.fromkeys([".dcm", ".ima"], "dicom"),
    ".zarr": "ome_zarr",
}
_CALLED = {
    "nifti": "NIfTI",
    "nrrd": "NRRD",
    "metaimage": "MetaImage",
    "tiff": "TIFF",
    "vendors": "CZI, ND2 or LIF",
    "pictures": "PNG or JPEG",
    "dicom": "DICOM",
    "ome_zarr": "OME-Zarr",
}
IMAGE_SUFFIXES = tuple(_FORMATS)


def read(
    path: PathLike,
    *,
    series: int | str | None = None,
    spacing: Sequence[float] | float | None = None,
    units: str | None = None,
    channel_axis: int | None = None,
    time_axis: int | None = None,
) -> Scan:
    """Read an image with its spacing, units and position.

    Parameters
    ----------
    path
        NIfTI, NRRD, MetaImage, TIFF, OME-TIFF, LSM, SVS, OME-Zarr, PNG, JPEG, a DICOM file, or a folder of DICOM
        slices. With the extra `bioio`, also CZI, ND2 and LIF.
    series
        Which image of several: its number from 1, or its name. Without it, several are an error that lists them.
    spacing, units
        Replace what the file states. `units` alone converts the file's spacing, if both are lengths. A stack whose
        file has a pixel size but no step between its slices needs `spacing`.
    channel_axis, time_axis
        Which axis of the array, as it is read without these, holds channels, and which is time.

    Returns
    -------
    Scan
        Its axes are (time, channel, z, y, x), or (time, z, y, x, colour), less those that it lacks.
        The pixels of OME-Zarr, of a huge TIFF and of a long TIFF movie are a dask array.
    """
    stored = open_stored(path, series, as_movie=time_axis is not None)
    scan = as_scan(stored, channel_axis, time_axis)
    if lacks_z_step(stored, scan):
        in_plane = stored.geometry
        if spacing is None:
            height, width = np.multiply(in_plane.spacing, factor(in_plane.units, units or ""))
            raise InputError(
                f"{path} states a pixel size but no step between its slices, so volumes would be wrong; give it with "
                f"--spacing Z {height:.9g} {width:.9g} (spacing= in Python), in {units or in_plane.units}. "
                "ImageJ leaves out a step of 1. If they are the frames of a movie, pass --time-axis (time_axis=)."
            )
        step = with_scale(scan, spacing, units).spacing[0] * factor(units or "", in_plane.units)
        scan = as_scan(with_z_step(stored, step), channel_axis, time_axis)
    is_assumed = stored.axes == "QYX" and len(stored.geometry.spacing) == 2 and len(scan.shape) == 3 and spacing is None
    return replace(with_scale(scan, spacing, units), is_z_assumed=is_assumed and is_channel_like(scan.data.shape, 0))


def lacks_z_step(stored: RawImage, scan: Scan) -> bool:
    """Whether `scan`, made from `stored`, is a volume whose file has a physical size for y and x only."""
    return len(scan.shape) == 3 and len(stored.geometry.spacing) == 2 and is_length(stored.geometry.units)


def with_z_step(stored: RawImage, step: float) -> RawImage:
    """Return `stored` with the step between slices that its file lacks, in the file's units."""
    return replace(stored, geometry=replace(stored.geometry, spacing=(step, *stored.geometry.spacing)))


def list_series(path: PathLike) -> list[str]:
    """Return a line on each image in a file or folder. The first is series 1."""
    return [one.about for one in find_series(path)]


def time_points(scan: Scan) -> int:
    return 1 if scan.time_axis is None else scan.data.shape[scan.time_axis]


def time_point(scan: Scan, time: int) -> Scan:
    """Return one time point, counted from 0. A lazy image stays lazy."""
    if not 0 <= time < time_points(scan):
        raise InputError(f"There is no time point {time}; the image has those from 0 to {time_points(scan) - 1}.")
    if scan.time_axis is None:
        return scan
    channel = scan.channel_axis and scan.channel_axis - (scan.channel_axis > scan.time_axis)
    index: Any = (*[slice(None)] * scan.time_axis, time)
    return replace(scan, data=scan.data[index], channel_axis=channel, time_axis=None)


def is_image(path: PathLike) -> bool:
    """Whether `read` knows this kind of file, or this is a folder of Zarr or DICOM."""
    return format_of(as_path(path)) is not None


def images_in(folder: Path) -> list[Path]:
    """Return the images in a folder, by name. Hidden files, such as those that macOS adds, are left out."""
    return [path for path in sorted(folder.iterdir()) if not path.name.startswith(".") and is_image(path)]


def format_of(path: Path) -> str | None:
    """Return the name of the module in `formats` that reads `path`."""
    if not path.is_dir():
        return _FORMATS.get(ending(path, _FORMATS)) or ("dicom" if is_dicom(path) else None)
    if any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray")):
        return "ome_zarr"
    files = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    return (
        "dicom" if any(_FORMATS.get(file.suffix) == "dicom" or is_dicom(file) for file in islice(files, 500)) else None
    )


def is_dicom(path: Path) -> bool:
    """Whether this is a DICOM file, whose name may have any ending but that of another format."""
    if _FORMATS.get(ending(path, _FORMATS), "dicom") != "dicom" or not (os.access(path, os.R_OK) and path.is_file()):
        return False
    with path.open("rb") as file:
        start = file.read(1024)
    # Without its preamble, a file starts with group 2 or 8, which names its class by a UID of the standard.
    is_bare = start.startswith((b"DICM", b"\2\0", b"\x08\0", b"\0\x08")) and b"1.2.840.10008." in start
    return start[128:132] == b"DICM" or is_bare


def is_segmentation(path: Path) -> bool:
    """Whether the file holds segments that may overlap, which `load` reads, and not an image."""
    if is_dicom(path):
        from napari_kconvex.io.formats import dicom

        return dicom.modality(path) in dicom.SEGMENTATIONS
    return bool(ending(path, [".seg.nrrd"]))


def find_series(path: PathLike, *, as_labels: bool = False, as_movie: bool = False) -> list[Series]:
    with reading(path, "an image") as path:
        name = format_of(path)
    if name is None and path.is_dir():
        raise InputError(f"The folder {path} holds no DICOM series and is no Zarr; name an image file in it.")
    if name is None:
        raise InputError(f"{path} is of no known image format; those are DICOM and {', '.join(IMAGE_SUFFIXES)}.")
    with reading(path, _CALLED[name]):
        options = {"as_labels": as_labels} if name in ("pictures", "tiff") else {}
        options |= {"as_movie": as_movie} if name == "tiff" else {}
        return import_module(f"{__package__}.formats.{name}").series(path, **options)


def open_stored(
    path: PathLike, series: int | str | None = None, *, as_labels: bool = False, as_movie: bool = False
) -> RawImage:
    """Return the chosen image of a file, with the axes that the file gives it."""
    found = find_series(path, as_labels=as_labels, as_movie=as_movie)
    if series is None:
        chosen = found
    elif str(series).isdecimal() and 1 <= int(series) <= len(found):
        chosen = [found[int(series) - 1]]
    else:
        chosen = [one for one in found if str(series).lower() in map(str.lower, one.names)]
    if len(chosen) != 1:
        listed = "; ".join(f"{number}: {' '.join(one.about.split())}" for number, one in enumerate(found[:12], 1))
        fault = "" if series is None else f", and {series!r} picks {len(chosen) or 'none'} of them"
        raise InputError(
            f"{path} holds {len(found)} series{fault}; choose one by its number with --series (series= in Python). "
            f"{listed}{'; ...' * (len(found) > 12)}"
        )
    return read_series(path, chosen[0])


def read_series(path: PathLike, one: Series) -> RawImage:
    with reading(path, _CALLED[format_of(as_path(path)) or "dicom"]):
        stored = one.read()
        if np.dtype(stored.data.dtype).kind not in "buif" or 0 in stored.data.shape:
            raise ValueError(f"it holds {size_text(stored.data.shape)} {stored.data.dtype} values, which are no image")
        stored = replace(stored, sources=tuple(source.absolute() for source in stored.sources))
        return _as_written(stored)


def _as_written(stored: RawImage) -> RawImage:
    """Undo what a format did to an array that this program wrote: rounded its geometry, or added or renamed axes."""
    record = stored.record
    if record is None or "axes" not in record:
        return stored
    geometry = records.exact_geometry(stored.geometry, record)
    sizes = dict(zip(record["axes"].replace("S", "C"), record["sizes"], strict=True))
    axes = stored.axes.replace("T", "C").replace("S", "C")
    held = dict(zip(axes, stored.data.shape, strict=True))
    if len(held) != len(axes) or any(sizes.get(axis, 1) != held.get(axis, 1) for axis in {*sizes, *held}):
        return replace(stored, record=None)

    def arranged(data: Any) -> Any:
        data = data[tuple(slice(None) if axis in sizes else 0 for axis in axes)]
        kept = [axis for axis in axes if axis in sizes]
        data = data.transpose([kept.index(axis) for axis in sizes if axis in held])
        return data[tuple(slice(None) if axis in held else None for axis in sizes)]

    coarser = tuple(map(arranged, stored.coarser))
    return replace(stored, data=arranged(stored.data), axes=record["axes"], geometry=geometry, coarser=coarser)


def as_scan(stored: RawImage, channel_axis: int | None = None, time_axis: int | None = None) -> Scan:
    """Put the axes into the standard order. One axis that the file does not name is z.

    A volume whose file lacks the step between slices is measured in pixels.
    """
    if stored.axes == "QYX" and len(stored.geometry.spacing) == 2 and is_channel_like(stored.data.shape, -1):
        stored = replace(stored, axes="YXS")
    spatial_axes = "ZYX"[-len(stored.geometry.spacing) :] if stored.record is None else "ZYX"
    lone = [size == 1 and axis not in spatial_axes for axis, size in zip(stored.axes, stored.data.shape, strict=True)]
    data = stored.data[tuple(0 if dropped else slice(None) for dropped in lone)] if any(lone) else stored.data
    axes = [axis for axis, dropped in zip(stored.axes, lone, strict=True) if not dropped]
    if "S" in axes[:-1] and "C" not in axes:
        axes[axes.index("S")] = "C"
    if "Q" not in axes or (axes.count("Q") == 1 and "Z" not in axes):
        data, axes = _ordered(data, ["Z" if axis == "Q" else axis for axis in axes])
    if channel_axis is not None or time_axis is not None:
        axes = _renamed(axes, channel_axis, time_axis, stored.sources[0])
    if "Q" in axes or "Y" not in axes or len(set(axes)) < len(axes) or {"C", "S"} <= set(axes):
        raise InputError(
            f"{stored.sources[0]} has the shape {size_text(data.shape)} and does not say which axes are z, time and "
            "channel; name them with --channel-axis and --time-axis (channel_axis= and time_axis= in Python), or save "
            "it as OME-TIFF."
        )
    steps = stored.geometry.spacing
    geometry = replace(stored.geometry, spacing=(steps[-1], *steps)[-2 - ("Z" in axes) :])
    channel, time = (next((at for at, axis in enumerate(axes) if axis in kind), None) for kind in ("CS", "T"))
    if "Z" in axes and len(steps) == 2 and is_length(geometry.units):
        geometry = Geometry((1.0,) * 3)
    is_named = channel is not None and len(stored.channel_names) == data.shape[channel] and any(stored.channel_names)
    return Scan(data, geometry, channel, time, stored.sources, stored.channel_names if is_named else ())


def _renamed(axes: list[str], channel_axis: int | None, time_axis: int | None, path: Path) -> list[str]:
    """Return the letters of axes of which the user has named some. The rest are space, unless the file names them."""
    named: dict[int, str] = {}
    for name, letter, axis in (("channel_axis", "C", channel_axis), ("time_axis", "T", time_axis)):
        if axis is not None:
            if not isinstance(axis, int | np.integer) or not -len(axes) <= axis < len(axes):
                raise InputError(f"{name} is {axis}, but {path} has {len(axes)} axes.")
            if named.setdefault(axis % len(axes), letter) != letter:
                raise InputError(f"Axis {axis} of {path} is named as both channels and time; choose one.")
    stays = "T" * (time_axis is None) + "CS" * (channel_axis is None)
    named = {at: axis for at, axis in enumerate(axes) if axis in stays} | named
    spatial = iter("ZYX"[max(0, 3 - len(axes) + len(named)) :])
    renamed = [named.get(at) or next(spatial, "Q") for at in range(len(axes))]
    if "X" not in renamed or "Y" not in renamed:
        raise InputError(f"{path} has {len(axes)} axes, and two of them must be y and x; name fewer of them.")
    return renamed


def pyramid(stored: RawImage) -> list[Scan]:
    """Return the levels of an image, finest first. All carry the geometry of the finest."""
    return [as_scan(replace(stored, data=level)) for level in (stored.data, *stored.coarser)]


def _ordered(data: Any, axes: list[str]) -> tuple[Any, list[str]]:
    order = sorted(range(len(axes)), key=lambda at: "TCZYXS".index(axes[at]))
    return data.transpose(order), [axes[at] for at in order]


def with_scale(scan: Scan, spacing: Sequence[float] | float | None, units: str | None) -> Scan:
    """Return `scan` with the spacing and units that replace its file's."""
    geometry = scan.geometry
    if units is not None:
        if not isinstance(units, str):
            raise InputError(f"units is {units!r}; give a name, such as mm or um.")
        if spacing is None:
            _require_convertible(geometry, unit_name(units))
        scale = factor(geometry.units, units)
        origin = geometry.origin and tuple(scale * value for value in geometry.origin)
        steps = tuple(scale * step for step in geometry.spacing)
        geometry = replace(geometry, spacing=steps, origin=origin, units=unit_name(units))
    if spacing is not None:
        given = np.asarray(spacing, object)
        if given.shape not in ((), (1,), (len(scan.shape),)) or not all(
            isinstance(step, int | float | np.number) and 0 < step < np.inf for step in given.flat
        ):
            raise InputError(
                f"spacing is {spacing!r}; give {len(scan.shape)} positive numbers, in the order (z,) y, x."
            )
        geometry = replace(geometry, spacing=tuple(map(float, np.broadcast_to(given, len(scan.shape)))))
    return replace(scan, geometry=corrected(geometry, scan.geometry))


def _require_convertible(geometry: Geometry, units: str) -> None:
    """A unit alone converts a length, or names a spacing that the file gives without one. Else sizes would be false."""
    unnamed = geometry.units == "pixel" and set(geometry.spacing) != {1}
    if units != geometry.units and not (is_length(units) and (is_length(geometry.units) or unnamed)):
        stated = "no pixel size" if geometry.units == "pixel" else f"its pixel size in {geometry.units}"
        raise InputError(
            f"The image's file states {stated}, which cannot be converted to {units!r}; "
            "give the pixel size too, with --spacing (spacing= in Python)."
        )
