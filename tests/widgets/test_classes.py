import numpy as np
import pytest

import napari_kconvex as kc
from napari_kconvex.widgets.classes import ClassesWidget
from napari_kconvex.widgets.controls import dialogs

TRUTH = np.broadcast_to(np.arange(60) // 20 + 1, (40, 60))


def picture(noise=5, seed=0):
    return (TRUTH * 60 + np.random.default_rng(seed).normal(0, noise, TRUTH.shape)).astype(np.uint8)


@pytest.fixture
def press(finish):
    def press(widget, button):
        button.native.click()
        finish(widget.bar)
        assert not widget.bar.failed, widget.bar.text

    return press


@pytest.fixture
def widget(viewer, dock, press):
    viewer.add_image(picture(), name="a", scale=(2, 0.5), translate=(7, 9))
    widget = dock(ClassesWidget)
    press(widget, widget.run_button)
    return widget


def test_classes_lie_on_the_image_with_their_table_plot_and_extras(viewer, widget, finish):
    layer = viewer.layers["a classes"]
    assert np.array_equal(layer.data, TRUTH)
    assert np.array_equal(layer.extent.world, viewer.layers["a"].extent.world)
    assert widget.table.frame["area"].tolist() == [800] * 3
    assert len(widget.plot.canvas.figure.axes[0].lines) == 4
    widget.probability.value = widget.rebuilt.value = True
    widget.table.view.selectRow(2)
    finish(widget.bar)
    assert np.array_equal(viewer.layers["a probability of class 3"].data > 0.5, TRUTH == 3)
    assert viewer.layers["a rebuilt"].data == pytest.approx(TRUTH * 60, abs=1)
    assert widget.image.choices == (viewer.layers["a"],)


def test_smoothness_relabels_the_same_layer_and_spares_edits(viewer, dock, press, finish):
    viewer.add_image(picture(noise=18), name="a")
    widget = dock(ClassesWidget)
    widget.n_classes.value = 3
    press(widget, widget.run_button)
    layer, mixture = viewer.layers["a classes"], widget.result.mixture
    errors = np.sum(layer.data != TRUTH)
    widget.automatic.value, widget.smoothness.value = False, 0
    finish(widget.bar)
    assert widget.result.mixture is mixture
    assert np.sum(layer.data != TRUTH) > 5 * errors
    layer.paint((5, 5), 9)
    widget.smoothness.value = 2
    finish(widget.bar)
    assert viewer.layers["a classes (edited)"].data[5, 5] == 9


def test_a_saved_model_labels_another_image_and_the_first_result_stays(viewer, widget, press, monkeypatch, tmp_path):
    monkeypatch.setattr(dialogs, "ask_to_save", lambda parent, title, name, formats: tmp_path / name)
    monkeypatch.setattr(dialogs, "ask_to_open", lambda *_: tmp_path / "mixture.json")
    press(widget, widget.save_button)
    press(widget, widget.plot_button)
    assert (tmp_path / "classes.png").read_bytes().startswith(b"\x89PNG")
    for name, button in (("b", widget.open_button), ("c", widget.apply_button)):
        widget.image.value = viewer.add_image(picture(seed=1)[:, 20:], name=name)
        press(widget, button)
        assert np.array_equal(viewer.layers[f"{name} classes"].data, TRUTH[:, 20:])
    assert "a classes" in viewer.layers


def test_a_class_is_sent_on_as_seeds_or_background(viewer, widget, press):
    for number, button, role in ((3, widget.seeds_button, "seeds"), (1, widget.background_button, "background")):
        widget.chosen.value = number
        press(widget, button)
        assert set(TRUTH[viewer.layers[f"a class {number} {role}"].data > 0]) == {number}


def test_colour_movie_is_labelled_at_the_shown_time_inside_a_mask(viewer, dock, press):
    frame = np.dstack([picture(), picture(seed=1) // 2, picture(seed=2)])
    viewer.add_image(np.stack([frame * 0, frame]), name="movie", axis_labels=("t", "y", "x"))
    viewer.dims.set_current_step(0, 1)
    widget = dock(ClassesWidget)
    widget.mask.value = viewer.add_labels((TRUTH > 1).astype(np.uint8))
    widget.rebuilt.value = True
    press(widget, widget.run_button)
    layer = viewer.layers["movie classes"]
    assert (layer.translate[0], viewer.layers["movie rebuilt"].rgb) == (1, True)
    assert np.array_equal(layer.data[0], TRUTH - 1)
    press(widget, widget.seeds_button)


def test_errors_are_shown_and_leave_the_widget_usable(viewer, dock, press, finish):
    widget = dock(ClassesWidget)
    widget.run()
    assert "no image" in widget.bar.text
    viewer.add_image(TRUTH.astype(float), name="flat")
    widget.n_classes.value = 5
    widget.run()
    finish(widget.bar)
    assert "only 3 distinct" in widget.bar.text
    widget.n_classes.value = 0
    press(widget, widget.run_button)
    assert np.array_equal(viewer.layers["flat classes"].data, TRUTH)


def test_large_regions_are_found_on_request(widget, press):
    widget.regions.value = True
    press(widget, widget.run_button)
    expected = kc.fit_mixture(picture(), regions=True)
    assert (widget.result.mixture.n_classes, widget.smoothness.value) == (12, expected.smoothness)


def test_a_class_and_the_lighter_ones_become_one_background(viewer, widget, press):
    widget.chosen.value, widget.joined.value = 2, "and lighter"
    press(widget, widget.background_button)
    assert viewer.layers["a classes 2 to 3 background"].data[20, 30:50].all()
