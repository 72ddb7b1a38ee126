"""Star-convex polygons, or polyhedra: each cell's length along rays from its centre, and its uncertainty."""

from typing import NamedTuple

import numpy as np

from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.models.cells.normalise import NormalisedImage
from napari_kconvex.models.cells.polygons.rays import Rays, rays_along, spanned_axes


class Polygons(NamedTuple):
    """n outlines. Cell i ends at the position `centre[i] + axes[i] @ (lengths[i, k] * directions[k])` on ray k.

    Attributes
    ----------
    axes, inverse
        (n, 3, 3), symmetric: the map from the unit ball to the cell's ellipse, and back.
    iqr
        (n, K): the interquartile range of each length.
    level
        (n,): the cell's own intensity.
    edge_support
        (n, K): the strength of the edge under the outline, from -1 to 1.
    """

    centre: np.ndarray
    axes: np.ndarray
    inverse: np.ndarray
    lengths: np.ndarray
    iqr: np.ndarray
    level: np.ndarray
    edge_support: np.ndarray

    def take(self, rows: np.ndarray) -> "Polygons":
        return Polygons(*(array[rows] for array in self))

    def radii(self, rays: Rays) -> np.ndarray:
        """Return the radius of the ball of each ellipse's volume."""
        spanned = np.flatnonzero(rays.directions.any(axis=0))
        return np.linalg.det(self.axes[:, spanned][:, :, spanned]) ** (1 / rays.ndim)

    def vertices(self, rays: Rays, beyond: float = 0) -> np.ndarray:
        """Return the offsets, (n, K, 3), from each centre to its outline, or to `beyond` its radii past that."""
        return ((self.lengths + beyond)[..., None] * rays.directions) @ self.axes

    def moments(self, rays: Rays) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each outline's centroid, its covariance, and the radius of the ball of its volume."""
        d, count = rays.ndim, len(self.centre)
        volume, mean, second = np.zeros(count), np.zeros((count, 3)), np.zeros((count, 3, 3))
        _sum_cones(self.lengths, rays, volume, mean, second)
        covariance = self.axes @ (second - mean[:, :, None] * mean[:, None]) @ self.axes
        return self.centre + (self.axes @ mean[..., None])[..., 0], covariance, volume ** (1 / d) * self.radii(rays)


@kernel
def _sum_cones(lengths: np.ndarray, rays: Rays, volume: np.ndarray, mean: np.ndarray, second: np.ndarray) -> None:
    """Fill in each outline's volume, and its first and second moments, in the frame where its ellipse is a ball."""
    d, u = rays.ndim, rays.directions
    for i in range(len(lengths)):
        total = z = y = x = zz = yy = xx = zy = zx = yx = 0.0
        for k in range(len(u)):
            r = lengths[i, k]
            cone, a, b, c = rays.shares[k] * r * r * (r if d == 3 else 1.0), r * u[k, 0], r * u[k, 1], r * u[k, 2]
            total, z, y, x = total + cone, z + cone * a, y + cone * b, x + cone * c
            zz, yy, xx = zz + cone * a * a, yy + cone * b * b, xx + cone * c * c
            zy, zx, yx = zy + cone * a * b, zx + cone * a * c, yx + cone * b * c
        volume[i] = total
        for a, (first, row) in enumerate(((z, (zz, zy, zx)), (y, (zy, yy, yx)), (x, (zx, yx, xx)))):
            mean[i, a] = first / total * d / (d + 1)
            for b in range(3):
                second[i, a, b] = row[b] / total * d / (d + 2)


class HardPoints(NamedTuple):
    """Positions that cell i must hold, or must not, as `inside` says: the rows from `starts[i]` to `starts[i + 1]`."""

    positions: np.ndarray
    inside: np.ndarray
    starts: np.ndarray

    @classmethod
    def none(cls, cells: int) -> "HardPoints":
        return cls(np.empty((0, 3)), np.empty(0, bool), np.zeros(cells + 1, np.int64))


def rays_of(image: NormalisedImage) -> Rays:
    return rays_along(spanned_axes(image.values.shape[:3]))


def balls(image: NormalisedImage, positions: np.ndarray, radii: np.ndarray) -> Polygons:
    """Return round polygons, as a start."""
    shape = (len(positions), len(rays_of(image).shares))
    level = np.clip(image.at(positions), 0.2, 1).astype(float)
    axes, inverse = np.eye(3) * radii[:, None, None], np.eye(3) / radii[:, None, None]
    centre = np.array(positions, float, order="C")
    return Polygons(centre, axes, inverse, np.ones(shape), np.full(shape, 0.4), level, np.zeros(shape))
