"""Geometry as a matrix from pixel indices to physical positions, and units of length."""

from dataclasses import dataclass, field, fields, replace
from pathlib import Path

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.scan import Geometry, Xform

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
        return isinstance(other, Geometry) and plain(self) == plain(other)

    def __hash__(self) -> int:
        return hash(plain(self))


def plain(geometry: Geometry) -> Geometry:
    """Return `geometry` without the one that it replaces."""
    return Geometry(**{one.name: getattr(geometry, one.name) for one in fields(Geometry)})


def corrected(geometry: Geometry, stated: Geometry) -> Geometry:
    """Return `geometry` such that it remembers the one that it replaces."""
    return stated if geometry == stated else Corrected(**vars(plain(geometry)), stated=stated)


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
    """Return points under a homogeneous matrix."""
    ndim = np.shape(points)[-1]
    return points @ affine[:ndim, :ndim].T + affine[:ndim, -1]


def untilted(affine: np.ndarray) -> np.ndarray:
    """Return `affine` with the slices stacked along their normal, as programs that allow no shear place them."""
    normal, upright = np.cross(affine[:3, 0], affine[:3, 1]), affine.copy()
    upright[:3, 2] = normal * (affine[:3, 2] @ normal) / (normal @ normal)
    return upright


def in_space_of(labels: Geometry, image: Geometry, *, same_shape: bool) -> Geometry:
    """Return the geometry of labels in the coordinates of the image that they were drawn on.

    Programs read one header differently. Some drop its unit, nibabel goes by NIfTI's sform where ITK goes by the
    qform, and ITK ignores a gantry's tilt. The labels that they save inherit that reading.
    """
    stated = versions(image)[-1]
    if labels.units == "mm" and is_length(stated.units):
        ratio = min(labels.spacing) / min(stated.spacing)
        if abs(np.log(ratio)) < abs(np.log(ratio * factor("mm", stated.units))):
            labels = replace(labels, units=stated.units)
    theirs, ours = affine_of(labels, "mm"), affine_of(stated, "mm")
    forms = [np.reshape(matrix, (4, 4)) for _, matrix in stated.xforms or ()]
    upright = untilted(ours)
    # ITK spaces a tilted DICOM series by the slanted distance between its slices.
    slanted = upright * np.append(np.linalg.norm(ours[:3, :3], axis=0) / np.linalg.norm(upright[:3, :3], axis=0), 1)
    readings = [upright, slanted, *(form @ ours for form in forms)]
    tolerance = 1e-4 * np.linalg.norm(ours[:3, 0])
    if same_shape and any(np.allclose(theirs, one, rtol=1e-5, atol=tolerance) for one in readings):
        return stated
    if forms and labels.xforms and _goes_by_aligned_sform(labels.xforms):
        return geometry_from(np.linalg.inv(forms[1]) @ theirs, len(labels.spacing), "mm")
    return labels


def _goes_by_aligned_sform(xforms: tuple[Xform, ...]) -> bool:
    code, matrix = xforms[1]
    return code > 1 and np.array_equal(matrix, np.eye(4).ravel())


def require_same_space(path: Path, frame_of_reference: str | None, image: Geometry) -> None:
    """Refuse labels whose DICOM coordinate system is not the image's."""
    if frame_of_reference and image.frame_of_reference and frame_of_reference != image.frame_of_reference:
        raise InputError(
            f"{path} has another DICOM frame of reference than the image, so it belongs to another scan; choose the "
            "series that it was drawn on, or register it to this one and save it as a label image."
        )
