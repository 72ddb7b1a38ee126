"""Files as scanners and other programs wrote them, against the values that SimpleITK and their authors give."""

from pathlib import Path

import numpy as np
import pydicom
import pytest

import napari_kconvex as kc
from napari_kconvex.io.arrays import write_array
from napari_kconvex.io.labels import read_labels
from napari_kconvex.io.seeds import read_seeds
from napari_kconvex.scan import Geometry, Scan


@pytest.fixture
def formats(real_data):
    return real_data / "formats"


def blank(shape, geometry=None, **axes):
    return Scan(np.broadcast_to(0, shape), geometry or Geometry((1.0,) * (len(shape) - len(axes))), **axes)


@pytest.mark.parametrize(
    ("name", "spacing", "origin", "values", "first"),
    [
        ("dcmqi_ct/dicom", (1, 0.810547, 0.810547), (-235.2, -226.8, -128.69), (-3024, 1381, -750951030), "03.dcm"),
        ("jpeg2000_ct", (2, 0.9765625, 0.9765625), (-249.5117, -437.5117, -772.5), (-1024, 1733, -652262668), "576"),
        ("chaos_ct", (2, 0.7265625, 0.7265625), (-185, -98, 1622.5), (-1000, 1343, -680915186), "i0034,0000b.dcm"),
    ],
)
def test_dicom_series(formats, tmp_path, name, spacing, origin, values, first):
    scan = kc.read(formats / name)
    assert (scan.data.min(), scan.data.max(), scan.data.sum()) == values and scan.sources[0].name.endswith(first)
    np.testing.assert_allclose([scan.spacing, scan.geometry.origin], [spacing, origin], atol=1e-4)
    write_array(bone := scan.data > 200, scan.geometry, tmp_path / "bone.nii")
    kc.load(tmp_path / "bone.nii").save(tmp_path / "bone.dcm", source=scan)
    np.testing.assert_array_equal(kc.load(tmp_path / "bone.dcm").union, bone)


def test_a_mask_for_a_dicom_series(formats):
    mask = read_labels(formats / "dcmqi_ct/liver_seg.nrrd", kc.read(formats / "dcmqi_ct/dicom"))
    assert mask.sum(axis=(1, 2)).tolist() == [36233, 35645, 35220]


def test_slicer_segmentation(formats):
    result = kc.load(formats / "slicer_seg/SegmentationOverlapping.seg.nrrd")
    assert [part.patch.sum() for part in result.parts] == [8487, 1216, 2712, 3259, 34450, 33700, 154589, 19139]
    assert ((result.overlap == 2).sum(), result.parts[-1].name) == (15514, "overlapping sphere")
    assert result.geometry.direction == (-1, 0, 0, 0, -1, 0, 0, 0, 1)
    assert kc.read(formats / "slicer_seg/SegmentationOverlapping.seg.nrrd").data.sum() == 1507803


def test_slicer_markups(formats):
    skull = blank((500, 500, 500), Geometry((0.1,) * 3, "mm", (-30.0, -30.0, -10.0), (1, 0, 0, 0, 1, 0, 0, 0, 1)))
    seeds = read_seeds(formats / "slicer_markups/A_J.mrk.json", skull)
    assert len(seeds) == 51 and seeds[1].tolist() == [[193, 49, 208]]


def test_micro_manager_ome_tiff(formats):
    (path,) = (formats / "ome-tiff").iterdir()
    with pytest.raises(kc.InputError, match="2 series"):
        kc.read(path)
    first, second = kc.read(path, series=1), kc.read(path, series=2)
    assert (second.data.shape, second.time_axis, second.spacing, second.units) == (
        (10, 256, 256),
        0,
        (5.2304,) * 2,
        "um",
    )
    assert (first.data != second.data).any()


def test_imagej_hyperstack(formats):
    scan = kc.read(formats / "imagej-hyperstack/xyzc_16bit__dna_conf_wf.tif")
    assert (scan.channels().shape, scan.units) == ((2, 45, 130, 133), "um")
    assert scan.spacing == pytest.approx((0.4994, 0.5119, 0.5119), abs=1e-4)


def test_imagej_roi_set(formats):
    seeds = read_seeds(formats / "imagej-roiset/RoiSet.zip", kc.read(formats / "imagej-roiset/xy_16bit__h2b.tif"))
    assert len(seeds) == 6 and all(len(pixels) > 10 for pixels in seeds.values())


def test_cell_counter(formats):
    (path,) = (formats / "imagej-cell-counter").iterdir()
    seeds = read_seeds(path, blank((2, 70, 512, 512), channel_axis=0))
    assert len(seeds) == 48 and seeds[1].tolist() == [[20, 59, 97]]


def test_imagej_results(formats):
    with pytest.warns(UserWarning, match="lines 4, 185, so 389 of its 391 rows"):
        seeds = read_seeds(formats / "imagej-results/Results.csv", blank((1024, 1024)))
    assert set(seeds) == set(range(1, 392)) - {3, 184}
    assert seeds[2].tolist() == [[8, 388]] and seeds[4].tolist() == [[8, 126]]


def test_dcmqis_seg_is_the_mask_that_it_was_made_from(formats):
    scan = kc.read(formats / "dcmqi_ct/dicom")
    found = read_labels(Path(pydicom.__file__).parent / "data/test_files/liver_1frame.dcm", scan)
    np.testing.assert_array_equal(found[0], read_labels(formats / "dcmqi_ct/liver_seg.nrrd", scan)[0])
    assert not found[1:].any()
