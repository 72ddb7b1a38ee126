"""The usual radiological views of a scan, and the letters that say which side is which."""

from functools import partial
from typing import NamedTuple

import numpy as np
from magicgui.widgets import CheckBox
from napari.components.overlays import TextOverlay

from napari_kconvex.scan import Scan
from napari_kconvex.widgets.controls.forms import button, row
from napari_kconvex.widgets.editing.controller import Controller

# For each view, the patient's direction (LPS) towards the bottom and towards the right of the screen.
_VIEWS = {
    "Axial": ((0, 1, 0), (1, 0, 0)),
    "Coronal": ((0, 0, -1), (1, 0, 0)),
    "Sagittal": ((0, 0, -1), (0, 1, 0)),
}
_SIDES = ("top_center", "bottom_center", "middle_left", "middle_right")


class Plane(NamedTuple):
    """How to show a scan's slices.

    Attributes
    ----------
    axes, flips
        The scan's axes into the screen, down it and to its right, and whether each runs the other way.
    letters
        The patient's sides at the top, bottom, left and right.
    """

    axes: tuple[int, ...]
    flips: tuple[bool, ...] = (True, False, False)
    name: str = ""
    letters: str = ""


def plane_across(scan: Scan, axis: int) -> Plane:
    """Return the radiological view of the slices across an axis, or a plain one if the header gives no directions."""
    others, directions = [a for a in range(3) if a != axis], _directions(scan)
    if directions is None:
        return Plane((axis, *others))
    name = ("Sagittal", "Coronal", "Axial")[np.abs(directions[axis]).argmax()]
    down, right = np.array(_VIEWS[name])
    axes = (axis, *sorted(others, key=lambda a: abs(directions[a] @ right)))
    flips = [bool(directions[a] @ way < 0) for a, way in zip(axes, (np.cross(right, down), down, right), strict=True)]
    letters = (_letters(directions[a] * (-1 if flip else 1)) for a, flip in zip(axes[1:], flips[1:], strict=True))
    return Plane(axes, tuple(flips), name, "".join(letters))


def _directions(scan: Scan) -> np.ndarray | None:
    """Return, as rows, the patient's direction (LPS) along each axis of a volume, if its header gives that."""
    known = scan.units == "mm" and len(scan.shape) == 3 and len(scan.geometry.direction or ()) == 9
    return np.reshape(scan.geometry.direction or (), (3, 3)).T[::-1] if known else None


def _letters(way: np.ndarray) -> str:
    """Return the sides of the patient from which and to which a direction runs."""
    main = np.abs(way).argmax()
    return ("RL", "AP", "IS")[main][:: 1 if way[main] > 0 else -1]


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
        dims, camera = live.viewer.dims.events, live.viewer.scene.camera.events
        for event in (dims.order, dims.ndisplay, camera.orientation, camera.angles):
            live.connections.connect(event, self._letter)
        live.undocked.connect(partial(self._write, ""))

    def turn(self, view: str) -> None:
        planes = [plane_across(self._live.require().source.scan, axis) for axis in range(3)]
        self.show_plane(next((plane for plane in planes if plane.name == view), planes[0]))

    def show_plane(self, plane: Plane) -> None:
        source, dims = self._live.require().source, self._viewer.dims
        chosen = [dims.ndim - len(source.axes) + source.spatial[axis] for axis in plane.axes]
        mirrored = np.diag(source.matrix)[[*plane.axes]] < 0
        dims.order = (*(axis for axis in dims.order if axis not in chosen), *chosen)
        names = (("away", "towards"), ("down", "up"), ("right", "left"))
        ways = (pair[int(flip != mirror)] for pair, flip, mirror in zip(names, plane.flips, mirrored, strict=True))
        self._viewer.scene.camera.orientation = tuple(ways)
        self._viewer.reset_view()

    def _axes(self) -> dict[int, np.ndarray]:
        """Return the patient's direction along each spatial axis of the viewer; none if unknown."""
        source = self._live.work.source if self._live.work else None
        if source is None or source.layer not in self._viewer.layers or (own := _directions(source.scan)) is None:
            return {}
        along_world = (own.T * source.scan.spacing) @ np.linalg.inv(source.matrix[:-1, :-1])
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
        axes, dims, camera, letters = self._axes(), self._viewer.dims, self._viewer.scene.camera, ""
        if self.switch.value and axes.keys() >= set(dims.displayed):
            shown = np.array([axes[axis] for axis in dims.displayed])
            if dims.ndisplay == 2:
                down, right = shown * [[1 if str(way) in ("down", "right") else -1] for way in camera.orientation2d]
            else:
                down = -np.array(camera.up_direction) @ shown
                right = np.cross(down, np.array(camera.view_direction) @ shown)
            letters = _letters(down) + _letters(right)
        self._write(letters)

    def _write(self, letters: str) -> None:
        overlays = self._viewer.canvas.overlays
        for side, letter in zip(_SIDES, letters or [""] * 4, strict=True):
            key = f"kconvex_{side}"
            if letter and key not in overlays:
                overlays[key] = TextOverlay(position=side, font_size=14, color="#ffe27a", box=False)
            if key in overlays:
                overlays[key].text, overlays[key].visible = letter, bool(letter)
