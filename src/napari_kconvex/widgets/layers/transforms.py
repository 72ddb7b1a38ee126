"""Where a layer lies: its transform, its units and the header of its file."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from napari.layers import Layer
from napari.utils.transforms import Affine, CompositeAffine
from pint import get_application_registry

from napari_kconvex.io.geometry import affine_of, is_length, plain, unit_name
from napari_kconvex.scan import Geometry

Meta = dict[str, Any]
LayerData = tuple[Any, Meta, str]

KEY = "kconvex"
"""The entry of a layer's `metadata` that says what the layer is to this plugin."""


def about(layer: Layer | Mapping[str, Any]) -> Meta:
    """Return what this plugin noted on a layer, or in the keywords of one."""
    metadata = layer.get("metadata") if isinstance(layer, Mapping) else layer.metadata
    return (metadata or {}).get(KEY, {})


def noted(meta: Meta, **notes: Any) -> Meta:
    """Return layer keywords with more notes in their metadata."""
    return {**meta, "metadata": {**meta.get("metadata", {}), KEY: {**about(meta), **notes}}}


def place_of(layer: Layer) -> Meta:
    """Return the keywords that put a new layer exactly on `layer`."""
    names = ("scale", "translate", "rotate", "shear", "units", "axis_labels")
    return {name: getattr(layer, name) for name in names} | {"affine": layer.affine.affine_matrix}


def move(layer: Layer, meta: Meta) -> None:
    """Place a layer as these keywords say. Setting one has napari measure all layers anew, so equal ones are left."""
    for name, value in place_of(layer).items():
        if name in meta and not np.array_equal(value, meta[name]):
            setattr(layer, name, meta[name])


def matrix_of(meta: Mapping[str, Any], ndim: int) -> np.ndarray:
    """Return the homogeneous data-to-world matrix of a layer with these keywords."""
    steps = {name: meta[name] for name in ("scale", "translate", "rotate", "shear") if meta.get(name) is not None}
    upright = np.array_equal(steps.get("rotate", np.eye(ndim)), np.eye(ndim)) and not np.any(steps.get("shear", 0))
    affine: Any = meta.get("affine")
    if upright and np.shape(affine) in ((), (ndim + 1,) * 2):  # the usual case, for which napari's classes are slow
        matrix = np.diag([*steps.get("scale", np.ones(ndim)), 1.0])
        matrix[:-1, -1] = steps.get("translate", 0)
        return matrix if affine is None else affine @ matrix
    own = CompositeAffine(**{"scale": np.ones(ndim), "translate": np.zeros(ndim), **steps}, ndim=ndim)
    return Affine(affine_matrix=affine, ndim=ndim).affine_matrix @ own.affine_matrix


def restricted(matrix: np.ndarray, axes: list[int]) -> np.ndarray:
    """Return what a homogeneous matrix does to some of its axes."""
    return matrix[np.ix_([*axes, -1], [*axes, -1])]


def header_matrix(geometry: Geometry) -> np.ndarray:
    """Return the matrix from a homogeneous pixel, in the array's order, to its homogeneous LPS position."""
    return affine_of(geometry)[:, [*range(len(geometry.spacing))[::-1], 3]]


def placed(geometry: Geometry, name: str, **meta: Any) -> Meta:
    """Return the keywords of a layer in the pixels of `geometry`.

    napari slices oblique volumes wrongly, so the layer lies along the axes and the header rides in the metadata.
    The origin is measured along the image's own axes, which lines up a cropped file with the whole.
    """
    matrix = header_matrix(geometry)
    translate = np.linalg.lstsq(matrix[:-1, :-1], matrix[:-1, -1])[0] * geometry.spacing
    units = geometry.units if is_length(geometry.units) else "pixel"
    place = {"scale": geometry.spacing, "translate": tuple(translate), "units": (units,) * len(translate)}
    return noted({"name": name, **place, **meta}, geometry=geometry)


def geometry_of(meta: Mapping[str, Any], ndim: int, axes: list[int] | None = None) -> Geometry:
    """Return the geometry of a layer's spatial `axes`, by default its last `ndim`.

    The spacing is what napari shows, so that a scale set by hand counts. The position is the header's.
    """
    total = len(meta["scale"]) if meta.get("scale") is not None else ndim
    axes = list(range(total - ndim, total)) if axes is None else axes
    spacing = np.linalg.norm(matrix_of(meta, total)[:-1, axes], axis=0)
    units = units_of(meta, total)
    spacing = spacing * [unit_ratio(units[axis], units[axes[-1]]) for axis in axes]
    name = unit_name(str(units[axes[-1]]).replace("dimensionless", ""))
    header = about(meta).get("geometry")
    if header is None or len(header.spacing) != ndim:
        return Geometry(tuple(spacing.tolist()), name)
    if np.allclose(spacing, header.spacing, rtol=1e-9, atol=0) and name in ("pixel", header.units):
        return header
    return replace(plain(header), spacing=tuple(spacing.tolist()), units=name)


def units_of(meta: Mapping[str, Any], ndim: int) -> list[Any]:
    """Return the pint unit of each axis."""
    units = meta.get("units")
    registry = get_application_registry()
    return [registry.Unit(unit or "pixel") for unit in (units if isinstance(units, list | tuple) else [units] * ndim)]


def unit_ratio(unit: Any, target: Any) -> float:
    """Return how many of `target` make one `unit`. Like napari, take them as equal if they cannot be compared."""
    if unit == target or unit.dimensionless or not unit.is_compatible_with(target):
        return 1.0
    return float((1.0 * unit).to(target).magnitude)
