"""A plain view of one slice, drawn without OpenGL, that reports what the mouse does in the slice's pixels."""

from typing import NamedTuple

import numpy as np
from qtpy.QtCore import QLineF, QPointF, Qt, Signal
from qtpy.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF, QTransform, QWheelEvent
from qtpy.QtWidgets import QWidget

_MARKS = QColor("#ffe27a")
_ZOOM_A_STEP, _MOST_ZOOM = 1.25, 20
_WHEEL_STEP = 120


class Picture(NamedTuple):
    """8-bit colours, and for its rows and columns: their size, and whether they run up or left.

    `letters` go to the top, bottom, left and right.
    """

    rgb: np.ndarray
    steps: np.ndarray
    flips: tuple[bool, ...]
    title: str
    letters: str


class SliceView(QWidget):
    dragged = Signal(object)
    """The (n, 2) path of a click or a drag."""
    scrolled = Signal(int)
    doubled = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.picture: Picture | None = None
        self._crosshair, self._zoom, self._wheel = np.zeros(2), 1.0, 0
        self._middle: np.ndarray | None = None
        self._path: list[QPointF] = []
        self.setMinimumSize(120, 120)
        self.setToolTip(
            "Click to move the crosshair, scroll through the slices, Ctrl+scroll to zoom, or draw with a tool. "
            "A double click shows this plane above."
        )

    def show_picture(self, picture: Picture, crosshair: np.ndarray) -> None:
        self.picture, self._crosshair = picture, crosshair
        self.update()

    def placing(self) -> QTransform:
        """Return the transform from (column, row) to the screen."""
        if self.picture is None:
            return QTransform()
        shape, steps = np.array(self.picture.rgb.shape[:2]), self.picture.steps
        fit = min(np.array([self.height(), self.width()]) / (shape * steps))
        down, right = self._zoom * fit * steps * np.where(self.picture.flips, -1, 1)
        row, column = (shape - 1) / 2 if self._middle is None else self._middle
        return QTransform().translate(self.width() / 2, self.height() / 2).scale(right, down).translate(-column, -row)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), Qt.GlobalColor.black)
            if self.picture is None:
                return
            rgb, (height, width) = np.ascontiguousarray(self.picture.rgb), self.picture.rgb.shape[:2]
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.setTransform(self.placing())
            painter.drawImage(
                QPointF(-0.5, -0.5), QImage(rgb.tobytes(), width, height, 3 * width, QImage.Format.Format_RGB888)
            )
            painter.resetTransform()
            draw_crosshair(painter, self.placing().map(QPointF(*self._crosshair[::-1])))
            painter.setPen(_MARKS)
            painter.drawPolyline(QPolygonF(self._path))
            align, inner = Qt.AlignmentFlag, self.rect().adjusted(4, 2, -4, -2)
            sides = [align.AlignHCenter | up for up in (align.AlignTop, align.AlignBottom)]
            sides += [align.AlignVCenter | side for side in (align.AlignLeft, align.AlignRight)]
            for side, text in zip([align.AlignTop, *sides], [self.picture.title, *self.picture.letters], strict=False):
                painter.drawText(inner, side, text)

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if event is not None and event.button() == Qt.MouseButton.LeftButton:
            self._path = [event.position()]

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        if event is not None and self._path:
            self._path.append(event.position())
            self.update()

    def mouseReleaseEvent(self, event: QMouseEvent | None) -> None:
        path, self._path = self._path, []
        if path and self.picture is not None:
            points = map(self.placing().inverted()[0].map, path)
            self.dragged.emit(np.array([(point.y(), point.x()) for point in points]))
            self.update()

    def mouseDoubleClickEvent(self, event: QMouseEvent | None) -> None:
        self.doubled.emit()

    def wheelEvent(self, event: QWheelEvent | None) -> None:
        if event is None or self.picture is None:
            return
        self._wheel += event.angleDelta().y()  # a touchpad sends fractions of a step
        steps = int(self._wheel / _WHEEL_STEP)
        self._wheel -= steps * _WHEEL_STEP
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self._zoom = min(max(self._zoom * _ZOOM_A_STEP**steps, 1), _MOST_ZOOM)
            self._middle = self._crosshair.copy() if self._zoom > 1 else None
            self.update()
        elif steps:
            self.scrolled.emit(steps)


def draw_crosshair(painter: QPainter, at: QPointF) -> None:
    """Draw four lines that point at a spot, and leave it free."""
    painter.setPen(QPen(QColor(255, 226, 122, 150), 1))
    for way in (QPointF(1, 0), QPointF(-1, 0), QPointF(0, 1), QPointF(0, -1)):
        painter.drawLine(QLineF(at + way * 8, at + way * 30))
