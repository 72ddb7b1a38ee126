"""Asking before napari's window closes on unsaved work."""

from collections.abc import Callable, Sequence

from magicgui.widgets import Widget
from napari.components import ViewerModel
from qtpy.QtCore import QEvent, QObject
from qtpy.QtWidgets import QMainWindow

from napari_kconvex.widgets.controls import dialogs


class QuitGuard(QObject):
    """Keeps the window of a docked `widget` open, unless the user agrees to lose the work that `unsaved` names."""

    def __init__(self, widget: Widget, viewer: ViewerModel, unsaved: Callable[[], Sequence[str]]) -> None:
        super().__init__(widget.native)
        self._widget, self._viewer, self._unsaved = widget, viewer, unsaved
        widget.native.installEventFilter(self)

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if event is not None and event.type() == QEvent.Type.Show and (window := self._window()) is not None:
            window.installEventFilter(self)
        if event is None or event.type() != QEvent.Type.Close or watched is not self._window():
            return False
        # A program that closes the viewer empties it first, and must not be held up by a question.
        if not self._viewer.layers or not (names := dict.fromkeys(self._unsaved())):
            return False
        question = f"The work on {', '.join(map(repr, names))} has not been saved. Close napari all the same?"
        if dialogs.confirm(self._widget, "Unsaved work", question):
            return False
        event.ignore()
        return True

    def _window(self) -> QObject | None:
        owner = self.parent()
        while owner is not None and not isinstance(owner, QMainWindow):
            owner = owner.parent()
        return owner
