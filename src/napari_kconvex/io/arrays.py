"""Write a plain array so that it lies where its source image does."""

from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.io import records
from napari_kconvex.io.names import ending
from napari_kconvex.io.outputs import atomic, check_output
from napari_kconvex.io.read_errors import PathLike
from napari_kconvex.scan import Geometry

_WRITERS = {
    **dict.fromkeys([".nii.gz", ".nii"], "nifti"),
    **dict.fromkeys([".ome.tif", ".tif", ".tiff"], "tiff"),
    ".nrrd": "nrrd",
    ".mha": "metaimage",
    ".png": "pictures",
}
ARRAY_SUFFIXES = tuple(_WRITERS)


def require_fit(path: PathLike, shape: tuple[int, ...]) -> None:
    """Refuse an array of `shape` if the format that `path` names cannot hold it."""
    name = _WRITERS.get(ending(path, _WRITERS))
    if name == "pictures" and len(shape) != 2:
        raise InputError(f"{path} cannot hold the shape {shape}, as PNG is one 2D picture; write .tif or .nii.gz.")
    if name == "nifti" and max(shape) >= 2**15:
        raise InputError(f"{path} cannot hold the shape {shape}, as a NIfTI axis ends at 32767; write .ome.tif.")


def write_array(
    array: np.ndarray,
    geometry: Geometry,
    path: PathLike,
    *,
    channel_axis: int | None = None,
    overwrite: bool = False,
    inputs: Iterable[PathLike | None] = (),
    record: Mapping[str, Any] | None = None,
) -> None:
    """Write an image or labels in the format that the ending names, with the program's version and `record`."""
    inputs = tuple(inputs)
    path = check_output(path, overwrite=overwrite, inputs=inputs, suffixes=ARRAY_SUFFIXES)
    pixels, axes = np.asarray(array), "ZYX"[-len(geometry.spacing) :]
    if pixels.ndim != len(axes) + (channel_axis is not None) or pixels.dtype.kind not in "buif" or not pixels.size:
        raise InputError(f"A {pixels.dtype} array of shape {pixels.shape} is no image with {len(axes)} spatial axes.")
    if channel_axis is not None and channel_axis % pixels.ndim == len(axes):
        axes += "S"
    elif channel_axis is not None:
        pixels, axes = np.moveaxis(pixels, channel_axis, 0), "C" + axes
    is_colour = axes.strip("CS") != axes and pixels.shape[0 if axes[0] == "C" else -1] == 3
    require_fit(path, tuple(n for n, axis in zip(pixels.shape, axes, strict=True) if axis in "ZYX" or not is_colour))
    if pixels.dtype == bool:
        pixels = pixels.view(np.uint8)
    pixels = pixels.astype(np.float32 if pixels.dtype == np.float16 else pixels.dtype.newbyteorder("="), copy=False)
    stamp = records.stamped(geometry, {**(record or {}), "axes": axes, "sizes": pixels.shape})
    with atomic(path, overwrite=overwrite, inputs=inputs) as draft:
        import_module(f"{__package__}.formats.{_WRITERS[ending(path, _WRITERS)]}").write(
            draft, pixels, axes, geometry, stamp
        )
