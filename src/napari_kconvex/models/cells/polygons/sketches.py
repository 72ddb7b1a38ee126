"""The ray model's polygons as the start of EC-moves."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from napari_kconvex.imageops.grids import Grid
from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.imageops.points import matvec
from napari_kconvex.models.cells.normalise import NormalisedImage, interpolate
from napari_kconvex.models.cells.polygons.polygon import Polygons, rays_of
from napari_kconvex.models.cells.polygons.rays import nearest_ray
from napari_kconvex.models.cells.sketches import CellTask, Slots, with_ellipses
from napari_kconvex.models.cells.weights import RAY_CONFIDENCE
from napari_kconvex.solver.priors.prior import ShapePrior


class PolygonSketches:
    """See `Sketches`. `grid` is that of `image`."""

    def __init__(self, image: NormalisedImage, grid: Grid, polygons: Polygons) -> None:
        self.image, self.grid, self.polygons, self.rays = image, grid, polygons, rays_of(image)
        self.pixel, self.noise, self.levels = image.pixel, image.noise, polygons.level
        self.empty = polygons.level < max(0.03, 1.5 * image.noise)
        self.features = {
            "constant": np.ones(len(self.levels)),
            "edges": polygons.edge_support.mean(axis=1),
            "spread": np.sqrt(polygons.iqr.mean(axis=1)),
            "ragged": polygons.lengths.std(axis=1),
            "small": np.maximum(-np.log(polygons.radii(self.rays)), 0),
            "nucleated": np.full(len(self.levels), float(image.nucleated)),
        }
        self.confidence = expit(sum(w * self.features[name] for name, w in RAY_CONFIDENCE.items())) * ~self.empty

    def priors(self, task: CellTask) -> list[ShapePrior]:
        priors = with_ellipses(task, self.polygons.centre / self.pixel, self.polygons.inverse * self.pixel)
        if not any(prior.needs_guide for prior in priors):
            return priors
        guide = self.grid, np.clip(self.image.values[..., 0] / 0.7, 0, 1)
        return [replace(prior, guide=guide) if prior.needs_guide else prior for prior in priors]

    def extents(self, band: float) -> tuple[np.ndarray, np.ndarray]:
        ends, centre = self.polygons.vertices(self.rays, band).mT.copy(), self.polygons.centre
        return (centre + ends.min(axis=2)) / self.pixel, (centre + ends.max(axis=2)) / self.pixel

    def draw(self, cells: np.ndarray, band: float, pull: float, slots: Slots) -> None:
        polygons = self.polygons.take(cells)
        # However small the cell, its outline may move by a pixel.
        pixel = self.pixel[self.rays.directions.any(axis=0)].min()
        widths = np.maximum(band, 1.2 * pixel / polygons.radii(self.rays))
        _rasterise(self.image, polygons, self.rays.table, pull, widths, *slots)


@kernel
def _rasterise(
    image: NormalisedImage,
    polygons: Polygons,
    table: np.ndarray,
    pull: float,
    widths: np.ndarray,
    bounds: np.ndarray,
    values: np.ndarray,
    own: np.ndarray,
    mask: np.ndarray,
    movable: np.ndarray,
    allowed: np.ndarray,
) -> None:
    """Fill in the `Slots`."""
    pixel, scale, shift, samples = image.pixel, image.scale, image.shift, image.values
    for i in range(len(bounds)):
        corner, extent, low, high = bounds[i, 0], bounds[i, 1], bounds[i, 2], bounds[i, 3]
        centre, inverse, lengths, iqr = polygons.centre[i], polygons.inverse[i], polygons.lengths[i], polygons.iqr[i]
        width, voxels, row = widths[i], np.empty((3, extent[2])), np.empty(4 * extent[2], np.float32)
        for a in range(extent[0]):
            for b in range(extent[1]):
                for c in range(extent[2]):
                    for axis, at in enumerate((a, b, c)):
                        voxels[axis, c] = (at + corner[axis]) * pixel[axis] * scale[axis] + shift[axis]
                interpolate(samples, voxels, row)
                for c in range(extent[2]):
                    z, y, x = (a + corner[0]) * pixel[0], (b + corner[1]) * pixel[1], (c + corner[2]) * pixel[2]
                    z, y, x = matvec(inverse, z - centre[0], y - centre[1], x - centre[2])
                    ray = nearest_ray(table, z, y, x)
                    depth = lengths[ray] - np.sqrt(z * z + y * y + x * x)
                    within = low[0] <= a < high[0] and low[1] <= b < high[1] and low[2] <= c < high[2]
                    unary = pull * min(max(depth / (iqr[ray] + 0.05), -3.0), 3.0)
                    values[i, a, b, c], own[i, a, b, c] = row[4 * c], unary
                    mask[i, a, b, c], movable[i, a, b, c], allowed[i, a, b, c] = depth > 0, abs(depth) < width, within
