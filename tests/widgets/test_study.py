"""Editing, filtering, teaching and a whole study, driven in a real viewer."""

import time
from colorsys import rgb_to_hsv

import numpy as np
import pandas as pd
import pytest
from micrographs import two_kinds
from napari.layers import Labels
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication
from wells import write_study

import napari_kconvex as kc
from napari_kconvex.cli import main
from napari_kconvex.results.colours import colour_of
from napari_kconvex.widgets.cells import CellsWidget
from napari_kconvex.widgets.controls import dialogs


@pytest.fixture
def answers(monkeypatch):
    """The answers to the next dialogs."""
    queue = []
    for name in ("ask_to_open", "ask_to_save", "ask_for_folder", "confirm"):
        monkeypatch.setattr(dialogs, name, lambda *_: queue.pop(0))
    return queue


def loop(y, x, radius):
    return [(y + radius * np.sin(angle), x + radius * np.cos(angle)) for angle in np.linspace(0, 6.1, 16)]


def on_show(widget):
    return sorted({int(i) for layer in widget.live.work.outputs.layers.values() for i in np.unique(layer.data)} - {0})


def test_a_study_is_tuned_run_reviewed_and_read(viewer, dock, mouse, finish, answers, tmp_path):
    manifest, out = write_study(tmp_path / "wells"), tmp_path / "out"
    viewer.open(tmp_path / "wells" / "a.ome.tif", plugin="napari-kconvex")
    widget = dock(CellsWidget)
    study, widget.nuclei.value = widget.study, viewer.layers["a DAPI"]
    mouse.key("Shift+F")
    finish(widget)
    assert len(on_show(widget)) == 6 and len(np.unique(viewer.layers["nuclei"].data)) == 7
    assert widget.form.controls["diameter"].number.value == pytest.approx(14, rel=0.2)

    widget.filters.fold.unfold()
    QApplication.processEvents()
    histogram = widget.filters.histogram
    QTest.mouseClick(histogram, Qt.MouseButton.LeftButton, pos=QPoint(round(histogram.position(95)), 30))
    finish(widget)
    assert widget.session.filters["area_um2"] == (pytest.approx(95, abs=2), None)
    assert on_show(widget) == widget.parts.table.frame.id.tolist() and len(on_show(widget)) == 5

    study.alike.value = True
    assert study.recipe().calibration.diameter == widget.session.calibration.diameter
    answers += [tmp_path / "recipe.json", manifest, out]
    for button in (study.save_button, study.manifest_button):
        button.native.click()
        finish(widget)
    assert study.bar.text.startswith("4 cases: 4 done"), study.bar.text
    command = ["batch", str(manifest), "--recipe", str(tmp_path / "recipe.json"), "--workers", "0", "--out"]
    assert main([*command, str(tmp_path / "again")]) == 0
    assert (tmp_path / "again" / "table.csv").read_bytes() == (out / "table.csv").read_bytes()

    answers.append(True)  # the tuned image may be closed
    study.review_button.native.click()
    finish(widget)
    assert study.walk.case.name == "c" and "number of cells" in study.flags.value
    assert len(on_show(widget)) == 2 and not widget.live.work.unsaved
    mouse.key("Shift+L")
    mouse.drag(loop(36, 36, 7))
    finish(widget)
    assert len(on_show(widget)) == 3
    answers.append(tmp_path / "so far.csv")
    study.table.save_button.native.click()
    finish(widget)
    assert (pd.read_csv(tmp_path / "so far.csv").case == "c").sum() == 3 and study.walk.case.name == "c"
    study.walk.next_button.native.click()
    finish(widget)

    second = study.walk.case.name
    mouse.key("Shift+M")
    mouse.drag([(36, 12), (36, 20), (36, 28)])
    finish(widget)
    end = time.monotonic() + 60
    while not (out / "corrections" / f"{second}.kconvex").exists():  # no button is pressed, as when napari is killed
        assert time.monotonic() < end
        QTest.qWait(50)
    finish(widget)
    assert main([*command, str(out)]) == 0
    table = pd.read_csv(out / "table.csv")
    assert table.groupby("case").size().to_dict() == dict.fromkeys("abd", 5) | {"c": 3, second: 4}
    assert table.groupby("case").dose.first().tolist() == ["low", "low", "high", "high"]
    assert table.mean_unmixed_corrected_GFP.median() == pytest.approx(80, rel=0.05)
    assert (study.table.frame.case == "c").sum() == 3 and not widget.bar.failed


def test_taken_cells_are_split_and_deleted_and_show_their_ids(viewer, dock, mouse, finish):
    image, labels = two_kinds(0)
    viewer.add_image(image)
    widget = dock(CellsWidget)
    widget.given.value = viewer.add_labels(labels)
    widget.take_button.native.click()
    finish(widget)
    assert np.array_equal(widget.session.result.labels, labels)

    y, x = np.argwhere(labels == 1).mean(axis=0)
    mouse.key("Shift+S")
    mouse.drag([(y - 12, x), (y, x), (y + 12, x)])
    finish(widget)
    assert on_show(widget) == [*range(1, 15)] and np.array_equal(widget.session.result.union, labels > 0)
    mouse.key("Shift+X")
    mouse.drag(loop(y, x, 13))
    finish(widget)
    ids = viewer.layers["cell ids"].text
    assert on_show(widget) == [int(text) for text in ids.values] == [*range(2, 14)]
    hues = [rgb_to_hsv(*colour_of(part))[0] for part in widget.session.result.parts]
    assert [rgb_to_hsv(*colour[:3])[0] for colour in ids.color.array] == pytest.approx(hues, abs=1e-4)
    assert all(layer.data.any() for layer in viewer.layers if isinstance(layer, Labels))


def test_the_rest_follows_a_taught_region_and_so_does_the_next_image(viewer, dock, mouse, finish, answers, tmp_path):
    (image, labels), (other, truth) = two_kinds(0), two_kinds(1)
    viewer.add_image(image)
    widget = dock(CellsWidget)
    widget.teaching.teach_button.native.click()
    assert "No region is marked" in widget.bar.text
    mouse.key("Shift+F")
    finish(widget)
    found = widget.session.result
    assert len(found.ids) > 20
    wrong = [part.id for part in found.parts if part.seeds[0, 0] < 128 and not labels[tuple(part.seeds[0])]]
    widget.live.edit(lambda session: session.remove(wrong))
    finish(widget)
    taught = [part for part in widget.session.result.parts if part.seeds[0, 0] < 120]

    mouse.key("Shift+G")
    mouse.drag([(0, 0), (60, 80), (126, 159)])
    mouse.key("Shift+T")
    finish(widget)
    result = widget.session.result
    assert not widget.bar.failed, widget.bar.text
    assert kc.instance_scores(result, labels)["f1"] == 1
    assert all(np.array_equal(result.part(part.id).patch, part.patch) for part in taught)

    answers.append(tmp_path / "rings.npz")
    widget.teaching.save_button.native.click()
    widget.choice.image.value = viewer.add_image(other)
    mouse.key("Shift+F")
    finish(widget)
    assert kc.instance_scores(widget.session.result, truth)["f1"] > 0.9
    first = kc.load_classifier(tmp_path / "rings.npz").cells
    mouse.key("Shift+G")
    mouse.drag([(0, 0), (30, 80), (62, 159)])
    mouse.key("Shift+T")
    finish(widget)
    assert widget.appearance.classifier.cells > first >= len(taught)

    (tmp_path / "images").mkdir()
    for seed in (2, 3):
        kc.write_array(two_kinds(seed)[0], kc.Geometry((1.0, 1.0)), tmp_path / "images" / f"{seed}.tif")
    answers += [tmp_path / "recipe.json", tmp_path / "images", tmp_path / "out", True]
    for button in (widget.study.save_button, widget.study.folder_button, widget.teaching.forget_button):
        button.native.click()
        finish(widget)
    assert widget.study.table.frame.groupby("case").size().between(12, 14).all()
    assert widget.session.appearance["classifier"] is None
    widget.study.review_button.native.click()
    finish(widget)
    taught_in_all = kc.load_classifier(tmp_path / "recipe.classifier.npz").cells
    assert widget.session.appearance["classifier"].cells == taught_in_all and not widget.session.stale


def test_a_recipe_is_taken_up_and_a_cancelled_run_goes_on(viewer, dock, finish, answers, tmp_path):
    folder, out = write_study(tmp_path / "wells").parent, tmp_path / "out"
    recipe = kc.Recipe("cells", kc.Settings(smoothness=2), channels=("GFP",), filters={"area_um2": (100, None)})
    recipe.save(tmp_path / "recipe.json")
    viewer.open(folder / "a.ome.tif", plugin="napari-kconvex")
    widget = dock(CellsWidget)
    study = widget.study
    answers += [tmp_path / "recipe.json", folder, out, folder, out]
    study.open_button.native.click()
    widget.find_button.native.click()
    finish(widget)
    assert len(on_show(widget)) == 5 and study.recipe() == recipe
    widget.filters.border.value = True
    assert widget.filters.summary.value == "Kept: area_um2 >= 100, not at the border"
    widget.filters.border.value = False
    finish(widget)

    study.folder_button.native.click()
    study.bar.cancel_button.native.click()
    assert study.bar.text == "Cancelled." and not (out / "table.csv").exists()
    study.folder_button.native.click()
    finish(widget)
    table = study.table.frame
    assert table[table.case == "a"].mean_DAPI.tolist() == widget.parts.table.frame.mean_DAPI.tolist()
