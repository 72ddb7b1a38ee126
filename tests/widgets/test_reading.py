"""What a file becomes in the viewer."""

import nibabel as nib
import numpy as np
import pytest
import tifffile
from PIL import Image
from qtpy.QtCore import QEventLoop, QTimer
from qtpy.QtWidgets import QApplication
from vendor_files import write_lsm

from napari_kconvex.io.seeds import read_seeds
from napari_kconvex.widgets.import_seeds import ImportSeedsWidget
from napari_kconvex.widgets.layers.image_source import source_of
from napari_kconvex.widgets.layers.shapes import drawn

PLUGIN = "napari-kconvex"
RADIUS = np.linalg.norm(np.mgrid[-5:5, -20:20, -20:20], axis=0)
COUNTS = np.random.default_rng(0).poisson(0.5 + 8 * (RADIUS < 9))


@pytest.mark.parametrize(
    ("name", "pixels", "kind"),
    [
        ("dim", COUNTS, "Image"),
        ("smooth", 30 * np.exp(-(RADIUS**2) / 60), "Image"),
        ("background_subtracted", 100 * COUNTS, "Image"),
        ("ct_in_mask", 100 * COUNTS, "Image"),
        ("liver", 1 * (RADIUS < 12) + (RADIUS < 4), "Labels"),
        ("cell_labels", 500 * (RADIUS < 12), "Labels"),
    ],
)
def test_only_labels_open_as_labels(viewer, tmp_path, name, pixels, kind):
    nib.save(nib.Nifti1Image(pixels.astype(np.int16).T, np.eye(4)), tmp_path / f"{name}.nii")
    assert type(viewer.open(tmp_path / f"{name}.nii", plugin=PLUGIN)[0]).__name__ == kind


def test_a_mask_with_an_inverting_palette_keeps_its_values(viewer, tmp_path):
    tifffile.imwrite(tmp_path / "mask.tif", mask := np.uint8(255) * (RADIUS[5] < 9), photometric="miniswhite")
    np.testing.assert_array_equal(viewer.open(tmp_path / "mask.tif", plugin=PLUGIN)[0].data, mask)


def test_four_stains_and_a_makers_format_open_as_a_layer_a_channel(viewer, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", COUNTS[:4].T.astype(np.uint16), photometric="rgb")
    assert len(viewer.open(tmp_path / "a.tif", plugin=PLUGIN)) == 4
    write_lsm(tmp_path / "a.lsm", COUNTS.reshape(5, 2, 40, 40).astype(np.uint16), (2, 0.5, 0.5), ["DAPI", "GFP"])
    np.testing.assert_allclose(
        [one.scale for one in viewer.open(tmp_path / "a.lsm", plugin=PLUGIN)], [(2, 0.5, 0.5)] * 2
    )


def test_a_person_is_asked_for_the_z_step_and_a_script_gets_pixels(viewer, tmp_path):
    sizes = {"axes": "ZYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    tifffile.imwrite(path := tmp_path / "a.ome.tif", 100 * COUNTS.astype(np.uint16), metadata=sizes)
    assert source_of(viewer.open(path, plugin=PLUGIN)[0]).scan.units == "pixel"
    viewer.layers.clear()
    loop = QEventLoop()

    def answer():
        if (dialog := QApplication.activeModalWidget()) is None:
            QTimer.singleShot(10, answer)
            return
        dialog.setDoubleValue(2)
        dialog.accept()

    def drop():
        QTimer.singleShot(0, answer)
        viewer.open(path, plugin=PLUGIN)
        loop.quit()

    QTimer.singleShot(0, drop)
    loop.exec()
    scan = source_of(viewer.layers[0]).scan
    assert (scan.spacing, scan.units) == ((2, 0.5, 0.5), "um")


def test_shapes_seed_the_same_pixels_from_their_layer_and_from_its_file(viewer, tmp_path):
    source, box = source_of(viewer.add_image(COUNTS[0])), [(10, 10), (10, 20), (20, 20), (20, 10)]
    free = np.random.default_rng(0).uniform(-4, 44, (3, 5, 2))
    kinds = ["rectangle", "ellipse", "polygon", "path", "line"]
    layer = viewer.add_shapes([np.array(box), np.array(box), free[0], free[1], free[2, :2]], shape_type=kinds)
    layer.save(str(tmp_path / "a.csv"))
    shown, saved = drawn(layer, source), read_seeds(tmp_path / "a.csv", source.scan)
    assert len(shown[1]) == 121
    assert {i: pixels.tolist() for i, pixels in shown.items()} == {i: pixels.tolist() for i, pixels in saved.items()}


@pytest.mark.parametrize(("split", "ids"), [(True, [0, 1, 2]), (False, [0, 255])])
def test_an_imported_mask_has_a_seed_a_piece(viewer, dock, finish, tmp_path, split, ids):
    viewer.add_image(COUNTS[0])
    mask = np.zeros((40, 40), np.uint8)
    mask[5:8, 5:8] = mask[20:23, 20:23] = 255
    Image.fromarray(mask).save(tmp_path / "a.png")
    widget = dock(ImportSeedsWidget)
    widget.file.value, widget.split.value = tmp_path / "a.png", split
    widget.start.native.click()
    finish(widget.bar)
    assert "Imported" in widget.bar.text
    assert np.unique(viewer.layers[1].data).tolist() == ids
