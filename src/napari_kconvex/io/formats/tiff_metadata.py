"""What the dialects of TIFF say of their pixels: sizes, channel names, and the values that stored numbers stand for.

A palette gives its colours, or one channel if all are grey; a smooth false-colour scale in ImageJ, OME or LSM files
leaves the intensities. A fourth sample that is marked as alpha is a channel, unless it is mostly opaque, or is 8-bit
and was not written by tifffile, which marks any fourth channel so.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import tifffile
from numpy.polynomial.polynomial import polyval

from napari_kconvex.errors import InputError
from napari_kconvex.io import records
from napari_kconvex.io.formats.display import inverted, looked_up, with_palette
from napari_kconvex.io.formats.raw_image import rescaled, stated_geometry
from napari_kconvex.scan import Geometry

_COARSEST_MICROSCOPE = 20.0
"""A plain TIFF whose resolution gives larger pixels, in micrometres, states a print size and no measurement."""

_MICROMETRES = {2: 25400.0, 3: 1e4, 4: 1e3, 5: 1.0}
"""The length of each `ResolutionUnit`."""

_SMOOTH_PALETTE = 20.0
"""Neighbouring entries of a false-colour scale differ by less than this, as a root mean square of 8-bit values."""

_SIGNED_OFFSET = 2**15

_CALIBRATIONS: dict[int, Callable[..., np.ndarray]] = {
    **dict.fromkeys([0, 1, 2, 3], lambda x, *c: polyval(x, c)),
    4: lambda x, a, b: a * np.exp(b * x),
    5: lambda x, a, b: np.where(x > 0, a * x**b, 0),
    6: lambda x, a, b: a * np.log(b * np.maximum(x, 0.5)),
    7: lambda x, a, b, c, d: d + (a - d) / (1 + (x / c) ** b),
    8: lambda x, a, b, c, d: np.where(x > a, b * (x - a) ** c * np.exp((a - x) / d), 0),
    9: lambda x, a, b, c: a + b * np.log(x - c),
    10: lambda x, a, b, c, d: np.where((x < a) | (x >= d), 0, c * ((x - a) / (d - x)) ** (1 / b)),
    11: lambda x, a, b, c: a * np.exp(-b * x) + c,
    21: lambda x: np.log10(255 / np.maximum(x, 0.5)),
}
"""The functions of ImageJ's Analyze > Calibrate, by the number that it saves as `cf`."""


class Header(NamedTuple):
    geometry: Geometry
    record: records.Record | None = None
    channel_names: tuple[str, ...] = ()


def header(file: tifffile.TiffFile, at: int) -> Header:
    """Return what the file says of series number `at`."""
    kind, page = file.series[at].kind, file.series[at].keyframe
    if kind == "ome":
        return _ome(file.ome_metadata or "", at)
    if kind == "lsm":
        lsm = file.lsm_metadata or {}
        geometry = stated_geometry([(1e6 * lsm[f"VoxelSize{axis}"], "um") for axis in "ZYX"])
        return Header(geometry, None, tuple(lsm.get("ChannelColors", {}).get("ColorNames", ())))
    if kind == "svs" and (found := re.search(r"\|\s*MPP\s*=\s*([\d.,]+)", page.description)):
        return Header(stated_geometry([(None, "um"), (None, "um"), (float(found[1].replace(",", ".")), "um")]))
    imagej = file.imagej_metadata or {}
    width, height = (1 / count if count else 0 for count in page.resolution)
    if "unit" in imagej:
        unit, depth = str(imagej["unit"]), abs(float(imagej.get("spacing", 0)))
        sizes = [(depth, imagej.get("zunit", unit)), (height, imagej.get("yunit", unit)), (width, unit)]
    else:
        scale = _MICROMETRES.get(page.resolutionunit, 0)
        scale *= width * scale < _COARSEST_MICROSCOPE
        sizes = [(0, "um"), (height * scale, "um"), (width * scale, "um")]
    return Header(stated_geometry(sizes), records.from_text(str(imagej.get("Info", ""))), _imagej_channels(imagej))


def _ome(xml: str, at: int) -> Header:
    images = ElementTree.fromstring(xml).findall("{*}Image")
    image = [one for one in images if one.find("{*}Pixels/{*}TiffData") is not None][at]
    stated = image.findall("{*}Pixels")[0].attrib
    sizes = [
        (float(stated.get(f"PhysicalSize{axis}", 0)), stated.get(f"PhysicalSize{axis}Unit", "um")) for axis in "ZYX"
    ]
    names = tuple(channel.get("Name", "") for channel in image.findall("{*}Pixels/{*}Channel"))
    return Header(stated_geometry(sizes), records.from_text(image.findtext("{*}Description")), names)


def _imagej_channels(imagej: dict[str, Any]) -> tuple[str, ...]:
    """Return the labels of the planes, if they repeat in each slice. Bio-Formats' "c:1/3 z:1/9" is no name."""
    labels, count = imagej.get("Labels"), imagej.get("channels", 1)
    if not isinstance(labels, list):
        return ()
    names = [label.partition("\n")[0].strip() for label in labels]
    repeat = names == names[:count] * (len(names) // count)
    return tuple(names[:count]) if repeat and not re.match(r"c:\d+", names[0]) else ()


def value_map(file: tifffile.TiffFile, page: Any, *, as_labels: bool) -> Callable[[Any], Any] | None:
    """Return the function from stored numbers to the image's values, or None if they are the same.

    Labels are the stored numbers, whatever their colours; only ImageJ's offset of signed integers is undone.
    """
    imagej = file.imagej_metadata or {}
    if "cf" in imagej and page.dtype.kind in "iu" and page.dtype.itemsize <= 2 and page.samplesperpixel == 1:
        coefficients = [float(imagej[f"c{number}"]) for number in range(10) if f"c{number}" in imagej]
        if (imagej["cf"], coefficients) == (0, [-_SIGNED_OFFSET, 1]):
            return None if page.dtype.kind == "i" else _signed
        if not as_labels:
            return partial(_calibrated, table=_calibration_table(file, imagej["cf"], coefficients, page.dtype))
    if as_labels:
        return None
    if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE:
        return partial(inverted, bits=page.bitspersample)
    if page.photometric == tifffile.PHOTOMETRIC.PALETTE and page.colormap is not None:
        # The entries should have 16 bits, but some programs write 8.
        palette = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
        is_measured = file.is_imagej or file.is_ome or file.is_lsm
        if not (is_measured and (_is_false_colour(palette) or "C" in file.series[0].axes)):
            return partial(with_palette, palette=palette)
    return None


def _is_false_colour(palette: np.ndarray) -> bool:
    """Whether a palette is a smooth scale of colours, which microscopy programs lay over measured intensities."""
    steps = np.diff(palette.astype(float), axis=0)
    return bool(np.sqrt(np.mean(steps**2)) < _SMOOTH_PALETTE and (palette != palette[:, :1]).any())


def _signed(pixels: Any) -> Any:
    return (pixels ^ np.uint16(_SIGNED_OFFSET)).astype(np.int16)


def _calibrated(pixels: Any, table: np.ndarray) -> Any:
    """ImageJ shifts signed integers to start at 0 before it calibrates them."""
    return looked_up(
        pixels.astype(np.int32) - np.iinfo(pixels.dtype).min if pixels.dtype.kind == "i" else pixels, table
    )


def _calibration_table(file: tifffile.TiffFile, number: int, coefficients: list[float], dtype: np.dtype) -> np.ndarray:
    if number not in _CALIBRATIONS:
        raise InputError(
            f"{file.filehandle.path} has ImageJ's calibration function {number}, which is not known; "
            "apply it there with Image > Type > 32-bit, and save the image again."
        )
    stored = np.arange(256**dtype.itemsize)
    if number == 0:
        return rescaled(stored.astype(f"u{dtype.itemsize}"), coefficients[1], coefficients[0])
    with np.errstate(all="ignore"):  # a curve need not be defined at values that no pixel has
        return _CALIBRATIONS[number](stored.astype(float), *coefficients).astype(np.float32)
