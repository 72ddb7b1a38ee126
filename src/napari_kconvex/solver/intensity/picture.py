"""An image as the solver sees it: float32 samples on any grid."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from napari_kconvex.errors import require_memory
from napari_kconvex.solver import boxes
from napari_kconvex.solver.boxes import Box
from napari_kconvex.solver.grids import Grid, resample


@dataclass(frozen=True, eq=False)
class Picture:
    """A (z, y, x) image of `shape` whose pixels measure `pixel`.

    Attributes
    ----------
    read
        Returns the pixels of a box, of any numeric type, channels first.
    """

    read: Callable[[Box], np.ndarray]
    shape: tuple[int, ...]
    pixel: tuple[float, ...]

    def grid(self, box: Box, margin: float = 0) -> Grid:
        """Return the image's own grid over `box` and a physical `margin` round it."""
        reach = np.minimum(np.ceil(margin / np.array(self.pixel)), self.shape).astype(int)
        return Grid.native(boxes.grown(box, reach, self.shape), self.pixel)

    def at(self, points: np.ndarray) -> np.ndarray:
        """Return the pixels at `points` as float64, shape (n, channels)."""
        box = boxes.around_points(points)
        return self.read(box)[:, *(points - boxes.corner(box)).T].T.astype(float)

    def sparse(self, grid: Grid) -> np.ndarray:
        """Return the pixel at the centre of each cell of `grid`, as float64."""
        return self._picked(grid).astype(float)

    def on(
        self, grid: Grid, centre: np.ndarray, spread: np.ndarray, limit: float, blur: float = 0, quick: bool = False
    ) -> np.ndarray:
        """Return `(pixel - centre) / spread`, clipped to `limit` either way, then averaged over the cells of `grid`.

        `quick` averages no more than three pixels along each axis of a cell.
        """
        source = Grid.native(grid.box, self.pixel)
        if quick:
            source = Grid(grid.box, tuple(np.minimum(source.shape, np.multiply(grid.shape, 3)).tolist()), self.pixel)
        job = f"Reading {source.size:,} pixels"
        require_memory(12 * source.size * len(centre), job, "turn `exact` off, or crop or downsample the image")
        pixels = self._picked(source)
        exact = np.float32 if pixels.dtype.itemsize <= 2 and pixels.dtype.kind != "f" else np.float64
        values = np.empty(pixels.shape, np.float32)
        for channel, (middle, unit) in enumerate(zip(centre, spread, strict=True)):
            for z, plane in enumerate(pixels[channel]):
                shifted = np.subtract(plane, exact(middle), dtype=exact)
                np.clip(shifted, exact(-limit * unit), exact(limit * unit), out=shifted)
                np.divide(shifted, exact(unit), out=values[channel, z], casting="same_kind")
        return resample(values, source, grid, blur)

    def _picked(self, grid: Grid) -> np.ndarray:
        pixels = self.read(grid.box)
        if grid.shape == pixels.shape[1:]:
            return pixels
        native = Grid.native(grid.box, self.pixel)
        return pixels[:, *np.ix_(*(np.round(grid.centres(axis, native)).astype(np.intp) for axis in range(3)))]
