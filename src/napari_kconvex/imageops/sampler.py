"""Reading an image of any size and type onto any grid."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from napari_kconvex.errors import require_memory
from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.grids import Grid, resample
from napari_kconvex.imageops.scale import WIDEST, Scale, as_samples
from napari_kconvex.imageops.threads import in_runs

_AT_ONCE = 500_000
"""So many pixels stay in the cache."""


@dataclass(frozen=True, eq=False)
class Sampler:
    """A (z, y, x) image of `shape` whose pixels measure `pixel`.

    Attributes
    ----------
    read
        Returns the pixels of a box, of any numeric type, channels first.
    """

    read: Callable[[Box], np.ndarray]
    shape: tuple[int, ...]
    pixel: tuple[float, ...]
    _last: list[tuple[Grid, np.ndarray]] = field(default_factory=list, init=False, repr=False)

    def grid(self, box: Box, margin: float = 0) -> Grid:
        """Return the image's own grid over `box` and a physical `margin` round it."""
        reach = np.minimum(np.ceil(margin / np.array(self.pixel) - 1e-6), self.shape).astype(int)
        return Grid.native(boxes.grown(box, reach, self.shape), self.pixel)

    def at(self, points: np.ndarray) -> np.ndarray:
        """Return the pixels at `points` as float64, shape (channels, n)."""
        box = boxes.around_points(points)
        return as_samples(self.read(box)[:, *(points - boxes.corner(box)).T])

    def centres(self, grid: Grid) -> np.ndarray:
        """Return the pixel at the centre of each voxel of `grid`."""
        return self._picked(self.read(grid.box), grid, slice(None))

    def _picked(self, pixels: np.ndarray, grid: Grid, slices: slice) -> np.ndarray:
        """Return, of the `pixels` of a grid's box, those at the centres of the voxels in some of its `slices`."""
        native = Grid.native(grid.box, self.pixel)
        if grid.shape == native.shape:
            return pixels[:, slices]
        z, y, x = (np.round(grid.centres(axis, native)).astype(np.intp) for axis in range(3))
        picked = np.empty((len(pixels), len(z[slices]), *grid.shape[1:]), pixels.dtype)
        for channel, planes in zip(pixels, picked, strict=True):
            for at, plane in zip(z[slices], planes, strict=True):
                channel[at][y].take(x, axis=1, out=plane, mode="clip")
        return picked

    def means(self, grid: Grid, scale: Scale, blur: float = 0, samples: int = 4) -> np.ndarray:
        """Return each voxel's mean on `scale`, of at most `samples` pixels along each axis, blurred by that length."""
        shape = np.minimum(boxes.extent(grid.box), np.multiply(grid.shape, samples))
        source = Grid(grid.box, tuple(shape.tolist()), self.pixel)
        job = f"Reading {source.size:,} pixels"
        require_memory(12 * source.size * len(scale.centre), job, "turn `exact` off, or crop or downsample the image")
        pixels, depth = self.read(source.box), max(1, _AT_ONCE // (source.shape[1] * source.shape[2]))
        if depth >= source.shape[0]:
            return resample(scale.apply(self._picked(pixels, source, slice(None))), source, grid, blur)
        planes = np.empty((len(pixels), source.shape[0], *grid.shape[1:]), np.float32)

        def fill(slices: slice) -> None:
            planes[:, slices] = resample(scale.apply(self._picked(pixels, source, slices)), source, grid, blur, (1, 2))

        in_runs(fill, source.shape[0], depth)
        return resample(planes, source, grid, blur, (0,))

    def relative_means(self, grid: Grid) -> np.ndarray:
        """Return each voxel's mean on a scale that float32 holds whatever the image's own is. The last is kept."""
        for known, means in self._last[:]:
            if known == grid:
                return means
        samples = as_samples(self.centres(Grid(grid.box, tuple(min(n, 12) for n in grid.shape), grid.pixel)))
        samples = samples.reshape(len(samples), -1)
        centre = np.median(samples, axis=1)
        gaps = np.abs(samples - centre[:, None])
        spread = np.array([np.median(own[own > 0]) if own.any() else 1 for own in gaps])
        limit = np.full(len(centre), WIDEST)
        means = self.means(grid, Scale(centre, spread, -limit, limit), samples=3 if grid.ndim == 3 else 6)
        self._last[:] = [(grid, means)]
        return means
