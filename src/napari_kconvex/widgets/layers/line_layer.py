"""A Shapes layer of lines that lie on a scan."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Shapes

from napari_kconvex.io.geometry import transformed
from napari_kconvex.widgets.layers.image_source import Source
from napari_kconvex.widgets.layers.outputs import add_quietly, remove_quietly
from napari_kconvex.widgets.layers.shapes import Link
from napari_kconvex.widgets.layers.styles import outline_style
from napari_kconvex.widgets.layers.transforms import noted


class LineLayer:
    """Lines go in and come out in the scan's pixels. The user may delete the layer at any time."""

    def __init__(self, viewer: ViewerModel, name: str, colour: str, thickness: float = 1) -> None:
        self._viewer, self._name, self._colour, self._thickness = viewer, name, colour, thickness
        self._layer: Shapes | None = None

    @property
    def layer(self) -> Shapes | None:
        return self._layer if self._layer is not None and self._layer in self._viewer.layers else None

    def add(self, source: Source, **meta: Any) -> Shapes:
        look = outline_style(self._colour, source.scan.shape, self._thickness)
        _, meta, _ = source.layer_data([], "shapes", self._name, **look, **meta)
        meta = noted({**meta, "ndim": len(meta["scale"])}, role="view", own=True)
        self._layer = add_quietly(self._viewer, ([], meta, "shapes"))
        return self._layer

    def remove(self) -> None:
        remove_quietly(self._viewer, self._layer)
        self._layer = None

    def read(self, source: Source) -> list[np.ndarray]:
        if (layer := self.layer) is None:
            return []
        link = Link.between(layer, source)
        return [transformed(vertices[:, link.spatial].astype(float), link.matrix) for vertices in layer.data]

    def show(self, lines: Sequence[np.ndarray], source: Source) -> bool:
        """Have the layer, if there is one, hold these lines in any order. Return whether that has changed it."""
        if (layer := self.layer) is None or same_lines(self.read(source), lines):
            return False
        data = source.layer_data(list(lines), "shapes", "")[0]
        layer.selected_data = set()
        layer.data = [(line, "line" if len(line) == 2 else "path") for line in data]
        return True


def same_lines(a: Sequence[np.ndarray], b: Sequence[np.ndarray]) -> bool:
    """A layer keeps its vertices in single precision."""
    return len(a) == len(b) and all(any(p.shape == q.shape and np.allclose(p, q, atol=0.01) for q in b) for p in a)
