"""A cutting surface through a volume, given by lines on its slices."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box

_TOLERANCE = 0.25
"""A freehand line is simplified by at most this many pixels."""
_SLICE_TOLERANCE = 0.01
_STEEPEST = 0.9
"""A plane is stored as lines on the slices of the first axis with which its normal has a smaller cosine."""


@dataclass(frozen=True, eq=False)
class Cut:
    """A surface through lines on parallel slices. Make one with `through` or `plane`.

    Each line runs on straight beyond its ends. Between two slices, one line blends into the other; beyond the
    outermost, the surface keeps its slope. So parallel straight lines give a plane, as does a single one.

    Attributes
    ----------
    lines
        Each is an array of two or more (z, y, x) pixel coordinates. They are in the order of their slices.
    axis
        The array axis across those slices.
    keep
        A pixel on the side that stays. If None, it is the side with less of the lesions, or else the larger.
    """

    lines: tuple[np.ndarray, ...]
    axis: int
    keep: tuple[float, ...] | None = None

    @classmethod
    def through(cls, lines: Iterable[Any], keep: Any = None, axis: int | None = None) -> "Cut":
        """Return the cut through some lines. `axis` settles which slice a line lies in, if it lies in two."""
        wrong = "A cut needs a list of lines, each of two or more (z, y, x) points"
        try:
            given = [np.array(line, float) for line in lines]
        except (TypeError, ValueError):
            given = []
        if given and all(line.shape == (3,) for line in given):
            given = [np.stack(given)]
        if not given or not all(line.shape[1:] == (3,) and len(line) > 1 and np.isfinite(line).all() for line in given):
            raise InputError(f"{wrong}; or give a point and a normal.")
        flat = [a for a in range(3) if all(np.ptp(line[:, a]) < _SLICE_TOLERANCE for line in given)]
        if not flat:
            raise InputError("The lines of a cut must lie in parallel slices; draw them all in one view.")
        apart = [a for a in flat if len({round(line[0, a]) for line in given}) == len(given)]
        if not apart:
            raise InputError("Two lines of the cut lie in one slice; delete one, or draw a single bent line.")
        axis = axis if axis in apart else apart[0]
        for line in given:
            line[:, axis] = round(line[0, axis])
            if np.abs(line[-1] - line[0]).max() < 0.5:
                raise InputError("A line of the cut ends where it starts; draw it across the object.")
        ordered = tuple(sorted(given, key=lambda line: line[0, axis]))
        return cls(ordered, axis, None if keep is None else tuple(_vector(keep, "keep").tolist()))

    @classmethod
    def plane(cls, point: Any, normal: Any, spacing: tuple[float, ...], box: Box, keep: Any = None) -> "Cut":
        """Return the plane through a pixel, as two lines across `box`. `normal` is in physical units along z, y, x."""
        point, normal = _vector(point, "point"), _vector(normal, "normal")
        if not normal.any():
            raise InputError("The normal of the cut is zero; give the direction across the plane.")
        axis = int(np.argmax(np.abs(normal) < _STEEPEST * np.linalg.norm(normal)))
        extent, slope = np.array(boxes.extent(box)), normal * spacing
        within = np.where(np.arange(3) == axis, 0, slope)
        along = np.cross(np.eye(3)[axis], within) / np.linalg.norm(within) * np.delete(extent, axis).max() / 2
        middles = np.tile(boxes.corner(box) + extent // 2, (2, 1)).astype(float)
        middles[1, axis] += max(1, extent[axis] // 4)
        middles -= np.outer((middles - point) @ slope, within / (within @ within))
        return cls.through([[middle - along, middle + along] for middle in middles], keep, axis)


class CutField:
    """A function of the pixels whose sign tells the two sides of a cut apart, and whose zeros are the cut."""

    def __init__(self, cut: Cut, box: Box, spacing: tuple[float, ...]) -> None:
        from skimage.measure import approximate_polygon

        self.cut, self.box = cut, box
        self._others = [a for a in range(3) if a != cut.axis]
        self._spacing = np.take(spacing, self._others)
        self._slices = np.array([line[0, cut.axis] for line in cut.lines])
        self._lines: list[np.ndarray] = []
        for line in cut.lines:
            flat = approximate_polygon(line[:, self._others], _TOLERANCE) * self._spacing
            flat = flat[np.append(True, np.diff(flat, axis=0).any(axis=1))]
            backwards = self._lines and (flat[-1] - flat[0]) @ (self._lines[-1][-1] - self._lines[-1][0]) < 0
            self._lines.append(flat[::-1] if backwards else flat)
        grid = tuple((box[a].start, box[a].stop, spacing[a]) for a in self._others)
        self._maps = np.stack([_distance_map(line.tobytes(), grid) for line in self._lines])
        self._blend = self._weights(np.arange(box[cut.axis].start, box[cut.axis].stop))

    def positive(self) -> np.ndarray:
        """Return the mask over the box of one side."""
        mask = np.empty(boxes.extent(self.box), bool)
        for plane, low, high, share, offset in zip(np.moveaxis(mask, self.cut.axis, 0), *self._blend, strict=True):
            np.greater(self._maps[low] + share * (self._maps[high] - self._maps[low]) + offset, 0, out=plane)
        return mask

    def at(self, index: tuple[np.ndarray, ...]) -> np.ndarray:
        """Return the values at an index into the box."""
        low, high, share, offset = (each[index[self.cut.axis]] for each in self._blend)
        first, second = (self._maps[line, *(index[a] for a in self._others)] for line in (low, high))
        return first + share * (second - first) + offset

    def at_pixel(self, pixel: tuple[float, ...]) -> float:
        """Return the value at any pixel of the image."""
        low, high, share, offset = (each[0] for each in self._weights(np.array([pixel[self.cut.axis]])))
        place = np.take(pixel, self._others) * self._spacing
        first, second = (_signed_distance(self._lines[line], *place) for line in (low, high))
        return float(first + share * (second - first) + offset)

    def _weights(self, slices: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return for each slice the two lines that it blends, the share of the second, and a shift."""
        place = np.interp(slices, self._slices, np.arange(len(self._slices)))
        low, offset = np.floor(place).astype(int), np.zeros(len(slices))
        for end, inner in ((0, 1), (-1, -2)) if len(self._lines) > 1 else ():
            # Only the shift goes on: a turn or a bend that went on too would soon fold the surface.
            line = self._lines[end]
            shift = -_signed_distance(self._lines[inner], *((line[1:] + line[:-1]) / 2).T)
            shift = np.average(shift, weights=np.hypot(*np.diff(line, axis=0).T))
            offset += shift * ((slices - self._slices[end]) / (self._slices[end] - self._slices[inner])).clip(min=0)
        return low, np.ceil(place).astype(int), (place - low).astype(np.float32), offset.astype(np.float32)


@lru_cache(maxsize=32)
def _distance_map(line: bytes, grid: tuple[tuple[int, int, float], ...]) -> np.ndarray:
    """A drag moves one line, so the maps of the others are kept."""
    rows, columns = np.ix_(*(np.arange(start, stop) * step for start, stop, step in grid))
    return _signed_distance(np.frombuffer(line).reshape(-1, 2), rows, columns).astype(np.float32)


def _signed_distance(line: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return the distance to a bent line whose ends run on, positive on one side of it."""
    lengths = np.hypot(*np.diff(line, axis=0).T)
    ways = np.diff(line, axis=0) / lengths[:, None]
    shape = np.broadcast_shapes(np.shape(y), np.shape(x))
    nearest, side = np.full(shape, np.inf), np.zeros(shape)
    for n, (start, way, length) in enumerate(zip(line, ways, lengths, strict=False)):
        dy, dx = y - start[0], x - start[1]
        along, across = dy * way[0] + dx * way[1], dx * way[0] - dy * way[1]
        beyond = along - np.clip(along, 0 if n else -np.inf, length if n < len(ways) - 1 else np.inf)
        # Two segments are equally near round their corner. The one seen more squarely has the right side.
        squared = across**2 + beyond**2 * (1 + 1e-6)
        np.copyto(side, across, where=squared < nearest)
        np.minimum(nearest, squared, out=nearest)
    return np.copysign(np.sqrt(nearest), side)


def _vector(value: Any, name: str) -> np.ndarray:
    try:
        vector = np.array(value, float)
    except (TypeError, ValueError):
        vector = np.empty(0)
    if vector.shape != (3,) or not np.isfinite(vector).all():
        raise InputError(f"The cut's {name} is {value!r}; give three numbers, along z, y and x.")
    return vector
