"""The object widget, driven in a real viewer."""

import gc
import threading
import time
import weakref

import dask.array as da
import numpy as np
import pytest
from magicgui.widgets import Container, Label
from napari.layers import Layer, Surface
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

import napari_kconvex as kc
from napari_kconvex.scan import Geometry
from napari_kconvex.widgets import demo
from napari_kconvex.widgets.controls import dialogs
from napari_kconvex.widgets.layers.image_source import scan_layers
from napari_kconvex.widgets.layers.transforms import about
from napari_kconvex.widgets.objects import ObjectWidget
from napari_kconvex.workflows.object_segmenter import ObjectSegmenter
from napari_kconvex.workflows.phantom import ct_phantom

Y, X = np.mgrid[:80, :130]
LEFT = (np.hypot(Y - 30, X - 28) < 17) | (np.hypot(Y - 48, X - 44) < 16)
RIGHT = np.hypot(Y - 40, X - 100) < 18
IMAGE = 100.0 * (LEFT | RIGHT) + 20 + np.random.default_rng(0).normal(0, 4, LEFT.shape)


def dice(a, b):
    return 2 * ((a > 0) & b).sum() / ((a > 0).sum() + b.sum())


def union(widget):
    return widget.live.work.outputs.layers["union"].data.copy()


def type_in(box, text):
    box.native.selectAll()
    QTest.keyClicks(box.native, text)
    QTest.keyClick(box.native, Qt.Key.Key_Return)


def rename(widget, name):
    widget.objects.tree.currentItem().setText(0, name)
    QTest.qWait(1)


def controls(container):
    for widget in container:
        yield from controls(widget) if isinstance(widget, Container) and not widget.tooltip else [widget]


@pytest.fixture
def widget(dock):
    return dock(ObjectWidget)


@pytest.fixture
def solved(viewer, widget, finish):
    """The widget with two parts, seeded on a layer of the user's."""
    seeds = np.zeros(IMAGE.shape, np.uint8)
    seeds[30, 24:33], seeds[48, 40:49] = 1, 2
    viewer.add_image(IMAGE, name="scan")
    widget.marks.seeds.value = viewer.add_labels(seeds, name="mine")
    widget.run_button.native.click()
    finish(widget)
    assert widget.session.result.ids == [1, 2], widget.bar.text
    return widget


@pytest.fixture
def stalled(monkeypatch):
    """Makes every solve wait until it is cancelled."""
    started, stopped = threading.Event(), threading.Event()

    def solve(self, seeds, settings, progress, **_):
        started.set()
        try:
            while True:
                progress(0.5, "Waiting")
                time.sleep(0.002)
        finally:
            stopped.set()

    monkeypatch.setattr(ObjectSegmenter, "solve", solve)
    return started, stopped


def test_a_first_run_needs_only_the_hints_the_keys_and_the_mouse(viewer, widget, mouse, finish):
    assert all(control.tooltip for control in controls(widget) if not isinstance(control, Label))
    assert "Open an image" in widget.hint.value
    widget.run_button.native.click()
    assert "no image" in widget.bar.text
    image = viewer.add_image(IMAGE, scale=(2, 2), translate=(50, -30))
    at = image.data_to_world
    assert "Stroke" in widget.hint.value
    for stroke in ([(30, 24), (30, 32)], [(48, 40), (48, 48)]):
        mouse.key("Shift+N")
        mouse.drag([at(point) for point in stroke])
    assert "Include or Exclude" in widget.hint.value
    mouse.key("Shift+B")
    mouse.drag([at(point) for point in [(4, 72), (75, 72), (75, 4)]])
    finish(widget)
    assert widget.session.result.ids == [1, 2]
    assert dice(union(widget), LEFT) > 0.95
    assert all(layer.data_to_world((7, 9)) == at((7, 9)) for layer in viewer.layers)
    assert viewer.layers.selection.active is widget.marks.background.value

    mouse.key("Shift+I")
    mouse.click(at((40, 100)))
    finish(widget)
    assert union(widget)[40, 100]
    mouse.key("Shift+E")
    mouse.click(at((20, 22)))
    finish(widget)
    assert not union(widget)[20, 22]
    corrections = viewer.layers.selection.active
    mouse.key("Ctrl+Z")
    finish(widget)
    assert union(widget)[20, 22]
    assert not corrections.data[20, 22]
    mouse.key("Ctrl+Shift+Z")
    finish(widget)
    assert not union(widget)[20, 22]
    assert corrections.data[20, 22]


def test_a_part_is_selected_everywhere_then_renamed_locked_and_deleted(viewer, solved, mouse, finish):
    parts, layers, mine = solved.parts, solved.live.work.outputs.layers, viewer.layers["mine"]
    mouse.click((52, 50))
    assert (parts.table.selected, viewer.layers.selection.active) == (2, layers[2])
    viewer.layers.selection.active = layers[1]
    assert parts.table.selected == 1
    parts.table.view.selectRow(1)
    assert viewer.layers.selection.active is layers[2]
    assert viewer.layers["selected part"].get_value((52, 50), world=True) == 1

    type_in(parts.name, "<b>lobe")
    parts.lock.native.click()
    parts.delete.native.click()
    assert "locked" in solved.bar.text
    finish(solved)
    assert layers[2].name == "<b>lobe"
    assert parts.table.frame[["name", "locked"]].values.tolist() == [["", False], ["<b>lobe", True]]
    parts.lock.native.click()
    parts.delete.native.click()
    finish(solved)
    assert not layers[2].data.any()
    assert mine.data.max() == 1
    viewer.layers.selection.active = layers[1]
    mouse.key("Ctrl+Z")
    finish(solved)
    assert solved.session.result.ids == [1, 2]
    while solved.undo_button.enabled:
        solved.undo_button.native.click()
    assert solved.marks.seeds.value is None
    assert np.count_nonzero(mine.data) == 18
    solved.redo_button.native.click()
    mine.name = "renamed"
    assert solved.marks.seeds.value is mine


def test_tools_bring_the_layers_and_solves_neither_add_nor_remove_any(viewer, widget, finish):
    viewer.add_image(IMAGE)
    for tool, spot in ((widget.new_part, (30, 28)), (widget.new_part, (48, 44)), (widget.include, (40, 100))):
        count = len(viewer.layers)
        tool()
        assert len(viewer.layers) <= count + 1
        finish(widget)
        layers, drawn_on = list(viewer.layers), viewer.layers.selection.active
        drawn_on.paint(spot, drawn_on.selected_label)
        finish(widget)
        assert union(widget)[spot]
        assert list(viewer.layers) == layers
    for _ in range(3):
        widget.undo()
        finish(widget)
    assert not union(widget).any()
    assert list(viewer.layers) == layers


def test_no_layer_is_added_while_a_stroke_is_drawn(viewer, widget, finish, monkeypatch):
    viewer.add_image(IMAGE)
    widget.new_part()
    with monkeypatch.context() as pressed:
        pressed.setattr("qtpy.QtGui.QGuiApplication.mouseButtons", lambda: Qt.MouseButton.LeftButton)
        QTest.qWait(100)
        assert len(viewer.layers) == 2
    finish(widget)
    assert list(widget.live.work.outputs.layers) == ["union", "shared 1"]


def test_dragging_theta_is_one_step_and_a_part_can_have_its_own(viewer, solved, mouse, finish):
    before = union(solved)
    for theta in (30, 20, 10, 2):
        solved.form.controls["theta"].number.value = theta
    finish(solved)
    assert solved.session.result.settings.theta == 2
    assert not np.array_equal(union(solved), before)
    solved.undo()
    finish(solved)
    assert solved.form.controls["theta"].unset.value
    assert np.array_equal(union(solved), before)

    solved.selection.select(1)
    solved.parts.prior.switch.value = True
    areas = []
    for theta in (85, 5):
        solved.parts.form.controls["theta"].number.value = theta
        mouse.move((15, 28))
        finish(solved)
        areas.append(viewer.layers["forced in"].data.sum())
    assert areas[1] > 4 * areas[0]
    assert [solved.session.result.settings.of_part(i).theta for i in (1, 2)] == [5, None]
    start, way = viewer.layers["prior field"].data.transpose(1, 0, 2)
    assert (way[start[:, 0] < 25, 0] < 0).all()
    solved.parts.prior.switch.value = False
    assert "prior field" not in viewer.layers


def test_errors_show_and_hand_edits_survive(viewer, solved, finish):
    outside = solved.marks.layer("background")
    outside.paint((30, 28), 1)
    finish(solved)
    assert "both part 1 and background" in solved.bar.text
    edited = solved.live.work.outputs.layers["union"]
    edited.paint((70, 120), 1)
    outside.undo()
    outside.paint((18, 20), 1)
    finish(solved)
    assert not solved.bar.failed
    assert edited.data[70, 120] and solved.session.result.union[70, 120]
    assert not edited.data[18, 20]


def test_objects_and_their_layers_come_back_from_a_file(viewer, solved, dock, finish, tmp_path, monkeypatch):
    rename(solved, "liver")
    solved.objects.new.native.click()
    rename(solved, "spleen")
    assert solved.marks.seeds.value is None
    solved.marks.seeds.value = viewer.add_shapes([[[40, 95], [40, 105]]], shape_type="line")
    finish(solved)
    assert dice(union(solved) == 2, RIGHT) > 0.9
    assert list(solved.table.frame["object"]) == ["liver", "spleen"]
    solved.objects.tree.setCurrentItem(solved.objects.item("liver"))
    finish(solved)
    assert solved.marks.seeds.value is viewer.layers["mine"]
    finish(solved)
    expected = union(solved)

    monkeypatch.setattr(dialogs, "ask_to_save", lambda parent, title, name, formats: tmp_path / name)
    monkeypatch.setattr(dialogs, "ask_to_open", lambda *_: tmp_path / "scan.kconvex")
    for button in (solved.files.save_session, solved.files.save_result):
        button.native.click()
        finish(solved)
    assert np.array_equal(kc.load(tmp_path / "scan.seg.nrrd").union, expected > 0)
    viewer.layers.clear()
    viewer.add_image(IMAGE)
    solved.files.open_session.native.click()
    finish(solved)
    assert np.array_equal(union(solved), expected)
    assert solved.session.objects == ["liver", "spleen"]
    assert solved.marks.seeds.value.data[48, 44] == 2


@pytest.mark.parametrize("how", ["cancel", "delete", "close"])
def test_a_solve_stops_and_the_last_result_stays(viewer, solved, stalled, qtbot, how):
    started, stopped = stalled
    layer = solved.live.work.outputs.layers["union"]
    before = layer.data.copy()
    viewer.layers["mine"].paint((40, 100), 3)
    qtbot.waitUntil(started.is_set)
    if how == "cancel":
        solved.bar.cancel_button.native.click()
    elif how == "delete":
        viewer.layers.remove("scan")
    else:
        viewer.window.remove_dock_widget(solved.native)
        assert not viewer.keymap
    qtbot.waitUntil(stopped.is_set)
    assert np.array_equal(layer.data, before)


def test_marks_outlast_their_layer_a_rescaled_image_and_a_closed_widget(viewer, widget, dock, finish):
    image = viewer.add_image(IMAGE)
    widget.new_part()
    image.scale = (3, 3)
    widget.marks.layer("seeds").paint((40, 100), 4)
    finish(widget)
    assert widget.session.result.ids == [4], widget.bar.text
    viewer.layers.remove(widget.marks.seeds.value)
    widget.new_button.native.click()
    seeds = viewer.layers.selection.active
    assert (seeds.data[40, 100], seeds.selected_label) == (4, 5)
    image.scale = (2, 2)
    finish(widget)
    assert (widget.session.result.spacing, widget.session.result.ids) == ((2, 2), [4]), widget.bar.text
    assert all(tuple(layer.scale) == (2, 2) for layer in viewer.layers)
    viewer.window.remove_dock_widget(widget.native)
    again = dock(ObjectWidget)
    assert again.marks.seeds.value is seeds
    assert again.session.result.ids == [4]
    again.objects.delete.native.click()
    assert not seeds.data.any()
    again.undo()
    assert seeds.data[40, 100] == 4


def test_each_time_point_of_a_lazy_colour_movie_has_its_own_result(viewer, widget, finish):
    movie = np.stack([IMAGE, IMAGE[:, ::-1]])[..., None].repeat(3, axis=-1).clip(0, 255).astype(np.uint8)
    viewer.add_image(da.from_array(movie), rgb=True, axis_labels=("time", "y", "x"))
    widget.marks.seeds.value = viewer.add_points([[0, 20, 50], [1, 20, 14.5]], scale=(1, 2, 2))
    for index, truth in enumerate([RIGHT, RIGHT[:, ::-1]]):
        viewer.dims.set_current_step(0, index)
        widget.run()
        finish(widget)
        assert dice(union(widget)[0], truth) > 0.9
    unions = [layer for layer in viewer.layers if about(layer).get("role") == "union"]
    assert [layer.translate[0] for layer in unions] == [0, 1]


def test_a_ct_is_shown_radiologically_with_its_volume_and_surface(viewer, dock, finish, tmp_path, monkeypatch):
    z, y, x = np.ogrid[:16, :48, :48]
    ball = (3 * (z - 8)) ** 2 + (y - 30) ** 2 + (x - 20) ** 2 < 14**2
    data = (200 * ball - 100 + np.random.default_rng(0).normal(0, 5, ball.shape)).astype(np.int16)
    las = Geometry((3.0, 1.0, 1.0), "mm", (0.0, 0.0, 0.0), (1, 0, 0, 0, -1, 0, 0, 0, 1))
    image = viewer.add_layer(Layer.create(*scan_layers(kc.Scan(data, las), "ct")[0]))
    widget = dock(ObjectWidget)

    def letters():
        sides = ("top_center", "bottom_center", "middle_left", "middle_right")
        return "".join(viewer.canvas.overlays[f"kconvex_{side}"].text for side in sides)

    assert letters() == "APRL"
    assert [str(way) for way in viewer.scene.camera.orientation] == ["away", "up", "right"]
    for view, expected in (("Coronal", "SIRL"), ("Sagittal", "SIAP"), ("Axial", "APRL")):
        widget.views.buttons[view].native.click()
        assert letters() == expected
    widget.window.value = "Lung"
    assert image.contrast_limits == [-1350, 150]

    widget.marks.layer("seeds").paint((8, 30, 20), 1)
    finish(widget)
    millilitres = float(widget.objects.item("object").text(1).split()[0])
    assert millilitres == pytest.approx(4 / 3 * np.pi * 1.4**3, rel=0.05)
    viewer.dims.ndisplay = 3
    finish(widget)
    (surface,) = (layer for layer in viewer.layers if layer.visible)
    assert isinstance(surface, Surface)
    assert surface.extent.world.mean(axis=0) == pytest.approx(image.data_to_world((8, 30, 20)), abs=1)
    assert (viewer.screenshot(flash=False)[..., 0] > 60).mean() > 0.05
    viewer.dims.ndisplay = 2
    finish(widget)
    assert surface not in viewer.layers
    assert all(layer.visible for layer in viewer.layers)
    monkeypatch.setattr(dialogs, "ask_to_save", lambda parent, title, name, formats: tmp_path / name)
    widget.files.save_mesh.native.click()
    finish(widget)
    assert (tmp_path / "ct.stl").stat().st_size > 10_000


def test_two_hundred_edits_leak_no_results_threads_or_layers(viewer, solved, finish, monkeypatch):
    monkeypatch.setattr("napari_kconvex.workflows.session.history.MOST_STEPS", 10)
    mine, patches, counts = viewer.layers["mine"], [], []
    for layer in viewer.layers[:-1]:
        layer.visible = layer is mine  # drawing them in software would take most of the time
    for number in range(200):
        mine.data_setitem((np.array([30]), np.array([33])), (number + 1) % 2)
        solved.live.flush()
        if number % 5 == 4:  # the edits between replace a running solve
            finish(solved)
            patches.append(weakref.ref(solved.session.result.parts[0].patch))
        if number in (49, 199):
            gc.collect()
            counts.append((len(gc.get_objects()), threading.active_count(), len(viewer.layers)))
    assert len({id(patch()) for patch in patches if patch() is not None}) <= 3
    assert counts[1][1:] == counts[0][1:]
    assert counts[1][0] - counts[0][0] < 1500


def test_the_channels_of_a_pyramid_are_segmented_at_a_chosen_level(viewer, widget, finish):
    noise = np.random.default_rng(1).normal(0, 4, IMAGE.shape)
    first, second = (
        viewer.add_image([da.from_array(a), a[::2, ::2]], contrast_limits=(0, 130)) for a in (noise, IMAGE)
    )
    widget.choice.channels.value, widget.choice.level.value = [first, second], 1
    widget.marks.seeds.value = shapes = viewer.add_shapes([[[40, 95], [40, 105]]], shape_type="line")
    shapes.add([[30, 24], [30, 32]], shape_type="path")
    widget.undo()
    finish(widget)
    assert shapes.shape_type == ["line"]
    assert dice(union(widget), RIGHT[::2, ::2]) > 0.9
    assert tuple(widget.live.work.outputs.layers["union"].scale) == (2, 2)
    widget.redo()
    assert shapes.shape_type == ["line", "path"]


def test_the_demo_opens_its_result_ready_to_edit(viewer, finish, monkeypatch):
    phantom = ct_phantom()
    result = kc.segment(phantom.scan, phantom.seeds, phantom.background)
    monkeypatch.setattr("napari.Viewer", lambda: viewer)
    monkeypatch.setattr("napari.run", lambda: None)
    demo.show(phantom, result)
    widget = viewer.window.dock_widgets["Segment object (napari-kconvex)"]
    finish(widget)
    assert np.array_equal(union(widget), result.union)
    assert np.array_equal(widget.marks.seeds.value.data, phantom.seeds)
    viewer.window.remove_dock_widget(widget.native)
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setattr("os.environ", {})
    with pytest.raises(kc.InputError, match="no display"):
        demo.show(phantom, result)
