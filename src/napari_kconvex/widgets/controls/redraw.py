"""Putting off the window's next redraw, so that changes that follow each other closely share it."""

from qtpy.QtCore import QCoreApplication, QEvent, QObject, Qt, QTimer
from qtpy.QtWidgets import QWidget


class RedrawHold(QObject):
    """A redraw of napari's window holds the GIL, and so stops the solver, for up to 50 ms without a graphics card.

    While one is held back, the window still takes input.
    """

    def __init__(self, window: QWidget) -> None:
        super().__init__(window)
        self._owed = False
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.setTimerType(Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._end)

    @classmethod
    def of(cls, widget: QWidget) -> "RedrawHold":
        """Return the hold of the window that a widget is in. It belongs to the window, which outlives any dock."""
        window = widget.window() or widget
        return window.findChild(cls, options=Qt.FindChildOption.FindDirectChildrenOnly) or cls(window)

    def hold(self, milliseconds: int) -> None:
        """Hold redraws back for at most this long. A hold is never prolonged, so a drag still shows."""
        if not self._timer.isActive() and (window := self.parent()):
            window.installEventFilter(self)
            self._timer.start(milliseconds)

    def release(self) -> None:
        if self._timer.isActive():
            self._timer.start(min(2, self._timer.remainingTime()))

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        held = event is not None and event.type() == QEvent.Type.UpdateRequest
        self._owed |= held
        return held

    def _end(self) -> None:
        owed, self._owed = self._owed, False
        if window := self.parent():
            window.removeEventFilter(self)
            if owed:
                QCoreApplication.sendEvent(window, QEvent(QEvent.Type.UpdateRequest))
