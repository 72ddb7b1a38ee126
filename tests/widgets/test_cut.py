"""The Cut tool and the diameters, driven in a real viewer."""

import numpy as np
import pytest
from liver_case import PLACES, ball, case
from qtpy.QtTest import QTest

import napari_kconvex as kc
from napari_kconvex.io.geometry import transformed
from napari_kconvex.widgets.controls import dialogs
from napari_kconvex.widgets.layers.image_source import scan_layers
from napari_kconvex.widgets.objects import ObjectWidget

HEALTHY = ball("liver") & ~ball("tumour") & ~ball("cyst")


@pytest.fixture
def widget(viewer, dock, finish, monkeypatch):
    monkeypatch.setattr("napari_kconvex.widgets.objects.widget.warm_up", lambda: None)
    session = case()
    ((data, meta, _),) = scan_layers(session.scan, "ct")
    viewer.add_image(data, **meta)
    widget = dock(ObjectWidget)
    widget.live.restore([(widget.live.work.source, session.state)])
    finish(widget)
    widget.planes.go_to(np.array([20, 50, 60]))
    viewer.reset_view()
    return widget


def test_a_cut_is_unsaved_work(widget):
    assert not widget.live.work.unsaved
    widget.session.open_object("liver")
    widget.session.cut(point=(20, 50, 60), normal=(0, 0, 1))
    assert widget.live.work.unsaved


def world(widget, *pixels):
    return transformed(np.array(pixels, float), widget.live.work.source.matrix)


def resected(widget):
    """Return the red side as it is on screen, on the scan's grid."""
    layer, mask = widget.cut.sides, np.zeros(PLACES.shape[:3], bool)
    corner = widget.live.work.source.pixel_at(layer.data_to_world((0, 0, 0)))
    mask[tuple((np.argwhere(layer.data == 2) + corner).T)] = True
    return mask


def right_of(column):
    return HEALTHY & (np.arange(PLACES.shape[2]) > column)


def test_a_line_cuts_the_lesions_organ_follows_a_drag_and_is_undone(widget, mouse, finish):
    widget.live.edit(lambda session: session.open_object("tumour"))
    finish(widget)
    panel = widget.cut
    panel.start()
    mouse.drag(world(widget, (20, 5, 65.5), (20, 50, 65.5), (20, 95, 65.5)))
    finish(widget)
    assert np.array_equal(resected(widget), right_of(65.5))
    table = widget.session.result.measure(by="object").set_index("object")
    assert f"{table.resected_ml['liver']:.3g} ml" in panel.text.value
    assert f"tumour is resected, {table.cut_distance_mm['tumour']:.1f} mm" in panel.text.value

    seen = []
    panel.sides.events.set_data.connect(lambda: seen.append((resected(widget).sum(), widget.session.state)))
    before = widget.session.state
    mouse.drag(world(widget, (20, 50, 65.5), (20, 50, 60.5), (20, 50, 55.5)))
    finish(widget)
    assert seen == [(right_of(60.5).sum(), before), (right_of(55.5).sum(), before)]
    assert widget.session.result.resection("liver").cut.lines[0][:, 2] == pytest.approx(55.5, abs=0.35)
    mouse.key("Ctrl+Z")
    finish(widget)
    assert np.array_equal(resected(widget), right_of(65.5))
    assert panel.lines.read(widget.live.work.source)[0][:, 2] == pytest.approx(65.5, abs=0.35)


def test_ends_move_further_lines_tilt_and_the_sides_swap_and_export(widget, mouse, finish, monkeypatch, tmp_path):
    panel = widget.cut
    panel.start()
    mouse.drag(world(widget, (20, 5, 65), (20, 95, 65)))
    mouse.drag(world(widget, (20, 95, 65), (20, 95, 50)))
    mouse.click(world(widget, (20, 20, 20))[0])
    widget.planes.go_to(np.array([30, 50, 60]))
    panel.freehand.value = True
    mouse.drag(world(widget, (30, 5, 70), (30, 50, 50), (30, 95, 70)))
    finish(widget)
    first, second = widget.session.state.current.cut.lines
    assert first == pytest.approx(np.array([(20, 5, 65), (20, 95, 50)]), abs=0.35)
    assert second[:3] == pytest.approx(np.array([(30, 5, 70), (30, 50, 50), (30, 95, 70)]), abs=0.35)

    before = resected(widget)
    panel.swap_button.native.click()
    assert np.array_equal(resected(widget), HEALTHY & ~before)
    monkeypatch.setattr(dialogs, "ask_to_save", lambda *_: tmp_path / "sides.seg.nrrd")
    panel.export_button.native.click()
    finish(panel.bar)
    assert np.array_equal(kc.load(tmp_path / "sides.seg.nrrd").object_mask("liver remnant") & HEALTHY, before)

    panel.lines.layer.add([[5, 50.5, 10], [40, 50.5, 110]], shape_type="line")  # as another plane does
    QTest.qWait(1)
    assert (widget.session.state.current.cut.axis, panel.lines.layer.nshapes) == (1, 1)
    panel.remove_button.native.click()
    finish(widget)
    assert not resected(widget).any() and not panel.lines.layer.nshapes


def test_the_diameters_of_the_current_object_are_drawn_on_their_slice(widget, finish):
    shown = widget.diameters
    for name in ("tumour", "spleen"):
        widget.live.edit(lambda session, name=name: session.open_object(name))
        finish(widget)
        finish(shown.bar)
        found = widget.session.result.diameters(name)
        assert np.array(shown.lines.read(widget.live.work.source)) == pytest.approx(found.ends, abs=1e-3)
        assert shown.lines.layer.text.values[0] == f"{found.longest:.1f} \u00d7 {found.perpendicular:.1f} mm"
    widget.live.work.hidden = frozenset({widget.session.state.current.key})
    widget.live.follow()
    finish(widget)
    finish(shown.bar)
    assert not shown.lines.layer.nshapes
    widget.live.work.hidden = frozenset()
    shown.shown.value = False
    finish(shown.bar)
    assert not shown.lines.layer.nshapes
