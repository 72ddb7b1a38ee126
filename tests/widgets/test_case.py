"""A whole case, with mouse and keys, from opening it to the next."""

import io

import highdicom as hd
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import slicerio
from file_samples import write_series
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from scipy import ndimage

import napari_kconvex as kc
from napari_kconvex.widgets.controls import dialogs
from napari_kconvex.widgets.objects import ObjectWidget


def test_liver_lesions_spleen_cut_report_exports_and_next_case(viewer, dock, mouse, finish, tmp_path, monkeypatch):
    phantom, study = kc.ct_phantom(lesions=True), tmp_path / "study"
    for name in ("first", "second"):
        (study / name).mkdir(parents=True)
        write_series(study / name, (phantom.scan.data + 1100).astype(np.uint16), phantom.scan.geometry, intercept=-1100)
    monkeypatch.setattr(dialogs, "ask_for_folder", lambda *_: study)
    widget = dock(ObjectWidget)
    widget.cases.folder_button.native.click()
    finish(widget)
    at = viewer.layers["first"].data_to_world

    def gesture(keys, pixels):
        widget.planes.go_to(np.array(pixels[0]))
        mouse.key(keys)
        finish(widget)
        mouse.drag([at(pixel) for pixel in pixels])
        finish(widget)
        assert not widget.bar.failed, widget.bar.text

    def name(text):
        tree = widget.objects.tree
        tree.editItem(tree.currentItem(), 0)
        QTest.keyClicks(editor := tree.indexWidget(tree.currentIndex().siblingAtColumn(0)), text)
        QTest.keyClick(editor, Qt.Key.Key_Return)
        QTest.qWait(10)
        finish(widget)

    name("liver")
    for part in range(1, phantom.seeds.max() + 1):
        gesture("Shift+N", np.argwhere(phantom.seeds == part)[[0, -1]])
    for title in ("tumour 1", "tumour 2", "spleen"):
        mouse.key("Shift+O")
        name(title)
        z = phantom.objects[title].sum(axis=(1, 2)).argmax()
        rows, columns = ndimage.find_objects(phantom.objects[title][z].astype(int))[0]
        corners = np.array([(z, rows.start - 1, columns.start - 1), (z, rows.stop, columns.stop)])
        gesture("Shift+X", np.linspace(*corners, 3).astype(int))
    result = widget.session.result
    assert [(each.name, each.parent) for each in result.objects] == [
        ("liver", None),
        ("tumour 1", "liver"),
        ("tumour 2", "liver"),
        ("spleen", None),
    ]
    for title, truth in phantom.objects.items():
        found = result.object_mask(title)
        assert 2 * (found & truth).sum() / (found.sum() + truth.sum()) > 0.75, title
    assert len(viewer.layers) <= 12

    widget.objects.tree.setCurrentItem(widget.objects.item("liver"))
    finish(widget)
    gesture("Shift+K", [(28, 20, 80), (28, 80, 85), (28, 150, 90)])
    table = widget.table.frame.set_index("object")
    assert table.loc["liver", "remnant_ml"] + table.loc["liver", "resected_ml"] == pytest.approx(
        table.loc["liver", "volume_ml"]
    )

    for button, ending in [
        (widget.files.save_report, ".html"),
        *((widget.files.save_result, e) for e in (".nii.gz", ".seg.nrrd", ".dcm")),
    ]:
        monkeypatch.setattr(dialogs, "ask_to_save", lambda *_, ending=ending: tmp_path / f"case{ending}")
        button.native.click()
        finish(widget)
        assert not widget.files.bar.failed, widget.files.bar.text
    page = pd.read_html(io.StringIO((tmp_path / "case.html").read_text("utf-8")))[0]
    labels, slicer = nib.load(tmp_path / "case.nii.gz"), slicerio.read_segmentation(str(tmp_path / "case.seg.nrrd"))
    seg, voxel = hd.seg.segread(tmp_path / "case.dcm"), np.prod(labels.header.get_zooms()) / 1000
    for number, (title, volume) in enumerate(table["volume_ml"].items(), 1):
        segment = slicerio.segment_from_name(slicer, title)
        counts = [
            np.isin(labels.dataobj, [1, 2, 3] if title == "liver" else [number]).sum(),
            (slicer["voxels"][segment["layer"]] == segment["labelValue"]).sum(),
            seg.get_volume(segment_numbers=seg.get_segment_numbers(segment_label=title)).array.sum(),
        ]
        assert np.multiply(counts, voxel) == pytest.approx(volume)
        shown = [
            widget.objects.item(title).text(1),
            page.set_index(page.columns[0]).filter(like="olume").loc[title].iloc[0],
        ]
        assert [float(str(text).split()[0].replace(",", "")) for text in shown] == pytest.approx([volume] * 2, rel=0.01)

    widget.cases.walk.next_button.native.click()
    finish(widget)
    assert [layer.name for layer in viewer.layers] == ["second"]
    assert (widget.session.objects, widget.session.result.ids) == (list(table.index), [])
    saved = kc.Session.open(study / "kconvex-sessions" / "first.kconvex", kc.read(study / "first")).result
    pd.testing.assert_frame_equal(saved.measure(by="object").set_index("object"), table)
