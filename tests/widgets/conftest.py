"""One real viewer for all widget tests, and a mouse and keyboard to drive it with."""

import gc
import time
from unittest.mock import Mock

import numpy as np
import pytest
from napari.utils._proxies import PublicOnlyProxy
from qtpy.QtCore import QCoreApplication, QEvent, QPointF, Qt
from qtpy.QtGui import QKeySequence, QMouseEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QOpenGLWidget

from napari_kconvex.widgets.controls import garbage


@pytest.fixture(scope="session")
def shared_viewer(qapp):
    import napari

    viewer = napari.Viewer(show=True)
    viewer.window.resize(1100, 750)
    canvas = Mouse(viewer).canvas
    # Mesa can crash once textures have been freed in another context.
    viewer.layers.events.removing.connect(lambda _: canvas.makeCurrent())
    gc.freeze()  # napari collects garbage whenever a layer is removed, which takes long with all its modules
    yield viewer
    gc.unfreeze()
    viewer.close()


@pytest.fixture
def viewer(shared_viewer, qtbot, monkeypatch):
    """The viewer, empty. An exception in a Qt slot fails the test."""
    monkeypatch.setattr(garbage, "gc", Mock())  # or the widgets would undo the freeze above
    orientation = shared_viewer.scene.camera.orientation
    yield shared_viewer
    shared_viewer.layers.clear()
    shared_viewer.dims.ndisplay = 2
    shared_viewer.dims.reset()
    shared_viewer.scene.camera.orientation = orientation


@pytest.fixture
def dock(viewer):
    """Open a widget of the given class in the viewer, as napari does for a plugin, until the test ends."""
    opened = []

    def dock(widget_class):
        opened.append(widget_class(PublicOnlyProxy(viewer)))
        viewer.window.add_dock_widget(opened[-1], name=f"test {len(opened)}")
        return opened[-1]

    yield dock
    for widget in opened:
        if widget.native.parent() is not None:
            viewer.window.remove_dock_widget(widget.native)
        widget.native.deleteLater()
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


@pytest.fixture
def finish():
    """Handle events until a JobBar, or anything else with `busy`, is idle."""

    def finish(bar, timeout=120):
        end = time.monotonic() + timeout
        QApplication.processEvents()
        while bar.busy:
            assert time.monotonic() < end, "the job did not finish"
            time.sleep(0.005)
            QApplication.processEvents()

    return finish


class Mouse:
    """Sends Qt events to the canvas. Positions are world coordinates along the two axes on show."""

    def __init__(self, viewer):
        self.viewer = viewer
        (window,) = (w for w in QApplication.topLevelWidgets() if w.isVisible() and w.findChild(QOpenGLWidget))
        self.canvas = window.findChild(QOpenGLWidget)

    def move(self, position):
        self._send(QEvent.Type.MouseMove, position, Qt.MouseButton.NoButton, Qt.MouseButton.NoButton)

    def click(self, position):
        self.drag([position])

    def drag(self, positions):
        left, none = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton
        QApplication.processEvents()
        self._send(QEvent.Type.MouseButtonPress, positions[0], left, left)
        for position in positions[1:]:
            time.sleep(0.02)  # vispy and napari drop moves that follow each other closely
            QApplication.processEvents()
            self._send(QEvent.Type.MouseMove, position, none, left)
        self._send(QEvent.Type.MouseButtonRelease, positions[-1], left, none)

    def key(self, keys):
        combination = QKeySequence(keys)[0]
        QTest.keyClick(self.canvas, combination.key(), combination.keyboardModifiers())

    def _send(self, kind, position, button, buttons):
        camera = self.viewer.scene.camera
        signs = np.where([str(way) in ("down", "right") for way in camera.orientation2d], 1, -1)
        y, x = signs * (np.asarray(position)[-2:] - camera.center[-2:]) * camera.zoom
        point = QPointF(x + self.canvas.width() / 2, y + self.canvas.height() / 2)
        event = QMouseEvent(
            kind, point, self.canvas.mapToGlobal(point), button, buttons, Qt.KeyboardModifier.NoModifier
        )
        QApplication.sendEvent(self.canvas, event)


@pytest.fixture
def mouse(viewer):
    return Mouse(viewer)
