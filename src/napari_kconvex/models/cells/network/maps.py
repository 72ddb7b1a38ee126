"""Running the cell network over an image or a volume."""

from collections.abc import Callable, Mapping
from functools import cache, cached_property
from itertools import pairwise, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.grids import Grid, resample
from napari_kconvex.imageops.threads import in_parallel
from napari_kconvex.models.appearance.network import open_session, run_session
from napari_kconvex.models.cells.network.inputs import SEED_REACH, View, bands, seed_bands

GRAPH, WEIGHTS = Path(__file__).with_name("graph.onnx"), Path(__file__).with_name("weights.npz")
MULTIPLE = 16
"""The sides of the network's input are multiples of this."""
WINDOW, MARGIN = 576, 32
"""A larger plane is run in windows of at most this side, each seen with a margin."""


class Maps(NamedTuple):
    """What the network says of each voxel of `grid`, as log-odds.

    Attributes
    ----------
    foreground, overlap, seeded
        That it lies in a cell, in several, and in one that has a seed.
    depth
        Of its distance from the outline, as a share of the greatest in its cell.
    border
        That it lies near an outline or outside.
    """

    grid: Grid
    foreground: np.ndarray
    depth: np.ndarray
    border: np.ndarray
    overlap: np.ndarray
    seeded: np.ndarray

    @property
    def steps(self) -> tuple[float, ...]:
        """The size of a voxel, in units of its shortest side."""
        return tuple(step / self.grid.finest for step in self.grid.spacing)


MAPS = len(Maps._fields) - 1


class Network:
    """The network with one set of weights, by their names in the graph."""

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        self.weights = {name: np.ascontiguousarray(array, np.float32) for name, array in weights.items()}

    def __reduce__(self) -> tuple[Any, ...]:
        return Network, (self.weights,)

    @cached_property
    def _session(self) -> Any:
        return open_session(GRAPH, self.weights)

    def __call__(self, planes: np.ndarray) -> np.ndarray:
        """Return the maps, (n, MAPS, y, x), of planes of bands, (n, 5, y, x)."""
        ny, nx = planes.shape[2:]
        padded = np.pad(planes, ((0, 0), (0, 0), (0, -ny % MULTIPLE), (0, -nx % MULTIPLE)), "symmetric")
        return run_session(self._session, padded)[0][..., :ny, :nx]

    def both_ways(self, planes: np.ndarray) -> np.ndarray:
        """Return the mean of the maps of `planes` and of their mirror images, whose errors differ."""
        return (self(planes) + self(planes[..., ::-1, ::-1].mT).mT[..., ::-1, ::-1]) / 2


@cache
def shipped() -> Network:
    """Return the network as it was fitted to generated scenes."""
    with np.load(WEIGHTS) as weights:
        return Network(weights)


def read_maps(
    network: Network,
    view: View,
    channels: np.ndarray,
    pixel: tuple[float, ...],
    box: Box,
    seeds: np.ndarray | None = None,
    check_cancelled: Callable[[], None] = lambda: None,
) -> Maps:
    """Return the maps over `box` of an image, (c, z, y, x), with the seed pixels `seeds`, (n, 3).

    A volume is read in slices along each axis, and without its seeds, which few slices hold.
    """
    grid = view.grid(box, pixel)
    seen = bands(resample(view.mixed(channels[:, *box]), Grid.native(box, pixel), grid))
    near = np.zeros((len(SEED_REACH), *grid.shape), np.float32)
    flat = [axis for axis in range(3) if grid.shape[axis] == 1]
    if seeds is not None and flat:
        marked = np.zeros(grid.shape, bool)
        marked[*grid.voxels(seeds).T] = True
        near = np.expand_dims(seed_bands(marked.squeeze(flat[0])), flat[0] + 1)
    axes = flat[:1] or ([0, 1, 2] if grid.spacing[0] < 1.5 * view.step and grid.shape[0] >= MULTIPLE else [0])
    stack, total = np.concatenate([seen, near]), np.zeros((MAPS, *grid.shape), np.float32)
    run = network.both_ways if seeds is not None and flat else network
    for axis in axes:
        _add_planes(run, np.moveaxis(stack, axis + 1, 0), np.moveaxis(total, axis + 1, 0), check_cancelled)
    if len(axes) > 1:
        total /= len(axes)
    if seeds is None or not flat:
        total[-1] = -np.inf
    return Maps(grid, *total)


def _add_planes(
    network: Callable[[np.ndarray], np.ndarray],
    planes: np.ndarray,
    total: np.ndarray,
    check_cancelled: Callable[[], None],
) -> None:
    def add(job: tuple[slice, slice, slice]) -> None:
        check_cancelled()
        some, *core = job
        seen = [slice(max(side.start - MARGIN, 0), side.stop + MARGIN) for side in core]
        inner = [slice(a.start - b.start, a.stop - b.start) for a, b in zip(core, seen, strict=True)]
        total[some, :, *core] += network(planes[some, :, *seen])[:, :, inner[0], inner[1]]

    count = max(1, 2**16 // planes[0, 0].size)
    stacks = [slice(start, start + count) for start in range(0, len(planes), count)]
    in_parallel(add, product(stacks, *map(_windows, planes.shape[2:])))


def _windows(length: int) -> list[slice]:
    count = -(-length // WINDOW)
    starts = [length * i // count // MULTIPLE * MULTIPLE for i in range(count)]
    return [slice(*ends) for ends in pairwise([*starts, length])]
