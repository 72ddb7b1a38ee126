"""A Shapes layer on which the user draws lines, loops and boxes."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from napari_kconvex.io.geometry import transformed
from napari_kconvex.widgets.controls.forms import delayed
from napari_kconvex.widgets.editing.controller import Controller
from napari_kconvex.widgets.editing.tool_layer import ToolLayer
from napari_kconvex.widgets.layers.shapes import Link


class Sketches(ToolLayer):
    """Each shape is a command: `finished` gets its vertices, in the image's pixels, and the shape disappears."""

    def __init__(
        self, live: Controller, keys: Mapping[str, Callable[[], Any]], finished: Callable[[np.ndarray], None]
    ) -> None:
        super().__init__(live, "cell tools", keys)
        self._finished = finished
        self._due = delayed(live.bar.native, self._take)
        live.undocked.connect(self._forget)

    @property
    def busy(self) -> bool:
        return self._due.isActive()

    def _on_drawn(self, dragging: bool) -> None:
        self._due.start(0)  # napari is still finishing the shape when it tells of it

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
