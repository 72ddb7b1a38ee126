"""Result layers that a new run reuses, and that hand edits take out of its reach."""

import zlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer

from napari_kconvex.widgets.layers.transforms import KEY, LayerData, Meta, about, move


@dataclass
class _Shown:
    layer: Layer
    name: str
    form: tuple[str, int]
    digest: Hashable
    colours: Hashable


class OutputLayers:
    """The layers that one widget writes. They are told apart by the `key` in their notes, or else by name."""

    def __init__(self, viewer: ViewerModel) -> None:
        self._viewer = viewer
        self._shown: dict[Hashable, _Shown] = {}
        viewer.layers.events.removed.connect(self._forget)

    @property
    def layers(self) -> dict[Hashable, Layer]:
        return {key: shown.layer for key, shown in self._shown.items()}

    def release(self) -> None:
        """Leave the present layers to the user."""
        self._shown.clear()

    def show(self, layers: Sequence[LayerData]) -> list[str]:
        """Show these layers in place of the last, and return a sentence on each one that was kept for its edits."""
        wanted = {about(meta).get("key", meta["name"]): (data, meta, kind) for data, meta, kind in layers}
        notes = [self._update(key, layer) for key, layer in wanted.items()]
        if stale := [key for key in self._shown if key not in wanted]:
            with self._viewer.layers.batched_update():  # napari then collects garbage once, not for each
                notes += [self._update(key, None) for key in stale]
        return [note for note in notes if note]

    def _update(self, key: Hashable, new: LayerData | None) -> str:
        note, old = "", self._shown.get(key)
        digest = _digest(new[0]) if new else None
        if old and digest != old.digest and _digest(old.layer.data) != old.digest:
            del self._shown[key]
            old.layer.name = f"{old.layer.name} (edited)"
            note, old = f"Your edits are kept in layer '{old.layer.name}'.", None
        if new is None:
            if old:
                remove_quietly(self._viewer, old.layer)
            return note
        data, meta, kind = new
        form = kind, _ndim(meta)
        if old and old.form != form:
            remove_quietly(self._viewer, old.layer)
            old = None
        colours = _palette(meta.get("colormap"))
        if old is None:
            layer = add_quietly(self._viewer, (data, meta, kind))
            digest = digest if layer.data is data else _digest(layer.data)
        else:
            layer = old.layer
            layer.metadata[KEY] = about(meta)
            if digest != old.digest:
                if kind == "surface":
                    layer.vertex_colors = None  # they are as many as the old vertices
                layer.data = (
                    list(zip(data, _each(meta.get("shape_type"), data), strict=True)) if kind == "shapes" else data
                )
                digest = digest if kind in ("image", "labels") else _digest(layer.data)
                if kind == "image":
                    layer.reset_contrast_limits()
            move(layer, meta)
            if colours != old.colours and "colormap" in meta:
                layer.colormap = meta["colormap"]
            if kind == "surface":
                layer.opacity, layer.blending = meta["opacity"], meta["blending"]
            if "features" in meta:
                layer.features = meta["features"]
            if meta["name"] != old.name:
                layer.name = meta["name"]
        self._shown[key] = _Shown(layer, meta["name"], form, digest, colours)
        return note

    def _forget(self, event: Any) -> None:
        self._shown = {key: shown for key, shown in self._shown.items() if shown.layer != event.value}


def add_quietly(viewer: ViewerModel, layer: LayerData, index: int | None = None) -> Layer:
    """Add a layer without taking the selection, and so the brush, from the one that the user is working on."""
    active, last = viewer.layers.selection.active, len(viewer.layers)
    added = viewer.add_layer(Layer.create(*layer))
    if index is not None and index < last:
        viewer.layers.move(last, index)  # inserting there would have Qt warn of napari's list model
    if active is not None:
        viewer.layers.selection.active = active
    return added


def remove_quietly(viewer: ViewerModel, layer: Layer | None) -> None:
    """Remove a layer, unless the user has already, without napari selecting its neighbour."""
    if layer is not None and layer in viewer.layers:
        viewer.layers.selection.discard(layer)
        viewer.layers.remove(layer)


def _ndim(meta: Meta) -> int:
    return 3 if meta.get("scale") is None else len(meta["scale"])


def _each(value: Any, shapes: Sequence[Any]) -> list[str]:
    return [value or "rectangle"] * len(shapes) if value is None or isinstance(value, str) else list(value)


def _palette(colormap: Any) -> Hashable:
    if colours := getattr(colormap, "color_dict", None):
        return tuple((label, colour.tobytes()) for label, colour in colours.items())
    return colormap.colors.tobytes() if hasattr(colormap, "colors") else repr(colormap)


def _digest(data: Any) -> Hashable:
    """Return a checksum of a layer's data. Only slices that hold something are read twice."""
    if isinstance(data, list | tuple):
        return tuple(_digest(item) for item in data)
    if not isinstance(data, np.ndarray):
        return id(data)
    used = np.flatnonzero(data.max(axis=tuple(range(1, data.ndim)), initial=0)) if data.dtype.kind == "u" else None
    start, stop = (0, None) if used is None else (used.min(initial=len(data)), used.max(initial=-1) + 1)
    return data.shape, data.dtype.str, int(start), zlib.crc32(np.ascontiguousarray(data[start:stop]).reshape(-1).data)
