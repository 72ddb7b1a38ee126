"""OME-Zarr through zarr: images, plates and the layout of bioformats2raw. Pixels are read when they are used."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_kconvex.io.formats.raw_image import RawImage, Series, Window, size_text, stated_geometry
from napari_kconvex.io.geometry import factor
from napari_kconvex.scan import Geometry


def series(path: Path) -> list[Series]:
    root = zarr.open(path.resolve(), mode="r")
    if isinstance(root, zarr.Array):
        axes = "Q" * (root.ndim - 2) + "YX"
        if root.ndim > 2 and root.shape[-1] in (3, 4) and root.dtype == np.uint8:
            axes = axes[1:] + "S"
        return [
            Series(
                (), path.name, lambda: RawImage(_lazy(path, _array(path, root)), axes, Geometry((1.0, 1.0)), (path,))
            )
        ]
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


def _read(path: Path, group: Any, pyramid: dict[str, Any]) -> RawImage:
    data, *coarser = (_lazy(path, _array(path, group[level["path"]])) for level in pyramid["datasets"])
    # Before version 0.4 axes were bare names, and before 0.3 always these five.
    stated = pyramid.get("axes") or pyramid.get("coordinateSystems", [{}])[0].get("axes") or "tczyx"[-data.ndim :]
    stated = [{"name": axis} if isinstance(axis, str) else axis for axis in stated]
    letters = [{"time": "T", "channel": "C"}.get(axis.get("type"), axis["name"].upper()) for axis in stated]
    axes = "".join(letter if letter in tuple("TCZYX") else "Q" for letter in letters)
    scale, translation = _placement(pyramid, data.ndim)
    spatial = {axis: axes.index(axis) for axis in "ZYX" if axis in axes}
    if not all(0 < scale[at] < np.inf and np.isfinite(translation[at]) for at in spatial.values()):
        raise ValueError(f"its pixels have the size {scale.tolist()} and the position {translation.tolist()}")
    unit_of = {axis: stated[at].get("unit") or "" for axis, at in spatial.items()}
    geometry = stated_geometry(
        [(float(scale[spatial[axis]]), unit_of[axis]) if axis in spatial else (None, "") for axis in "ZYX"]
    )
    if "Z" in axes and data.shape[spatial["Z"]] == 1:
        axes = axes.replace("Z", "Q")  # many writers pad a flat image to five axes
    if pyramid["datasets"][0].get("coordinateTransformations"):
        origin = (translation[spatial[axis]] * factor(unit_of[axis], geometry.units) for axis in "XYZ" if axis in axes)
        geometry = replace(geometry, origin=tuple(map(float, origin)))
    channels = group.attrs.get("ome", group.attrs).get("omero", {}).get("channels", [])
    names = tuple(str(channel.get("label") or "") for channel in channels)
    return RawImage(data, axes, geometry, (path,), None, tuple(coarser), names)


def _placement(pyramid: dict[str, Any], ndim: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the scale and the translation of the finest level: its own transforms, then those of all levels."""
    scale, translation = np.ones(ndim), np.zeros(ndim)
    for holder in (pyramid["datasets"][0], pyramid):
        for transform in holder.get("coordinateTransformations") or []:
            for step in transform.get("transformations", [transform]):
                if step["type"] in ("scale", "translation") and step["type"] not in step:
                    raise ValueError(f"its {step['type']} is stored as an array of its own")
                scale *= step.get("scale", 1)
                translation = translation * step.get("scale", 1) + step.get("translation", 0)
    return scale, translation


def _array(path: Path, array: Any) -> Any:
    """Version 0.2 nests its chunks in folders without saying so, and zarr would find none and return zeros."""
    folder = path / array.path
    if array.metadata.zarr_format == 2 and array.ndim > 1 and any(one.is_dir() for one in islice(folder.iterdir(), 8)):
        metadata = replace(array.metadata, dimension_separator="/")
        return zarr.Array(zarr.AsyncArray(metadata, array.store_path))
    return array


def _lazy(path: Path, array: Any) -> Any:
    return Window(path, array.shape, array.dtype.newbyteorder("="), array.__getitem__).lazy(array.chunks)
