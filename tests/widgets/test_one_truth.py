"""What is on screen is what is measured, saved and reopened."""

import numpy as np
import pytest
from napari.layers import Layer

import napari_kconvex as kc
from napari_kconvex.scan import Geometry
from napari_kconvex.widgets.cells import CellsWidget
from napari_kconvex.widgets.controls import dialogs
from napari_kconvex.widgets.layers.image_source import scan_layers
from napari_kconvex.widgets.layers.transforms import about
from napari_kconvex.widgets.objects import ObjectWidget

Y, X = np.mgrid[:70, :110]
CENTRES = np.array([(22, 24), (40, 38), (24, 80), (50, 88)])
MOVIE = np.stack(
    [
        sum(100.0 * (np.hypot(Y - y - 2 * t, X - x + t) < 13) for y, x in CENTRES)
        + np.random.default_rng(t).normal(20, 4, Y.shape)
        for t in range(4)
    ]
)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.setattr(dialogs, "ask_to_save", lambda parent, title, name, formats: tmp_path / name)
    monkeypatch.setattr(dialogs, "ask_to_open", lambda *_: tmp_path / "scan.kconvex")


@pytest.fixture
def press(finish):
    def press(widget, button):
        button.native.click()
        finish(widget)

    return press


def on_screen(widget):
    """Return each part's mask, read from the layers alone."""
    layers = widget.live.work.outputs.layers
    pictures = [layer.data.reshape(Y.shape) for key, layer in layers.items() if key != "union"]
    masks = {int(i): picture == i for picture in pictures for i in np.unique(picture[picture > 0])}
    if "union" not in layers:
        return masks
    # Finished objects show in the union alone, where a child covers its parent.
    result, union = widget.session.result, layers["union"].data.reshape(Y.shape)
    assert sorted(masks) == [part.id for part in result.parts_of(widget.session.object)]
    assert np.array_equal(union > 0, result.union)
    for number, each in enumerate(result.objects, 1):
        alone = ~np.any([Y < 0, *(result.mask(part.id) for part in result.parts if part.object != each.name)], axis=0)
        assert np.array_equal(union[alone] == number, result.object_mask(each.name)[alone])
    return {i: result.mask(i) for i in result.ids} | masks


def assert_same(result, masks):
    assert result.ids == sorted(masks)
    assert all(np.array_equal(result.mask(i), mask) for i, mask in masks.items())


@pytest.mark.parametrize(("kind", "seed"), [(ObjectWidget, 0), (CellsWidget, 1)])
def test_random_edits_leave_layers_table_file_and_session_alike(viewer, dock, finish, press, tmp_path, kind, seed):
    viewer.add_image(MOVIE[:2], name="scan", axis_labels=("t", "y", "x"))
    widget, rng, seen = dock(kind), np.random.default_rng(seed), {}
    actions = ["stroke", "stroke", "include", "exclude", "paint", "paint", "erase", "erase", "object", "delete"]
    actions = ["stroke", *rng.permutation(2 * [*actions, "undo", "redo", "frame", "reopen"]), "reopen"]
    for action in actions:
        t = viewer.dims.current_step[0]
        spot, layers = (t, *CENTRES[rng.integers(4)] + rng.integers(-12, 13, 2)), widget.live.work.outputs.layers
        if action in ("stroke", "include", "exclude"):
            {"stroke": widget.new_part, "include": widget.include, "exclude": widget.exclude}[action]()
            layer = viewer.layers.selection.active
            layer.paint(spot, layer.selected_label) if hasattr(layer, "paint") else layer.add(spot)
        elif action in ("paint", "erase") and (used := [layer for layer in layers.values() if layer.data.any()]):
            layer = used[rng.integers(len(used))]
            layer.brush_size = 9
            layer.paint((0, *spot[1:]), int(layer.data.max()) if action == "paint" else 0)
            painted = layer.data.copy()
            finish(widget)
            if about(layer)["role"] == "union":
                assert np.array_equal(layer.data, painted)
            else:
                now = on_screen(widget)
                assert all(np.array_equal(now[i], painted[0] == i) for i in np.unique(painted[painted > 0]))
        elif action == "object" and kind is ObjectWidget:
            widget.objects.new.native.click()
        elif action == "delete" and widget.session.result.ids:
            widget.selection.select(int(rng.choice(widget.session.result.ids)))
            widget.parts.delete.native.click()
        elif action in ("undo", "redo"):
            getattr(widget, action)()
        elif action == "frame":
            viewer.dims.set_current_step(0, 1 - t)
        elif action == "reopen":
            press(widget, widget.files.save_session)
            viewer.layers.clear()
            viewer.add_image(MOVIE[:2], name="scan", axis_labels=("t", "y", "x"))
            press(widget, widget.files.open_session)
            for frame, masks in seen.items():
                viewer.dims.set_current_step(0, frame)
                finish(widget)
                assert_same(widget.session.result, masks)
                assert_same(widget.session.result, on_screen(widget))
        finish(widget)
        assert not widget.bar.failed and not widget.files.bar.failed, (action, widget.bar.text, widget.files.bar.text)

        t, result = viewer.dims.current_step[0], widget.session.result
        seen[t] = masks = on_screen(widget)
        assert_same(result, masks)
        press(widget, widget.files.save_session)
        assert_same(kc.Session.open(tmp_path / "scan.kconvex", MOVIE[t], time=t).result, masks)
        if masks:
            press(widget, widget.files.save_result)
            assert_same(kc.load(tmp_path / "scan.seg.nrrd"), masks)
            for _, rows in widget.parts.table.frame.groupby("object"):
                assert rows["pixels"].sum() == np.any([masks[i] for i in rows["id"]], axis=0).sum()


def test_every_frame_of_a_movie_is_saved_and_reopened_on_the_same_layers(viewer, dock, finish, press):
    viewer.add_image(MOVIE, name="scan")
    widget, found = dock(CellsWidget), []
    widget.choice.axes.value = "tyx"
    widget.choice.axes.native.editingFinished.emit()
    for t in range(4):
        viewer.dims.set_current_step(0, t)
        press(widget, widget.find_button)
        found.append(on_screen(widget))
    press(widget, widget.files.save_session)
    count = len(viewer.layers)
    press(widget, widget.files.open_session)
    assert len(viewer.layers) == count

    viewer.layers.clear()
    viewer.add_image(MOVIE[::-1], name="scan")
    press(widget, widget.files.open_session)
    assert "another image" in widget.files.bar.text
    viewer.layers.clear()
    viewer.add_image(MOVIE, name="scan")
    press(widget, widget.files.open_session)
    assert not widget.files.bar.text
    for t in range(4):
        viewer.dims.set_current_step(0, t)
        finish(widget)
        assert_same(widget.session.result, found[t])
    assert sum(about(layer).get("role") == "seeds" for layer in viewer.layers) == 1


def test_a_reopened_widget_goes_on_with_the_same_cells_and_layers(viewer, dock, finish, press):
    viewer.add_image(MOVIE[0])
    widget = dock(CellsWidget)
    press(widget, widget.find_button)
    layers, masks = list(viewer.layers), on_screen(widget)
    first = widget.live.work.outputs.layers[1]
    viewer.window.remove_dock_widget(widget.native)
    first.data[:3, :3] = 1
    masks[1][:3, :3] = True
    again = dock(CellsWidget)
    press(again, again.run_button)
    assert_same(again.session.result, masks)
    assert [layer.name for layer in viewer.layers] == [layer.name for layer in layers]
    assert all(layer in viewer.layers for layer in layers if layer.name != "cell ids")


def test_exclude_takes_from_the_selected_cell_alone(viewer, dock, finish, press):
    viewer.add_image(MOVIE[0])
    widget = dock(CellsWidget)
    widget.marks.seeds.value = viewer.add_points(CENTRES)
    press(widget, widget.run_button)
    before, spot = on_screen(widget), (31, 31)
    assert before[1][spot] and before[2][spot]
    widget.selection.select(2)
    widget.exclude()
    layer = viewer.layers.selection.active
    layer.paint(spot, layer.selected_label)
    finish(widget)
    assert np.array_equal(on_screen(widget)[1], before[1])
    assert not on_screen(widget)[2][spot]


def test_extended_labels_are_confined_as_in_python(viewer, dock, press):
    labels = sum(i * (np.hypot(Y - y, X - x) < 8) for i, (y, x) in enumerate(CENTRES, 1))
    viewer.add_image(MOVIE[0])
    widget = dock(CellsWidget)
    widget.given.value = viewer.add_labels(labels.copy())
    press(widget, widget.extend_button)
    assert_same(kc.segment_cells(MOVIE[0], labels=labels), on_screen(widget))
    assert np.array_equal(widget.given.value.data, labels)


@pytest.mark.parametrize(("names", "column"), [((), "mean_c1"), (("DAPI", "GFP"), "mean_GFP")])
def test_a_column_keeps_its_channel_when_another_is_unticked(viewer, dock, finish, press, names, column):
    scan = kc.Scan(np.stack([MOVIE[0], 3 * MOVIE[0]]), Geometry((1.0, 1.0)), 0, channel_names=names)
    _, second = (viewer.add_layer(Layer.create(*layer)) for layer in scan_layers(scan, "scan"))
    widget = dock(CellsWidget)
    widget.choice.image.value = second
    press(widget, widget.find_button)
    both = widget.parts.table.frame[column].mean()
    widget.choice.channels.value = [second]
    finish(widget)
    frame = widget.parts.table.frame
    assert [name for name in frame if name.startswith("mean") and name.count("_") == 1] == [column]
    assert frame[column].mean() == pytest.approx(both, rel=0.05)


def test_a_binary_layer_seeds_a_cell_a_piece(viewer, dock, press):
    dots = np.zeros(Y.shape, np.uint8)
    dots[*CENTRES.T] = 255
    viewer.add_image(MOVIE[0])
    widget = dock(CellsWidget)
    widget.marks.seeds.value = viewer.add_labels(dots)
    press(widget, widget.run_button)
    assert_same(kc.segment_cells(MOVIE[0], dots), on_screen(widget))
    assert len(on_screen(widget)) == 4


def test_two_planes_are_not_taken_for_a_volume_without_asking(viewer, dock, press):
    viewer.add_image(MOVIE[[0, 0]])
    widget = dock(CellsWidget)
    assert "cyx" in widget.bar.text and widget.live.work is None
    widget.choice.axes.value = "cyx"
    widget.choice.axes.native.editingFinished.emit()
    press(widget, widget.find_button)
    assert widget.session.result.shape == Y.shape
