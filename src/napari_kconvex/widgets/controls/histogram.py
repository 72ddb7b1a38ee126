"""A histogram with a lower and an upper limit to drag."""

import numpy as np
from qtpy.QtCore import QLineF, QRectF, Qt, Signal
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QWidget

Limits = tuple[float | None, float | None]

_BINS, _MARGIN, _FOOT = 40, 8, 16
_KEPT, _DROPPED, _LIMIT = QColor("#35c4f0"), QColor("#666a70"), QColor("#ffb02e")


class Histogram(QWidget):
    moved = Signal(object)
    """The limits, once the mouse has let go of one. One that is dragged to its end of the axis is None."""

    def __init__(self) -> None:
        super().__init__()
        self._values, self._span = np.empty(0), (0.0, 1.0)
        self._limits: list[float | None] = [None, None]
        self._held: int | None = None
        self.setFixedHeight(96)
        self.setCursor(Qt.CursorShape.SplitHCursor)
        self.setToolTip("Drag from the left to set the least value to keep, and from the right for the greatest.")

    def display(self, values: np.ndarray, limits: Limits) -> None:
        if self._held is None:
            self._values, self._limits = values[np.isfinite(values)], list(limits)
            low, high = (self._values.min(), self._values.max()) if len(self._values) else (0, 1)
            room = 0.02 * (high - low) or 0.05 * abs(high) or 0.5
            self._span = low - room, high + room
            self.update()

    def position(self, value: float) -> float:
        """Return where along the widget a value lies."""
        return float(np.interp(value, self._span, (_MARGIN, self.width() - _MARGIN)))

    def _ends(self) -> list[float]:
        return [end if limit is None else limit for limit, end in zip(self._limits, self._span, strict=True)]

    def paintEvent(self, event: QPaintEvent | None) -> None:
        floor, (low, high) = self.height() - _FOOT, self._ends()
        counts, edges = np.histogram(self._values, _BINS, self._span)
        kept = np.histogram(self._values[(self._values >= low) & (self._values <= high)], edges)[0]
        with QPainter(self) as painter:
            for heights, colour in ((counts, _DROPPED), (kept, _KEPT)):
                for at in np.flatnonzero(heights):
                    left, right = self.position(edges[at]), self.position(edges[at + 1])
                    height = max(2, (floor - 4) * heights[at] / counts.max())
                    painter.fillRect(QRectF(left, floor - height, right - left - 1, height), colour)
            foot = QRectF(_MARGIN, floor, self.width() - 2 * _MARGIN, _FOOT)
            painter.drawLine(QLineF(foot.topLeft(), foot.topRight()))
            if len(self._values):
                painter.drawText(foot, Qt.AlignmentFlag.AlignLeft, f"{self._values.min():.4g}")
                painter.drawText(foot, Qt.AlignmentFlag.AlignHCenter, f"{kept.sum()} of {len(self._values)}")
                painter.drawText(foot, Qt.AlignmentFlag.AlignRight, f"{self._values.max():.4g}")
            painter.setPen(QPen(_LIMIT, 2))
            for x in map(self.position, (low, high)):
                painter.drawLine(QLineF(x, 0, x, floor))

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if event is not None and len(self._values):
            self._held = int(np.argmin([abs(self.position(end) - event.position().x()) for end in self._ends()]))
            self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        if event is None or self._held is None:
            return
        value = float(np.interp(event.position().x(), (_MARGIN, self.width() - _MARGIN), self._span))
        rounded = round(value, 2 - int(np.floor(np.log10(self._span[1] - self._span[0]))))
        short = (min, max)[self._held](rounded, self._ends()[1 - self._held])
        self._limits[self._held] = None if value == self._span[self._held] else float(short)
        self.update()

    def mouseReleaseEvent(self, event: QMouseEvent | None) -> None:
        if self._held is not None:
            self._held = None
            self.moved.emit(tuple(self._limits))
