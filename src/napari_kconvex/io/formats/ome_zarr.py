"""OME-Zarr through zarr: images, plates and the layout of bioformats2raw. Pixels are read when they are used."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_kconvex.io.formats.stored import Series, Stored, Window, size_text
from napari_kconvex.io.space import factor, unit_name
from napari_kconvex.scan import Geometry


def series(path: Path) -> list[Series]:
    root = zarr.open(path.resolve(), mode="r")
    if isinstance(root, zarr.Array):
        axes = "Q" * (root.ndim - 2) + "YX"
        if root.ndim > 2 and root.shape[-1] in (3, 4) and root.dtype == np.uint8:
            axes = axes[1:] + "S"
        return [Series((), path.name, lambda: Stored(_lazy(path, root), axes, Geometry((1.0,) * 3), (path,)))]
    found = []
    for group, pyramid in _pyramids(root):
        name, shape = pyramid.get("name") or "", group[pyramid["datasets"][0]["path"]].shape
        about = f"{group.path} {name} {size_text(shape)}".strip()
        found.append(Series((group.path, name), about, partial(_read, path, group, pyramid)))
    if not found:
        raise ValueError("it holds no multiscale image")
    return found


def _pyramids(group: Any) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yield the images in a group, but not the label images that lie inside them."""
    pyramids = group.attrs.get("ome", group.attrs).get("multiscales", [])
    yield from ((group, pyramid) for pyramid in pyramids)
    if not pyramids:
        for name in sorted(group.group_keys(), key=lambda name: (len(name), name)):
            yield from _pyramids(group[name])


def _read(path: Path, group: Any, pyramid: dict[str, Any]) -> Stored:
    data, *coarser = (_lazy(path, group[level["path"]]) for level in pyramid["datasets"])
    # Before version 0.4 axes were bare names, and before 0.3 always these five.
    stated = pyramid.get("axes") or pyramid.get("coordinateSystems", [{}])[0].get("axes") or "tczyx"[-data.ndim :]
    stated = [{"name": axis} if isinstance(axis, str) else axis for axis in stated]
    letters = [{"time": "T", "channel": "C"}.get(axis.get("type"), axis["name"].upper()) for axis in stated]
    axes = "".join(letter if letter in tuple("TCZYX") else "Q" for letter in letters)
    scale = np.ones(data.ndim)
    for holder in (pyramid["datasets"][0], pyramid):
        for transform in holder.get("coordinateTransformations") or []:
            for step in transform.get("transformations", [transform]):
                scale *= step.get("scale", 1)
    unit_of = {letter: axis.get("unit") or "" for letter, axis in zip(axes, stated, strict=True)}
    units = unit_name(unit_of["X"])
    spacing = tuple(float(scale[axes.index(axis)]) * factor(unit_of[axis], units) for axis in "ZYX" if axis in axes)
    if not all(0 < step < np.inf for step in spacing):
        raise ValueError(f"its pixels have the size {spacing}")
    if "Z" in axes and data.shape[axes.index("Z")] == 1:
        axes = axes.replace("Z", "Q")  # many writers pad a flat image to five axes
    return Stored(data, axes, Geometry(spacing, units), (path,), None, tuple(coarser))


def _lazy(path: Path, array: Any) -> Any:
    return Window(path, array.shape, array.dtype.newbyteorder("="), array.__getitem__).lazy(array.chunks)
