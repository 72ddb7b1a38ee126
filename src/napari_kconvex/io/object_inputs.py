"""The files that say where an object is, as the keywords of `segment`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import binary_fill_holes

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import patches
from napari_kconvex.io.images import read, time_point
from napari_kconvex.io.labels import grid_mapping, read_labels
from napari_kconvex.io.read_errors import PathLike, as_path
from napari_kconvex.io.seeds import read_background, read_seeds
from napari_kconvex.scan import Scan

ROLES = ("seeds", "background", "around", "within", "probability")


def read_object_inputs(files: Mapping[str, Path | None], scan: Scan, **options: Any) -> dict[str, Any]:
    """Return the contents of those of the files that have one of the `ROLES`. The options are `read_seeds`'s."""
    time = options.get("time")
    readers = {
        "seeds": lambda path: read_seeds(path, scan, **options),
        "background": lambda path: read_background(path, scan, **options),
        "around": lambda path: read_around(path, scan, **options),
        "within": lambda path: read_labels(path, scan, time=time) != 0,
        "probability": lambda path: read_probability(path, scan, time),
    }
    return {role: readers[role](path) for role in ROLES if (path := files.get(role))}


def read_around(path: PathLike, scan: Scan, **options: Any) -> np.ndarray:
    """Return the (n, ndim) pixels in the boxes and loops of a file of seeds. The options are `read_seeds`'s."""
    filled = []
    for pixels in read_seeds(path, scan, **options).values():
        box, mask = patches.of_points(pixels)
        flat = mask.reshape([n for n in mask.shape if n > 1])
        inside = binary_fill_holes(flat) if flat.ndim >= 2 else flat
        if flat.ndim < 2 or not sliding_window_view(inside, (2, 2), (-2, -1)).all(axis=(-2, -1)).any():
            raise InputError(f"{path} holds a point or an open line; draw a box or a closed loop round the object.")
        filled.append(patches.pixels((box, inside.reshape(mask.shape))))
    if not filled:
        raise InputError(f"{path} holds no box or loop; draw one round the object.")
    return np.concatenate(filled)


def read_probability(path: PathLike, scan: Scan, time: int | None = None) -> np.ndarray:
    """Return a map on the grid of `scan`. One of 8 bits runs from 0 to 255, unless it is a mask of 0 and 1."""
    own = read(path)
    own = own if own.time_axis is None else time_point(own, time or 0)
    if grid_mapping(as_path(path), own, scan) is not None or own.channel_axis is not None:
        raise InputError(f"{path} is not one channel on the image's grid; save the object's map in the image's shape.")
    return as_fractions(own.channels()[0].reshape(scan.shape))


def as_fractions(values: np.ndarray) -> np.ndarray:
    return values / np.float32(255) if values.dtype == np.uint8 and values.max() > 1 else values
