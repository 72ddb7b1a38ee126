import numpy as np
import pandas as pd
from movies import two_lanes
from napari.layers import Labels, Tracks
from qtpy.QtGui import QCloseEvent

import napari_kconvex as kc
from napari_kconvex.widgets.controls import dialogs
from napari_kconvex.widgets.controls.quitting import QuitGuard
from napari_kconvex.widgets.tracking.widget import TrackWidget


def shown(widget):
    layers = [layer for layer in widget.work.layers.layers.values() if isinstance(layer, Labels)]
    return np.max([np.asarray(layer.data) for layer in layers], axis=0)


def test_a_movie_is_tracked_mended_saved_and_opened(viewer, dock, finish, mouse, tmp_path, monkeypatch):
    scan, _ = two_lanes()
    viewer.add_image(scan.data, name="movie")
    widget = dock(TrackWidget)

    def press(button):
        button.native.click()
        finish(widget)
        assert not widget.bar.failed, widget.bar.text

    def click(time, position):
        viewer.dims.set_point(0, time)
        mouse.click(position)
        finish(widget)
        assert not widget.bar.failed, widget.bar.text

    assert widget.choice.axes.value == "tyx"
    press(widget.run_button)
    tracks = kc.track(scan)
    upper, lower = tracks.labels[0, 18, 20], tracks.labels[0, 46, 75]
    (lines,) = (layer for layer in viewer.layers if isinstance(layer, Tracks))
    assert np.array_equal(shown(widget), tracks.labels) and np.allclose(lines.data, tracks.points)
    assert len(viewer.layers) == 3 and not viewer.layers["movie cells"].editable
    widget.plot.measure.value = "mean"
    curves = widget.plot.canvas.figure.axes[0].collections[0].get_segments()
    assert np.allclose(curves[0][:, 1], tracks.measure().query("id == 1")["mean"])

    viewer.reset_view()
    click(4, (18, 40))
    assert widget.selected == upper
    press(widget.tools.buttons["cut"])
    assert shown(widget)[7, 18, 55] == 3
    click(2, (18, 30))
    press(widget.tools.buttons["link"])
    click(6, (18, 50))
    assert np.array_equal(shown(widget), tracks.labels)

    click(3, (46, 60))
    press(widget.tools.buttons["delete"])
    assert widget.work.tracks.spans[lower] == (0, 2) and len(widget.plot.table) == 11
    press(widget.run_button)
    assert not shown(widget)[3:, 36:].any()
    press(widget.tools.buttons["add"])
    click(4, (46, 55))
    assert shown(widget)[7, 46, 40] and not shown(widget)[3, 46, 60]

    click(5, (18, 45))
    press(widget.tools.buttons["draw"])
    viewer.layers["outline"].paint((0, 18, 55), 1)
    press(widget.tools.buttons["draw"])
    assert shown(widget)[5, 18, 57] == upper and "outline" not in viewer.layers

    edited = shown(widget)
    monkeypatch.setattr(dialogs, "confirm", lambda *_: False)
    for name in ("a.csv", "a.ktracks"):
        monkeypatch.setattr(dialogs, "ask_to_save", lambda *_, name=name: tmp_path / name)
        press(widget.save_button)
        assert widget.native.findChild(QuitGuard).eventFilter(widget.native.window(), QCloseEvent()) == (
            name == "a.csv"
        )
    assert pd.read_csv(tmp_path / "a.csv")["pixels"].sum() == np.count_nonzero(edited)
    press(widget.tools.buttons["cut"])
    assert widget.work.unsaved
    press(widget.undo_button)
    assert not widget.work.unsaved
    press(widget.undo_button)
    assert not shown(widget)[5, 18, 57] and widget.work.unsaved
    monkeypatch.setattr(dialogs, "ask_to_open", lambda *_: tmp_path / "a.ktracks")
    press(widget.open_button)
    assert np.array_equal(shown(widget), edited) and not widget.work.unsaved

    viewer.window.remove_dock_widget(widget.native)
    assert np.array_equal(dock(TrackWidget).work.tracks.labels, edited)


def test_tracks_lie_on_a_scaled_movie_of_volumes_with_channels(viewer, dock, finish):
    scan, _ = kc.movie_phantom(0, 2, (16, 40, 40), 3, radius=5, speed=1, divisions=0)
    image = viewer.add_image(np.stack([scan.data] * 2, axis=1), scale=(1, 1, 0.5, 0.5, 0.5), translate=(0, 0, 3, 4, 5))
    widget = dock(TrackWidget)
    widget.choice.axes.value = "zczyx"
    widget.run_button.native.click()
    assert widget.bar.failed and "one t" in widget.bar.text
    widget.choice.axes.value = "tczyx"
    widget.choice.axes.native.editingFinished.emit()
    widget.sources.channels.value = [1]
    widget.run_button.native.click()
    finish(widget)
    assert not widget.bar.failed, widget.bar.text
    widget.visit(2, 1)
    cells = widget.work.layers.layers["cells"]
    assert cells.data.shape == image.data.shape and cells.get_value(viewer.dims.point, world=True) == 2
    assert widget.work.tracks.options["channels"] == [1] and "volume_px3" in widget.plot.measure.choices


def test_clicks_in_the_first_frame_choose_the_cells(viewer, dock, finish):
    viewer.add_image(two_lanes(frames=4)[0].data)
    clicks = viewer.add_points([(0, 46, 75)])
    widget = dock(TrackWidget)
    widget.sources.seeds.value = clicks
    widget.run_button.native.click()
    finish(widget)
    assert not widget.bar.failed, widget.bar.text
    assert np.unique(shown(widget)).tolist() == [0, 1] and shown(widget)[3, 46, 40] == 1
