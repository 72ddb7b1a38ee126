"""Another tool's masks, taken as they are and then corrected."""

from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest

import napari_kconvex as kc

Z, Y, X = np.ogrid[:20, :50, :80]
LIVER, SPLEEN = (np.sqrt((2 * Z - 20) ** 2 + (Y - 25) ** 2 + (X - x) ** 2) < r for x, r in ((24, 17), (62, 11)))
IMAGE = 100.0 * LIVER + 140 * SPLEEN + np.random.default_rng(0).normal(0, 4, LIVER.shape)
LABELS = (5 * LIVER + SPLEEN).astype(np.uint8)
AFFINE = np.diag([1.0, 1, 2, 1])


def write(path, array, affine=AFFINE, names=None):
    image = nib.Nifti1Image(array.T, affine)
    if names:
        rows = "".join(f'<Label Key="{i}" Red="1" Alpha="1"><![CDATA[{name}]]></Label>\n' for i, name in names.items())
        table = (
            f'<?xml version="1.0" encoding="UTF-8"?> <CaretExtension><LabelTable>{rows}</LabelTable></CaretExtension>'
        )
        image.header.extensions.append(nib.nifti1.Nifti1Extension(0, table.encode() + b"\n   "))
    image.to_filename(path)
    return path


def masks(result):
    return {each.name: result.object_mask(each.name).tolist() for each in result.objects}


def test_a_label_image_keeps_its_pixels_and_names_however_it_is_stored(tmp_path):
    scan, names = kc.read(write(tmp_path / "ct.nii.gz", IMAGE)), {1: "spleen", 2: "kidney", 5: "liver"}
    flipped = np.array([[-1.0, 0, 0, 79], [0, 1, 0, 0], [0, 0, 2, 0], [0, 0, 0, 1]])
    (tmp_path / "all").mkdir()
    for i, name in names.items():
        write(tmp_path / "all" / f"{name}.nii.gz", (i == LABELS).astype(np.uint8))
    for result in (
        kc.from_labels(LABELS, scan, names=names),
        kc.from_labels(write(tmp_path / "a.nii.gz", LABELS, names=names), scan),
        kc.from_labels(write(tmp_path / "b.nii.gz", LABELS[..., ::-1], flipped, names), scan),
        kc.from_labels(tmp_path / "all", scan),
    ):
        assert masks(result) == {"spleen": SPLEEN.tolist(), "liver": LIVER.tolist()}
        liver = result.measure().set_index("object").loc["liver"]
        assert (liver["volume_ml"], liver["mean"]) == pytest.approx((LIVER.sum() * 0.002, IMAGE[LIVER].mean()))


@pytest.mark.parametrize("labels", [LABELS / 2, -LABELS.astype(int), LABELS[1:], np.where(LIVER, np.nan, 0)])
def test_what_is_no_label_image_of_the_scan_is_refused(labels):
    with pytest.raises(kc.InputError):
        kc.from_labels(labels, IMAGE)


def test_a_taken_mask_changes_only_where_it_is_corrected():
    leak = np.sqrt((2 * Z - 20) ** 2 + (Y - 8) ** 2 + (X - 38) ** 2) < 7
    session = kc.Session(IMAGE, spacing=(2, 1, 1))
    session.take(kc.from_labels(LABELS * ~leak + 5 * leak, names={1: "spleen", 5: "liver"}))
    assert session.objects == ["spleen", "liver"]
    session.open_object("liver")
    assert np.array_equal(session.update(settings={"theta": 30}).object_mask("liver"), LIVER | leak)
    result = session.exclude([[10, 6, 40]])
    assert result.object_mask("liver")[leak & ~LIVER].mean() < 0.5
    assert result.object_mask("liver")[LIVER].mean() > 0.98
    assert np.array_equal(result.object_mask("spleen"), SPLEEN)
    assert np.array_equal(session.withdraw([[10, 6, 40]]).object_mask("liver"), LIVER | leak)


def test_an_inclusion_takes_its_pixels_from_the_neighbour():
    session = kc.Session(IMAGE, spacing=(2, 1, 1))
    session.take(np.where(LIVER & (X > 34), 1, LABELS))
    session.open_object("label 5")
    result = session.add([[10, 25, 38]])
    assert result.overlap.max() == 1
    assert result.object_mask("label 5")[10, 25, 38]


def test_taken_cells_keep_their_ids_where_those_are_free():
    session = kc.Session(IMAGE[10], [[25, 24]], cells=True)
    result = session.take(np.where(SPLEEN[10], 1, 7 * (np.hypot(Y[0] - 5, X[0] - 5) < 4)))
    assert result.ids == [1, 7, 8]
    assert np.array_equal(result.mask(8), SPLEEN[10])
    assert session.detect().ids == [1, 7, 8]


def test_a_cropped_segmentation_keeps_its_overlaps_and_no_misplaced_cut(tmp_path):
    scan = kc.read(write(tmp_path / "ct.nii.gz", IMAGE))
    shifted = np.array([[1.0, 0, 0, 4], [0, 1, 0, 0], [0, 0, 2, 0], [0, 0, 0, 1]])
    crop = kc.read(write(tmp_path / "crop.nii.gz", IMAGE[..., 4:], shifted))
    tumour = LIVER & (Y < 15)
    liver, inner = (
        kc.from_labels(i * mask[..., 4:], crop, names={i: name})
        for i, mask, name in ((1, LIVER, "liver"), (2, tumour, "tumour"))
    )
    both = replace(liver, parts=liver.parts + inner.parts).cut("liver", point=(10, 25, 20), normal=(0, 0, 1))
    both.save(tmp_path / "a.seg.nrrd")
    result = kc.from_labels(tmp_path / "a.seg.nrrd", scan)
    assert masks(result) == {"liver": LIVER.tolist(), "tumour": tumour.tolist()}
    assert not any(each.cut for each in result.objects)


def test_hidden_files_in_a_folder_of_masks_are_passed_over(tmp_path):
    write(tmp_path / "liver.nii.gz", LIVER.astype(np.uint8))
    (tmp_path / "._liver.nii.gz").write_bytes(b"\0\5\26\7Mac OS X")
    assert masks(kc.from_labels(tmp_path)) == {"liver": LIVER.tolist()}
