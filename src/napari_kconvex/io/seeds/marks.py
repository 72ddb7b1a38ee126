"""What the readers of seeds share: the image that they place marks on, and points, lines and areas as pixels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import rasterise
from napari_kconvex.io.formats.raw_image import size_text
from napari_kconvex.io.geometry import affine_of, factor, is_length, transformed, versions
from napari_kconvex.scan import Geometry, Scan

Marks = dict[int, np.ndarray]


@dataclass(frozen=True)
class Target:
    """A file of seeds, the image that they are for, and what the user said of them.

    Positions are (n, 3) arrays of (z, y, x) in pixels, with whole numbers at pixel centres; z is 0 in a 2D image.
    """

    path: Path
    scan: Scan
    time: int | None
    units: str | None
    note: Callable[[str], object]

    @property
    def volume(self) -> tuple[int, ...]:
        return self.scan.solid_shape

    def holds(self, positions: np.ndarray) -> np.ndarray:
        return ((positions >= -0.5) & (positions < np.array(self.volume) - 0.5)).all(axis=1)

    def pixels(self, positions: np.ndarray, names: Sequence[str] | str) -> np.ndarray:
        """Return the pixels at `positions`, which must all lie in the image. `names` says where each is in the file."""
        if (lost := np.flatnonzero(~self.holds(positions))).size:
            z, y, x = positions[lost[0]]
            raise InputError(
                f"{self.path}, {names if isinstance(names, str) else names[lost[0]]}: the seed at pixel x={x:g}, "
                f"y={y:g}{f', z={z:g}' * bool(z or self.volume[0] > 1)} lies outside the image, which is "
                f"{size_text(self.scan.shape[::-1])} in that order; check the columns, the units and the image."
            )
        return rasterise.nearest(positions)[:, -len(self.scan.shape) :]

    def clipped(self, positions: np.ndarray, name: str) -> np.ndarray:
        """Return the pixels of a shape that lie in the image. Some must."""
        held = self.holds(positions)
        return self.pixels(positions[held] if held.any() else positions, name)

    def require_near(self, vertices: np.ndarray, name: str) -> None:
        """Refuse a shape that reaches so far past the image that drawing it would take long."""
        if not (np.abs(vertices) < 4 * max(self.volume)).all():
            self.pixels(vertices, name)

    @property
    def scales(self) -> list[Geometry]:
        """The geometries that lengths may have been measured by: the one in use, and a file's own that it replaces."""
        in_use, *replaced = versions(self.scan.geometry)
        return [in_use, *(one for one in replaced if is_length(one.units))]

    def settled(self, readings: Sequence[np.ndarray]) -> np.ndarray:
        """Return the one that is possible of the positions under each version of the image's geometry."""
        possible = [one for one in readings if self.holds(one).all()] or readings
        if not all(np.array_equal(np.floor(one + 0.5), np.floor(possible[0] + 0.5)) for one in possible):
            raise InputError(
                f"{self.path} holds physical positions, and does not say whether by the spacing in the image's file or "
                "by the one that replaces it; leave spacing and units as the file has them, or give seeds in pixels."
            )
        return possible[0]

    def from_lps(self, points: np.ndarray, units: str) -> np.ndarray:
        """Return the positions of physical (x, y, z) points."""
        return self.settled([lps_positions(points, units, one) for one in versions(self.scan.geometry)])

    def from_stack(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the z and the time point of ImageJ's plane numbers, which run from 1 over channels, z and time."""
        scan = self.scan
        planar = scan.channel_axis is not None and scan.channel_axis != scan.data.ndim - 1
        time, z = np.divmod((numbers - 1) // (scan.data.shape[scan.channel_axis or 0] if planar else 1), self.volume[0])
        # Without time points, a number past the last slice must show as outside the image.
        return (z + time * self.volume[0], 0 * time) if self.time is None and scan.time_axis is None else (z, time)

    def is_now(self, times: np.ndarray) -> np.ndarray:
        """Return which marks belong to the chosen time point."""
        if self.time is None and len(np.unique(times)) > 1:
            raise InputError(f"{self.path} has seeds at several time points; pick one, or run `kconvex batch`.")
        return np.ones(len(times), bool) if self.time is None else times == self.time


def lps_positions(points: np.ndarray, units: str, geometry: Geometry) -> np.ndarray:
    return transformed(points * factor(units, geometry.units), np.linalg.inv(affine_of(geometry)))[:, ::-1]


def grouped(ids: np.ndarray, pixels: np.ndarray) -> Marks:
    order = np.argsort(ids, kind="stable")
    labels, starts = np.unique(ids[order], return_index=True)
    return {int(label): group for label, group in zip(labels, np.split(pixels[order], starts[1:]), strict=False)}


def shape_pixels(target: Target, rings: list[np.ndarray], name: str, *, filled: bool) -> np.ndarray:
    """Return the pixels of a line, or of an area in one slice, cut off at the image's edge."""
    target.require_near(np.concatenate(rings), name)
    pixels = rasterise.area(rings, target.volume) if filled else rasterise.line(rings[0])
    return target.clipped(pixels, name)
