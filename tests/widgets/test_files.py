"""Opening and saving through napari's own machinery, and importing seeds."""

from pathlib import Path

import npe2
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from file_samples import itk_image, ragged, turned, write_series
from PIL import Image
from qtpy.QtCore import QEventLoop, QTimer
from qtpy.QtWidgets import QApplication

import napari_kconvex as kc
from napari_kconvex.widgets.cells import CellsWidget
from napari_kconvex.widgets.import_seeds import ImportSeedsWidget
from napari_kconvex.widgets.readers import get_reader

PLUGIN = "napari-kconvex"
PIXELS = np.random.default_rng(0).integers(0, 2000, (6, 20, 27), np.uint16)


def test_every_command_of_the_manifest_can_be_imported():
    npe2.PluginManifest.from_file(Path(kc.__file__).with_name("napari.yaml")).validate_imports()


def test_files_that_napari_opens_properly_are_left_to_it(tmp_path):
    tifffile.imwrite(tmp_path / "plain.tif", PIXELS)
    tifffile.imwrite(tmp_path / "scaled.tif", PIXELS, imagej=True, metadata={"axes": "ZYX", "unit": "um", "spacing": 2})
    (tmp_path / "a.png").touch()
    assert [get_reader(str(tmp_path / name)) for name in ("plain.tif", "a.png", "", "missing.nii")] == [None] * 4
    assert get_reader(str(tmp_path / "scaled.tif"))


def test_plain_files_and_folders_open_as_without_the_plugin(viewer, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS)
    (tmp_path / "planes").mkdir()
    for z, plane in enumerate(PIXELS):
        Image.fromarray(plane).save(tmp_path / "planes" / f"{z}.png")
    for name, pixels, plugin in (
        ("a.tif", PIXELS, PLUGIN),
        ("planes", PIXELS, PLUGIN),
        ("planes/0.png", PIXELS[0], None),
    ):
        for (layer,) in (viewer.open(tmp_path / name), viewer.open(tmp_path / name, plugin=plugin)):
            np.testing.assert_array_equal(layer.data, pixels)
        viewer.layers.clear()


def test_a_widget_says_when_the_pixel_size_of_a_tiff_was_left_behind(viewer, dock, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, imagej=True, metadata={"axes": "ZYX", "unit": "um", "spacing": 2})
    widget = dock(CellsWidget)
    for plugin in ("napari", PLUGIN):
        (widget.choice.image.value,) = viewer.open(tmp_path / "a.tif", plugin=plugin)
        assert ("pick k-convexity" in widget.bar.text) == (plugin != PLUGIN)


def test_labels_painted_on_an_oblique_scan_are_saved_in_its_place(viewer, tmp_path):
    sitk.WriteImage(itk_image(PIXELS, turned()), str(source := tmp_path / "ct.nii.gz"))
    (image,) = viewer.open(source, plugin=PLUGIN)
    np.testing.assert_allclose(image.scale, turned().spacing, rtol=1e-6)
    labels = viewer.add_labels((PIXELS > 1500).astype(np.uint8), scale=image.scale, translate=image.translate)
    labels.save(str(tmp_path / "out.nii.gz"))
    saved = sitk.ReadImage(tmp_path / "out.nii.gz")
    np.testing.assert_array_equal(sitk.GetArrayFromImage(saved), labels.data)
    assert saved.IsSameImageGeometryAs(itk_image(PIXELS, turned()), 1e-4, 1e-4)
    with pytest.raises(OSError, match="input"):
        labels.save(str(source))


def test_a_segmentation_keeps_its_overlaps_through_the_viewer(viewer, tmp_path):
    (result := ragged(geometry=turned())).save(tmp_path / "a.seg.nrrd")
    viewer.open(tmp_path / "a.seg.nrrd", plugin=PLUGIN)
    viewer.layers.save(str(tmp_path / "b.seg.nrrd"))
    found = kc.load(tmp_path / "b.seg.nrrd")
    np.testing.assert_array_equal(found.overlap, result.overlap)
    assert (found.geometry, found.part(2).name, found.settings) == (turned(), result.part(2).name, result.settings)


def test_a_mask_opens_as_labels_and_is_saved_as_dicom_seg(viewer, tmp_path):
    viewer.open(write_series(tmp_path / "ct", PIXELS, turned("plain")), plugin=PLUGIN)
    sitk.WriteImage(itk_image((PIXELS > 1500).astype(np.uint8), turned("plain")), str(tmp_path / "a.nii"))
    (labels,) = viewer.open(tmp_path / "a.nii", plugin=PLUGIN)
    labels.save(str(tmp_path / "a.dcm"))
    np.testing.assert_array_equal(viewer.open(tmp_path / "a.dcm", plugin=PLUGIN)[0].data, labels.data)


def test_a_pyramid_opens_as_multiscale_channels(viewer, tmp_path):
    import zarr

    group = zarr.open_group(tmp_path / "a.zarr", mode="w")
    for level in (1, 2):
        group[str(level)] = PIXELS[:2, ::level, ::level]
    group.attrs["multiscales"] = [{"axes": ["c", "y", "x"], "datasets": [{"path": "1"}, {"path": "2"}]}]
    layers = viewer.open(tmp_path / "a.zarr", plugin=PLUGIN)
    assert [layer.level_shapes.tolist() for layer in layers] == [[[20, 27], [10, 14]]] * 2


def test_a_person_is_asked_for_the_series_and_a_script_gets_all(viewer, tmp_path):
    for number in (1, 2):
        write_series(tmp_path, PIXELS[: 2 + number], turned(), number=number)
    assert [layer.visible for layer in viewer.open(tmp_path, plugin=PLUGIN)] == [True, False]
    loop, opened = QEventLoop(), []

    def answer():
        if (dialog := QApplication.activeModalWidget()) is None:
            QTimer.singleShot(10, answer)
            return
        dialog.setTextValue(dialog.comboBoxItems()[1])
        dialog.accept()

    def drop():
        QTimer.singleShot(0, answer)
        opened.extend(viewer.open(tmp_path, plugin=PLUGIN))
        loop.quit()

    QTimer.singleShot(0, drop)
    loop.exec()
    assert [layer.data.shape for layer in opened] == [(4, 20, 27)]


def test_seeds_are_imported_onto_the_image(viewer, dock, finish, tmp_path):
    image = viewer.add_image(PIXELS, scale=(2, 0.5, 0.5), translate=(4, 5, 6))
    widget = dock(ImportSeedsWidget)
    widget.file.value = tmp_path / "a.csv"
    for text, said in (("X;Y\n3;4\n", "no columns for z"), ("X;Y;Z\n3;4;5\n", "Imported 1")):
        (tmp_path / "a.csv").write_text(text)
        widget.start.native.click()
        finish(widget.bar)
        assert said in widget.bar.text
    points = viewer.layers[1]
    np.testing.assert_allclose(points.data_to_world(points.data[0]), image.data_to_world((5, 4, 3)))


@pytest.mark.parametrize(("key", "shape"), [("lesions", kc.ct_phantom().scan.shape), ("tissue", (512, 512, 3))])
def test_a_sample_without_seeds_opens_as_one_image(viewer, key, shape):
    (layer,) = viewer.open_sample(PLUGIN, key)
    assert layer.data.shape == shape
