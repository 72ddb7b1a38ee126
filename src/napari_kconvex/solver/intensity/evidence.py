"""What the image and the seeds say about one object, as an energy on any grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_kconvex.solver import boxes
from napari_kconvex.solver.geodesic import FAR, geodesic_distance
from napari_kconvex.solver.grids import Grid, dilated, resample
from napari_kconvex.solver.intensity.contrast import Contrast
from napari_kconvex.solver.intensity.picture import Picture
from napari_kconvex.solver.moves.energy import UnionEnergy
from napari_kconvex.solver.stencil import neighbour_steps, surface_weights

LIMIT = 8


@dataclass(frozen=True, eq=False)
class Evidence:
    picture: Picture
    grid: Grid
    radius: float
    centre: np.ndarray
    spread: np.ndarray
    values: np.ndarray
    gains: np.ndarray

    def posterior(self) -> np.ndarray:
        return 1 / (1 + np.exp(-self.gains[0]))

    def energy_on(self, grid: Grid, smoothness: float) -> UnionEnergy:
        if grid.size <= self.grid.size and grid.box == self.grid.box:
            values = resample(self.values, self.grid, grid)
        else:
            values = self.picture.on(grid, self.centre, self.spread, LIMIT, self.radius / 60)
        steps = neighbour_steps(grid.shape)
        volume = grid.cell_volume / self.radius**grid.ndim
        weights = smoothness * surface_weights(grid.shape, grid.spacing) / self.radius ** (grid.ndim - 1)
        unit = max(volume * 8, weights.max(initial=0)) / 2**14
        gains = np.rint(resample(self.gains, self.grid, grid) * np.float32(volume / unit)).astype(np.int32)
        sharpness = np.full(len(steps), 0.5 / 1.5**2)
        return UnionEnergy(gains, Contrast(values, steps, weights / unit, sharpness), unit)


def gather(
    picture: Picture,
    grid: Grid,
    radius: float,
    models: Sequence[np.ndarray],
    background: np.ndarray,
    plain: bool = False,
    quick: bool = False,
) -> Evidence:
    everywhere = boxes.whole(grid.shape)
    inside = boxes.marked(grid.cells(np.concatenate(models)), everywhere)
    outside = boxes.marked(grid.cells(background), everywhere) > inside
    sample = picture.sparse(grid.coarsened(radius / 6))
    low, high = sample.min(axis=(1, 2, 3)), sample.max(axis=(1, 2, 3))
    span = np.where(high > low, high - low, 1)
    rough = picture.on(grid, low, span, 100, radius / 60, quick)
    near = rough[:, dilated(inside)]
    middle = np.median(near, axis=1)
    deviation = np.maximum(1.4826 * np.median(np.abs(near - middle[:, None]), axis=1), 0.002)
    centre, spread = low + middle * span, deviation * span
    values = np.clip((rough - middle[:, None, None, None]) / deviation[:, None, None, None], -LIMIT, LIMIT)
    squares = (values**2).mean(axis=0)
    if not outside.any():
        outside = (squares > 36) > inside
    lengths = tuple(7 * step / radius for step in grid.spacing)
    a, b = (geodesic_distance(np.where(mask, 0, FAR), values, lengths) for mask in (inside, outside))
    gain = 5 * (b - a) / (a + b) + np.maximum(2 - squares / 2, -3)
    return Evidence(picture, grid, radius, centre, spread, values, np.stack([gain] * len(models)))
