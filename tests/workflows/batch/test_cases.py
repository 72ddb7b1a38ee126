from pathlib import Path

import pytest

from napari_kconvex import InputError
from napari_kconvex.workflows.batch.cases import find_cases

DICOM = bytes(128) + b"DICM"


@pytest.fixture
def listed(tmp_path):
    def cases(text):
        (tmp_path / "cases.csv").write_bytes(text.encode())
        return find_cases(tmp_path / "cases.csv")

    return cases


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(DICOM if name.endswith(".dcm") else b"x")


@pytest.mark.parametrize(
    "text",
    [
        "image,seeds,background\nct/a.nii.gz,a.csv,\nb.tif,b.csv,b.zip\n",
        "\ufeffImage;Seeds;BACKGROUND\r\nct\\a.nii.gz;a.csv;\r\nb.tif;b.csv;b.zip\r\n",
        "Liver study, spring\n\nseeds\timage\tbackground\na.csv\tct/a.nii.gz\n\t\t\n b.csv \tb.tif\tb.zip",
        '"image", "seeds", "background",,\n"ct/a.nii.gz", "a.csv",,,\n,,,,\nb.tif, b.csv, b.zip,,',
    ],
)
def test_a_manifest_as_people_save_it_gives_the_same_cases(listed, tmp_path, text):
    assert [(case.name, case.files) for case in listed(text)] == [
        ("a", {"image": tmp_path / "ct/a.nii.gz", "seeds": tmp_path / "a.csv"}),
        ("b", {"image": tmp_path / "b.tif", "seeds": tmp_path / "b.csv", "background": tmp_path / "b.zip"}),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("image,seeds\n", "no cases"),
        ("file,seeds\na.tif,a.csv", "image"),
        ("image,seed\na.tif,a.csv", "'seeds'"),
        ("image,Seeds file\na.tif,a.csv", "'seeds'"),
        ("image,points\na.tif,a.csv", "'seeds'"),
        ("image,seeds,backgrund\na.tif,a.csv,b.csv", "'background'"),
        ("image,case\na.tif,one\nb.tif,ONE", "more than one"),
    ],
)
def test_an_ambiguous_manifest_is_refused(listed, text, cause):
    with pytest.raises(InputError, match=cause):
        listed(text)


@pytest.mark.parametrize(
    ("rows", "names"),
    [
        (["p1/ct.nii.gz,", "p2/ct.nii.gz,", "p2/mr.nii.gz,"], ["p1_ct", "p2_ct", "mr"]),
        (["p1/x/ct.nii,", "p2/x/ct.nii,"], ["p1_x_ct", "p2_x_ct"]),
        (["ct.nii,liver.nii.gz", "ct.nii,spleen.mrk.json"], ["ct_liver", "ct_spleen"]),
        (["a.tif,", "A.png,", "a_2.tif,"], ["a", "A_3", "a_2"]),
    ],
)
def test_cases_with_one_file_name_get_names_that_tell_them_apart(listed, rows, names):
    assert [case.name for case in listed("\n".join(["image,seeds", *rows]))] == names


@pytest.mark.parametrize("name", ["../../x", "C:\\x", "..", "nul", "\u809d" * 300, "a@t000"])
def test_a_name_is_one_short_file_name(listed, name):
    safe = listed(f"image,case\na.tif,{name}")[0].name
    assert Path(safe).name == safe not in ("", "..", "nul")
    assert len(safe.encode()) < 120
    assert not set(safe) & set("\\:@")


def test_a_folder_pairs_images_with_their_seeds(tmp_path):
    make(tmp_path, "a_image.nii.gz", "a_seeds.nii.gz", "a_background.nii.gz", "a_truth.nii.gz", "a.seg.nrrd")
    make(tmp_path, "b.PNG", "B-points.csv", "cell_mask.tif", "notes.txt", "._b.PNG", "p1/1.dcm", "p1_seeds.mrk.json")
    found = {case.name: [path.name for path in case.files.values()] for case in find_cases(tmp_path)}
    assert found == {
        "a": ["a_image.nii.gz", "a_seeds.nii.gz", "a_background.nii.gz"],
        "b": ["b.PNG", "B-points.csv"],
        "cell_mask": ["cell_mask.tif"],
        "p1": ["p1", "p1_seeds.mrk.json"],
    }
    assert [case.image for case in find_cases(tmp_path / "p1")] == [tmp_path / "p1"]


def test_two_seed_files_for_one_image_are_not_chosen_between(tmp_path):
    make(tmp_path, "a.tif", "a_seeds.tif", "a_points.csv")
    assert "a_points.csv and a_seeds.tif" in find_cases(tmp_path)[0].fault


def test_a_folder_without_images_is_refused(tmp_path):
    with pytest.raises(InputError, match="no images"):
        find_cases(tmp_path)


@pytest.mark.parametrize("row", ["Total,,7", ",TOTAL:,7", "Grand total (2),,7", "Mean,,3.5", "n = 2,,"])
def test_a_summary_row_is_no_case(listed, row):
    cases = listed(f"image,case,dose\ntotal.tif,,3\nb.tif,Total,4\n{row}")
    assert [case.image.name for case in cases] == ["total.tif", "b.tif"]


def test_a_stray_dicom_file_hides_no_other_image(tmp_path):
    make(tmp_path, "a.tif", "b.tif", "stray.dcm", "p1/1.dcm")
    assert [case.name for case in find_cases(tmp_path)] == ["a", "b", "p1", "stray"]


def test_a_dicom_folder_that_holds_its_seeds_is_one_image(tmp_path):
    make(tmp_path, "1.dcm", "2.dcm", "seeds.nii.gz", "liver_mask.nii.gz", "notes.txt")
    assert [case.image for case in find_cases(tmp_path)] == [tmp_path]
