"""NIfTI's two matrices, against nibabel and SimpleITK."""

from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from file_samples import lps_matrix, ragged, turned, write_series

import napari_kconvex as kc
from napari_kconvex.io.seeds import read_seeds

RAS = np.diag([-1, -1, 1, 1])
SHAPE, SEED = (6, 20, 27), [3, 10, 12]
QFORM = RAS @ lps_matrix(turned())
SHIFTED = QFORM @ nib.affines.from_matvec(np.eye(3), [4, -3, 1])
WARPED = nib.affines.from_matvec(np.array([[1.1, 0.1, 0], [0, 0.9, 0.05], [0.1, 0, 1.2]]), [5, 6, 7]) @ QFORM


def write_scan(path, sform, codes=(1, 2), units="mm"):
    image = nib.Nifti1Image(np.ones(SHAPE[::-1], np.int16), None)
    image.set_qform(QFORM, codes[0])
    image.set_sform(sform, codes[1])
    image.header.set_xyzt_units(units)
    nib.save(image, path)
    return nib.load(path)


def one_seed():
    labels = np.zeros(SHAPE, np.uint8)
    labels[tuple(SEED)] = 1
    return labels


def save_with_itk(path, like):
    labels = sitk.GetImageFromArray(one_seed())
    labels.CopyInformation(like)
    sitk.WriteImage(labels, path)


@pytest.mark.parametrize("sform", [SHIFTED, WARPED], ids=["shifted", "warped"])
@pytest.mark.parametrize("crop", [np.s_[:, :, :], np.s_[5:20, 4:, 1:5]], ids=["whole", "cropped"])
def test_seeds_stay_whichever_matrix_their_program_went_by(tmp_path, sform, crop):
    image = write_scan(tmp_path / "a.nii", sform)
    nib.save(nib.Nifti1Image(one_seed().T, image.affine).slicer[crop], tmp_path / "nibabel.nii")
    save_with_itk(tmp_path / "itk.nii", sitk.ReadImage(tmp_path / "a.nii"))
    sitk.WriteImage(sitk.ReadImage(tmp_path / "itk.nii")[crop], tmp_path / "itk.nii")
    scan = kc.read(tmp_path / "a.nii")
    assert scan.spacing == pytest.approx(turned().spacing)
    for name in ("nibabel.nii", "itk.nii"):
        assert read_seeds(tmp_path / name, scan)[1].tolist() == [SEED]


def test_seeds_saved_without_the_images_unit_stay(tmp_path):
    image = write_scan(tmp_path / "a.nii", QFORM, units="micron")
    nib.save(nib.Nifti1Image(one_seed().T, image.affine).slicer[5:20], tmp_path / "seeds.nii")
    assert read_seeds(tmp_path / "seeds.nii", kc.read(tmp_path / "a.nii"))[1].tolist() == [SEED]


@pytest.mark.parametrize("units", ["mm", "micron"])
@pytest.mark.parametrize(("sform", "codes"), [(SHIFTED, (1, 2)), (WARPED, (1, 4)), (SHIFTED, (1, 1)), (QFORM, (0, 0))])
def test_both_matrices_are_written_back_also_by_way_of_the_native_format(tmp_path, sform, codes, units):
    source = write_scan(tmp_path / "a.nii", sform, codes, units)
    ragged(SHAPE, kc.read(tmp_path / "a.nii").geometry).save(tmp_path / "b.seg.nrrd")
    kc.load(tmp_path / "b.seg.nrrd").save(tmp_path / "b.nii.gz")
    written = nib.load(tmp_path / "b.nii.gz")
    assert (written.header["qform_code"], written.header["sform_code"]) == codes
    np.testing.assert_allclose(written.affine, source.affine, atol=1e-4)
    if codes[0]:
        np.testing.assert_allclose(written.get_qform(), source.get_qform(), atol=1e-4)


def test_a_broken_quaternion_leaves_the_sform(tmp_path):
    header = write_scan(tmp_path / "a.nii", QFORM, (1, 1)).header
    header["quatern_b"] = header["quatern_c"] = 1
    with (tmp_path / "a.nii").open("r+b") as file:
        header["vox_offset"] = 352
        header.write_to(file)
    np.testing.assert_allclose(RAS @ lps_matrix(kc.read(tmp_path / "a.nii").geometry), QFORM, atol=1e-5)


def test_itk_opens_a_tilted_ct_with_its_volume_and_its_seeds_come_back_in_place(tmp_path):
    def tilt(dataset, z):
        dataset.ImagePositionPatient = [0, z, 2 * z]

    scan = kc.read(write_series(tmp_path / "ct", np.ones(SHAPE, np.uint16), turned("plain"), edit=tilt))
    (result := replace(ragged(SHAPE, scan.geometry), scan=scan)).save(tmp_path / "a.nii.gz", content="labels")
    opened = sitk.ReadImage(tmp_path / "a.nii.gz")
    np.testing.assert_array_equal(sitk.GetArrayFromImage(opened), result.labels)
    assert opened.GetSpacing() == pytest.approx((0.6, 0.8, 2))
    np.testing.assert_allclose(RAS @ nib.load(tmp_path / "a.nii.gz").affine @ [0, 0, 3, 1], [0, 3, 6, 1])
    for name in ("a.nrrd", "a.mha"):
        result.save(tmp_path / name)
        assert sitk.ReadImage(tmp_path / name).TransformIndexToPhysicalPoint((0, 0, 3)) == pytest.approx((0, 3, 6))
    for like in (opened, sitk.ReadImage([str(file) for file in scan.sources])):
        save_with_itk(tmp_path / "seeds.nrrd", like)
        assert read_seeds(tmp_path / "seeds.nrrd", scan)[1].tolist() == [SEED]
