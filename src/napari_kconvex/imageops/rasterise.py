"""Lines and areas as pixels. Whole coordinates are the centres of pixels."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

_NUDGE = np.array([1e-4, 1.618e-4])
"""A shift in (y, x), along no likely edge, that decides on which side a pixel centre on an edge falls."""


def nearest(coordinates: np.ndarray) -> np.ndarray:
    """Return the pixels that positions lie in."""
    return np.floor(coordinates + 0.5).astype(np.int64)


def line(vertices: np.ndarray) -> np.ndarray:
    """Return the (n, ndim) pixels of the line through `vertices`."""
    from skimage.draw import line_nd

    corners = nearest(vertices)
    steps = (np.stack(line_nd(a, b), axis=1) for a, b in pairwise(corners) if (a != b).any())
    return np.unique(np.concatenate([corners, *steps]), axis=0)


def within(rings: Sequence[np.ndarray], shape: Sequence[int]) -> np.ndarray:
    """Return the (y, x) pixels of a plane of `shape` whose centres lie inside an odd number of the (y, x) rings.

    This is a scanline fill, as `skimage.draw.polygon` tests every pixel against every edge and knows no holes.
    """
    start, stop = np.concatenate(rings), np.concatenate([np.roll(ring, -1, axis=0) for ring in rings])
    low = np.clip(np.ceil(start.min(axis=0)), 0, shape).astype(int)
    high = np.clip(np.ceil(start.max(axis=0)), low, shape).astype(int)
    first, last = (
        np.clip(np.ceil(ends), low[0], high[0]).astype(int) for ends in np.sort([start[:, 0], stop[:, 0]], 0)
    )
    edge = np.repeat(np.arange(len(start)), last - first)
    rows = np.arange(len(edge)) - np.repeat(np.cumsum(last - first) - last, last - first)
    a, b = start[edge], stop[edge]
    columns = np.ceil(a[:, 1] + (rows - a[:, 0]) / (b[:, 0] - a[:, 0]) * (b[:, 1] - a[:, 1]))
    crossings = np.zeros(high - low + (0, 1), bool)
    np.logical_xor.at(crossings, (rows - low[0], np.clip(columns, low[1], high[1]).astype(int) - low[1]), True)
    return np.argwhere(np.logical_xor.accumulate(crossings, axis=1)[:, :-1]) + low


def area(rings: Sequence[np.ndarray], shape: Sequence[int], *, edges: bool = False) -> np.ndarray:
    """Return the pixels of an image of `shape` whose centres lie inside 2D or 3D rings, or with `edges` also on them.

    An area that holds no centre, or that does not lie in one slice along some axis, gives its outline.
    """
    vertices = np.concatenate(rings)
    corners = nearest(vertices)
    across = np.ptp(vertices, axis=0).argmin()
    plane = [axis for axis in range(len(shape)) if len(shape) == 2 or axis != across]
    inside = np.empty((0, 2), np.int64)
    if len(shape) == 2 or not np.ptp(corners[:, across]):
        size = [shape[axis] for axis in plane]
        shifts = (_NUDGE, -_NUDGE) if edges else (0,)
        inside = np.concatenate([within([ring[:, plane] + shift for ring in rings], size) for shift in shifts])
    if not len(inside):
        return np.unique(np.concatenate([line(np.concatenate([ring, ring[:1]])) for ring in rings]), axis=0)
    pixels = np.tile(corners[0], (len(inside), 1))
    pixels[:, plane] = inside
    if not edges:
        return pixels
    return np.unique(np.concatenate([pixels, corners[(np.abs(vertices - corners) < _NUDGE[0]).all(axis=1)]]), axis=0)


def ellipse(centre: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Return a ring within a thousandth of a pixel of an ellipse, whose semi-axes are the rows of `radii`."""
    count = 4 * int(18 * np.sqrt(np.clip(np.linalg.norm(radii, axis=1).max(), 1, 1e6)))
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)[:, None]
    return centre + np.cos(angles) * radii[0] + np.sin(angles) * radii[1]


def napari_shape(vertices: np.ndarray, kind: str, shape: Sequence[int], *, filled: bool = True) -> np.ndarray:
    """Return the pixels of one of napari's shapes, or of a closed one's outline. Some may lie outside `shape`."""
    if kind in ("line", "path"):
        return line(vertices)
    if kind == "ellipse":  # its vertices are the corners of its box
        vertices = ellipse(vertices.mean(axis=0), (vertices[[1, 3]] - vertices[0]) / 2)
    return area([vertices], shape, edges=True) if filled else line(np.concatenate([vertices, vertices[:1]]))
