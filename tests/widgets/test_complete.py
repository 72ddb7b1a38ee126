import numpy as np
import pytest
from napari.layers import Shapes

import napari_kconvex as kc
from napari_kconvex.widgets.complete import CompleteWidget
from napari_kconvex.widgets.controls import dialogs

Y, X = np.indices((120, 220))
BEHIND = np.hypot(Y - 35, X - 35) < 22


def scene():
    """Disc 1 behind disc 2, a free disc 3, and the long ellipses 4, 5 and 6."""
    labels = BEHIND.astype(np.uint8)
    labels[np.hypot(Y - 35, X - 62) < 20] = 2
    labels[np.hypot(Y - 35, X - 130) < 18] = 3
    for number, x in ((4, 40), (5, 110), (6, 180)):
        labels[np.hypot((Y - 90) * 3, X - x) < 26 + number] = number
    return labels


@pytest.fixture
def widget(viewer, dock, finish):
    viewer.add_image((scene() * 30).astype(np.uint8), name="picture", scale=(2, 2))
    viewer.add_labels(scene(), name="things", scale=(2, 2))
    widget = dock(CompleteWidget)
    widget.image.value = viewer.layers["picture"]
    widget.run_button.clicked()
    finish(widget.bar)
    assert not widget.bar.failed, widget.bar.text
    return widget


def test_rebuilt_regions_ellipses_and_measures_are_shown_and_a_second_run_reuses_them(viewer, widget, finish):
    regions = viewer.layers["things rebuilt regions"].data
    assert np.count_nonzero((regions == 1) ^ (BEHIND & (scene() == 2))) < 25
    assert (viewer.layers["picture rebuilt"].data[regions == 1] == 30).all()
    shapes = viewer.layers["things ellipses"]
    assert isinstance(shapes, Shapes)
    assert shapes.shape_type == ["ellipse", "line", "line"]
    assert shapes.data_to_world(shapes.data[0].mean(axis=0)) == pytest.approx((70, 70), abs=1)
    assert widget.table.frame.area[0] == pytest.approx(4 * BEHIND.sum(), rel=0.02)
    assert widget.objects.choices == (viewer.layers["things"],)
    before = list(viewer.layers)
    widget.run()
    finish(widget.bar)
    assert list(viewer.layers) == before


def test_clicked_examples_train_a_tree_that_is_saved_and_recognises_another_layer(
    viewer, widget, dock, finish, mouse, monkeypatch, tmp_path
):
    viewer.reset_view()
    widget.by_click.value = True
    for name, places in (("<b>disc</b>", [(35, 62), (35, 130)]), ("rod", [(90, 40), (90, 110)])):
        widget.class_name.value = name
        for place in places:
            mouse.click(np.multiply(place, 2))
    assert widget.result.examples == {2: "<b>disc</b>", 3: "<b>disc</b>", 4: "rod", 5: "rod"}
    widget.train_button.clicked()
    finish(widget.bar)
    expected = ["<b>disc</b>"] * 3 + ["rod"] * 3
    assert widget.table.frame["class"].tolist() == expected
    assert list(viewer.layers["things classes"].text.values) == expected
    assert "<b>disc</b>" in widget.rules.value
    monkeypatch.setattr(dialogs, "ask_to_save", lambda *_: tmp_path / "tree.json")
    monkeypatch.setattr(dialogs, "ask_to_open", lambda *_: tmp_path / "tree.json")
    widget.save_tree()

    viewer.layers.clear()
    viewer.add_labels(scene().T.copy())
    other = dock(CompleteWidget)
    other.open_tree()
    finish(other.bar)
    other.run()
    finish(other.bar)
    assert other.table.frame["class"].tolist() == expected


def test_examples_come_from_a_table_and_objects_are_saved_with_overlaps(widget, monkeypatch, tmp_path):
    (tmp_path / "classes.csv").write_text("id,example,class\n1,disc,disc\n2,,rod\n4,rod,rod\n")
    monkeypatch.setattr(dialogs, "ask_to_open", lambda *_: tmp_path / "classes.csv")
    monkeypatch.setattr(dialogs, "ask_to_save", lambda *_: tmp_path / "whole.seg.nrrd")
    widget.import_examples()
    assert widget.table.frame["example"].tolist() == ["disc", "", "", "rod", "", ""]
    widget.save_objects()
    assert kc.load(tmp_path / "whole.seg.nrrd").overlap.max() == 2


def test_a_volume_gets_ellipsoids(viewer, dock, finish):
    z, y, x = np.indices((14, 40, 40))
    viewer.add_labels(
        (np.sqrt((2 * z - 6) ** 2 + (y - 20) ** 2 + (x - 20) ** 2) < 14).astype(np.uint8), scale=(2, 1, 1)
    )
    widget = dock(CompleteWidget)
    widget.run()
    finish(widget.bar)
    assert widget.table.frame.volume[0] == pytest.approx(4 / 3 * np.pi * 14**3, rel=0.06)
    assert [layer.ndim for layer in viewer.layers if isinstance(layer, Shapes)] == [3]


def test_buttons_pressed_too_early_say_what_is_missing(viewer, dock):
    widget = dock(CompleteWidget)
    for action, cure in ((widget.run, "Labels layer"), (widget.train, "press Complete"), (widget.save_tree, "Train")):
        action()
        assert widget.bar.failed
        assert cure in widget.bar.text


def test_the_coin_sample_opens_with_covered_coins_that_are_completed(viewer, dock, finish):
    viewer.open_sample("napari-kconvex", "coins")
    widget = dock(CompleteWidget)
    widget.objects.value = viewer.layers["visible coins"]
    widget.occluder.value = viewer.layers["bars"]
    widget.run()
    finish(widget.bar)
    rebuilt = viewer.layers["visible coins rebuilt regions"].data > 0
    assert viewer.layers["bars"].data[rebuilt].mean() > 0.8
    assert rebuilt.sum() > 3000
