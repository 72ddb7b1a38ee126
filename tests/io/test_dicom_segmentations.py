"""DICOM SEG, this program's and others', and RT structure sets."""

from dataclasses import replace

import highdicom as hd
import numpy as np
import pydicom
import pytest
from file_samples import dicom_item, lps_matrix, ragged, turned, write_frames, write_series
from pydicom import uid

import napari_kconvex as kc
from napari_kconvex.io.labels import read_labels
from napari_kconvex.io.seeds import read_seeds
from napari_kconvex.results.segmentation import Part, Segmentation

SHAPE = (12, 20, 27)
BLANK = np.ones(SHAPE, np.uint16)


def tilt(dataset, z):
    dataset.ImagePositionPatient = [0, 0.9 * z, 2.5 * z]


def squares(slices):
    mask = np.zeros(SHAPE, bool)
    for z in slices:
        mask[z, z : z + 5, 3:9] = True
    return mask


def write_foreign_seg(path, scan, mask, **measures):
    """Write a SEG without this program's record, and with only these of the measures along z."""
    part = Part(1, tuple(map(slice, (0, 0, 0), SHAPE)), mask, np.argwhere(mask)[:1], "liver")
    path.parent.mkdir(parents=True, exist_ok=True)
    Segmentation((part,), SHAPE, scan.geometry, scan=scan).save(path)
    dataset = pydicom.dcmread(path)
    dataset.remove_private_tags()
    shared = dataset.SharedFunctionalGroupsSequence[0]
    shared.PixelMeasuresSequence = [dicom_item(PixelSpacing=shared.PixelMeasuresSequence[0].PixelSpacing, **measures)]
    dataset.save_as(path)
    return path


@pytest.mark.parametrize("slices", [(1, 5, 9), (4,), (2, 3, 4, 9)])
@pytest.mark.parametrize("measures", [{}, {"SliceThickness": 5}, {"SpacingBetweenSlices": 7}])
@pytest.mark.parametrize("edit", [lambda dataset, z: None, tilt], ids=["upright", "tilted"])
def test_a_foreign_seg_marks_only_its_own_slices(tmp_path, slices, measures, edit):
    scan = kc.read(write_series(tmp_path / "ct", BLANK, turned("plain"), edit=edit))
    path = write_foreign_seg(tmp_path / "far" / "away" / "seg.dcm", scan, mask := squares(slices), **measures)
    np.testing.assert_array_equal(read_labels(path, scan), mask)
    np.testing.assert_array_equal(read_seeds(path, scan)[1], np.argwhere(mask))
    beside = kc.load(path.rename(tmp_path / "seg.dcm"))
    assert beside.union.sum() == mask.sum() and beside.spacing == pytest.approx(scan.spacing)


def test_a_sparse_seg_without_its_image_goes_by_its_thickness_or_asks(tmp_path):
    scan = kc.read(write_series(tmp_path / "ct", BLANK, turned()))
    result = kc.load(write_foreign_seg(tmp_path / "a/b/1.dcm", scan, squares((1, 5, 9)), SliceThickness=2.5))
    np.testing.assert_array_equal(result.union, squares((1, 5, 9))[1:10])
    with pytest.raises(kc.InputError, match="how far apart"):
        kc.load(write_foreign_seg(tmp_path / "a/b/2.dcm", scan, squares((1, 5, 9)), SliceThickness=7))


def test_a_seg_of_another_frame_of_reference_is_refused(tmp_path):
    scan, other = (kc.read(write_series(tmp_path / name, BLANK, turned())) for name in "ab")
    path = write_foreign_seg(tmp_path / "seg.dcm", other, squares(range(12)), SpacingBetweenSlices=2.5)
    for use in (read_seeds, read_labels, lambda path, scan: kc.load(path).save(tmp_path / "b.dcm", source=scan)):
        with pytest.raises(kc.InputError, match="frame of reference"):
            use(path, scan)


def test_only_dicom_outputs_hold_the_frame_of_reference(tmp_path):
    scan = kc.read(write_series(tmp_path / "ct", BLANK, turned()), spacing=(1, 2, 3))
    ragged(SHAPE, scan.geometry).save(tmp_path / "a.seg.nrrd")
    assert pydicom.dcmread(scan.sources[0]).FrameOfReferenceUID.encode() not in (tmp_path / "a.seg.nrrd").read_bytes()


@pytest.mark.parametrize(
    ("kind", "tags"),
    [
        (uid.DigitalXRayImageStorageForPresentation, {"ImagerPixelSpacing": [0.2, 0.1]}),
        (uid.ComputedRadiographyImageStorage, {"PixelSpacing": [0.2, 0.1]}),
        (uid.XRayAngiographicImageStorage, {"ImagerPixelSpacing": [0.2, 0.1]}),
        (uid.UltrasoundImageStorage, {}),
    ],
)
def test_a_seg_of_an_image_without_a_position_opens_again(tmp_path, kind, tags):
    scan = kc.read(write_frames(tmp_path / "a.dcm", BLANK[0], kind, **tags))
    (result := replace(ragged(scan.shape, scan.geometry), scan=scan)).save(tmp_path / "seg.dcm", content="parts")
    foreign = pydicom.dcmread(tmp_path / "seg.dcm")
    foreign.remove_private_tags()
    foreign.save_as(tmp_path / "foreign.dcm")
    for name in ("seg.dcm", "foreign.dcm"):
        found = kc.load(tmp_path / name)
        np.testing.assert_array_equal(found.overlap, result.overlap)
        assert (found.spacing, found.units) == (scan.spacing, scan.units)


def wrong_step(dataset, z):
    dataset.SpacingBetweenSlices = 7


def jittered(dataset, z):
    dataset.ImageOrientationPatient = [1, 0, z * 1e-7, 0, 1, 0]


def anonymised(dataset, z):
    del dataset.FrameOfReferenceUID, dataset.SliceThickness


def write_spect(folder):
    detector = dicom_item(ImagePositionPatient=[1, 2, 30], ImageOrientationPatient=[1, 0, 0, 0, 1, 0])
    tags = {"SliceVector": list(range(1, 13)), "SpacingBetweenSlices": -2.5, "DetectorInformationSequence": [detector]}
    return write_frames(folder / "a.dcm", BLANK, uid.NuclearMedicineImageStorage, PixelSpacing=[2, 3], **tags)


@pytest.mark.parametrize("edit", [wrong_step, jittered, anonymised, None])
def test_highdicom_finds_the_volume_of_a_seg_whatever_its_source_states(tmp_path, edit):
    source = write_series(tmp_path / "ct", BLANK, turned("plain"), edit=edit) if edit else write_spect(tmp_path)
    scan = kc.read(source)
    (result := replace(ragged(SHAPE, scan.geometry, ids=(1,)), scan=scan)).save(tmp_path / "seg.dcm")
    volume = hd.seg.segread(tmp_path / "seg.dcm").get_volume(combine_segments=True)
    positions = volume.map_indices_to_reference(np.argwhere(volume.array))
    pixels = np.rint(np.c_[positions, np.ones(len(positions))] @ np.linalg.inv(lps_matrix(scan.geometry)).T)
    assert volume.spacing[0] == pytest.approx(2.5)
    np.testing.assert_array_equal(np.unique(pixels[:, 2::-1], axis=0), np.argwhere(result.union))


def write_rtstruct(path, scan):
    """Write a block with a hole in two slices, an empty structure, and a point. Return the labels."""
    source = pydicom.dcmread(scan.sources[0])

    def contour(kind, z, corners):
        points = np.array([[x, y, z, 1] for y, x in corners]) @ lps_matrix(scan.geometry).T
        return dicom_item(ContourGeometricType=kind, ContourData=[f"{v:.4f}" for v in points[:, :3].ravel()])

    def box(z, top, left, bottom, right):
        return contour("CLOSED_PLANAR", z, np.array([[top, left], [top, right], [bottom, right], [bottom, left]]) - 0.5)

    drawn = {
        3: [box(z, *corners) for z in (4, 5) for corners in ((2, 3, 12, 40), (5, 6, 8, 10))],
        4: [],
        9: [contour("POINT", 7, [(15, 2)])],
    }
    study = dicom_item(RTReferencedSeriesSequence=[dicom_item(SeriesInstanceUID=source.SeriesInstanceUID)])
    dataset = dicom_item(
        SOPClassUID=uid.RTStructureSetStorage,
        SOPInstanceUID=uid.generate_uid(),
        Modality="RTSTRUCT",
        ReferencedFrameOfReferenceSequence=[dicom_item(RTReferencedStudySequence=[study])],
        StructureSetROISequence=[
            dicom_item(ROINumber=key, ROIName=name, ReferencedFrameOfReferenceUID=source.FrameOfReferenceUID)
            for key, name in zip(drawn, ("liver", "unused", "marker"), strict=True)
        ],
        ROIContourSequence=[
            dicom_item(ReferencedROINumber=key, ROIDisplayColor=[255, 0, 0], ContourSequence=drawn[key])
            for key in drawn
        ],
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, implicit_vr=True, enforce_file_format=True)
    labels = np.zeros(SHAPE, int)
    labels[4:6, 2:12, 3:], labels[4:6, 5:8, 6:10], labels[7, 15, 2] = 3, 0, 9
    return labels


@pytest.mark.parametrize("place", ["ct/rs.dcm", "rt/rs.dcm", "rs.dcm"])
@pytest.mark.parametrize("options", [{"geometry": turned()}, {"geometry": turned("plain"), "edit": tilt}])
def test_an_rtstruct_is_filled_on_the_series_beside_it(tmp_path, place, options):
    scan = kc.read(write_series(tmp_path / "ct", BLANK, **options))
    labels = write_rtstruct(tmp_path / place, scan)
    result = kc.load(tmp_path / place)
    np.testing.assert_array_equal(result.labels, labels)
    assert [part.object for part in result.parts] == ["liver", "unused", "marker"]
    assert result.geometry == scan.geometry and result.parts[0].colour == (1, 0, 0)
    assert kc.read(tmp_path / "ct").shape == SHAPE


def test_an_rtstruct_elsewhere_is_filled_on_the_image_that_is_given(tmp_path):
    scan = kc.read(write_series(tmp_path / "ct", BLANK, turned()))
    labels = write_rtstruct(path := tmp_path / "far" / "away" / "rs.dcm", scan)
    np.testing.assert_array_equal(kc.load(path, like=scan).labels, labels)
    np.testing.assert_array_equal(read_labels(path, kc.read(tmp_path / "ct", spacing=(1, 2, 3))), labels)
    np.testing.assert_array_equal(read_seeds(path, scan)[3], np.argwhere(labels == 3))
    with pytest.raises(kc.InputError, match="need their image"):
        kc.load(path)
    with pytest.raises(kc.InputError, match="RTSTRUCT, not an image"):
        kc.read(path)
    with pytest.raises(kc.InputError, match="frame of reference"):
        read_seeds(path, kc.read(write_series(tmp_path / "other", BLANK, turned())))
    with pytest.raises(kc.InputError, match="do not lie in the image's slices"):
        read_seeds(path, replace(scan, geometry=turned("plain")))
