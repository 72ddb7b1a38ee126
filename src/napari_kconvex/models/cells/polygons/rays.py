"""Directions spread evenly round a circle or a sphere, the same after any flip or swap of axes."""

import itertools
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from napari_kconvex.imageops.kernels import kernel

_FACE = 32
"""Directions are looked up on the faces of a cube, each a table of this side."""


class Rays(NamedTuple):
    """K unit vectors, and which are next to which.

    Attributes
    ----------
    directions, shares
        (K, 3) and (K,): each ray, and the share of all directions that are nearest to it.
    links, replies
        (K, slots): ray k's neighbours, padded with -1, and the slot in which each of them lists k.
    table
        The ray nearest to each point of each face of a cube.
    """

    directions: np.ndarray
    shares: np.ndarray
    links: np.ndarray
    replies: np.ndarray
    table: np.ndarray
    ndim: int

    def sparse(self) -> np.ndarray:
        """Return enough of the directions to read a ring or a shell."""
        return self.directions[:: 4 - self.ndim]


def spanned_axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return the axes along which cells extend: all three, or the plane of a flat image."""
    flat = [axis for axis, n in enumerate(shape) if n == 1][:1]
    return tuple(axis for axis in range(3) if axis not in flat)


@cache
def rays_along(axes: tuple[int, ...]) -> Rays:
    """Return 48 rays in order round a plane, or 146 in space: the lattice points of an octahedron, rounded out."""
    order = 12 if len(axes) == 2 else 6
    span = [range(-order, order + 1) if axis in axes else [0] for axis in range(3)]
    lattice = np.array([point for point in itertools.product(*span) if sum(map(abs, point)) == order])
    if len(axes) == 2:
        lattice = lattice[np.argsort(np.arctan2(*lattice[:, axes].T))]
    directions = np.sin(lattice * np.pi / 2 / order)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    gaps = np.abs(lattice[:, None] - lattice)
    neighbours = [np.flatnonzero(row).tolist() for row in (gaps.sum(axis=2) == 2) & (gaps.max(axis=2) == 1)]
    links = np.full((len(lattice), max(map(len, neighbours))), -1)
    replies = np.zeros_like(links)
    for k, near in enumerate(neighbours):
        links[k, : len(near)], replies[k, : len(near)] = near, [neighbours[other].index(k) for other in near]
    across = (np.arange(_FACE + 1) - _FACE / 2) / (_FACE / 2)
    a, b = np.meshgrid(across, across, indexing="ij")
    faces = [np.insert([a, b], axis, sign, axis=0) for axis in range(3) for sign in (-1, 1)]
    points = np.moveaxis(np.array(faces), 1, -1)
    lengths = np.linalg.norm(points, axis=-1, keepdims=True)
    gaps, near = KDTree(directions).query(points / lengths, 12 if len(axes) == 3 else 2)
    # A point on a mirror plane may be equally near two rays. It takes the nearest on that plane, to favour neither.
    alone = np.diff(gaps, prepend=-1, append=9) > 1e-9
    table = np.take_along_axis(near, (alone[..., 1:] & alone[..., :-1]).argmax(-1, keepdims=True), -1)[..., 0]
    table = table.astype(np.uint8)
    shares = np.bincount(table.ravel(), lengths.ravel() ** -3) if len(axes) == 3 else np.ones(len(lattice))
    return Rays(directions, shares / shares.sum(), links, replies, table, len(axes))


@kernel
def nearest_ray(table: np.ndarray, z: float, y: float, x: float) -> int:
    """Return the ray that points most nearly along (z, y, x)."""
    if abs(x) >= abs(y) and abs(x) >= abs(z):
        face, main, a, b = 4, x, z, y
    elif abs(y) >= abs(z):
        face, main, a, b = 2, y, z, x
    else:
        face, main, a, b = 0, z, y, x
    stretch, middle = _FACE / 2 / (abs(main) + 1e-30), _FACE / 2 + 0.5
    return table[face + (main > 0), np.uint64(a * stretch + middle), np.uint64(b * stretch + middle)]
