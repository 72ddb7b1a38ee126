"""What the object widget and the cells widget have in common: tools, shortcuts and the layout."""

from collections.abc import Callable, Collection
from typing import Any

from magicgui.widgets import CheckBox, Container, Widget
from napari.components import ViewerModel
from napari.layers import Labels, Layer, Points
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication

from napari_kconvex.errors import InputError
from napari_kconvex.settings import Settings
from napari_kconvex.widgets.controls.connections import Connections
from napari_kconvex.widgets.controls.forms import Fold, Text, add_scrolling, button, column, row
from napari_kconvex.widgets.controls.garbage import spare_old_objects
from napari_kconvex.widgets.controls.jobs import JobBar
from napari_kconvex.widgets.controls.proxies import unwrapped
from napari_kconvex.widgets.controls.quitting import QuitGuard
from napari_kconvex.widgets.controls.settings_form import SettingsForm, Usual
from napari_kconvex.widgets.editing.controller import Controller
from napari_kconvex.widgets.editing.display import Display
from napari_kconvex.widgets.editing.files_panel import FilesPanel
from napari_kconvex.widgets.editing.image_choice import ImageChoice
from napari_kconvex.widgets.editing.layer_binding import make_room
from napari_kconvex.widgets.editing.parts_panel import PartsPanel
from napari_kconvex.widgets.editing.prompt_layers import PromptLayers
from napari_kconvex.widgets.editing.roles import correction_label
from napari_kconvex.widgets.editing.selection import Selection
from napari_kconvex.workflows.session.session import Session

_PREPARING = (
    "Preparing the solver. After installing, it compiles once, which takes up to half a minute. You can draw meanwhile."
)


class EditingWidget(Container):
    """A subclass adds its own controls, says what to do next in `advice`, and ends its `__init__` with `assemble`."""

    def __init__(self, viewer: ViewerModel, *, cells: bool, usual: Usual) -> None:
        super().__init__(labels=False)
        viewer = unwrapped(viewer)
        self.viewer, self._usual = viewer, usual
        self.live = live = Controller(viewer, cells=cells)
        self.bar, self.hint, self._warming = live.bar, Text(), JobBar()
        self.hint.keep_room(lines=3)
        self.bar.keep_room()
        self.history_keys = history = {"Control-Z": self.undo, "Control-Shift-Z": self.redo}
        self.keys: dict[str, Callable[[], Any]] = dict(history)
        self.choice = ImageChoice(live)
        self.marks = PromptLayers(live, history)
        self.selection = Selection(live)
        self.parts = PartsPanel(live, self.selection, usual)
        self.display = Display(live)
        self.files = FilesPanel(live, self.choice)
        self.form = SettingsForm(Settings, "cells" if cells else "object", self._on_setting, "auto")
        how = "Click once in each cell." if cells else "Draw through the object, or through one more lobe of it."
        self.new_button = self.tool("New cell" if cells else "Stroke", "Shift-N", how, self.new_part)
        self.background_button = self.tool("Background", "Shift-B", "Draw on what lies outside.", self.draw_background)
        self.include_button = self.tool("Include", "Shift-I", "Dab on a spot that the result has missed.", self.include)
        self.exclude_button = self.tool(
            "Exclude", "Shift-E", "Dab on a spot that the result should not hold.", self.exclude
        )
        self.run_button = self.tool("Run", "Shift-R", "Bring the result up to date.", self.run)
        self.undo_button = button("Undo", "Take back the last edit. (Ctrl+Z)", self.undo)
        self.redo_button = button("Redo", "Make the edit again. (Ctrl+Shift+Z)", self.redo)
        self.automatic = CheckBox(text="Live", value=True, tooltip="Update the result after each edit, without Run.")
        self.status = self.bar, self._warming, self.files.closed
        self.bars: list[Any] = [self.bar, live.adding, self._warming, self.files.bar]
        self.bars += [self.parts.bar, self.parts.prior.bar, self.display.bar]
        self.automatic.changed.connect(self._on_automatic)
        live.changed.connect(self._display)
        live.shown.connect(self._display)
        live.added.connect(self._bind_results)
        live.switched.connect(self._bind_results)
        self.bar.cancel_button.clicked.connect(self._display)
        self._result_keys = live.connections.enter_context(Connections())

    @property
    def session(self) -> Session:
        return self.live.session

    @property
    def busy(self) -> bool:
        """Whether anything is still being solved, measured, drawn or written."""
        return any(bar.busy for bar in self.bars)

    def advice(self, session: Session) -> str:
        raise NotImplementedError

    def tool(self, text: str, key: str, tooltip: str, action: Callable[[], None]) -> Widget:
        """Return a button, and give it a shortcut."""

        def use() -> None:
            # A tool may add layers, and of a stroke that is drawn meanwhile only the ends would arrive.
            QApplication.setOverrideCursor(Qt.CursorShape.WaitCursor)
            with self.bar.reporting():
                self.live.flush()
                action()
            QApplication.restoreOverrideCursor()

        self.keys[key] = use
        return button(text, f"{tooltip} ({key.replace('-', '+')})", use)

    def settings_fold(self, *first: Widget, without: Collection[str] = ()) -> Fold:
        """Return a fold with some controls, and then those of the settings but the ones that are shown elsewhere."""
        return Fold("Settings", [*first, *(c for name, c in self.form.controls.items() if name not in without)])

    def view_fold(self, *first: Widget) -> Fold:
        display = self.display
        return Fold(
            "View", [*first, row(display.outlines, display.overlap), display.legend, display.surface], labels=False
        )

    def image_fold(self, *first: Widget) -> Fold:
        return Fold("Channels and axes", [*first, *self.choice.details])

    def assemble(self, warm_up: Callable[[], None], *controls: Widget) -> None:
        """Lay the controls out from top to bottom, take up the viewer's image and compile in the background."""
        body = column(*controls)
        body.native.layout().addStretch(1)
        add_scrolling(self, body)

        self.bar.show_errors_of(self.live.adding, self.parts.bar, self.parts.prior.bar, self.display.bar)
        connections = self.live.connections
        connections.bind(self.viewer, self.keys)
        self.native.destroyed.connect(lambda: connections.close())
        self.native_parent_changed.connect(self._on_parent)
        live = self.live
        QuitGuard(self, self.viewer, lambda: [work.source.name for work in live.works + live.closed if work.unsaved])
        self.choice.start()
        self._warming.run(lambda progress: warm_up(), self._on_warm)
        self._warming.say(_PREPARING)

    def _on_warm(self, _: None) -> None:
        self._warming.hide()
        spare_old_objects(self.viewer, self.live.connections)

    def require_unlocked(self) -> None:
        ids = set(self.session.state.current.result.ids)
        if ids and not self.live.cells and ids <= self.session.locked:
            raise InputError(f"'{self.session.object}' is locked; unlock it in the list, or press New object.")

    def take_up(self, layer: Layer, mode: str) -> None:
        """Put one of a layer's tools in the user's hand."""
        self.viewer.dims.ndisplay = 2
        if not layer.visible:
            layer.visible = True
        self.viewer.layers.selection.active, layer.mode = layer, mode

    def new_part(self) -> None:
        self.require_unlocked()
        self.live.reserve(1)
        self._draw_on("seeds", self.marks.free_label)

    def draw_background(self) -> None:
        self._draw_on("background", 1)

    def include(self) -> None:
        """A dab goes to the selected cell, which lets that grow under a neighbour; else to the part that suits."""
        self.live.reserve(self.live.cells or not self.session.state.current.ids)
        self._draw_on("corrections", correction_label(True, self.selection.id if self.live.cells else None))

    def exclude(self) -> None:
        """A dab on the selected cell leaves its neighbours alone."""
        self._draw_on("corrections", correction_label(False, self.selection.id if self.live.cells else None))

    def run(self) -> None:
        def check(session: Session) -> None:
            self.marks.read(session)
            if not session.state.ids and session.state.current.prompts.blank:
                raise InputError(self.marks.complaint or f"There are no seeds. {self.advice(session)}")
            self.live.reserve()

        self.live.edit(check, solve=True, spread=True)

    def undo(self) -> None:
        self.live.flush()
        self.live.edit(Session.undo)

    def redo(self) -> None:
        self.live.edit(Session.redo)

    def _draw_on(self, role: str, label: int) -> None:
        self.require_unlocked()
        layer = self.marks.layer(role, select=True)
        if isinstance(layer, Labels):
            make_room(layer, label)
            layer.selected_label = label
        self.take_up(
            layer, "paint" if isinstance(layer, Labels) else "add" if isinstance(layer, Points) else "add_path"
        )

    def _bind_results(self) -> None:
        """Hand edits are steps of the session, so a result layer's own undo is not used."""
        self._result_keys.close()
        for layer in self.live.work.outputs.layers.values() if self.live.work else ():
            self._result_keys.bind(layer, self.history_keys)

    def _on_setting(self, name: str, value: Any) -> None:
        self.live.edit(lambda session: session.update(settings={name: value}), drag=name)

    def _on_automatic(self, automatic: bool) -> None:
        self.live.automatic = automatic
        if automatic and self.live.work:
            self.live.follow()

    def _on_parent(self, parent: Any) -> None:
        if parent is None:
            self.live.connections.close()
            self.live.undocked.emit()

    def _display(self) -> None:
        session = self.live.work.session if self.live.work else None
        settings = session.settings if session else Settings()
        self.form.display(settings, self._usual(settings))
        self.undo_button.enabled = bool(session and session.can_undo)
        self.redo_button.enabled = bool(session and session.can_redo)
        if session is None:
            self.hint.value = "Open an image with File > Open, or try File > Open Sample > k-convexity."
        elif self.marks.complaint:
            self.hint.value = self.marks.complaint
        elif self.live.waiting:
            self.hint.value = "Press Run to segment."
        else:
            self.hint.value = self.advice(session)
