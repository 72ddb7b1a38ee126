"""Noticing that a layer's data may have been edited."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from napari.components import ViewerModel
from napari.layers import Labels, Layer
from qtpy.QtCore import QTimer

from napari_kconvex.widgets.controls.connections import Connections


class EditWatch(Connections):
    """Calls back after each edit of a layer, with whether that is part of a drag, until it is closed."""

    _muted = False
    _due: Callable[[bool], None] | None = None

    def watch(self, layer: Layer, viewer: ViewerModel, edited: Callable[[bool], None]) -> None:
        view = _view(viewer)

        def on_data(event: Any) -> None:
            action = str(getattr(event, "action", "added"))
            if action.endswith("ed") and not self._muted:
                edited(action == "changed")

        def on_paint(event: Any) -> None:
            """A paint outside a mouse stroke is announced before it is made."""
            if not self._muted:
                self._due = edited
                QTimer.singleShot(0, self.flush)

        def on_redraw(event: Any) -> None:
            """A Labels layer's own undo tells only that it has redrawn, which it also does for another slice."""
            nonlocal view
            view, before = _view(viewer), view
            if view == before:
                on_data(event)

        self.connect(layer.events.data, on_data)
        if isinstance(layer, Labels):
            self.connect(layer.events.paint, on_paint)
            self.callback(setattr, self, "_due", None)
            self.connect(layer.events.set_data, on_redraw)

    def flush(self) -> None:
        """Report a paint now, if one is waiting for the next turn of the event loop."""
        edited, self._due = self._due, None
        if edited is not None:
            edited(False)

    @contextmanager
    def muted(self) -> Iterator[None]:
        """Take no notice of the enclosed changes."""
        before, self._muted = self._muted, True
        try:
            yield
        finally:
            self._muted = before


def _view(viewer: ViewerModel) -> tuple[Any, ...]:
    return viewer.dims.point, viewer.dims.order, viewer.dims.ndisplay
