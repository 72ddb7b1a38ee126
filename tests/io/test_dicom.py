"""DICOM as scanners of each kind write it."""

import gzip
from pathlib import Path

import imagecodecs
import nibabel as nib
import numpy as np
import pydicom
import pytest
from file_samples import dicom_item, lps_matrix, turned, write_frames, write_series
from pydicom import uid
from pydicom.encaps import encapsulate

import napari_kconvex as kc
from napari_kconvex.scan import Geometry

PIXELS = np.random.default_rng(0).integers(0, 4000, (4, 5, 6)).astype(np.uint16)
AXIAL = [1, 0, 0, 0, 1, 0]


def test_monochrome1_is_read_as_it_is_displayed(tmp_path):
    path = write_frames(tmp_path / "a.dcm", PIXELS[0], PhotometricInterpretation="MONOCHROME1", BitsStored=12)
    np.testing.assert_array_equal(kc.read(path).data, 4095 - PIXELS[0])


def test_a_grey_palette_gives_a_grey_image(tmp_path):
    dataset = pydicom.dcmread(write_frames(tmp_path / "a.dcm", PIXELS[0], PhotometricInterpretation="PALETTE COLOR"))
    table = np.arange(4096, dtype="<u2")[::-1] * 16
    for colour in ("Red", "Green", "Blue"):
        dataset.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [4096, 0, 16])
        dataset.add_new(f"{colour}PaletteColorLookupTableData", "OW", table.tobytes())
    dataset.save_as(tmp_path / "a.dcm")
    np.testing.assert_array_equal(kc.read(tmp_path / "a.dcm").data, table[PIXELS[0]])


def test_a_session_made_on_the_stored_values_of_monochrome1_opens_on_the_displayed_ones(tmp_path):
    stored = (1000 * (np.hypot(*np.mgrid[-20:20, -20:20]) < 9)).astype(np.uint16) + np.arange(40, dtype=np.uint16)
    path = write_frames(tmp_path / "a.dcm", stored, PhotometricInterpretation="MONOCHROME1")
    (session := kc.Session(stored, {1: [[20, 20]]})).save(tmp_path / "a.kconvex")
    reopened = kc.Session.open(tmp_path / "a.kconvex", kc.read(path))
    np.testing.assert_array_equal(reopened.result.union, session.result.union)


def test_a_modality_lookup_table_is_applied(tmp_path):
    table = np.arange(4096, dtype="<u2") // 3
    lut = dicom_item()
    lut.add_new("LUTDescriptor", "US", [4096, 0, 16])
    lut.add_new("LUTData", "OW", table.tobytes())
    path = write_frames(tmp_path / "a.dcm", PIXELS[0], ModalityLUTSequence=[lut])
    np.testing.assert_array_equal(kc.read(path).data, PIXELS[0] // 3)


@pytest.mark.parametrize("tilt", [0, 0.002])
def test_micro_ct_is_a_volume(tmp_path, tilt):
    def place(dataset, z):
        dataset.ImagePositionPatient = [0, f"{tilt * z:.6f}", f"{0.005 * z:.6f}"]

    fine = Geometry((0.005,) * 3, "mm", (0, 0, 0), turned("plain").direction)
    scan = kc.read(write_series(tmp_path, PIXELS, fine, intercept=0, edit=place))
    assert scan.time_axis is None and scan.spacing == pytest.approx(fine.spacing)
    np.testing.assert_allclose(lps_matrix(scan.geometry)[:3, 2], [0, tilt, 0.005])
    np.testing.assert_array_equal(scan.data, PIXELS)


def test_a_pixel_size_that_changes_midway_is_refused(tmp_path):
    def zoom(dataset, z):
        dataset.PixelSpacing = [0.8, 0.6] if z < 2 else [0.9, 0.7]

    with pytest.raises(kc.InputError, match=r"PixelSpacing changes.*0\.9 x 0\.7"):
        kc.read(write_series(tmp_path, PIXELS, turned(), edit=zoom))


@pytest.mark.parametrize("step", [4.0, -4.0])
@pytest.mark.parametrize("gates", [1, 2])
def test_spect_is_a_volume_placed_by_its_detector(tmp_path, step, gates):
    path = write_frames(
        tmp_path / "a.dcm",
        np.concatenate([PIXELS + gate for gate in range(gates)]),
        uid.NuclearMedicineImageStorage,
        Modality="NM",
        PixelSpacing=[2, 3],
        SpacingBetweenSlices=step,
        SliceVector=[1, 2, 3, 4] * gates,
        DetectorInformationSequence=[dicom_item(ImagePositionPatient=[1, 2, 30], ImageOrientationPatient=AXIAL)],
    )
    scan = kc.read(path)
    assert (scan.spacing, scan.geometry.origin) == ((4, 2, 3), (1, 2, 30 if step > 0 else 18))
    expected = [PIXELS[:: int(np.sign(step))] + gate for gate in range(gates)]
    np.testing.assert_array_equal(scan.data, np.squeeze(expected))


def write_oct(path, lines):
    measures = dicom_item(PixelSpacing=[0.004, 0.012], SliceThickness=0.12)
    return write_frames(
        path,
        PIXELS,
        uid.OphthalmicTomographyImageStorage,
        Modality="OPT",
        SharedFunctionalGroupsSequence=[dicom_item(PixelMeasuresSequence=[measures])],
        PerFrameFunctionalGroupsSequence=[
            dicom_item(OphthalmicFrameLocationSequence=[dicom_item(ReferenceCoordinates=line)]) for line in lines
        ],
    )


def test_a_raster_oct_is_a_volume_and_a_radial_one_is_refused(tmp_path):
    scan = kc.read(write_oct(tmp_path / "a.dcm", [[10 * z, 0, 10 * z, 500] for z in range(4)]))
    assert scan.time_axis is None and scan.spacing == pytest.approx((0.12, 0.004, 0.012))
    np.testing.assert_array_equal(scan.data, PIXELS)
    with pytest.raises(kc.InputError, match="radial"):
        kc.read(write_oct(tmp_path / "b.dcm", [[100 * z, 0, 500 - 100 * z, 500] for z in range(4)]))


@pytest.mark.parametrize(
    ("tags", "shape"),
    [
        ({"SpacingBetweenSlices": 2}, (4, 5, 6)),
        ({"SliceLocationVector": [5, 7, 9, 11]}, (4, 5, 6)),
        ({"SpacingBetweenSlices": 2, "FrameTime": 40}, (5, 6)),
    ],
)
def test_frames_without_positions_are_slices_if_a_step_is_stated_and_no_time(tmp_path, tags, shape):
    scan = kc.read(write_frames(tmp_path / "a.dcm", PIXELS, PixelSpacing=[1, 1], **tags))
    assert (scan.shape, scan.spacing, scan.geometry.origin) == (shape, (2, 1, 1)[-len(shape) :], None)


@pytest.mark.filterwarnings("ignore")
def test_a_siemens_mosaic_is_the_volume_that_nibabel_finds(tmp_path):
    from nibabel.nicom.dicomwrappers import wrapper_from_data

    with gzip.open(Path(nib.__file__).parent / "nicom/tests/data/siemens_dwi_0.dcm.gz") as file:
        dataset = pydicom.dcmread(file)
    dataset.PixelData = np.random.default_rng(0).integers(0, 4000, dataset.pixel_array.shape, np.uint16).tobytes()
    dataset.save_as(tmp_path / "a.dcm")
    scan, expected = kc.read(tmp_path / "a.dcm"), wrapper_from_data(dataset)
    np.testing.assert_array_equal(scan.data, expected.get_data().transpose(2, 0, 1))
    np.testing.assert_allclose(lps_matrix(scan.geometry), expected.affine[:, [1, 0, 2, 3]], atol=1e-3)


@pytest.mark.parametrize(
    ("tags", "name"),
    [
        ({"ImageType": ["ORIGINAL", "PRIMARY", "M", "MOSAIC"]}, "mosaic"),
        ({"TotalPixelMatrixRows": 10, "TotalPixelMatrixColumns": 12}, "whole-slide"),
        ({"AngularViewVector": [1, 2, 3, 4]}, "projections"),
    ],
)
def test_frames_that_are_neither_slices_nor_time_points_are_refused_by_name(tmp_path, tags, name):
    with pytest.raises(kc.InputError, match=name):
        kc.read(write_frames(tmp_path / "a.dcm", PIXELS, **tags))


def test_images_side_by_side_are_no_time_points(tmp_path):
    def tile(dataset, z):
        dataset.ImagePositionPatient = [10 * z, 0, 0]

    with pytest.raises(kc.InputError, match="side by side"):
        kc.read(write_series(tmp_path, PIXELS, turned("plain"), edit=tile))


@pytest.mark.parametrize("keyword", ["TemporalPositionIndex", "DimensionIndexValues"])
def test_enhanced_mr_is_ordered_by_its_indices(tmp_path, keyword):
    order = np.random.default_rng(0).permutation([(t, z) for t in range(3) for z in range(4)]).tolist()
    groups = [
        dicom_item(
            PlanePositionSequence=[dicom_item(ImagePositionPatient=[0, 0, 2 * z])],
            PlaneOrientationSequence=[dicom_item(ImageOrientationPatient=AXIAL)],
            FrameContentSequence=[dicom_item(**{keyword: t + 1 if keyword[0] == "T" else [z + 1, t + 1]})],
        )
        for t, z in order
    ]
    frames = np.stack([PIXELS[z] + t for t, z in order])
    write_frames(tmp_path / "a.dcm", frames, uid.EnhancedMRImageStorage, PerFrameFunctionalGroupsSequence=groups)
    np.testing.assert_array_equal(kc.read(tmp_path / "a.dcm").data, [PIXELS, PIXELS + 1, PIXELS + 2])


def test_two_slices_at_two_times_lack_none(tmp_path):
    def place(dataset, z):
        dataset.ImagePositionPatient = [0, 0, z // 2]

    assert kc.read(write_series(tmp_path, PIXELS, turned("plain"), edit=place)).data.shape == (2, 2, 5, 6)


def region(kind, x_units, dx, dy, right=5):
    units = {"PhysicalUnitsXDirection": x_units, "PhysicalUnitsYDirection": 3, "RegionLocationMaxX1": right}
    return dicom_item(RegionSpatialFormat=kind, PhysicalDeltaX=dx, PhysicalDeltaY=dy, **units)


@pytest.mark.parametrize(
    ("regions", "spacing", "units"),
    [
        ([region(2, 4, 0.004, 0.05), region(1, 3, 0.02, 0.03)], (0.3, 0.2), "mm"),
        ([region(1, 3, 0.02, 0.02), region(1, 3, 0.04, 0.04)], (1, 1), "pixel"),
        ([region(1, 3, 0.02, 0.02, right=11)], (1, 1), "pixel"),
    ],
)
def test_ultrasound_has_the_pixel_size_on_which_its_2d_regions_agree(tmp_path, regions, spacing, units):
    kind = uid.UltrasoundMultiFrameImageStorage
    scan = kc.read(write_frames(tmp_path / "a.dcm", PIXELS, kind, SequenceOfUltrasoundRegions=regions))
    assert (scan.spacing, scan.units, scan.time_axis) == (pytest.approx(spacing), units, 0)


@pytest.mark.parametrize("kind", ["unsigned", "signed", "colour"])
@pytest.mark.parametrize("syntax", [uid.HTJ2KLossless, uid.JPEG2000Lossless, uid.JPEGLosslessSV1])
def test_compressed_frames_are_decoded_exactly(tmp_path, syntax, kind):
    frames = np.random.default_rng(0).integers(0, 4000, (2, 40, 50, 3)).astype(np.uint16)
    frames = {"unsigned": frames[..., 0], "signed": frames[..., 0].astype(np.int16) - 2000, "colour": frames}[kind]
    encode = {
        uid.HTJ2KLossless: lambda frame: imagecodecs.htj2k_encode(frame, reversible=True),
        uid.JPEG2000Lossless: lambda frame: imagecodecs.jpeg2k_encode(frame, codecformat="j2k", reversible=True),
        uid.JPEGLosslessSV1: lambda frame: imagecodecs.jpeg8_encode(frame.view("u2"), lossless=True, bitspersample=16),
    }[syntax]
    dataset = pydicom.dcmread(write_frames(tmp_path / "a.dcm", frames))
    dataset.PixelData = encapsulate([encode(np.ascontiguousarray(frame)) for frame in frames])
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(tmp_path / "a.dcm")
    np.testing.assert_array_equal(kc.read(tmp_path / "a.dcm").data, frames)


@pytest.mark.parametrize("start", ["prefix", "meta", "implicit", "explicit"])
def test_a_series_without_preambles_is_read(tmp_path, start):
    for file in write_series(tmp_path, PIXELS, turned(), intercept=0).iterdir():
        if start in ("prefix", "meta"):
            file.write_bytes(file.read_bytes()[128 if start == "prefix" else 132 :])
        else:
            pydicom.dcmwrite(
                file,
                pydicom.Dataset(dict(pydicom.dcmread(file).items())),
                implicit_vr=start == "implicit",
                little_endian=True,
            )
    np.testing.assert_array_equal(kc.read(tmp_path).data, PIXELS)
