"""The Cut tool: lines on slices split an object, and the two sides follow while a line is dragged."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox
from napari.layers import Labels, Shapes
from qtpy.QtCore import QTimer

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes
from napari_kconvex.io.geometry import transformed
from napari_kconvex.results.anatomy import is_lesion
from napari_kconvex.results.colours import REMNANT, RESECTED, as_hex
from napari_kconvex.results.cut import Cut
from napari_kconvex.results.resection import Resection, Resector
from napari_kconvex.results.summary import cut_summary
from napari_kconvex.widgets.controls import dialogs
from napari_kconvex.widgets.controls.connections import Connections
from napari_kconvex.widgets.controls.forms import Text, button, column, row
from napari_kconvex.widgets.controls.jobs import JobBar
from napari_kconvex.widgets.editing.controller import Controller
from napari_kconvex.widgets.layers.line_layer import LineLayer, same_lines
from napari_kconvex.widgets.layers.outputs import add_quietly, remove_quietly
from napari_kconvex.widgets.layers.styles import direct_colours
from napari_kconvex.widgets.layers.transforms import move, noted
from napari_kconvex.widgets.objects.cut_drag import CutDrag
from napari_kconvex.workflows.session import nesting
from napari_kconvex.workflows.session.object_state import ObjectState
from napari_kconvex.workflows.session.session import Session

_ADVICE = "Drag a line across the object. Then drag it, or one of its ends. Lines on further slices tilt the cut."
_FORMATS = {"Slicer segmentation": ".seg.nrrd", "NIfTI labels": ".nii.gz", "DICOM SEG": ".dcm", "GLB surfaces": ".glb"}
_MODES = ("add_line", "add_path")
_GRASP = 9
"""A line can be taken hold of from this many screen pixels away."""


class CutPanel:
    """Shows the cut of the current object, or of the organ that a lesion lies in.

    Attributes
    ----------
    widget
        The figures and buttons. It is hidden while there is no cut and the tool is not in use.
    resection
        What is on screen. During a drag it is ahead of the session, which takes the cut when the drag ends.
    """

    def __init__(self, live: Controller, keys: Mapping[str, Callable[[], Any]]) -> None:
        self._live, self._viewer, self._keys = live, live.viewer, keys
        self.resection: Resection | None = None
        self.lines = LineLayer(live.viewer, "cut", "white")
        self.sides: Labels | None = None
        self._resector: tuple[object, Resector] | None = None
        self._dragging = False
        self._watch = live.connections.enter_context(Connections())
        self.text, self.bar = Text(), JobBar()
        self.freehand = CheckBox(text="Freehand", tooltip="Draw a curve in place of a straight line.")
        self.swap_button = button(
            "Swap sides", "Have the other side stay. Green stays, and red is resected.", self.swap
        )
        self.remove_button = button("Remove cut", "Leave the object whole.", self.remove)
        self.export_button = button("Export sides…", "Write the result with each side as an object.", self.export)
        buttons = row(self.freehand, self.swap_button), row(self.remove_button, self.export_button)
        self.widget = column(self.text, *buttons, self.bar)
        self.widget.visible = False
        self.freehand.changed.connect(self._on_freehand)
        live.changed.connect(self._refresh)
        live.shown.connect(self._refresh)
        live.switched.connect(self._clear)
        live.undocked.connect(self._clear)
        live.connections.connect(self._viewer.layers.selection.events.active, self._describe)

    def start(self) -> None:
        """Put the tool in the user's hand: a drag draws this slice's line, or moves the one that is there."""
        target = self._target()
        if not target.result.parts:
            raise InputError(f"'{target.name}' has no outline to cut; outline it, or select another object.")
        self._resector_of(target)
        self._viewer.dims.ndisplay = 2
        layer = self._layers()[0]
        layer.visible, self._viewer.layers.selection.active, layer.mode = True, layer, _MODES[self.freehand.value]
        self._refresh()

    def swap(self) -> None:
        with self._live.bar.reporting():
            if (target := self._target()).cut is not None:
                self._commit(self._resector_of(target).swapped(target.cut))

    def remove(self) -> None:
        self._commit(None)

    def export(self) -> None:
        with self.bar.reporting():
            self._live.flush(thorough=True)
            result, name = self._live.session.result, f"{self._live.require().source.name} sides.seg.nrrd"
            if path := dialogs.ask_to_save(self.widget, "Export the two sides", name, _FORMATS):
                self.bar.run(
                    lambda progress: result.split().save(path, overwrite=True),
                    lambda _: self.bar.say(f"Wrote {path.name}."),
                )

    def _target(self) -> ObjectState:
        state = self._live.session.state
        *inner, outermost = state.current, *nesting.ancestors(state.current, state.objects)
        return next((each for each in inner if each.cut or not is_lesion(each.name)), outermost)

    def _resector_of(self, target: ObjectState) -> Resector:
        session = self._live.session
        basis = target.key, [(each.name, each.parent, each.result) for each in session.state.objects]
        if self._resector is None or self._resector[0] != basis:
            self._resector, self.resection = (basis, Resector(session.result, target.name)), None
        return self._resector[1]

    def _layers(self) -> tuple[Shapes, Labels]:
        source = self._live.require().source
        if self.sides is None or self.sides not in self._viewer.layers:
            colours = direct_colours({1: as_hex(REMNANT), 2: as_hex(RESECTED)})
            empty = np.zeros((1, 1, 1), np.uint8)
            data, meta, kind = source.layer_data(empty, "labels", "cut sides", opacity=0.3, colormap=colours)
            self.sides, self.resection = add_quietly(self._viewer, (data, noted(meta, role="view"), kind)), None
            self.sides.editable = False
        if (layer := self.lines.layer) is None:
            layer = self.lines.add(source)
            self._watch.close()
            self._watch.connect(layer.events.data, self._on_data)
            self._watch.connect(layer.events.mode, self._on_mode)
            self._watch.bind(layer, self._keys)
        return layer, self.sides

    def _on_mode(self) -> None:
        """napari's line and path tools can only add, so one that also moves a line takes their place."""
        if (layer := self.lines.layer) is not None:
            others = [callback for callback in layer.mouse_drag_callbacks if callback != self._drag]
            layer.mouse_drag_callbacks[:] = [self._drag] if str(layer.mode) in _MODES else others

    def _drag(self, layer: Shapes, event: Any) -> Iterator[None]:
        source, before = self._live.require().source, self._target().cut
        across, to_pixels = source.slice_of(self._viewer), np.linalg.inv(source.matrix)
        if len(across) != 1 or event.button != 1 or not self._target().result.parts:
            return
        ((axis, index),) = across.items()

        def cursor() -> np.ndarray:
            pixel = transformed(np.asarray(event.position)[-len(source.axes) :][source.spatial], to_pixels)
            return np.where(np.arange(3) == axis, index, pixel)

        reach = _GRASP / self._viewer.scene.camera.zoom * np.linalg.norm(to_pixels[:3, :3], axis=1)
        drag, cut = CutDrag(before, cursor(), axis, reach, freehand=str(layer.mode) == "add_path"), before
        try:
            self._dragging = True
            while event.type != "mouse_release":
                yield
                with suppress(InputError):  # a line that is only begun may be no cut yet
                    if lines := drag.lines_at(cursor()):
                        cut = Cut.through(lines, before and before.keep, axis)
                        self._show(cut)
        finally:
            self._dragging = False
        if cut is not before:
            self._commit(cut)

    def _on_data(self, event: Any) -> None:
        """Take what was done to the layer otherwise: with napari's own tools, or in another plane."""
        if str(event.action).endswith("ed"):
            QTimer.singleShot(0, self._take_layer)  # napari is still in the middle of the gesture

    def _take_layer(self) -> None:
        """The newest line replaces one in its slice, and all those of another view."""
        if self._live.work is None or (layer := self.lines.layer) is None:
            return
        before = self._target().cut
        lines = [line for line in self.lines.read(self._live.work.source) if np.ptp(line, axis=0).max() >= 1]
        with self._live.bar.reporting():
            if not set(layer.shape_type) <= {"line", "path"}:
                raise InputError("A cut is made of lines; draw a line or a path across the object.")
            if not lines and before:
                self._commit(None)
            elif not same_lines(lines, before.lines if before else ()):
                flat = np.flatnonzero(np.ptp(lines[-1], axis=0) < 0.01).tolist()
                axis = before.axis if before and before.axis in flat else min(flat, default=0)
                by_slice = {round(line[0, axis]): line for line in lines if np.ptp(line[:, axis]) < 0.01}
                self._commit(Cut.through(by_slice.values(), before and before.keep, axis))
        self._refresh()

    def _commit(self, cut: Cut | None) -> None:
        def edit(session: Session) -> None:
            session.open_object(self._target().name)
            session.remove_cut() if cut is None else session.cut(cut)

        self._live.edit(edit)

    def _refresh(self) -> None:
        work = self._live.work
        if work is None or self._dragging or work.source.layer not in self._viewer.layers:
            return
        target = self._target()
        cut = target.cut if target.result.parts and target.key not in work.hidden else None
        self._show(cut)

    def _show(self, cut: Cut | None) -> None:
        if cut is not None:
            sides, resector = self._layers()[1], self._resector_of(self._target())
            if (
                (last := self.resection) is None
                or last.cut.keep != cut.keep
                or not same_lines(last.cut.lines, cut.lines)
            ):
                self.resection = done = resector.apply(cut)
                labels = resector.labels(done)
                data, meta, _ = self._live.require().source.layer_data(labels, "labels", "", boxes.corner(done.box))
                move(sides, meta)
                if sides.data.shape == data.shape:
                    sides.data[...] = data  # new data would have napari measure all layers anew
                    sides.refresh(extent=False)
                else:
                    sides.data, sides.editable = data, False
        elif self.sides is not None and self.sides.data.any():
            self.resection, self.sides.data[...] = None, 0
            self.sides.refresh(extent=False)
        if (layer := self.lines.layer) is not None:
            with layer.events.data.blocker(self._on_data):
                self.lines.show(cut.lines if cut else [], self._live.require().source)
        self._describe()

    def _describe(self) -> None:
        work, done = self._live.work, self.resection
        in_hand = self.lines.layer is not None and self._viewer.layers.selection.active is self.lines.layer
        self.text.value = cut_summary(work.result, done) if work and done else _ADVICE
        self.swap_button.enabled = self.remove_button.enabled = self.export_button.enabled = done is not None
        self.widget.native.setVisible(in_hand or done is not None)

    def _on_freehand(self) -> None:
        if (layer := self.lines.layer) is not None:
            layer.mode = _MODES[self.freehand.value]

    def _clear(self) -> None:
        """The layers lie on the last image."""
        self._watch.close()
        self.lines.remove()
        remove_quietly(self._viewer, self.sides)
        self.sides = self.resection = self._resector = None
        self._dragging = False
        self._describe()
