"""A Shapes layer on which the user draws lines, loops and boxes."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from napari.layers import Shapes
from qtpy.QtCore import QTimer

from napari_kconvex.io.geometry import transformed
from napari_kconvex.widgets.editing.controller import Controller
from napari_kconvex.widgets.layers.edit_watch import EditWatch
from napari_kconvex.widgets.layers.outputs import add_quietly
from napari_kconvex.widgets.layers.shapes import Link
from napari_kconvex.widgets.layers.transforms import noted


def shapes_layer(live: Controller, name: str, colour: str) -> Shapes:
    """Add an empty layer for outlines on the present image."""
    source = live.require().source
    shape, place = source.canvas()
    width = max(0.5, min(source.scan.shape[-2:]) / 300)
    look = {"face_color": "transparent", "edge_color": colour, "edge_width": width, "opacity": 1}
    meta = noted({"name": name, "ndim": len(shape), **place, **look}, role="view", own=True)
    return add_quietly(live.viewer, ([], meta, "shapes"))


class Sketches:
    """Each shape is a command: `finished` gets its vertices, in the image's pixels, and the shape disappears."""

    def __init__(
        self, live: Controller, keys: Mapping[str, Callable[[], Any]], finished: Callable[[np.ndarray], None]
    ) -> None:
        self._live, self._keys, self._finished = live, keys, finished
        self._layer: Shapes | None = None
        self._watch = live.connections.enter_context(EditWatch())
        self._due = QTimer(live.bar.native)
        self._due.setSingleShot(True)
        self._due.timeout.connect(self._take)
        live.switched.connect(self._forget)
        live.undocked.connect(self._forget)

    @property
    def busy(self) -> bool:
        return self._due.isActive()

    def layer(self) -> Shapes:
        """Return the layer, which is made if there is none."""
        viewer = self._live.viewer
        if self._layer is None or self._layer not in viewer.layers:
            self._layer = shapes_layer(self._live, "cell tools", "#ffe27a")
            self._watch.close()
            # napari is still finishing the shape when it tells of it.
            self._watch.watch(self._layer, viewer, lambda dragging: self._due.start(0))
            self._watch.bind(self._layer, self._keys)
        return self._layer

    def _take(self) -> None:
        layer, work = self._layer, self._live.work
        if layer is None or work is None or not layer.nshapes:
            return
        link, drawn = Link.between(layer, work.source), list(layer.data)
        with self._watch.muted():
            layer.data = []
        last = np.subtract(work.source.scan.shape, 1)
        for vertices in drawn:
            self._finished(transformed(vertices[:, link.spatial], link.matrix).clip(0, last))

    def _forget(self) -> None:
        """The layer lies on the last image."""
        layer, self._layer = self._layer, None
        self._watch.close()
        if layer is not None and layer in self._live.viewer.layers:
            self._live.viewer.layers.remove(layer)
