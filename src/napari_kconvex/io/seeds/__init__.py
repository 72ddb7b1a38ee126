"""Read seeds from the files that other programs save, and place them on an image."""

import warnings
from collections.abc import Callable
from importlib import import_module
from typing import Any, Literal

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.io import images
from napari_kconvex.io.masks import Mask
from napari_kconvex.io.names import ending
from napari_kconvex.io.read_errors import PathLike, as_path, reading
from napari_kconvex.io.seeds.marks import Marks, Target
from napari_kconvex.scan import Scan

_READERS = {
    **dict.fromkeys([".csv", ".tsv", ".txt", ".xls"], ("coordinates", "a table of seeds")),
    **dict.fromkeys([".zip", ".roi"], ("rois", "ImageJ ROIs")),
    **dict.fromkeys([".json", ".fcsv"], ("markups", "3D Slicer markups")),
    ".xml": ("cell_counter", "a Cell Counter file"),
}
SEED_SUFFIXES = (*_READERS, *images.IMAGE_SUFFIXES)


def read_seeds(
    path: PathLike,
    scan: Scan,
    *,
    time: int | None = None,
    units: Literal["pixel", "physical"] | None = None,
    note: Callable[[str], object] = warnings.warn,
) -> Marks:
    """Return the seed pixels of each part, by its id, as integer (n, ndim) arrays on the grid of `scan`.

    A binary mask has one id. `segment_cells` makes a cell of each of its connected pieces.

    Parameters
    ----------
    path
        A label image, a table of coordinates, ImageJ ROIs, a Cell Counter file, or 3D Slicer markups.
    time
        The time point, from 0, whose seeds to take. Seeds without time points hold for all.
    units
        Whether a table is in pixels or in the image's units, where its header does not say.
    note
        Is told, in a sentence, of rows that were left out.
    """
    if units not in (None, "pixel", "physical"):
        raise InputError(f"The units of the seeds are {units!r}; choose pixel or physical.")
    path = as_path(path)
    name, what = _READERS.get(ending(path, _READERS), ("pictures", "a label image"))
    with reading(path, what):
        if name == "pictures" and not images.is_image(path):
            raise InputError(f"{path} is of no known format for seeds; those are {', '.join(SEED_SUFFIXES)}.")
        marks = import_module(f"{__name__}.{name}").read(Target(path, scan, time, units, note))
    return marks if isinstance(marks, Mask) else dict(sorted(marks.items()))


def read_background(path: PathLike, scan: Scan, **options: Any) -> np.ndarray:
    """Return all the pixels that a file of seeds marks, as one (n, ndim) array. The options are `read_seeds`'s."""
    marks = read_seeds(path, scan, **options)
    return np.concatenate([np.empty((0, len(scan.shape)), np.int64), *marks.values()])
