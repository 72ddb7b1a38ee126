"""What every image format's reader returns."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from napari_kconvex.errors import require_memory
from napari_kconvex.io.geometry import factor, is_length, unit_name
from napari_kconvex.io.read_errors import reading
from napari_kconvex.io.records import Record
from napari_kconvex.scan import Geometry


@dataclass(frozen=True)
class RawImage:
    """An image as its file holds it.

    Attributes
    ----------
    axes
        A letter for each axis of `data`: T, Z, Y, X, C for channels, S for colours, or Q if the file does not say.
    geometry
        Its spacing is (z, y, x), even if the image is flat, or (y, x) if the file states no step between slices.
    record
        What this program stored with the pixels, if it wrote the file.
    coarser
        The further levels of a pyramid.
    channel_names
        The names along the C axis, or along S if there is none.
    label_names
        The name of each value, if the file is a label image that states them.
    """

    data: Any
    axes: str
    geometry: Geometry
    sources: tuple[Path, ...]
    record: Record | None = None
    coarser: tuple[Any, ...] = ()
    channel_names: tuple[str, ...] = ()
    label_names: dict[int, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Series:
    """One of the images in a file or folder: the names that pick it, a line about it, and how to read it."""

    names: tuple[str, ...]
    about: str
    read: Callable[[], RawImage]


def size_text(shape: Sequence[int]) -> str:
    return " x ".join(map(str, shape))


def stated_geometry(sizes: Sequence[tuple[float | None, str]]) -> Geometry:
    """Return the geometry for sizes along z, y and x, each with its unit, and None or 0 where the file has none.

    Pixels with a width but no height are square. A step between slices is never made up.
    """
    units = unit_name(sizes[-1][1])
    depth, height, width = (size * factor(unit, units) if size and 0 < size < math.inf else 0 for size, unit in sizes)
    if not width:
        return Geometry((1.0, 1.0))
    has_depth = depth and is_length(sizes[0][1]) == is_length(units)
    return Geometry((depth, height or width, width)[0 if has_depth else 1 :], units)


def require_room(path: Path, shape: Sequence[int], itemsize: float) -> None:
    """Refuse, before it is allocated, an image that its header says is larger than memory."""
    require_memory(
        math.prod(map(int, shape)) * itemsize,
        f"{path}, whose header gives {size_text(shape)} pixels,",
        "if that size is right, crop the image or convert it to OME-Zarr",
    )


def rescaled(pixels: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    """Return `slope * pixels + intercept`, as small integers if they hold it."""
    if slope == 1 and intercept == 0:
        return pixels
    dtype = np.result_type(pixels.dtype, np.float32)
    if pixels.dtype.kind in "iu" and slope == 1 and intercept == int(intercept):
        reach = max(abs(int(end) + shift) for end in (pixels.min(), pixels.max()) for shift in (0, intercept))
        dtype = np.result_type(np.int16, np.min_scalar_type(-int(max(reach, abs(intercept))) - 1))
    values = pixels.astype(dtype)
    values *= dtype.type(slope)
    values += dtype.type(intercept)
    return values


@dataclass(frozen=True)
class Window:
    """An array on disk whose faults, met long after it was opened, are still reported as the file's."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype
    fetch: Callable[[Any], Any]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, index: Any) -> np.ndarray:
        with reading(self.path, "an image"):
            return np.asarray(self.fetch(index), self.dtype)

    def lazy(self, chunks: Sequence[int]) -> Any:
        """Return it as a dask array. Small chunks are merged, as a task for each would cost more than its pixels."""
        import dask.array as da

        sizes = [int(size) for size in chunks]
        growing = [axis for axis in range(self.ndim) if self.shape[axis] > 16][-2:]
        for axis in growing:
            sizes[axis] *= max(1, 1024 // sizes[axis])
        if math.prod(-(-n // size) for n, size in zip(self.shape, sizes, strict=True)) > 5e6:
            raise ValueError(f"its header gives {size_text(self.shape)} pixels, in more than 5 million chunks")
        require_room(self.path, np.minimum(sizes, self.shape).tolist(), self.dtype.itemsize)
        meta = np.empty((0,) * self.ndim, self.dtype)
        return da.from_array(self, chunks=tuple(sizes), name=False, fancy=False, meta=meta)
