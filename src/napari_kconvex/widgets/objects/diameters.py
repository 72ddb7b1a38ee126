"""The two diameters of the current object, drawn on their slice."""

import numpy as np
from magicgui.widgets import CheckBox
from napari.layers import Shapes

from napari_kconvex.errors import InputError
from napari_kconvex.progress import Progress
from napari_kconvex.results import diameters
from napari_kconvex.results.summary import quantity
from napari_kconvex.widgets.controls.jobs import JobBar
from napari_kconvex.widgets.editing.controller import Controller
from napari_kconvex.widgets.layers.line_layer import LineLayer
from napari_kconvex.widgets.layers.shapes import Link

_COLOUR = "#fffb00"
_TEXT_GAP = 0.04


class Diameters:
    """A layer with two lines, which follows the object. `shown` is its switch, and `bar` is busy while it measures."""

    def __init__(self, live: Controller) -> None:
        self._live, self.bar = live, JobBar()
        self._found: diameters.Diameters | None = None
        self.lines = LineLayer(live.viewer, "diameters", _COLOUR, thickness=0.8)
        self.shown = CheckBox(
            text="Diameters",
            value=True,
            tooltip="Draw the longest axial diameter and its perpendicular on their slice.",
        )
        for signal in (self.shown.changed, live.shown):
            signal.connect(self._measure)
        live.reserved.connect(self._prepare)
        live.switched.connect(self._on_switched)
        live.undocked.connect(self.lines.remove)
        live.connections.connect(live.viewer.dims.events.order, self._draw)
        live.connections.connect(live.viewer.dims.events.ndisplay, self._draw)
        live.connections.callback(self.bar.cancel)

    def crossing(self) -> np.ndarray:
        """Return the pixel to go to, to see the diameters."""
        if self._found is None:
            raise InputError("The object has no diameters yet; outline it first.")
        return np.rint(self._found.ends[0].mean(axis=0)).astype(int)

    def _prepare(self) -> None:
        """Add the layer along with the result's: on its own, later, it could interrupt a stroke."""
        if self.shown.value and self._live.work is not None:
            self._layer()

    def _layer(self) -> Shapes:
        if (layer := self.lines.layer) is None:
            text = {"string": "{length}", "color": _COLOUR, "size": 9}
            layer = self.lines.add(self._live.require().source, features={"length": np.empty(0, object)}, text=text)
            layer.editable = False
        return layer

    def _on_switched(self) -> None:
        self._found = None
        self.lines.remove()

    def _measure(self) -> None:
        work = self._live.work
        result, name = (work.result, work.session.object) if work else (None, "")

        def job(progress: Progress) -> diameters.Diameters | None:
            return result.diameters(name) if result and result.parts_of(name) else None

        def done(found: diameters.Diameters | None) -> None:
            self._found = found
            self._draw()

        self.bar.run(job, done)

    def _draw(self) -> None:
        work, found = self._live.work, self._found
        if work is None or work.source.layer not in self._live.viewer.layers:
            return
        across = set(work.source.slice_of(self._live.viewer))
        if (
            found is None
            or not self.shown.value
            or work.session.state.current.key in work.hidden
            or across != {found.axis} - {None}
        ):
            self.lines.show([], work.source)
            return
        layer, unit = self._layer(), work.result.geometry.length_unit
        if self.lines.show(list(found.ends), work.source):
            # napari puts a text on the middle of its line, where it would hide a lesion, so it is moved aside.
            rows, shift = int(found.axis == 0), np.zeros(layer.ndim)
            beyond = found.ends[..., rows].max() + _TEXT_GAP * work.source.scan.shape[rows]
            shift[Link.between(layer, work.source).spatial[rows]] = beyond - found.ends[0, :, rows].mean()
            layer.text.translation = shift
            lengths = f"{quantity(found.longest)} \u00d7 {quantity(found.perpendicular)} {unit}"
            layer.features = {"length": np.array([lengths, ""], object)}
            layer.refresh_text()
