"""Showing the selected part's prior: its vector field, and what a click at the cursor would force in."""

from typing import Any

import numpy as np
from magicgui.widgets import CheckBox
from numpy.typing import ArrayLike

from napari_kconvex.imageops import boxes
from napari_kconvex.progress import Progress
from napari_kconvex.widgets.controls.jobs import JobBar
from napari_kconvex.widgets.editing.controller import Controller
from napari_kconvex.widgets.editing.selection import Selection
from napari_kconvex.widgets.layers.outputs import OutputLayers
from napari_kconvex.widgets.layers.styles import direct_colours
from napari_kconvex.widgets.layers.transforms import LayerData, noted
from napari_kconvex.workflows.prior_view import PriorView


class PriorLayers:
    def __init__(self, live: Controller, selection: Selection) -> None:
        self._live, self._selection, self._viewer = live, selection, live.viewer
        self._view: PriorView | None = None
        self._cursor: np.ndarray | None = None
        self._waiting = False
        self.bar, self.outputs = JobBar(), OutputLayers(live.viewer)
        self.switch = CheckBox(
            text="Show its prior",
            tooltip="Arrows show the way out from the seed. Red shows what the part must hold "
            "if it holds the spot under the cursor: the smaller theta, the more.",
        )
        for signal in (self.switch.changed, selection.changed, live.changed):
            signal.connect(self._start)
        for event in (live.viewer.dims.events.point, live.viewer.dims.events.order, live.viewer.dims.events.ndisplay):
            live.connections.connect(event, self._draw)
        live.connections.append(live.viewer.mouse_move_callbacks, self._on_move)
        live.connections.callback(self.bar.cancel)

    def _start(self) -> None:
        part, self._view = self._selection.part, None
        self.bar.cancel()
        if self.switch.value and part is not None:
            work = self._live.require()
            with self._live.bar.reporting():
                self._view = PriorView(work.source.scan, part.seeds, work.session.settings, part.id, work.result)
            self._draw()
        else:
            self.outputs.show([])

    def _on_move(self, viewer: Any, event: Any) -> None:
        if self._view is not None and viewer.dims.ndisplay == 2:
            self.point_at(self._live.require().source.pixel_at(event.position))

    def point_at(self, pixel: ArrayLike) -> None:
        if boxes.holds(boxes.whole(self._live.session.scan.shape), np.atleast_2d(pixel))[0]:
            self._cursor = np.asarray(pixel)
            self._draw()

    def _draw(self) -> None:
        """Draw for the latest cursor and slice. A running job is left to finish, or a moving cursor would show none."""
        view, cursor = self._view, self._cursor
        self._waiting = self.bar.busy
        if view is None or self._waiting:
            return
        source = self._live.require().source
        across = source.slice_of(self._viewer).items()
        plane = next(((at, min(max(index, 0), source.scan.shape[at] - 1)) for at, index in across), None)

        def job(progress: Progress) -> list[LayerData]:
            arrows = {"edge_color": "#7fe7ff", "edge_width": 0.5, "vector_style": "arrow", "opacity": 0.8}
            layers = [source.layer_data(view.vectors(plane), "vectors", "prior field", **arrows)]
            if cursor is not None and boxes.holds(boxes.whole(source.scan.shape), cursor[None])[0]:
                box, patch = view.forced(cursor)
                style = {"opacity": 0.5, "colormap": direct_colours({}, "red")}
                layers.append(
                    source.layer_data(patch.astype(np.uint8), "labels", "forced in", boxes.corner(box), **style)
                )
            return [(data, noted(meta, role="view"), kind) for data, meta, kind in layers]

        def done(layers: list[LayerData]) -> None:
            self.outputs.show(layers)
            self.bar.cancel()
            if self._waiting:
                self._draw()

        self.bar.run(job, done)
