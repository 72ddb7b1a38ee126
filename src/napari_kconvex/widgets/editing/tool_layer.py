"""The Shapes layer that a tool draws on."""

from collections.abc import Callable, Mapping
from typing import Any

from napari.layers import Shapes

from napari_kconvex.widgets.editing.controller import Controller
from napari_kconvex.widgets.layers.edit_watch import EditWatch
from napari_kconvex.widgets.layers.outputs import add_quietly, remove_quietly
from napari_kconvex.widgets.layers.styles import outline_style
from napari_kconvex.widgets.layers.transforms import noted


def shapes_layer(live: Controller, name: str, colour: str) -> Shapes:
    """Add an empty layer for outlines on the present image."""
    source = live.require().source
    shape, place = source.canvas()
    meta = {"name": name, "ndim": len(shape), **place, **outline_style(colour, source.scan.shape)}
    return add_quietly(live.viewer, ([], noted(meta, role="view", own=True), "shapes"))


class ToolLayer:
    """It is made when it is first needed, and goes when the widget turns to another image.

    A subclass says in `_on_drawn` what an edit of the layer means.
    """

    def __init__(self, live: Controller, name: str, keys: Mapping[str, Callable[[], Any]]) -> None:
        self._live, self._name, self._keys = live, name, keys
        self._layer: Shapes | None = None
        self._watch = live.connections.enter_context(EditWatch())
        live.switched.connect(self._forget)

    def layer(self) -> Shapes:
        """Return the layer, which is made if there is none."""
        viewer = self._live.viewer
        if self._layer is None or self._layer not in viewer.layers:
            self._layer = shapes_layer(self._live, self._name, "#ffe27a")
            self._watch.close()
            self._watch.watch(self._layer, viewer, self._on_drawn)
            self._watch.bind(self._layer, self._keys)
            self._on_made()
        return self._layer

    def _on_made(self) -> None:
        """Fill a new layer."""

    def _on_drawn(self, dragging: bool) -> None:
        raise NotImplementedError

    def _forget(self) -> None:
        layer, self._layer = self._layer, None
        self._watch.close()
        remove_quietly(self._live.viewer, layer)
