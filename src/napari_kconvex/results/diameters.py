"""The longest axial diameter of an object, and the longest one at right angles to it."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull, distance
from skimage.measure import find_contours, regionprops
from skimage.measure import label as connected

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Patch
from napari_kconvex.results.orientation import patient_axes, pixel_steps
from napari_kconvex.scan import Geometry

_DIRECTIONS = 24
"""The widths of a slice along this many directions bound its diameter, so that few slices have to be outlined."""
_CHORDS = 255


class Diameters(NamedTuple):
    """Two lengths in the image's units, measured across one connected piece of one slice.

    Attributes
    ----------
    ends
        The pixel coordinates of the two ends of each, of shape (2, 2, ndim).
    axis, slice
        The array axis across the slice, and the index along it. None in a 2D image.
    """

    longest: float
    perpendicular: float
    ends: np.ndarray
    axis: int | None
    slice: int | None


def diameters(outline: Patch, geometry: Geometry) -> Diameters | None:
    """Return the diameters in those slices of the array that are most nearly axial; None if the object is empty.

    They end on the outline that runs halfway between the pixels inside and outside.
    """
    box, mask = outline
    if not mask.any():
        return None
    axis = patient_axes(geometry)[0][0] if mask.ndim == 3 else None
    others = [a for a in range(mask.ndim) if a != axis]
    steps = pixel_steps(geometry)[others]
    to_plane = np.linalg.cholesky(steps @ steps.T)
    stack = mask[None] if axis is None else np.moveaxis(mask, axis, 0)
    areas, bounds = _areas_and_bounds(stack, to_plane)
    best, found = (0.0, 0), None
    for index in np.argsort(-bounds, kind="stable"):
        if bounds[index] < best[0]:
            break
        for piece in regionprops(connected(stack[index])):
            rings = [
                (ring - 1 + piece.bbox[:2]) @ to_plane
                for ring in find_contours(np.pad(piece.image, 1), 0.5, fully_connected="high")
            ]
            ends = _farthest(np.concatenate(rings))
            # Of slices that tie, the fullest is the one that a reader would choose.
            if (rank := (float(f"{np.hypot(*(ends[1] - ends[0])):.9g}"), areas[index])) > best:
                best, found = rank, (int(index), ends, rings)
    assert found is not None
    at, long, rings = found
    ends = np.stack([long, _widest_chord(rings, long)])
    longest, perpendicular = np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1).tolist()
    pixels = ends @ np.linalg.inv(to_plane)
    if axis is None:
        return Diameters(longest, perpendicular, pixels + boxes.corner(box), None, None)
    pixels = np.insert(pixels, axis, at, axis=-1) + boxes.corner(box)
    return Diameters(longest, perpendicular, pixels, axis, at + box[axis].start)


def _areas_and_bounds(stack: np.ndarray, to_plane: np.ndarray) -> tuple[list[int], np.ndarray]:
    """Return each slice's pixel count, and a length that its diameter cannot exceed; -1 if it is empty."""
    angles = np.arange(_DIRECTIONS) * np.pi / _DIRECTIONS
    along = to_plane @ [np.cos(angles), np.sin(angles)]
    areas, bounds = [int(np.count_nonzero(plane)) for plane in stack], np.full(len(stack), -1.0)
    for index in np.flatnonzero(areas):
        rows = np.flatnonzero(stack[index].any(axis=1))
        used = stack[index, rows]
        columns = np.concatenate([used.argmax(axis=1), used.shape[1] - 1 - used[:, ::-1].argmax(axis=1)])
        widths = np.ptp(np.stack([np.tile(rows, 2), columns], axis=1) @ along, axis=0) + np.abs(along).max(axis=0)
        bounds[index] = widths.max() / np.cos(np.pi / (2 * _DIRECTIONS))
    return areas, bounds


def _farthest(points: np.ndarray) -> np.ndarray:
    corners = points[ConvexHull(points).vertices]
    apart = distance.cdist(corners, corners)
    return corners[list(np.unravel_index(apart.argmax(), apart.shape))]


def _widest_chord(rings: list[np.ndarray], long: np.ndarray) -> np.ndarray:
    """Return the two points of the rings that lie farthest apart on a line at right angles to `long`."""
    length = np.hypot(*(long[1] - long[0]))
    way = (long[1] - long[0]) / length
    frame = np.array([way, [-way[1], way[0]]])
    starts, stops = (np.concatenate([r[end] for r in rings]) - long[0] for end in (slice(-1), slice(1, None)))
    (u0, v0), (u1, v1) = frame @ starts.T, frame @ stops.T
    places = np.linspace(0, length, _CHORDS + 2)[1:-1]
    chord, edge = np.nonzero((u0 <= places[:, None]) != (u1 <= places[:, None]))
    heights = v0[edge] + (places[chord] - u0[edge]) / (u1 - u0)[edge] * (v1 - v0)[edge]
    low, high = np.full(_CHORDS, np.inf), np.full(_CHORDS, -np.inf)
    np.minimum.at(low, chord, heights)
    np.maximum.at(high, chord, heights)
    ties = np.flatnonzero(high - low >= (high - low).max() * (1 - 1e-9))
    at = ties[len(ties) // 2]
    return long[0] + np.array([[places[at], low[at]], [places[at], high[at]]]) @ frame
