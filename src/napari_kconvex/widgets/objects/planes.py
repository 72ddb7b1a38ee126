"""The two planes that napari's canvas does not show, linked to it by a crosshair."""

from typing import Any

import numpy as np
from napari.layers import Labels, Layer, Points, Shapes
from qtpy.QtCore import QLineF, QPointF, Qt
from qtpy.QtGui import QPainter, QPaintEvent
from qtpy.QtWidgets import QHBoxLayout, QOpenGLWidget, QWidget

from napari_kconvex.imageops import boxes, rasterise
from napari_kconvex.io.geometry import transformed
from napari_kconvex.widgets.controls.clicks import on_click
from napari_kconvex.widgets.controls.forms import delayed
from napari_kconvex.widgets.controls.slice_view import Picture, SliceView, draw_crosshair
from napari_kconvex.widgets.editing.controller import Controller
from napari_kconvex.widgets.layers.transforms import matrix_of, place_of
from napari_kconvex.widgets.objects.cut_panel import CutPanel
from napari_kconvex.widgets.objects.loops import LoopLayer
from napari_kconvex.widgets.objects.orientation import Orientation, Plane, plane_across
from napari_kconvex.widgets.objects.plane_pictures import plane_picture

_REST_MS = 15
"""Changes that follow each other this closely share one redraw."""


class Planes:
    """A dock with two views. A click moves the crosshair, the wheel scrolls, and a drag draws with the tool in hand.

    Attributes
    ----------
    crosshair
        A pixel of the scan.
    """

    def __init__(self, live: Controller, views: Orientation, loops: LoopLayer, cut: CutPanel) -> None:
        self._live, self._viewer, self._views, self._loops, self._cut = live, live.viewer, views, loops, cut
        self._dock: Any = None
        self._planes: list[Plane] = []
        self._new = False
        self._overlay: _Overlay | None = None
        self.wanted, self.crosshair = True, np.zeros(3, int)
        self.native, self.panes = QWidget(), [SliceView(), SliceView()]
        layout = QHBoxLayout(self.native)
        layout.setContentsMargins(0, 0, 0, 0)
        for at, pane in enumerate(self.panes):
            layout.addWidget(pane)
            pane.dragged.connect(lambda path, at=at: self._on_dragged(at, path))
            pane.scrolled.connect(lambda steps, at=at: self._on_scrolled(at, steps))
            pane.doubled.connect(lambda at=at: self._to_canvas(at))
        self._timer = delayed(self.native, self._draw)
        viewer, connections = live.viewer, live.connections
        live.switched.connect(self._on_switched)
        for signal in (live.changed, live.shown):
            signal.connect(self.refresh)
        for event in (viewer.dims.events.point, viewer.dims.events.order, viewer.dims.events.ndisplay):
            connections.connect(event, self.refresh)
        for event in (viewer.scene.camera.events.zoom, viewer.scene.camera.events.center):
            connections.connect(event, self._place_overlay)
        connections.append(viewer.mouse_drag_callbacks, on_click(self._on_canvas, drawing=True))
        live.undocked.connect(lambda: self.show(False))

    @property
    def busy(self) -> bool:
        return self._timer.isActive()

    def show(self, wanted: bool) -> None:
        """Show the dock while the image is a volume, or never."""
        self.wanted, work, window = wanted, self._live.work, self._viewer.window
        visible = wanted and work is not None and len(work.source.scan.shape) == 3
        if visible and self._dock is None:
            self._dock = window.add_dock_widget(self.native, name="Other planes", area="bottom")
            frame: Any = self.native.window()
            self._overlay = _Overlay(frame.findChild(QOpenGLWidget))
            # Beneath the side docks too, it would make the window higher than a laptop's screen.
            frame.setCorner(Qt.Corner.BottomLeftCorner, Qt.DockWidgetArea.LeftDockWidgetArea)
            frame.setCorner(Qt.Corner.BottomRightCorner, Qt.DockWidgetArea.RightDockWidgetArea)
            frame.resizeDocks([self.native.parentWidget()], [frame.height() // 3], Qt.Orientation.Vertical)
            self._new = True
        elif not visible and self._dock is not None and self._overlay is not None:
            window.remove_dock_widget(self.native)
            self._overlay.hide()
            self._overlay.deleteLater()
            self._dock = self._overlay = None
        self.refresh()

    def refresh(self) -> None:
        if self._dock is not None and not self._timer.isActive():
            self._timer.start(_REST_MS)

    def go_to(self, pixel: np.ndarray) -> None:
        """Put the crosshair on a pixel, and show its slice on the canvas."""
        source, dims = self._live.require().source, self._viewer.dims
        if len(pixel) == 3:
            self.crosshair = np.clip(pixel, 0, np.subtract(source.scan.shape, 1))
            world = transformed(self.crosshair, source.matrix)
            for at in source.slice_of(self._viewer):
                dims.set_point(dims.ndim - len(source.axes) + source.spatial[at], world[at])
        self.refresh()

    def _on_switched(self) -> None:
        if (work := self._live.work) is not None and len(work.source.scan.shape) == 3:
            self.crosshair = np.array(work.source.scan.shape) // 2
            self._live.connections.connect(work.source.layer.events.contrast_limits, self.refresh)
        self.show(self.wanted)

    def _draw(self) -> None:
        work = self._live.work
        if self._dock is None or work is None or work.source.layer not in self._viewer.layers:
            return
        if self._new:  # the canvas has made room for the dock by now
            self._new = False
            self._viewer.reset_view()
        on_canvas = work.source.slice_of(self._viewer)
        for axis, index in on_canvas.items():
            self.crosshair[axis] = np.clip(index, 0, work.source.scan.shape[axis] - 1)
        across = [axis for axis in range(3) if axis not in on_canvas][-2:]
        self._planes = [plane_across(work.source.scan, axis) for axis in across]
        for pane, plane in zip(self.panes, self._planes, strict=False):
            state, resection = work.session.state, self._cut.resection
            rgb = plane_picture(work.source, work.result, state, work.hidden, resection, plane.axes, self.crosshair)
            steps = np.take(work.source.scan.spacing, plane.axes[1:])
            pane.show_picture(
                Picture(rgb, steps, plane.flips[1:], plane.name, plane.letters), self.crosshair[[*plane.axes[1:]]]
            )
        self._place_overlay()

    def _place_overlay(self) -> None:
        work, dims, camera = self._live.work, self._viewer.dims, self._viewer.scene.camera
        if self._overlay is not None and work is not None:
            offset = self._world(self.crosshair[None])[0, list(dims.displayed)[-2:]] - camera.center[-2:]
            signs = np.where([str(way) in ("down", "right") for way in camera.orientation2d], 1, -1)
            self._overlay.mark(signs * offset * camera.zoom if dims.ndisplay == 2 else None)

    def _on_canvas(self, position: tuple[float, ...]) -> None:
        if self._dock is not None:
            self.go_to(self._live.require().source.pixel_at(position))

    def _on_scrolled(self, at: int, steps: int) -> None:
        self.go_to(self.crosshair + steps * np.eye(3, dtype=int)[self._planes[at].axes[0]])

    def _to_canvas(self, at: int) -> None:
        crosshair = self.crosshair.copy()
        self._views.show_plane(self._planes[at])
        self.go_to(crosshair)

    def _on_dragged(self, at: int, path: np.ndarray) -> None:
        """`path` is in pixels, along the pane's two axes."""
        live, axes, layer = self._live, self._planes[at].axes, self._viewer.layers.selection.active
        shape, points = live.require().source.scan.shape, np.tile(self.crosshair.astype(float), (len(path), 1))
        points[:, axes[1:]] = np.clip(path, 0, np.take(shape, axes[1:]) - 1)
        mode = "pan_zoom" if layer is None else str(layer.mode)
        with live.bar.reporting():
            if isinstance(layer, Labels) and mode in ("paint", "erase"):
                self._paint(layer, points, axes, layer.selected_label if mode == "paint" else 0)
            elif isinstance(layer, Points) and mode == "add":
                layer.add(self._on_layer(layer, points[-1:]))
            elif isinstance(layer, Shapes) and mode.startswith("add") and len(points) > 1:
                self._draw_shape(layer, mode, points, axes)
            else:
                self.go_to(rasterise.nearest(points[-1]))

    def _paint(self, layer: Labels, points: np.ndarray, axes: tuple[int, ...], label: int) -> None:
        scan = self._live.require().source.scan
        radii = np.array(
            [layer.brush_size / 2 * min(scan.spacing) / scan.spacing[a] * (a != axes[0]) for a in range(3)]
        )
        reach = radii.astype(int)
        offsets = np.argwhere(np.ones(2 * reach + 1, bool)) - reach
        brush = offsets[np.square(offsets / np.maximum(radii, 0.5)).sum(axis=1) <= 1]
        pixels = np.unique((rasterise.line(points)[:, None] + brush).reshape(-1, 3), axis=0)
        own = rasterise.nearest(self._on_layer(layer, pixels[boxes.holds(boxes.whole(scan.shape), pixels)]))
        layer.data_setitem(tuple(own[boxes.holds(boxes.whole(layer.data.shape), own)].T), label)

    def _draw_shape(self, layer: Shapes, mode: str, points: np.ndarray, axes: tuple[int, ...]) -> None:
        if mode in ("add_line", "add_path"):
            layer.add(self._on_layer(layer, points[[0, -1]] if mode == "add_line" else points), shape_type=mode[4:])
            return
        if mode == "add_rectangle":
            points = points[[0, 0, -1, -1]]
            points[[1, 3], axes[2]] = points[[2, 0], axes[2]]
        self._loops.add(rasterise.area([points], self._live.require().source.scan.shape, edges=True))

    def _world(self, pixels: np.ndarray) -> np.ndarray:
        source, dims = self._live.require().source, self._viewer.dims
        world = np.tile(np.array(dims.point, float), (len(pixels), 1))
        world[:, np.add(source.spatial, dims.ndim - len(source.axes))] = transformed(pixels, source.matrix)
        return world

    def _on_layer(self, layer: Layer, pixels: np.ndarray) -> np.ndarray:
        to_data = np.linalg.inv(matrix_of(place_of(layer), layer.ndim))
        return transformed(self._world(pixels)[:, -layer.ndim :], to_data)


class _Overlay(QWidget):
    """The crosshair over napari's canvas, which has no public way to draw lines but a layer."""

    def __init__(self, canvas: QWidget) -> None:
        super().__init__(canvas)
        self._offset: np.ndarray | None = None
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        layout = canvas.findChild(QHBoxLayout, options=Qt.FindChildOption.FindDirectChildrenOnly)
        layout = QHBoxLayout(canvas) if layout is None else layout
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self)

    def mark(self, offset: np.ndarray | None) -> None:
        """Put the crosshair this many screen pixels below and to the right of the middle, or nowhere."""
        self._offset = offset
        self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        if self._offset is not None:
            with QPainter(self) as painter:
                middle = QLineF(0, 0, self.width(), self.height()).center()
                draw_crosshair(painter, middle + QPointF(*self._offset[::-1]))
