"""From a scan to layers, and from a layer back to the scan that a workflow takes."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer

from napari_kconvex.errors import InputError
from napari_kconvex.scan import Geometry, Scan, is_channel_like
from napari_kconvex.widgets.layers.transforms import (
    LayerData,
    Meta,
    about,
    geometry_of,
    header_matrix,
    matrix_of,
    noted,
    place_of,
    placed,
    restricted,
    units_of,
)
from napari_kconvex.widgets.layers.windows import is_ct, limits_of
from napari_kconvex.workflows.inputs import as_scan

LARGEST_LEVEL = 2**26
"""Of a multiscale image, the finest level with at most this many pixels is used unless another is chosen."""

_CHANNEL_COLOURS = ("green", "magenta", "cyan", "yellow", "red", "blue")
_AXIS_LETTERS = {"t": "t", "time": "t", "frame": "t", "c": "c", "ch": "c", "channel": "c", "channels": "c"}


def scan_layers(scan: Scan, name: str) -> list[LayerData]:
    """Return the Image layers that show a scan: one, or one a channel unless they are red, green and blue."""
    data, channel = scan.data, scan.channel_axis
    axes = "zyx"[-len(scan.shape) :]
    meta = placed(scan.geometry, name, rgb=False)
    if scan.time_axis is not None:
        at = scan.time_axis - (channel is not None and channel < scan.time_axis)
        axes = f"{axes[:at]}t{axes[at:]}"
        for key, value in (("scale", 1.0), ("translate", 0.0), ("units", "pixel")):
            meta[key] = (*meta[key][:at], value, *meta[key][at:])
    meta = noted({**meta, "axis_labels": tuple(axes)}, sources=scan.sources, scan=uuid4().hex)
    meta = noted(meta, channel_names=scan.channel_names)
    if channel is None:
        return [(data, meta | ({"contrast_limits": limits_of("Abdomen")} if is_ct(scan) else {}), "image")]
    if channel == data.ndim - 1 and data.shape[-1] in (3, 4) and data.dtype == np.uint8:
        return [(data, {**meta, "rgb": True}, "image")]
    data = data if isinstance(data, np.ndarray) else da.asarray(data)
    return [
        (
            data[(slice(None),) * channel + (number,)],
            noted(meta, channel=number, channels=data.shape[channel])
            | {
                "name": f"{name} {title}",
                "blending": "additive",
                "colormap": _CHANNEL_COLOURS[number % len(_CHANNEL_COLOURS)],
            },
            "image",
        )
        for number, title in enumerate(channel_titles(scan))
    ]


@dataclass(frozen=True, eq=False)
class Source:
    """One time point of a layer, as a scan, and the way back from its pixels to the viewer.

    Attributes
    ----------
    axes
        A letter for each axis of the layer: t for time, c for channel, and z, y, x.
    extent, place
        The layer's shape and its placing keywords, at the resolution level in use.
    time
        The index along each t axis.
    identity
        Equal for two sources of one layer and time point that have the same pixels and spacing.
    level, channels
        The resolution level in use, and the layers that are taken together.
    """

    layer: Layer
    scan: Scan
    axes: str
    extent: tuple[int, ...]
    place: Meta
    time: dict[int, int]
    identity: Hashable
    level: int
    channels: tuple[Layer, ...]

    def at(self, time: Sequence[int]) -> "Source":
        """Return the source at another index along each time axis."""
        sizes = [self.extent[axis] for axis in self.time]
        if len(time) != len(sizes) or not all(0 <= index < size for index, size in zip(time, sizes, strict=True)):
            raise InputError(f"Layer '{self.name}' has no time point {' '.join(map(str, time))}; open the whole movie.")
        indices = dict(zip(self.time, time, strict=True))
        return source_of(self.layer, axes=self.axes, level=self.level, channels=self.channels, time=indices)

    def same_image(self, other: "Source") -> bool:
        """Return whether the two differ at most in their time point and channels."""
        return (self.layer, self.axes, self.level) == (other.layer, other.axes, other.level)

    @property
    def name(self) -> str:
        return self.layer.name

    @property
    def spatial(self) -> list[int]:
        return [axis for axis, letter in enumerate(self.axes) if letter in "zyx"]

    @property
    def matrix(self) -> np.ndarray:
        """The homogeneous matrix from the scan's pixels to the spatial axes of the world."""
        return restricted(matrix_of(self.place, len(self.axes)), self.spatial)

    def pixel_at(self, position: Sequence[float]) -> np.ndarray:
        """Return the pixel under a world position of the viewer. It may lie outside the scan."""
        world = np.asarray(position)[-len(self.axes) :][self.spatial]
        return np.floor(np.linalg.solve(self.matrix, [*world, 1])[:-1] + 0.5).astype(int)

    def slice_of(self, viewer: ViewerModel) -> dict[int, int]:
        """Return the index on show along each axis of the scan that the viewer does not lay out on the screen."""
        dims, here = viewer.dims, self.pixel_at(viewer.dims.point)
        first = dims.ndim - len(self.axes)
        return {at: int(here[at]) for at, axis in enumerate(self.spatial) if first + axis in dims.not_displayed}

    def canvas(self) -> tuple[tuple[int, ...], Meta]:
        """Return the shape and the placing keywords of a layer to draw on, at any time point."""
        if self.axes[0] == "c":
            return self.extent[1:], _trailing(self.place, 1)
        return self.extent, self.place

    def layer_data(self, data: Any, kind: str, name: str, corner: Any = 0, **meta: Any) -> LayerData:
        """Return a layer that lies on the scan, at its time point. `data` is in the scan's pixels, from `corner`."""
        start = np.array([self.time.get(axis, 0) for axis in range(len(self.axes))])
        start[self.spatial] = corner
        place = _moved(self.place, start)
        first = int(self.axes[0] == "c")  # a layer without this axis shows on every channel
        others = [axis - first for axis in range(first, len(self.axes)) if axis not in self.spatial]
        if first:
            place = _trailing(place, first)
        if others and kind in ("image", "labels"):
            data = np.expand_dims(data, others)
            repeats = {axis: self.extent[axis + first] for axis in others if self.axes[axis + first] == "c"}
            if repeats:
                data = np.broadcast_to(data, [repeats.get(axis, n) for axis, n in enumerate(data.shape)])
        elif others:
            at = [axis - count for count, axis in enumerate(others)]
            if kind == "surface":
                data = (np.insert(data[0], at, 0, axis=-1), *data[1:])
            elif kind == "shapes":
                data = [np.insert(shape, at, 0, axis=-1) for shape in data]
            else:
                data = np.insert(data, at, 0, axis=-1)
        return data, noted({"name": name, **place, **meta}, geometry=self.scan.geometry, flat=others), kind


def axes_of(layer: Layer) -> str:
    """Return the likeliest meaning of a layer's axes, from their labels and units, or else from their number.

    A few planes that may be channels as well as slices get a question mark.
    """
    letters = [
        "t" if unit.is_compatible_with("second") else _AXIS_LETTERS.get(str(label).lower(), "")
        for label, unit in zip(layer.axis_labels, units_of({"units": layer.units}, layer.ndim), strict=True)
    ]
    unnamed = [axis for axis, letter in enumerate(letters) if not letter]
    spare = "xyz" + ("c" if len(unnamed) > 4 or "t" in letters else "") + "t" * layer.ndim
    for axis, letter in zip(reversed(unnamed), spare, strict=False):
        letters[axis] = letter
    bare = isinstance(layer, Image) and len(unnamed) == layer.ndim == 3 and set(layer.scale) == {1}
    if bare and "scan" not in about(layer) and not layer.rgb and is_channel_like(layer.level_shapes[0], 0):
        letters[0] = "?"
    return "".join(letters)


def source_of(
    layer: Layer | None,
    viewer: ViewerModel | None = None,
    *,
    axes: str | None = None,
    level: int | None = None,
    channels: Sequence[Layer] | None = None,
    time: dict[int, int] | None = None,
) -> Source:
    """Return the scan of an Image or Labels layer at the viewer's time point. No pixel is read or copied.

    `channels` are the layers to take as further channels; by default, those that came from the same file.
    """
    if not isinstance(layer, Image | Labels):
        raise InputError("There is no image to work on; open one with File > Open, or try File > Open Sample.")
    axes = (axes or axes_of(layer)).lower()
    rgb = getattr(layer, "rgb", False)
    if "?" in axes:
        raise InputError(
            f"The {layer.level_shapes[0][0]} planes of layer '{layer.name}' may be channels, slices or time points; "
            "under Axes, type cyx, zyx or tyx."
        )
    if (
        len(axes) != layer.ndim
        or axes.replace("t", "").replace("c", "") not in ("yx", "zyx")
        or axes.count("c") > 1 - rgb
    ):
        raise InputError(
            f"'{axes}' does not describe the {layer.ndim} axes of layer '{layer.name}'; "
            "give a letter for each: t for time, at most one c for channels, and yx or zyx."
        )
    spatial = [axis for axis, letter in enumerate(axes) if letter in "zyx"]
    shapes = [tuple(int(n) for n in shape[: layer.ndim]) for shape in layer.level_shapes]
    if level is None:
        small = (n for n, shape in enumerate(shapes) if prod(shape[axis] for axis in spatial) <= LARGEST_LEVEL)
        level = next(small, len(shapes) - 1)
    if not 0 <= level < len(shapes):
        raise InputError(f"Layer '{layer.name}' has no resolution level {level}; its last is {len(shapes) - 1}.")
    factors = np.divide(shapes[0], shapes[level])
    place = _moved(place_of(layer), (factors - 1) / 2)
    place["scale"] = place["scale"] * factors
    time = time or time_of(layer, viewer, axes)

    layers = (
        channels_of(layer, viewer) if channels is None else [*channels] if layer in channels else [layer, *channels]
    )
    arrays = [_pixels(each, layer, level, time) for each in layers]
    channel_axis = arrays[0].ndim - 1 if rgb else axes.replace("t", "").find("c")
    if len(arrays) > 1 and channel_axis >= 0:
        raise InputError(f"Layer '{layer.name}' has channels of its own; choose no further channels.")
    names: tuple[str, ...] = about(layer).get("channel_names", ()) if rgb else ()
    if len(arrays) > 1 or "channel" in about(layer):
        names = tuple(map(_channel_name, layers))
        arrays, channel_axis = [_stacked(arrays)], 0

    geometry = _at_level(
        geometry_of({**place_of(layer), "metadata": layer.metadata}, len(spatial), spatial), factors[spatial]
    )
    scan = Scan(
        arrays[0],
        geometry,
        None if channel_axis < 0 else channel_axis,
        sources=about(layer).get("sources", ()),
        channel_names=names,
    )
    like = np.broadcast_to(False, scan.shape)  # tells a volume three pixels wide from a colour picture
    identity = (axes, geometry, *(id(each.data) for each in layers))
    return Source(layer, as_scan(scan, like=like), axes, shapes[level], place, time, identity, level, tuple(layers))


def time_of(layer: Layer, viewer: ViewerModel | None, axes: str) -> dict[int, int]:
    """Return the index that the viewer shows along each of a layer's time axes."""
    here = (
        np.round(layer.world_to_data(viewer.dims.point)) if viewer is not None and "t" in axes else np.zeros(layer.ndim)
    )
    here = np.clip(here, 0, np.subtract(layer.level_shapes[0][: layer.ndim], 1))
    return {axis: int(here[axis]) for axis, letter in enumerate(axes) if letter == "t"}


def channels_of(layer: Layer, viewer: ViewerModel | None) -> list[Layer]:
    """Return the open layers of the file that `layer` is one channel of, in order."""
    if viewer is None or "channel" not in about(layer):
        return [layer]
    same = {
        about(other)["channel"]: other for other in viewer.layers if about(other).get("scan") == about(layer)["scan"]
    }
    same[about(layer)["channel"]] = layer
    return [same[number] for number in sorted(same)]


def channel_titles(scan: Scan) -> list[str]:
    """Return what to call each channel: by its name, or else by its number."""
    count = scan.n_channels
    return [(scan.channel_names and scan.channel_names[at]) or f"c{at}" for at in range(count)]


def _channel_name(layer: Layer) -> str:
    """Return the name that a channel has in its file, or its number there, or else the name of its layer."""
    number, names = about(layer).get("channel"), about(layer).get("channel_names")
    return layer.name if number is None else (names and names[number]) or f"c{number}"


def _stacked(arrays: list[Any]) -> Any:
    if len(arrays) == 1:
        return arrays[0][None]
    return da.stack([da.from_array(a, name=False) if isinstance(a, np.ndarray) else a for a in arrays])


def _pixels(layer: Layer, like: Layer, level: int, time: dict[int, int]) -> Any:
    if not np.array_equal(layer.level_shapes, like.level_shapes):
        raise InputError(f"Layers '{layer.name}' and '{like.name}' differ in shape, so are not channels of one image.")
    data = layer.data[level] if layer.multiscale else layer.data
    data = data if isinstance(data, np.ndarray) else da.asarray(data)
    if time:
        data = data[tuple(time.get(axis, slice(None)) for axis in range(layer.ndim))]
    return data[..., :3] if getattr(layer, "rgb", False) else data


def _at_level(geometry: Geometry, factors: np.ndarray) -> Geometry:
    """Return the geometry of a level whose pixels are `factors` times as large."""
    if (factors == 1).all():
        return geometry
    origin = geometry.origin
    if origin is not None:
        origin = tuple((header_matrix(geometry) @ [*(factors - 1) / 2, 1])[: len(origin)].tolist())
    return replace(geometry, spacing=tuple((factors * geometry.spacing).tolist()), origin=origin)


def _moved(place: Meta, pixels: Any) -> Meta:
    """Return the keywords of a layer whose first pixel is at `pixels` of the one at `place`."""
    own = matrix_of({**place, "affine": None}, len(place["scale"]))
    return {**place, "translate": (own @ [*pixels, 1])[:-1]}


def _trailing(place: Meta, first: int) -> Meta:
    """Return the keywords of a layer that lacks the axes before `first`."""
    ndim = len(place["scale"])
    matrix = restricted(matrix_of(place, ndim), list(range(first, ndim)))
    names = {key: place[key][first:] for key in ("units", "axis_labels")}
    if np.count_nonzero(matrix[:-1, :-1]) == np.count_nonzero(matrix.diagonal()[:-1]):
        return {"scale": matrix.diagonal()[:-1], "translate": matrix[:-1, -1], **names}
    return {"scale": np.ones(ndim - first), "affine": matrix, **names}
