"""A segment, label, outline or mesh for each object, as other libraries read them."""

import json
from dataclasses import replace

import highdicom as hd
import nibabel as nib
import nrrd
import numpy as np
import pandas as pd
import pytest
import slicerio
import trimesh
from file_samples import ragged, write_series
from liver_case import BALLS, OBLIQUE, ball, case

import napari_kconvex as kc
from napari_kconvex.results.colours import object_colours

NAMES = list(BALLS)


@pytest.fixture(scope="module")
def result():
    return case().recolour("#aa5533")


def test_slicer_sees_objects_and_the_parts_come_back(result, tmp_path):
    result.save(path := tmp_path / "a.seg.nrrd")
    slicer = slicerio.read_segmentation(str(path))
    for segment, (name, colour) in zip(slicer["segments"], object_colours(result).items(), strict=True):
        assert (segment["name"], segment["color"]) == (name, pytest.approx(colour, abs=1e-3))
        assert np.array_equal(segment["labelValue"] == slicer["voxels"][segment["layer"]].T, ball(name))
    loaded = kc.load(path)
    assert [(part.id, part.title) for part in loaded.parts] == [(part.id, part.title) for part in result.parts]
    assert all(np.array_equal(loaded.mask(i), result.mask(i)) for i in result.ids)


def test_segments_that_another_program_edited_outrank_the_recorded_parts(result, tmp_path):
    result.save(path := tmp_path / "a.seg.nrrd")
    voxels, header = nrrd.read(str(path))
    voxels[..., :10] = 0
    nrrd.write(str(path), voxels, header)
    loaded = kc.load(path)
    assert not loaded.object_mask("liver")[:10].any()
    assert np.array_equal(loaded.object_mask("liver")[10:], ball("liver")[10:])
    assert [(each.name, each.parent) for each in loaded.objects] == [(e.name, e.parent) for e in result.objects]


def test_a_label_image_has_the_ids_of_the_table(result, tmp_path):
    result.save(tmp_path / "a.nii.gz")
    result.save(tmp_path / "a.csv")
    labels, table = np.asarray(nib.load(tmp_path / "a.nii.gz").dataobj).T, pd.read_csv(tmp_path / "a.csv")
    assert (table.id.tolist(), table.object.tolist()) == ([1, 2, 3, 4], NAMES)
    assert np.array_equal(np.isin(labels, [1, 2, 3]), ball("liver"))
    assert all(np.array_equal(labels == n, ball(name)) for n, name in enumerate(NAMES[1:], 2))
    loaded = kc.load(tmp_path / "a.nii.gz")
    assert loaded.measure(by="object").pixels.tolist() == table.pixels.tolist()
    assert object_colours(loaded) == object_colours(result)


def test_imported_labels_keep_their_numbers(tmp_path):
    labels = np.array([[0, 6, 6], [11, 0, 2]], np.uint8)
    kc.from_labels(labels).save(tmp_path / "a.tif")
    assert np.array_equal(kc.read(tmp_path / "a.tif").data, labels)


def test_outlines_are_of_whole_objects(tmp_path):
    result = ragged((20, 27))
    result.save(tmp_path / "a.json")
    found = {one["name"]: one["area"] for one in json.loads((tmp_path / "a.json").read_text())["annotations"]}
    assert found == {name: result.object_mask(name).sum() for name in ("liver", "spleen")}


def test_dicom_seg_has_standard_codes_and_colours(result, tmp_path):
    scan = kc.read(write_series(tmp_path / "ct", np.ones(result.shape, np.uint16), result.geometry))
    session = case(scan)
    for old, new in (("cyst", "spot"), ("spleen", "Kidney (left)")):
        session.open_object(old)
        session.rename_object(new)
    session.recolour("red").save(tmp_path / "a.dcm")
    seg = hd.seg.segread(tmp_path / "a.dcm")
    _, tumour, _, kidney = segments = [seg.get_segment_description(n) for n in (1, 2, 3, 4)]
    assert [one.segment_label for one in segments] == ["liver", "tumour", "spot", "Kidney (left)"]
    assert [one.segmented_property_type.value for one in segments] == ["10200004", "108369006", "52988006", "64033007"]
    assert (tumour.segmented_property_category.value, tumour.anatomic_regions[0].meaning) == ("49755003", "Liver")
    assert kidney.segmented_property_type.SegmentedPropertyTypeModifierCodeSequence[0].CodeMeaning == "Left"
    assert kidney.RecommendedDisplayCIELabValue == list(hd.color.CIELabColor.from_rgb(255, 0, 0).value)
    uids = [hd.imread(file).SOPInstanceUID for file in scan.sources]
    masks = seg.get_pixels_by_source_instance(uids, assert_missing_frames_are_empty=True)
    assert all(np.array_equal(masks[..., n], ball(name)) for n, name in enumerate(NAMES))


def test_a_glb_has_a_named_and_coloured_mesh_an_object_upright_in_metres(result, tmp_path):
    result.save(tmp_path / "a.glb")
    scene = trimesh.load(tmp_path / "a.glb")
    assert sorted(scene.geometry) == sorted(NAMES)
    for name, (centre, radius, _) in BALLS.items():
        mesh, (left, back, up) = scene.geometry[name], OBLIQUE @ centre[::-1] + result.geometry.origin
        assert mesh.volume == pytest.approx(4 / 3 * np.pi * radius**3, rel=0.04)
        placed = trimesh.transform_points([mesh.center_mass], scene.graph[name][0])[0]
        assert 1000 * placed == pytest.approx([left, up, -back], abs=0.4)
        assert (mesh.visual.material.alphaMode == "BLEND") == (name == "liver")
    assert scene.geometry["liver"].visual.material.baseColorFactor[:3].tolist() == pytest.approx([102, 23, 8], abs=1)


def test_meshes_go_a_file_an_object_whatever_their_names(result, tmp_path):
    names = dict(zip(NAMES, ["liver", "../Liver", "a/b", "?"], strict=True))
    odd = replace(result, parts=tuple(replace(part, object=names[part.object]) for part in result.parts), records=())
    (tmp_path / "case_object.stl").write_text("mine")
    with pytest.raises(kc.InputError, match="exists"):
        kc.write_meshes(odd, tmp_path / "case.stl", separate=True)
    assert len(list(tmp_path.iterdir())) == 1
    files = kc.write_meshes(odd, tmp_path / "case.stl", separate=True, overwrite=True)
    assert [file.name for file in files] == [f"case_{word}.stl" for word in ("liver", "Liver_2", "a_b", "object")]
    volumes = [4 / 3 * np.pi * radius**3 for _, radius, _ in BALLS.values()]
    assert [trimesh.load(file).volume for file in files] == pytest.approx(volumes, rel=0.04)
