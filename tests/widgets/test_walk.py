"""Going from case to case, and keeping the work."""

import numpy as np
import pytest
import tifffile
from qtpy.QtCore import Qt
from qtpy.QtGui import QCloseEvent

import napari_kconvex as kc
from napari_kconvex.widgets.controls import dialogs
from napari_kconvex.widgets.controls.quitting import QuitGuard
from napari_kconvex.widgets.objects import ObjectWidget

Y, X = np.mgrid[:50, :60]
DISC = np.hypot(Y - 25, X - 30) < 12


@pytest.fixture
def study(tmp_path, monkeypatch):
    for n, name in enumerate("ac"):
        tifffile.imwrite(tmp_path / f"{name}.tif", np.random.default_rng(n).normal(100 * DISC, 9).astype(np.float32))
    (tmp_path / "b.tif").write_bytes(b"II*\0 cut short")
    monkeypatch.setattr(dialogs, "ask_for_folder", lambda *_: tmp_path)
    monkeypatch.setattr(dialogs, "ask_to_save", lambda parent, title, name, formats: tmp_path / name)
    return tmp_path


@pytest.fixture
def widget(dock):
    return dock(ObjectWidget)


def test_names_colours_and_window_go_along_and_each_case_is_kept(viewer, widget, study, finish):
    def press(button):
        button.native.click()
        finish(widget)

    walk = widget.cases.walk
    press(widget.cases.folder_button)
    widget.live.edit(lambda s: (s.rename_object("liver"), s.recolour("teal"), s.paint(DISC), s.new_object("cyst")))
    viewer.layers["a"].contrast_limits = (10, 60)
    press(walk.next_button)
    assert walk.bar.failed and "b.tif" in walk.bar.text and not viewer.layers
    press(walk.next_button)
    assert ([layer.name for layer in viewer.layers], viewer.layers[0].contrast_limits) == (["c"], [10, 60])
    assert (widget.session.objects, widget.session.result.ids) == (["liver", "cyst"], [])
    assert widget.session.state.current.colour == pytest.approx((0, 128 / 255, 128 / 255))
    widget.live.edit(lambda session: session.paint(Y < 3))
    press(walk.next_button)
    assert "last case" in walk.bar.text and not widget.live.closed
    for name, mask in (("a", DISC), ("c", Y < 3)):
        saved = kc.Session.open(study / "kconvex-sessions" / f"{name}.kconvex", kc.read(study / f"{name}.tif"))
        assert np.array_equal(saved.result.object_mask("liver"), mask)
    press(walk.previous_button)
    press(walk.previous_button)
    assert np.array_equal(widget.live.work.outputs.layers["union"].data, DISC)
    assert walk.place.value == "Case 1 of 3: a"
    viewer.layers.clear()
    viewer.add_image(1.0 * DISC)
    assert not walk.place.value


def test_unsaved_work_is_never_dropped_without_asking(viewer, widget, study, finish, monkeypatch):
    image = viewer.add_image(tifffile.imread(study / "a.tif"), name="mine")
    widget.live.edit(lambda session: session.paint(DISC))
    monkeypatch.setattr(dialogs, "confirm", lambda *_: False)
    widget.cases.folder_button.native.click()
    finish(widget)
    assert widget.live.work.source.layer is image
    viewer.layers.clear()
    assert widget.files.closed.visible
    widget.files.save_closed.native.click()
    finish(widget)
    assert not widget.files.closed.visible
    assert np.array_equal(kc.Session.open(study / "mine.kconvex", image.data).result.union, DISC)


def test_napari_stays_open_on_unsaved_work_unless_the_user_agrees(viewer, widget, study, monkeypatch):
    viewer.add_image(tifffile.imread(study / "a.tif"), name="mine")
    window, asked = widget.native.window(), []
    guard = widget.native.findChild(QuitGuard)
    assert not guard.eventFilter(window, QCloseEvent())
    widget.live.edit(lambda session: session.paint(DISC))
    monkeypatch.setattr(dialogs, "confirm", lambda *words: asked.append(words[-1]))
    window.close()
    assert window.isVisible() and len(asked) == 1 and "'mine'" in asked[0]
    monkeypatch.setattr(dialogs, "confirm", lambda *_: True)
    assert not guard.eventFilter(window, QCloseEvent())


def test_eight_objects_need_at_most_twelve_layers(viewer, widget, finish):
    image = np.random.default_rng(0).normal(100 * np.tile(DISC, (2, 4)), 9)
    viewer.add_image(image)
    for number, corner in enumerate(np.ndindex(2, 4)):
        click = [np.multiply(np.add(corner, 0.5), DISC.shape)]
        widget.live.edit(lambda session, name=f"disc {number}", click=click: session.new_object(name, click))
        finish(widget)
    for tool in (widget.new_part, widget.draw_background, widget.include, widget.exclude):
        tool()
        finish(widget)
    assert len(widget.session.result.measure(by="object")) == 8 and len(viewer.layers) <= 12


def test_a_dropped_session_finds_its_image_and_its_widget(viewer, study, finish):
    session = kc.Session(kc.read(study / "c.tif"))
    session.paint(DISC)
    session.save(study / "c.kconvex")
    session.save(study / "stray.kconvex")
    viewer.open(study / "c.kconvex", plugin="napari-kconvex")
    widget = viewer.window.dock_widgets["Segment object (napari-kconvex)"]
    finish(widget)
    assert np.array_equal(widget.live.work.outputs.layers["union"].data, DISC)
    viewer.layers.clear()
    with pytest.raises(Exception, match="not found"):
        viewer.open(study / "stray.kconvex", plugin="napari-kconvex")
    viewer.window.remove_dock_widget(widget.native)


def test_a_mask_is_edited_under_its_names_and_the_list_hides_and_locks(viewer, widget, finish):
    viewer.add_image(np.random.default_rng(0).normal(100 * DISC, 9))
    labels = 4 * DISC + (Y < 4)
    viewer.add_labels(labels.copy(), metadata={"kconvex": {"names": {1: "rib", 4: "liver"}}})
    widget.given.edit_button.native.click()
    finish(widget)
    assert widget.objects.item("liver").text(1) == f"{DISC.sum()} pixels"
    widget.objects.item("liver").setCheckState(3, Qt.CheckState.Checked)
    finish(widget)
    widget.brush()
    union = viewer.layers.selection.active
    union.brush_size = 7
    union.paint((13, 30), union.selected_label)
    finish(widget)
    result = widget.session.result
    assert np.array_equal(result.object_mask("liver"), DISC)
    assert (result.object_mask("rib")[11, 30], union.data[15, 30]) == (True, 2)
    widget.objects.item("rib").setCheckState(2, Qt.CheckState.Unchecked)
    finish(widget)
    assert (union.get_color(1)[3], union.get_color(2)[3]) == (0, 1)
