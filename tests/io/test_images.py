import pickle

import dask.array as da
import highdicom as hd
import imagecodecs
import nibabel as nib
import nrrd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import tifffile
import zarr
from file_samples import DIRECTIONS, itk_image, lps_matrix, ragged, turned, write_series
from ome_zarr.format import FormatV04, FormatV05
from ome_zarr.writer import write_multiscale
from PIL import Image

import napari_kconvex as kc
from napari_kconvex.io import images
from napari_kconvex.io.formats import tiff
from napari_kconvex.io.geometry import affine_of

RAS = np.diag([-1, -1, 1, 1])


def noise(*shape, dtype=np.uint16):
    return np.random.default_rng(0).integers(0, 250, shape).astype(dtype)


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("name", ["a.nii.gz", "a.nii", "a.nrrd", "a.nhdr", "a.mha", "a.mhd"])
def test_medical_formats_keep_their_place(tmp_path, name, direction):
    sitk.WriteImage(itk_image(pixels := noise(4, 5, 6), turned(direction)), str(tmp_path / name))
    scan = kc.read(tmp_path / name)
    np.testing.assert_array_equal(scan.data, pixels)
    np.testing.assert_allclose(lps_matrix(scan.geometry), lps_matrix(turned(direction)), atol=1e-5)
    assert scan.units == "mm" and set(scan.sources) == set(tmp_path.iterdir())


def test_nifti_is_rescaled_in_either_byte_order_and_keeps_nan(tmp_path):
    values = noise(6, 5, 4) * 0.37 - 20
    nib.save(nib.Nifti1Image(values, np.eye(4), nib.Nifti1Header(endianness=">"), dtype=">i2"), tmp_path / "a.nii")
    (tmp_path / "a.nii").rename(tmp_path / "A.NII")
    np.testing.assert_allclose(kc.read(tmp_path / "A.NII").data, values.T, atol=0.01)
    values[0, 0, 0] = np.nan
    nib.save(nib.Nifti1Image(values, np.eye(4)), tmp_path / "b.nii.gz")
    np.testing.assert_array_equal(kc.read(tmp_path / "b.nii.gz").data, values.T)


@pytest.mark.parametrize(("qform", "sform"), [(0, 0), (1, 0), (0, 2), (1, 1), (1, 2)])
def test_a_nifti_header_that_states_two_positions_is_read_as_itk_reads_it(tmp_path, qform, sform):
    image = nib.Nifti1Image(noise(6, 5, 4), None)
    image.set_qform(RAS @ lps_matrix(turned("flipped")), qform)
    image.set_sform(RAS @ lps_matrix(turned()), sform)
    nib.save(image, path := tmp_path / "a.nii")
    geometry, expected = kc.read(path).geometry, sitk.ReadImage(str(path))
    np.testing.assert_allclose(geometry.spacing[::-1], expected.GetSpacing(), atol=1e-5)
    assert geometry.direction == (pytest.approx(expected.GetDirection(), abs=1e-5) if qform or sform else None)


def test_nifti_2_is_read_under_a_name_of_any_letter_case(tmp_path):
    nib.save(nib.Nifti2Image(noise(6, 5, 4), RAS @ lps_matrix(turned())), tmp_path / "a.nii.gz")
    scan = kc.read((tmp_path / "a.nii.gz").rename(tmp_path / "b.Nii.GZ"))
    np.testing.assert_array_equal(scan.data, noise(6, 5, 4).T)
    np.testing.assert_allclose(lps_matrix(scan.geometry), lps_matrix(turned()))


def test_nifti_in_colour_has_channels(tmp_path):
    sitk.WriteImage(sitk.GetImageFromArray(noise(4, 5, 6, 3, dtype="u1"), isVector=True), tmp_path / "vectors.nii")
    nib.save(
        nib.Nifti1Image(noise(4, 5, 6, 3, dtype="u1").view([(c, "u1") for c in "RGB"])[..., 0].T, None),
        tmp_path / "rgb.nii",
    )
    for name in ("vectors.nii", "rgb.nii"):
        np.testing.assert_array_equal(np.moveaxis(kc.read(tmp_path / name).channels(), 0, -1), noise(4, 5, 6, 3))


def test_nifti_has_time_and_micrometres(tmp_path):
    image = nib.Nifti1Image(noise(6, 5, 4, 3), np.diag([0.5, 0.25, 2, 1]))
    image.header.set_xyzt_units("micron")
    nib.save(image, tmp_path / "a.nii")
    scan = kc.read(tmp_path / "a.nii")
    assert (scan.time_axis, scan.shape, scan.units, scan.spacing) == (0, (4, 5, 6), "um", pytest.approx((2, 0.25, 0.5)))
    np.testing.assert_array_equal(images.time_point(scan, 2).data, noise(6, 5, 4, 3)[..., 2].T)
    assert kc.read(tmp_path / "a.nii", channel_axis=0).channels().shape == (3, 4, 5, 6)
    assert kc.read(tmp_path / "a.nii", units="mm").spacing == pytest.approx((0.002, 0.00025, 0.0005))
    with pytest.raises(kc.InputError, match="no time point 3"):
        images.time_point(scan, 3)


def test_nrrd_states_its_units(tmp_path):
    header = {"space dimension": 3, "space directions": np.diag([0.5, 0.25, 2]), "space units": ["microns"] * 3}
    nrrd.write(str(tmp_path / "a.nrrd"), noise(6, 5, 4), header)
    assert (kc.read(tmp_path / "a.nrrd").spacing, kc.read(tmp_path / "a.nrrd").units) == ((2, 0.25, 0.5), "um")


def test_a_hyperstack_has_channels_time_and_spacing(tmp_path):
    pixels, metadata = noise(2, 4, 3, 5, 6), {"axes": "TZCYX", "unit": "micron", "spacing": 1.5}
    tifffile.imwrite(tmp_path / "a.tif", pixels, imagej=True, resolution=(4, 2), metadata=metadata)
    scan = kc.read(tmp_path / "a.tif")
    assert (scan.spacing, scan.units, scan.time_axis, scan.channel_axis) == ((1.5, 0.5, 0.25), "um", 0, 1)
    np.testing.assert_array_equal(images.time_point(scan, 1).channels(), pixels[1].swapaxes(0, 1))


def test_ome_tiff_series_are_listed_and_chosen(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.ome.tif") as file:
        file.write(noise(5, 6), metadata={"Name": "left"})
        sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 900, "PhysicalSizeZUnit": "nm"}
        file.write(noise(2, 7, 8), metadata={"Name": "right", "axes": "ZYX", **sizes})
    for choice in (None, 0, 3, "middle"):
        with pytest.raises(kc.InputError, match=r"2 series.*1: left.*2: right"):
            kc.read(path, series=choice)
    assert kc.read(path, series=1).units == "pixel"
    assert kc.read(path, series="Right").spacing == kc.read(path, series="2").spacing == pytest.approx((0.9, 0.5, 0.5))


def test_a_print_resolution_is_no_pixel_size(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", noise(5, 6), resolution=(300, 300), resolutionunit="inch")
    tifffile.imwrite(tmp_path / "b.tif", noise(5, 6), resolution=(20000, 20000), resolutionunit="centimeter")
    assert (kc.read(tmp_path / "a.tif").units, kc.read(tmp_path / "b.tif").spacing) == ("pixel", (0.5, 0.5))


def test_unnamed_axes_are_not_guessed(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", noise(5, 2, 7, 8), photometric="minisblack")
    with pytest.raises(kc.InputError, match="channel-axis"):
        kc.read(tmp_path / "a.tif")
    assert kc.read(tmp_path / "a.tif", channel_axis=1).shape == (5, 7, 8)


def test_a_stack_saved_slice_by_slice_is_one_volume(tmp_path):
    for plane in noise(3, 7, 8):
        tifffile.imwrite(tmp_path / "a.tif", plane, append=True)
    np.testing.assert_array_equal(kc.read(tmp_path / "a.tif").data, noise(3, 7, 8))


@pytest.mark.parametrize(
    "options", [{"tile": (16, 16), "compression": "zlib"}, {"byteorder": ">"}, {"compression": "lzw"}]
)
def test_a_huge_tiff_is_lazy_and_can_go_to_a_worker(tmp_path, monkeypatch, options):
    monkeypatch.setattr(tiff, "LAZY", 100)
    monkeypatch.setattr(tiff, "LAZY_IF_TILED", 100)
    tifffile.imwrite(tmp_path / "a.tif", pixels := noise(2, 40, 1500), **options)
    scan = pickle.loads(pickle.dumps(kc.read(tmp_path / "a.tif")))
    assert isinstance(scan.data, da.Array)
    np.testing.assert_array_equal(scan.channels(box := np.s_[1:2, 5:30, 900:1200])[0], pixels[box])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("version", [FormatV04(), FormatV05()], ids=["0.4", "0.5"])
def test_ome_zarr_is_lazy_with_axes_and_units(tmp_path, version):
    pixels, path = noise(2, 3, 1, 8, 10), tmp_path / "a.ome.zarr"
    axes = [{"name": "t", "type": "time"}, {"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    scales = [[{"type": "scale", "scale": [1, 1, 1, 0.5 * n, 0.25 * n]}] for n in (1, 2)]
    group = zarr.open_group(path, zarr_format=version.zarr_format)
    write_multiscale([pixels, pixels[..., ::2, ::2]], group, fmt=version, axes=axes, coordinate_transformations=scales)
    scan = kc.read(path)
    assert isinstance(scan.data, da.Array) and images.is_image(path) and images.stem(path) == "a"
    assert (scan.spacing, scan.units, scan.time_axis, scan.channel_axis) == ((0.5, 0.25), "um", 0, 1)
    np.testing.assert_array_equal(images.time_point(scan, 1).channels(), pixels[1, :, 0])
    for file in (file for file in path.rglob("[0-9]*") if file.is_file()):
        file.write_bytes(b"damaged")
    with pytest.raises(kc.InputError, match="damaged"):
        images.time_point(kc.read(path), 0).channels()


@pytest.mark.parametrize("places", [("0", "1"), ("A/2/0", "A/10/0")], ids=["bioformats2raw", "plate"])
def test_each_image_in_a_zarr_folder_is_a_series(tmp_path, places):
    root = zarr.open_group(tmp_path, mode="w", zarr_format=2)
    root.create_group("OME")
    for number, place in enumerate(places):
        image = root.create_group(place)
        image["0"] = noise(1, 1, 1, 4, 5) + number
        image.attrs["multiscales"] = [{"datasets": [{"path": "0"}]}]
    assert len(images.list_series(tmp_path)) == 2
    np.testing.assert_array_equal(kc.read(tmp_path, series=2).data, noise(4, 5) + 1)


def test_pictures_keep_their_depth_and_lose_their_transparency(tmp_path):
    for name, pixels in {
        "grey": noise(5, 6) * 200,
        "deep": noise(5, 6, 3) * 200,
        "clear": noise(5, 6, 4, dtype="u1"),
    }.items():
        (tmp_path / f"{name}.png").write_bytes(imagecodecs.png_encode(pixels))
        scan = kc.read(tmp_path / f"{name}.png")
        np.testing.assert_array_equal(scan.data, pixels if name == "grey" else pixels[..., :3])
        assert scan.shape == (5, 6) and scan.units == "pixel"
    Image.new("RGB", (6, 5), (200, 100, 50)).save(tmp_path / "a.JPG")
    np.testing.assert_allclose(kc.read(tmp_path / "a.JPG").data[2, 2], (200, 100, 50), atol=3)


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_dicom_is_ordered_and_spaced_by_position_and_rescaled(tmp_path, direction):
    folder = write_series(tmp_path / "ct", stored := noise(4, 5, 6), turned(direction))
    (folder / "notes.txt").write_text("not a slice")
    (folder / "copy").write_bytes((folder / "IM1_49").read_bytes())
    scan = kc.read(folder)
    step = round(np.linalg.det(DIRECTIONS[direction]))  # slices rise along their normal
    np.testing.assert_array_equal(scan.data[::step], stored.astype(int) - 1024)
    corners = np.array([[5, 4, z, 1] for z in range(4)]).T
    found, expected = (lps_matrix(geometry) @ corners for geometry in (scan.geometry, turned(direction)))
    np.testing.assert_allclose(found[:, ::step], expected, atol=1e-5)
    assert scan.data.dtype == np.int16


def test_dicom_series_are_listed_and_chosen(tmp_path):
    for number in (1, 2):
        write_series(tmp_path / "ct", noise(2 + number, 5, 6), turned(), number=number)
    with pytest.raises(kc.InputError, match=r"2 series.*CT phase 1 3 x 5 x 6.*phase 2") as refusal:
        kc.read(tmp_path)
    assert "Secret" not in str(refusal.value)
    assert kc.read(tmp_path, series="phase 2").shape == kc.read(tmp_path, series=2).shape == (4, 5, 6)


def test_dicom_slices_at_the_same_places_are_time_points(tmp_path):
    for time in (2, 1):

        def edit(dataset, z, time=time):
            dataset.SeriesInstanceUID, dataset.SeriesNumber, dataset.AcquisitionNumber = "1.2.3", 1, 3 - time

        write_series(tmp_path, noise(3, 5, 6), turned(), number=time, intercept=time, edit=edit)
    np.testing.assert_array_equal(kc.read(tmp_path).data, [noise(3, 5, 6) + 2, noise(3, 5, 6) + 1])


@pytest.mark.parametrize("suffix", [".nii.gz", ".seg.nrrd"])
def test_a_tilted_gantry_keeps_positions_and_volumes(tmp_path, suffix):
    def tilt(dataset, z):
        dataset.ImagePositionPatient = [0, z, 2 * z]

    scan = kc.read(write_series(tmp_path / "ct", noise(6, 20, 27), turned("plain"), edit=tilt))
    assert scan.spacing == pytest.approx((2, 0.8, 0.6))
    ragged(geometry=scan.geometry).save(path := tmp_path / f"a{suffix}")
    np.testing.assert_allclose(affine_of(kc.load(path).geometry) @ [0, 0, 3, 1], [0, 3, 6, 1])
    if suffix == ".nii.gz":
        np.testing.assert_allclose(RAS @ nib.load(path).affine @ [0, 0, 3, 1], [0, 3, 6, 1])


@pytest.mark.parametrize("syntax", [pydicom.uid.RLELossless, pydicom.uid.JPEGLSLossless])
def test_compressed_dicom_is_decoded(tmp_path, syntax):
    write_series(tmp_path, noise(2, 40, 40), turned(), intercept=0, edit=lambda dataset, z: dataset.compress(syntax))
    np.testing.assert_array_equal(kc.read(tmp_path).data, noise(2, 40, 40))


def test_lossless_jpeg_dicom_keeps_negative_values(tmp_path):
    values = noise(2, 8, 8, dtype=np.int16) - 100

    def compress(dataset, z):
        frame = imagecodecs.jpeg8_encode(values[z].view(np.uint16), lossless=True, bitspersample=16)
        dataset.PixelData, dataset.file_meta.TransferSyntaxUID = (
            pydicom.encaps.encapsulate([frame]),
            pydicom.uid.JPEGLosslessSV1,
        )

    np.testing.assert_array_equal(
        kc.read(write_series(tmp_path, values, turned(), intercept=0, edit=compress)).data, values
    )


@pytest.mark.filterwarnings("ignore")
def test_an_enhanced_multi_frame_file_is_a_volume(tmp_path):
    def complete(dataset, z):
        dataset.ImageType, dataset.AcquisitionNumber = ["ORIGINAL", "PRIMARY", "AXIAL"], 1
        dataset.Manufacturer = dataset.ReferringPhysicianName = ""
        for keyword in ("PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyDate", "StudyTime"):
            dataset.setdefault(keyword, None)

    folder = write_series(tmp_path / "ct", noise(4, 5, 6), turned(), edit=complete)
    slices = [pydicom.dcmread(file) for file in sorted(folder.iterdir())]
    hd.legacy.LegacyConvertedEnhancedCTImage(slices, hd.UID(), 1, hd.UID(), 1).save_as(tmp_path / "a.dcm")
    scan = kc.read(tmp_path / "a.dcm")
    np.testing.assert_array_equal(scan.data, kc.read(folder).data)
    np.testing.assert_allclose(lps_matrix(scan.geometry), lps_matrix(turned()), atol=1e-5)


@pytest.mark.parametrize(
    "options", [{"spacing": (1, 2, 3)}, {"spacing": -1}, {"spacing": "a"}, {"channel_axis": 2}, {"channel_axis": 0}]
)
def test_an_override_that_does_not_fit_is_refused(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", noise(5, 6))
    with pytest.raises(kc.InputError):
        kc.read(tmp_path / "a.tif", **options)


@pytest.mark.parametrize(("name", "units"), [("a.png", "um"), ("a.nii", "pixel"), ("a.nii", "mn"), ("a.nii", 3)])
def test_a_unit_alone_never_relabels_a_size_that_it_cannot_convert(tmp_path, name, units):
    sitk.WriteImage(sitk.GetImageFromArray(np.ones((4, 5), np.uint8)), tmp_path / name)
    with pytest.raises(kc.InputError, match=r"--spacing|give a name"):
        kc.read(tmp_path / name, units=units)
    assert kc.read(tmp_path / name, spacing=0.5, units="um").spacing == (0.5, 0.5)
