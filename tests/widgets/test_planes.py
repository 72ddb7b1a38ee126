"""The coronal and sagittal views beneath the canvas, and the tools that work in all three."""

import numpy as np
import pytest
from napari.layers import Layer
from qtpy.QtCore import QPointF, Qt
from qtpy.QtTest import QTest

import napari_kconvex as kc
from napari_kconvex.widgets.layers.image_source import scan_layers
from napari_kconvex.widgets.objects import ObjectWidget

Z, Y, X = np.ogrid[:20, :48, :56]
BALL = (3 * (Z - 12)) ** 2 + (Y - 30) ** 2 + (X - 20) ** 2 < 12**2
BODY = np.broadcast_to((Y - 24) ** 2 + (X - 26) ** 2 < 24**2, BALL.shape)
CT = (-1000 + 950 * BODY + 170 * BALL + np.random.default_rng(0).normal(0, 5, BALL.shape)).astype(np.int16)
LAS = kc.Geometry((3.0, 1.0, 1.0), "mm", (0.0, 0.0, 0.0), (1, 0, 0, 0, -1, 0, 0, 0, 1))


@pytest.fixture
def widget(viewer, dock, finish):
    viewer.add_layer(Layer.create(*scan_layers(kc.Scan(CT, LAS), "ct")[0]))
    widget = dock(ObjectWidget)
    widget.planes.go_to(np.array([12, 30, 20]))
    finish(widget)
    return widget


def drag(pane, *pixels):
    points = [pane.placing().map(QPointF(column, row)).toPoint() for row, column in pixels]
    QTest.mousePress(pane, Qt.MouseButton.LeftButton, pos=points[0])
    for point in points[1:]:
        QTest.mouseMove(pane, point)
    QTest.mouseRelease(pane, Qt.MouseButton.LeftButton, pos=points[-1])


def test_a_ct_opens_in_an_abdominal_window_with_the_other_planes_upright(viewer, widget):
    assert viewer.layers["ct"].contrast_limits == [-150, 250]
    coronal, sagittal = (pane.picture for pane in widget.planes.panes)
    assert (coronal.title, coronal.letters, sagittal.title, sagittal.letters) == ("Coronal", "SIRL", "Sagittal", "SIAP")
    assert (coronal.flips, sagittal.flips) == ((True, False), (True, True))
    assert np.abs(coronal.rgb[..., 0] - (CT[:, 30].clip(-150, 250) + 150) * 255.0 / 400).max() <= 1


def test_a_click_in_one_view_moves_the_others(viewer, widget, mouse, finish):
    coronal, sagittal = widget.planes.panes
    drag(coronal, (5, 40))
    finish(widget)
    assert (viewer.dims.current_step[0], widget.planes.crosshair.tolist()) == (5, [5, 30, 40])
    mouse.click(viewer.layers["ct"].data_to_world((5, 10, 25)))
    finish(widget)
    assert widget.planes.crosshair.tolist() == [5, 10, 25]
    QTest.mouseDClick(sagittal, Qt.MouseButton.LeftButton)
    QTest.mouseRelease(sagittal, Qt.MouseButton.LeftButton)
    finish(widget)
    assert (viewer.dims.order[0], viewer.dims.current_step[2]) == (2, 25)
    assert [pane.picture.title for pane in widget.planes.panes] == ["Axial", "Coronal"]


@pytest.mark.parametrize("tool", ["new_part", "box", "lasso"])
def test_each_gesture_works_in_the_coronal_view(widget, finish, tool):
    getattr(widget, tool)()
    finish(widget)
    turn = np.linspace(0, 2 * np.pi, 16)
    paths = {
        "new_part": [(12, 14), (12, 26)],
        "box": [(7, 7), (17, 33)],
        "lasso": np.c_[12 + 4.6 * np.sin(turn), 20 + 14 * np.cos(turn)],
    }
    drag(widget.planes.panes[0], *paths[tool])
    finish(widget)
    union = widget.session.result.union
    assert set(widget.session.state.current.prompts.inside[:, 1].tolist()) == {30}
    assert (union & BALL).sum() > 0.8 * (union | BALL).sum()
    colour = np.multiply(widget.session.state.current.colour, 255).astype(int)
    assert (widget.planes.panes[1].picture.rgb == colour).all(axis=-1).sum() > 20


def test_a_box_on_the_canvas_is_undone_moved_and_shown_with_its_object(viewer, widget, mouse, finish):
    at = viewer.layers["ct"].data_to_world
    mouse.key("Shift+X")
    mouse.drag([at((12, y, x)) for y, x in ((17, 7), (30, 20), (43, 33))])
    finish(widget)
    shapes, around = viewer.layers.selection.active, widget.session.state.current.prompts.around
    assert np.abs([around.min(axis=0) - (12, 17, 7), around.max(axis=0) - (12, 43, 33)]).max() <= 1
    assert np.array_equal(widget.session.result.union, kc.segment(kc.Scan(CT, LAS), around=around).union)
    mouse.key("Shift+O")
    assert not shapes.data
    for count in (1, 0):
        mouse.key("Ctrl+Z")
        finish(widget)
        assert len(shapes.data) == bool(widget.session.result.parts) == count
