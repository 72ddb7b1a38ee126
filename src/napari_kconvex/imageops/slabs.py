"""Filtering a large grid a slab at a time, so that intermediate arrays stay in the cache and threads share the work."""

import math
import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.grids import Grid
from napari_kconvex.imageops.threads import in_parallel

SLAB_PIXELS = 1_000_000
LEAST_DEPTH = 6
"""In margins, which are read twice."""


class Slab(NamedTuple):
    """The voxels `place` of a grid, as a `grid` of their own. They are those `kept` of `seen`, which has a margin."""

    place: Box
    grid: Grid
    seen: Grid
    kept: Box


def in_slabs(job: Callable[[Slab], np.ndarray], grid: Grid, margin: np.ndarray) -> np.ndarray:
    """Return the arrays, (channels, z, y, x), that `job` gives for the slabs of `grid`, as one.

    The job may depend on the voxels within `margin` along each axis.
    """
    slabs, whole, lock = _slabs(grid, margin), list[np.ndarray](), threading.Lock()
    if len(slabs) == 1:
        return np.ascontiguousarray(job(slabs[0]))

    def fill(slab: Slab) -> None:
        part = job(slab)
        with lock:
            if not whole:
                whole.append(np.empty((len(part), *grid.shape), part.dtype))
        whole[0][:, *slab.place] = part

    in_parallel(fill, slabs)
    return whole[0]


def _slabs(grid: Grid, margin: np.ndarray) -> list[Slab]:
    """Only an axis whose voxels are whole pixels is cut."""
    axis = int(grid.shape[0] == 1)
    length, first, reach = grid.shape[axis], grid.box[axis].start, int(margin[axis])
    pixels = grid.size * math.prod(grid.stride)
    count = (
        max(1, min(int(pixels / SLAB_PIXELS), length // (LEAST_DEPTH * max(reach, 1)))) if grid.stride[axis] == 1 else 1
    )

    def along(start: int, stop: int) -> Box:
        return tuple(slice(start, stop) if a == axis else slice(0, n) for a, n in enumerate(grid.shape))

    def part(start: int, stop: int) -> Grid:
        box = tuple(slice(first + start, first + stop) if a == axis else side for a, side in enumerate(grid.box))
        return Grid(box, tuple(side.stop - side.start for side in along(start, stop)), grid.pixel)

    def slab(start: int, stop: int) -> Slab:
        low, high = max(start - reach, 0), min(stop + reach, length)
        return Slab(along(start, stop), part(start, stop), part(low, high), along(start - low, stop - low))

    if count == 1:
        return [Slab(along(0, length), grid, grid, along(0, length))]
    return [slab(length * n // count, length * (n + 1) // count) for n in range(count)]
