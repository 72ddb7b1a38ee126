"""Geometry as a matrix from pixel indices to physical positions, and units of length."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from napari_kconvex.scan import Geometry

_MILLIMETRES = {"m": 1e3, "cm": 10.0, "mm": 1.0, "um": 1e-3, "nm": 1e-6, "pm": 1e-9, "angstrom": 1e-7, "inch": 25.4}
_SPELLINGS = {
    **dict.fromkeys(["", "px", "pixels", "voxel", "voxels"], "pixel"),
    **dict.fromkeys(["\u00b5m", "\u03bcm", "\\u00b5m", "micron", "microns"], "um"),
    **dict.fromkeys(["in", "inches"], "inch"),
    "\u00e5": "angstrom",
    **{
        f"{prefix}{word}": f"{letter}m"
        for prefix, letter in {"": "", "centi": "c", "milli": "m", "micro": "u", "nano": "n", "pico": "p"}.items()
        for word in ("meter", "meters", "metre", "metres")
    },
}


@dataclass(frozen=True, eq=False)
class Corrected(Geometry):
    """A geometry whose spacing or units the user has replaced. It equals the plain one.

    Seeds that another program placed on the image's file are measured by `stated`, the geometry in that file.
    """

    stated: Geometry = field(kw_only=True, repr=False)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Geometry) and _values(self) == _values(other)

    def __hash__(self) -> int:
        return hash(_values(self))


def _values(geometry: Geometry) -> tuple[Any, ...]:
    return geometry.spacing, geometry.units, geometry.origin, geometry.direction


def corrected(geometry: Geometry, stated: Geometry) -> Geometry:
    """Return `geometry` such that it remembers the one that it replaces."""
    return stated if geometry == stated else Corrected(*_values(geometry), stated=stated)


def versions(geometry: Geometry) -> list[Geometry]:
    """Return the geometry in use, and then any that it has replaced."""
    return [geometry, *versions(geometry.stated)] if isinstance(geometry, Corrected) else [geometry]


def unit_name(text: str) -> str:
    """Return the project's spelling of a unit: "um" for "micron"."""
    return _SPELLINGS.get(text.strip().lower(), text.strip().lower())


def is_length(unit: str) -> bool:
    return unit_name(unit) in _MILLIMETRES


def factor(unit: str, to: str) -> float:
    """Return how many of `to` make one `unit`; 1 unless both are lengths."""
    if not (is_length(unit) and is_length(to)):
        return 1.0
    return _MILLIMETRES[unit_name(unit)] / _MILLIMETRES[unit_name(to)]


def affine_of(geometry: Geometry, units: str | None = None) -> np.ndarray:
    """Return the 4 x 4 matrix from a pixel's (x, y, z, 1) index to its LPS position, in `units` if given.

    A 2D image is one slice, as thick as its pixels are wide. An image with no position starts at zero.
    """
    affine = np.eye(4)
    if geometry.direction is not None:
        size = round(len(geometry.direction) ** 0.5)
        affine[:size, :size] = np.reshape(geometry.direction, (size, size))
    if geometry.origin is not None:
        affine[: len(geometry.origin), 3] = geometry.origin
    affine[:3, :3] *= (*geometry.spacing[::-1], geometry.spacing[-1])[:3]
    affine[:3] *= factor(geometry.units, units or geometry.units)
    return affine


def geometry_from(affine: np.ndarray, ndim: int, units: str) -> Geometry:
    """Undo `affine_of`. In a tilted stack the slice spacing is taken at right angles, so that volumes are right."""
    axes = affine[:3, :3]
    steps = np.linalg.norm(axes, axis=0)
    if not np.isfinite(affine).all() or not abs(np.linalg.det(axes)) > 1e-3 * steps.prod():
        raise ValueError("its header gives the pixels no size or no direction")
    upright = abs(np.linalg.det(axes)) / np.linalg.norm(np.cross(axes[:, 0], axes[:, 1]))
    if upright < steps[2] * (1 - 1e-6):
        steps[2] = upright
    origin, direction = affine[:3, 3] + 0.0, axes / steps + 0.0
    return Geometry(
        tuple(steps[:ndim][::-1].tolist()), units, tuple(origin.tolist()), tuple(direction.ravel().tolist())
    )


def transformed(points: np.ndarray, affine: np.ndarray) -> np.ndarray:
    return points @ affine[:3, :3].T + affine[:3, 3]
