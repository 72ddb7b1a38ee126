"""The Box and Lasso tools: shapes drawn round the current object."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from napari_kconvex.imageops.points import among, joined, same, without
from napari_kconvex.widgets.editing.controller import Controller
from napari_kconvex.widgets.editing.tool_layer import ToolLayer
from napari_kconvex.widgets.layers.shapes import drawn

_MOST_REMEMBERED = 100


class _Loop(NamedTuple):
    pixels: np.ndarray
    vertices: np.ndarray
    kind: str


class LoopLayer(ToolLayer):
    """One Shapes layer for all objects. It shows those of the shapes drawn on it that the current object has."""

    def __init__(self, live: Controller, keys: Mapping[str, Callable[[], Any]]) -> None:
        super().__init__(live, "boxes and loops", keys)
        self._known: list[_Loop] = []
        self._shown: list[_Loop] = []
        live.changed.connect(self._redraw)

    def add(self, pixels: np.ndarray) -> None:
        """Add a filled loop that was drawn elsewhere."""
        self._live.edit(lambda session: session.update(around=joined(session.state.current.prompts.around, pixels)))

    def _on_made(self) -> None:
        self._shown = []
        self._redraw()

    def _on_drawn(self, dragging: bool) -> None:
        live, layer = self._live, self.layer()
        with live.bar.reporting():
            rows = drawn(layer, live.require().source, strict=False)
            loops = [_Loop(p, layer.data[at - 1].copy(), layer.shape_type[at - 1]) for at, p in rows.items() if len(p)]
            prompts = live.session.state.current.prompts
            around = without(prompts.around, prompts.gathered(loop.pixels for loop in self._shown))
            for loop in loops:
                around = joined(around, loop.pixels)
            older = [old for old in self._known if not any(same(old.pixels, loop.pixels) for loop in loops)]
            self._known, self._shown = [*older[-_MOST_REMEMBERED:], *loops], loops
            if not same(around, prompts.around):
                live.edit(lambda session: session.update(around=around), drag=self if dragging else None)

    def _redraw(self) -> None:
        if self._layer is None or self._layer not in self._live.viewer.layers or self._live.work is None:
            return
        around = covered = self._live.session.state.current.prompts.around
        wanted: list[_Loop] = []
        for loop in sorted(
            self._known, key=lambda loop: (not any(loop is own for own in self._shown), -len(loop.pixels))
        ):
            if among(loop.pixels, around).all() and among(loop.pixels, covered).any():
                wanted.append(loop)
                covered = without(covered, loop.pixels)
        if {id(loop) for loop in wanted} != {id(loop) for loop in self._shown}:
            self._shown = wanted
            with self._watch.muted():
                self._layer.data = [(loop.vertices, loop.kind) for loop in wanted]
                self._layer.selected_data = set()

    def _forget(self) -> None:
        self._known, self._shown = [], []
        super()._forget()
