"""A first outline of each cell: how far it reaches along rays from its centre, and how sure that is."""

from typing import NamedTuple

import numpy as np

from napari_kconvex.models.cells.normalise import Density
from napari_kconvex.models.cells.polygons.rays import Rays, rays_along, spanned_axes


class Sketches(NamedTuple):
    """n outlines. Cell i ends at the place `centre[i] + axes[i] @ (reach[i, k] * directions[k])` on ray k.

    Attributes
    ----------
    axes, inverse
        (n, 3, 3), symmetric: the map from the unit ball to the cell's ellipse, and back.
    doubt
        (n, K): the interquartile range of the reach.
    level
        (n,): the cell's own density.
    support
        (n, K): how clear an edge the outline lies on, from -1 to 1.
    """

    centre: np.ndarray
    axes: np.ndarray
    inverse: np.ndarray
    reach: np.ndarray
    doubt: np.ndarray
    level: np.ndarray
    support: np.ndarray

    def take(self, rows: np.ndarray) -> "Sketches":
        return Sketches(*(array[rows] for array in self))

    def radii(self, rays: Rays) -> np.ndarray:
        """Return the radius of the ball of each ellipse's volume."""
        spanned = np.flatnonzero(rays.directions.any(axis=0))
        return np.linalg.det(self.axes[:, spanned][:, :, spanned]) ** (1 / rays.ndim)

    def spokes(self, rays: Rays, beyond: float = 0) -> np.ndarray:
        """Return the offsets, (n, K, 3), from each centre to its outline, or to `beyond` its radii past that."""
        return ((self.reach + beyond)[..., None] * rays.directions) @ self.axes

    def moments(self, rays: Rays) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each outline's centroid, its covariance, and the radius of the ball of its volume."""
        d, u = rays.ndim, rays.directions
        cones = self.reach**d * rays.shares
        volume = cones.sum(axis=1)
        cones *= self.reach / volume[:, None]
        mean = cones @ u * d / (d + 1)
        second = ((cones * self.reach) @ rays.squares()).reshape(-1, 3, 3) * d / (d + 2)
        covariance = self.axes @ (second - mean[:, :, None] * mean[:, None]) @ self.axes
        return self.centre + (self.axes @ mean[..., None])[..., 0], covariance, volume ** (1 / d) * self.radii(rays)


class Pins(NamedTuple):
    """Places that cell i must hold, or must not, as `inside` says: the rows from `starts[i]` to `starts[i + 1]`."""

    places: np.ndarray
    inside: np.ndarray
    starts: np.ndarray

    @classmethod
    def none(cls, cells: int) -> "Pins":
        return cls(np.empty((0, 3)), np.empty(0, bool), np.zeros(cells + 1, np.int64))


def rays_of(density: Density) -> Rays:
    return rays_along(spanned_axes(density.values.shape[:3]))


def balls(density: Density, places: np.ndarray, radii: np.ndarray) -> Sketches:
    """Return round sketches, as a start."""
    shape = (len(places), len(rays_of(density).shares))
    level = np.clip(density.at(places), 0.2, 1).astype(float)
    axes, inverse = np.eye(3) * radii[:, None, None], np.eye(3) / radii[:, None, None]
    centre = np.array(places, float, order="C")
    return Sketches(centre, axes, inverse, np.ones(shape), np.full(shape, 0.4), level, np.zeros(shape))
