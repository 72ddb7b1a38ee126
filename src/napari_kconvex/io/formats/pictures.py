"""PNG and JPEG. Their resolution is a print size, so they are measured in pixels."""

from pathlib import Path

import numpy as np
from PIL import Image, JpegImagePlugin, PngImagePlugin

from napari_kconvex.errors import InputError
from napari_kconvex.io import records
from napari_kconvex.io.formats.display import with_palette
from napari_kconvex.io.formats.raw_image import RawImage, Series, require_room
from napari_kconvex.io.strokes import smoothed_strokes
from napari_kconvex.scan import Geometry

_BLACK_INK = 80
"""The grey that stands for black in a smoothed stroke."""


def series(path: Path, *, as_labels: bool = False) -> list[Series]:
    return [Series((), path.name, lambda: _read(path, as_labels))]


def _read(path: Path, as_labels: bool) -> RawImage:
    """A palette's indices are labels, and its colours are the image. Transparent pixels have no label."""
    with path.open("rb") as file:
        is_png = file.read(4) == b"\x89PNG"
    if as_labels and not is_png:
        raise InputError(f"{path} is not a PNG, and JPEG would blur the labels; save them as PNG or TIFF.")
    # Opening by class skips Pillow's fixed limit on pixels; free memory is the limit here.
    with (PngImagePlugin.PngImageFile if is_png else JpegImagePlugin.JpegImageFile)(path) as picture:
        require_room(path, picture.size[::-1], 4 * len(picture.getbands()))
        record = records.from_text(picture.info.get(records.KEY))
        if is_png and picture.tile[0][3] in ("RGB;16B", "RGBA;16B", "LA;16B"):
            import imagecodecs  # Pillow would keep only the upper 8 bits

            data = imagecodecs.png_decode(path.read_bytes())
        elif picture.mode == "CMYK":
            data = np.array(picture.convert("RGB"))
        elif picture.mode == "P":
            data = np.array(picture)
            colours = with_palette(data, _palette(picture))
            if not as_labels or smoothed_strokes(np.atleast_3d(colours)) is not None:
                data = colours
        else:
            data = np.array(picture.convert("L") if picture.mode == "1" and not as_labels else picture)
    if data.ndim == 3 and data.shape[-1] in (2, 4):
        data = _painted(data[..., :-1], data[..., -1:]) if as_labels else data[..., :-1]
    is_as_written = record is not None and set(data.shape) <= set(record.get("sizes", ()))
    geometry = records.recorded_geometry(record) if record and is_as_written else Geometry((1.0, 1.0))
    return RawImage(data, "YXS"[: data.ndim], geometry, (path,), record)


def _painted(colours: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    """Return what is painted on a transparent layer as if on black, where black ink must still show."""
    if opacity.all() or not opacity.any():
        return colours
    if colours.dtype == np.uint8:
        lightened = ((_BLACK_INK + colours * np.float32(1 - _BLACK_INK / 255)) * (opacity / 255)).astype(np.uint8)
        if smoothed_strokes(lightened) is not None:
            return lightened
    return np.where(opacity > 0, np.maximum(colours, ~colours.any(axis=-1, keepdims=True)), 0)


def _palette(picture: Image.Image) -> np.ndarray:
    colours = np.array(picture.getpalette(), np.uint8).reshape(-1, 3)
    return np.pad(colours, [(0, 256 - len(colours)), (0, 0)])


def write(path: Path, pixels: np.ndarray, axes: str, geometry: Geometry, record: records.Record) -> None:
    pixels, is_colour = np.moveaxis(pixels, 0, -1) if axes == "CYX" else pixels, axes != "YX"
    if pixels.dtype.kind == "f" or not 0 <= pixels.min() <= pixels.max() <= (255 if is_colour else 65535):
        raise InputError("PNG holds whole numbers up to 65535, or up to 255 in colour; write .tif.")
    notes = PngImagePlugin.PngInfo()
    # Pillow refuses to open a picture with more than 1 MB of compressed text, so it is stored plain.
    notes.add_text(records.KEY, records.to_text(record))
    dtype = np.uint8 if is_colour or pixels.dtype.itemsize == 1 else np.uint16
    Image.fromarray(pixels.astype(dtype)).save(path, "PNG", pnginfo=notes, compress_level=3)
