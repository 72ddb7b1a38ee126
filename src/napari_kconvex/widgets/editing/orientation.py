"""The usual radiological views of a scan, and the letters that say which side is which."""

from functools import partial

import numpy as np
from magicgui.widgets import CheckBox
from napari.components.overlays import TextOverlay

from napari_kconvex.widgets.controls.forms import button, row
from napari_kconvex.widgets.editing.controller import Controller

# For each view, the patient's direction (LPS) towards the bottom and towards the right of the screen.
_VIEWS = {
    "Axial": ((0, 1, 0), (1, 0, 0)),
    "Coronal": ((0, 0, -1), (1, 0, 0)),
    "Sagittal": ((0, 0, -1), (0, 1, 0)),
}
_SIDES = ("top_center", "bottom_center", "middle_left", "middle_right")


class Orientation:
    """Turns the camera, never the data. It needs a header in millimetres, as CT and MR files have."""

    def __init__(self, live: Controller) -> None:
        self._live, self._viewer = live, live.viewer
        self._oriented: object = None
        self.buttons = {
            name: button(name, f"Show {name.lower()} slices, as a radiologist reads them.", partial(self.turn, name))
            for name in _VIEWS
        }
        self.row = row(*self.buttons.values())
        self.switch = CheckBox(
            text="Letters",
            value=True,
            tooltip="Mark the patient's left, right, anterior, posterior, superior and inferior.",
        )
        self.switch.changed.connect(self._letter)
        live.switched.connect(self._on_switched)
        dims = live.viewer.dims.events
        for event in (dims.order, dims.ndisplay, live.viewer.scene.camera.events.orientation):
            live.connections.connect(event, self._letter)
        live.undocked.connect(partial(self._write, ""))

    def turn(self, view: str) -> None:
        axes = self._axes()
        if not axes:
            return
        down, right = np.array(_VIEWS[view])
        chosen: list[int] = []
        signs: list[int] = []
        for way in (right, down, np.cross(right, down)):
            chosen.insert(0, max(axes.keys() - set(chosen), key=lambda axis: abs(axes[axis] @ way)))
            signs.insert(0, int(axes[chosen[0]] @ way > 0))
        dims = self._viewer.dims
        dims.order = (*(axis for axis in dims.order if axis not in chosen), *chosen)
        names = (("towards", "away"), ("up", "down"), ("left", "right"))
        self._viewer.scene.camera.orientation = tuple(pair[sign] for pair, sign in zip(names, signs, strict=True))
        self._viewer.reset_view()

    def _axes(self) -> dict[int, np.ndarray]:
        """Return the patient's direction along each spatial axis of the viewer; none if unknown."""
        source = self._live.work.source if self._live.work else None
        if source is None or source.scan.units != "mm" or len(source.scan.geometry.direction or ()) != 9:
            return {}
        if len(source.spatial) != 3 or source.layer not in self._viewer.layers:
            return {}
        along_array = np.reshape(source.scan.geometry.direction, (3, 3))[:, ::-1] * source.scan.spacing  # type: ignore[arg-type]
        along_world = along_array @ np.linalg.inv(source.matrix[:-1, :-1])
        first = self._viewer.dims.ndim - len(source.axes)
        return {first + axis: along_world[:, at] for at, axis in enumerate(source.spatial)}

    def _on_switched(self) -> None:
        self.row.enabled = self.switch.enabled = bool(self._axes())
        if self.row.enabled and self._oriented != self._live.require().source.layer.unique_id:
            self._oriented = self._live.require().source.layer.unique_id
            across = self._axes().get(self._viewer.dims.order[-3], np.array([0, 0, 1]))
            self.turn(("Sagittal", "Coronal", "Axial")[np.abs(across).argmax()])
        self._letter()

    def _letter(self) -> None:
        axes, dims, letters = self._axes(), self._viewer.dims, ""
        if self.switch.value and dims.ndisplay == 2 and axes.keys() >= set(dims.displayed):
            for axis, way in zip(dims.displayed, self._viewer.scene.camera.orientation2d, strict=True):
                onward = axes[axis] * (1 if str(way) in ("down", "right") else -1)
                main = np.abs(onward).argmax()
                letters += ("RL", "AP", "IS")[main][:: 1 if onward[main] > 0 else -1]
        self._write(letters)

    def _write(self, letters: str) -> None:
        overlays = self._viewer.canvas.overlays
        for side, letter in zip(_SIDES, letters or [""] * 4, strict=True):
            key = f"kconvex_{side}"
            if letter and key not in overlays:
                overlays[key] = TextOverlay(position=side, font_size=14, color="#ffe27a", box=False)
            if key in overlays:
                overlays[key].text, overlays[key].visible = letter, bool(letter)
