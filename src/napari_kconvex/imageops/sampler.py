"""Reading an image of any size and type onto any grid."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from napari_kconvex.errors import require_memory
from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.grids import Grid, resample
from napari_kconvex.imageops.scale import WIDEST, Scale, as_samples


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
        pixels, native = self.read(grid.box), Grid.native(grid.box, self.pixel)
        if grid.shape == native.shape:
            return pixels
        z, y, x = (np.round(grid.centres(axis, native)).astype(np.intp) for axis in range(3))
        return np.stack([pixels[:, plane][:, y].take(x, axis=2) for plane in z], axis=1)

    def means(self, grid: Grid, scale: Scale, blur: float = 0, samples: int = 4) -> np.ndarray:
        """Return each voxel's mean on `scale`, of at most `samples` pixels along each axis, blurred by that length."""
        shape = np.minimum(boxes.extent(grid.box), np.multiply(grid.shape, samples))
        source = Grid(grid.box, tuple(shape.tolist()), self.pixel)
        job = f"Reading {source.size:,} pixels"
        require_memory(12 * source.size * len(scale.centre), job, "turn `exact` off, or crop or downsample the image")
        return resample(scale.apply(self.centres(source)), source, grid, blur)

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
