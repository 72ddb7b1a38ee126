"""Another tool's probability map, from a file."""

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.io import images
from napari_kconvex.io.read_errors import PathLike
from napari_kconvex.scan import Scan


def read_probability(path: PathLike, like: Scan, *, time: int | None = None) -> np.ndarray:
    """Return a map on the grid of `like`. Whole numbers count from 0 up to their type's greatest, unless all 0 or 1."""
    scan = images.as_scan(images.open_stored(path))
    scan = scan if scan.time_axis is None else images.time_point(scan, time or 0)
    values = np.asarray(scan.data)
    if values.squeeze().shape != tuple(n for n in like.shape if n > 1):
        raise InputError(
            f"{path} has shape {values.shape}; a map needs one number for each pixel of the image, {like.shape}. "
            "Of a map with a channel for each class, export that of the cells."
        )
    values = values.reshape(like.shape)
    return values / np.float32(np.iinfo(values.dtype).max) if values.dtype.kind == "u" and values.max() > 1 else values
