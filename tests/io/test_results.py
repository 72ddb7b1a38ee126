import gzip
import json
import zipfile
from dataclasses import replace
from pathlib import Path

import highdicom as hd
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import roifile
import SimpleITK as sitk
import slicerio
import tifffile
from file_samples import AWKWARD_NAME, DIRECTIONS, lps_matrix, ragged, turned, write_series
from matplotlib.path import Path as Ring
from PIL import Image
from pycocotools.coco import COCO

import napari_kconvex as kc
from napari_kconvex.io import results
from napari_kconvex.io.arrays import write_array
from napari_kconvex.io.seeds import read_seeds
from napari_kconvex.results.segmentation import Part, Segmentation
from napari_kconvex.scan import Geometry, Scan

RAS = np.diag([-1, -1, 1, 1])
MESHES = [".glb", ".stl", ".ply", ".obj"]
LABEL_IMAGES = [".nii.gz", ".nii", ".tif", ".ome.tif", ".nrrd", ".mha"]


def assert_same(found, result):
    for field in ("ids", "shape", "geometry", "kind", "settings", "energy", "notes"):
        assert getattr(found, field) == getattr(result, field)
    np.testing.assert_array_equal(found.background, result.background)
    for new, old in zip(found.parts, result.parts, strict=True):
        assert (new.object, new.name, new.colour) == (old.object, old.name, old.colour)
        np.testing.assert_array_equal(new.seeds, old.seeds)
        np.testing.assert_array_equal(found.mask(new.id), result.mask(old.id))


def filled(rings, shape):
    centres = np.argwhere(np.ones(shape))[:, ::-1] + 0.5
    return sum(Ring(ring).contains_points(centres).astype(int) for ring in rings).reshape(shape) % 2 == 1


@pytest.mark.parametrize("name", ["a.seg.nrrd", "A.SEG.NRRD", "a.nii.gz", "a.tif", "a.ome.tif", "a.nrrd"])
@pytest.mark.parametrize(
    "result",
    [
        ragged(geometry=turned()),
        ragged((9, 11), kind="cells", ids=(3, 70000, 2**31 - 1)),
        ragged((1, 5, 3), Geometry((1.0, 1.0, 1.0))),
        ragged((3, 4, 3), Geometry((1.0, 2.0, 3.0), "furlong")),
        ragged((1, 7), Geometry((0.1, 0.3), "nm"), ids=(300,)),
        ragged((5, 7), replace(turned(), spacing=(0.8, 0.6))),
        ragged(ids=()),
    ],
    ids=["oblique", "large ids", "one slice", "three wide", "one row", "slice in space", "empty"],
)
def test_a_result_comes_back_whole(tmp_path, result, name):
    result.save(tmp_path / name, content="parts")
    assert_same(kc.load(tmp_path / name), result)


@pytest.mark.parametrize("suffix", [*LABEL_IMAGES, ".png"])
def test_a_label_image_holds_the_partition_or_the_union(tmp_path, suffix):
    for number, result in enumerate(
        [ragged((8, 9), ids=(1, 2, 300)), ragged((4, 9, 3))][: 1 if suffix == ".png" else 2]
    ):
        for content, expected in (("labels", result.labels), ("union", result.union)):
            result.save(path := tmp_path / f"{content}{number}{suffix}", content=content)
            np.testing.assert_array_equal(kc.load(path).labels, expected)
            assert (kc.read(path).geometry, kc.load(path).settings) == (result.geometry, result.settings)


def test_a_file_of_the_first_format_still_opens():
    result = kc.load(Path(__file__).parent / "saved" / "version1.seg.nrrd")
    assert (result.ids, result.shape, result.energy, result.notes) == ([1, 2, 7], (3, 6, 7), -12.5, ("A note.",))
    assert [part.object for part in result.parts] == ["liver", "liver", "spleen"]
    assert (result.part(2).name, result.part(2).colour) == (AWKWARD_NAME, (1, 0.5, 0.25))
    assert (result.settings.theta, result.settings.parts[2].theta, result.geometry) == (30, 10, turned("permuted"))
    assert [int(part.patch.sum()) for part in result.parts] == [11, 12, 14]
    star, ellipse, none = (part.prior for part in result.parts)
    assert (star.name, ellipse.theta, ellipse.centre.tolist(), none) == ("star", 20, [1, 2, 3], None)
    assert all(result.mask(part.id)[tuple(part.seeds.T)].sum() == 4 for part in result.parts)


def test_a_file_of_a_later_format_asks_for_an_upgrade(tmp_path):
    ragged().save(path := tmp_path / "a.seg.nrrd")
    path.write_bytes(path.read_bytes().replace(b'"format":2', b'"format":9'))
    with pytest.raises(kc.InputError, match="upgrade"):
        kc.load(path)


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_other_libraries_find_the_same_voxels_in_the_same_place(tmp_path, direction):
    result = ragged(geometry=turned(direction))
    for suffix in (".seg.nrrd", ".nii.gz", ".nrrd", ".mha"):
        result.save(tmp_path / f"a{suffix}", content="labels")
    nifti = nib.load(tmp_path / "a.nii.gz")
    for affine in (nifti.get_sform(), nifti.get_qform()):
        np.testing.assert_allclose(RAS @ affine, lps_matrix(result.geometry), atol=1e-4)
    assert json.loads(nifti.header.extensions[0].get_content())["settings"]["theta"] == 30

    slicer = slicerio.read_segmentation(str(tmp_path / "a.seg.nrrd"))
    np.testing.assert_allclose(slicer["ijkToLPS"], lps_matrix(result.geometry))
    for segment, part in zip(slicer["segments"], result.parts, strict=True):
        np.testing.assert_array_equal(
            segment["labelValue"] == slicer["voxels"][segment["layer"]].T, result.mask(part.id)
        )
    assert (slicer["segments"][0]["name"], slicer["segments"][1]["color"]) == ("liver (1)", [1, 0.5, 0.25])

    for suffix in (".seg.nrrd", ".nii.gz", ".nrrd", ".mha"):
        image = sitk.ReadImage(str(tmp_path / f"a{suffix}"))
        corner = image.TransformIndexToPhysicalPoint((26, 19, 5))
        np.testing.assert_allclose(corner, (lps_matrix(result.geometry) @ [26, 19, 5, 1])[:3], atol=1e-3)
        voxels = sitk.GetArrayFromImage(image)
        if suffix == ".seg.nrrd":
            assert image.GetMetaData("Segment1_Name").startswith('=A1 "Zellkern \u00e4\u809d"')
            for label in result.ids:
                np.testing.assert_array_equal((voxels == label).any(axis=-1), result.mask(label))
        else:
            np.testing.assert_array_equal(voxels, result.labels)


def test_tiff_states_the_pixel_size_as_imagej_and_ome_read_it(tmp_path):
    result = ragged()
    result.save(tmp_path / "a.tif", content="labels")
    result.save(tmp_path / "a.ome.tif", content="parts")
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        np.testing.assert_array_equal(file.asarray(), result.labels)
        assert (file.imagej_metadata["spacing"], file.imagej_metadata["unit"], file.pages[0].resolution) == (
            2,
            "um",
            (4, 2),
        )
    with tifffile.TiffFile(tmp_path / "a.ome.tif") as file:
        np.testing.assert_array_equal(file.asarray(), [result.mask(label) for label in result.ids])
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
        assert [pixels[f"PhysicalSize{key}"] for key in ("Z", "Y", "X", "XUnit")] == [2, 0.5, 0.25, "\u00b5m"]


@pytest.mark.parametrize("content", ["labels", "union"])
def test_a_large_tiff_is_written_in_tiles(tmp_path, monkeypatch, content):
    monkeypatch.setattr(results, "TILED_ABOVE", 1000)
    result = ragged((2, 30, 1100))
    result.save(tmp_path / "a.tif", content=content)
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert file.pages[0].is_tiled
        np.testing.assert_array_equal(file.asarray(), getattr(result, content))
    assert kc.load(tmp_path / "a.tif").geometry == result.geometry


def test_a_header_that_another_program_changed_outranks_the_record(tmp_path):
    ragged(geometry=turned("plain")).save(tmp_path / "a.nii")
    image = nib.load(tmp_path / "a.nii")
    nib.save(nib.Nifti1Image(np.asarray(image.dataobj), np.diag([3, 4, 5, 1]), image.header), tmp_path / "b.nii")
    assert kc.load(tmp_path / "b.nii").spacing == (5, 4, 3)


@pytest.mark.parametrize("shape", [(20, 27), (4, 9, 11), (1, 6)])
def test_imagej_rois_fill_to_the_masks(tmp_path, shape):
    result = ragged(shape)
    result.save(tmp_path / "a.zip", content="parts")
    rois = iter(roifile.roiread(tmp_path / "a.zip"))
    for part in result.parts:
        for z, mask in enumerate(result.mask(part.id).reshape(-1, *shape[-2:])):
            if mask.any():
                roi = next(rois)
                np.testing.assert_array_equal(filled(roi.coordinates(multi=True), mask.shape), mask)
                assert roi.name.startswith(part.title) and roi.position == (z + 1 if len(shape) == 3 else 0)
    seeds = read_seeds(tmp_path / "a.zip", Scan(np.zeros(shape), result.geometry))
    assert sum(map(len, seeds.values())) == result.overlap.sum()
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        assert json.loads(archive.comment)["version"] == kc.__version__


@pytest.mark.parametrize("seed", range(3))
def test_geojson_polygons_are_simple_and_fill_to_the_masks(tmp_path, seed):
    result = ragged((3, 14, 17), seed=seed)
    result.save(tmp_path / "a.geojson", content="parts")
    found = {label: np.zeros(result.shape, bool) for label in result.ids}
    for feature in json.loads((tmp_path / "a.geojson").read_text())["features"]:
        shape = feature["geometry"]
        mask = found[feature["properties"]["measurements"]["id"]][shape.get("plane", {"z": 0})["z"]]
        for outer, *holes in [shape["coordinates"]] if shape["type"] == "Polygon" else shape["coordinates"]:
            assert all(ring[0] == ring[-1] and len({*map(tuple, ring)}) == len(ring) - 1 for ring in (outer, *holes))
            mask |= filled([outer], mask.shape) & ~(filled(holes, mask.shape) if holes else np.False_)
    for label, mask in found.items():
        np.testing.assert_array_equal(mask, result.mask(label))


def test_pycocotools_decodes_the_masks(tmp_path):
    result = ragged((40, 33))
    whole = Part(9, (slice(0, 40), slice(0, 33)), np.ones((40, 33), bool), np.array([[0, 0]]), "all")
    dot = Part(10, (slice(30, 31), slice(20, 21)), np.ones((1, 1), bool), np.array([[30, 20]]), "dot")
    result = replace(result, parts=(*result.parts, whole, dot))
    result.save(tmp_path / "a.json", content="parts")
    coco = COCO(tmp_path / "a.json")
    for label in result.ids:
        np.testing.assert_array_equal(coco.annToMask(coco.anns[label]), result.mask(label))
    assert (coco.anns[10]["bbox"], coco.cats[coco.anns[7]["category_id"]]["name"]) == ([20, 30, 1, 1], "spleen")


@pytest.mark.parametrize(("direction", "slices"), [("plain", 6), ("oblique", 6), ("plain", 1)])
def test_dicom_seg_lies_on_its_series(tmp_path, direction, slices):
    scan = kc.read(write_series(tmp_path / "ct", np.ones((slices, 20, 27), np.uint16), turned(direction)))
    result = replace(ragged(scan.shape, scan.geometry), scan=scan)
    result.save(tmp_path / "ct" / "seg.dcm", content="parts")
    seg = hd.seg.segread(tmp_path / "ct" / "seg.dcm")
    slices = [hd.imread(file) for file in scan.sources]
    masks = seg.get_pixels_by_source_instance(
        [one.SOPInstanceUID for one in slices], assert_missing_frames_are_empty=True
    )
    for number, label in enumerate(result.ids):
        np.testing.assert_array_equal(masks[..., number].reshape(scan.shape), result.mask(label))
    assert (seg.StudyInstanceUID, seg.PatientID) == (slices[0].StudyInstanceUID, "SECRET42")
    assert "Zellkern \u00e4\u809d" in seg.SegmentSequence[1].SegmentLabel
    assert_same(kc.load(tmp_path / "ct" / "seg.dcm"), result)
    assert kc.read(tmp_path / "ct").shape == scan.shape


@pytest.mark.parametrize("options", [{"spacing": (1, 2, 3)}, {"units": "um"}])
def test_dicom_seg_lies_on_its_slices_whatever_spacing_was_given(tmp_path, options):
    scan = kc.read(write_series(tmp_path / "ct", np.ones((6, 20, 27), np.uint16), turned()), **options)
    (result := replace(ragged(scan.shape, scan.geometry), scan=scan)).save(tmp_path / "seg.dcm", content="parts")
    np.testing.assert_array_equal(kc.load(tmp_path / "seg.dcm").overlap, result.overlap)


def test_another_programs_dicom_seg_is_placed_by_its_frames(tmp_path):
    scan = kc.read(write_series(tmp_path / "ct", np.ones((6, 20, 27), np.uint16), turned()))
    result = replace(ragged(scan.shape, scan.geometry), scan=scan)
    result.save(tmp_path / "seg.dcm", content="parts")
    seg = hd.seg.segread(tmp_path / "seg.dcm")
    seg.remove_private_tags()
    seg.save_as(tmp_path / "other.dcm")
    for number, pixels in read_seeds(tmp_path / "other.dcm", scan).items():
        np.testing.assert_array_equal(pixels, np.argwhere(result.mask(result.ids[number - 1])))
    assert number == 3


@pytest.mark.parametrize("suffix", sorted(set(results.RESULT_SUFFIXES) - {".dcm"}))
def test_no_other_format_names_the_patient_or_the_source(tmp_path, suffix):
    folder = write_series(tmp_path / "Secret Name", np.ones((1 + (suffix in MESHES), 8, 9), np.uint16), turned())
    files = [file.rename(file.with_suffix(".Secret")) for file in list(folder.iterdir())]
    scan = kc.read(folder if suffix in MESHES else files[0])
    replace(ragged(scan.shape, scan.geometry), scan=scan).save(path := tmp_path / f"a{suffix}")
    content = gzip.decompress(path.read_bytes()) if suffix.endswith(".gz") else path.read_bytes()
    content = content.replace(b"\0", b"").replace(b"&quot;", b'"')
    assert b"secret" not in content.lower() and b"IM1_" not in content
    assert suffix in results.DERIVED_SUFFIXES or (b'"theta":30.0' in content and kc.__version__.encode() in content)


def test_the_table_keeps_a_name_as_text(tmp_path):
    ragged().save(tmp_path / "a.csv", content="parts")
    assert "'" + AWKWARD_NAME in pd.read_csv(tmp_path / "a.csv").to_numpy()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("a.json", "2D"),
        ("a.png", "2D"),
        ("a.dcm", "read from DICOM"),
        ("a.xyz", r"\.seg\.nrrd"),
        ("no/a.tif", "folder"),
    ],
)
def test_an_output_that_cannot_work_is_refused_before_the_solve(tmp_path, name, cause):
    with pytest.raises(kc.InputError, match=cause):
        results.check_result_path(tmp_path / name, Scan(np.zeros((3, 4, 5)), turned()))
    assert not list(tmp_path.iterdir())


def test_a_dense_format_too_large_for_memory_is_refused_before_the_solve(tmp_path):
    slide = Scan(np.broadcast_to(np.uint8(0), (10**6, 10**6)), Geometry((1.0, 1.0)))
    with pytest.raises(kc.InputError, match=r"memory.*\.ome\.tif"):
        results.check_result_path(tmp_path / "a.nrrd", slide)
    assert results.check_result_path(tmp_path / "a.ome.tif", slide)


def test_the_source_image_is_never_replaced(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", np.ones((8, 9), np.uint8))
    with pytest.raises(kc.InputError, match="input"):
        replace(ragged((8, 9)), scan=kc.read(path)).save(path, overwrite=True)


def test_thousands_of_cells_take_few_layers_and_little_room(tmp_path):
    disc = np.hypot(*np.mgrid[-6:7, -6:7]) <= 6
    corners = [(y, x) for y in range(0, 500, 10) for x in range(0, 400, 10)]
    parts = tuple(
        Part(n, (slice(y, y + 13), slice(x, x + 13)), disc, np.array([[y + 6, x + 6]]), f"cell {n}")
        for n, (y, x) in enumerate(corners, 1)
    )
    result = Segmentation(parts, (503, 403), Geometry((1.0, 1.0)), "cells")
    result.save(path := tmp_path / "a.seg.nrrd")
    assert path.stat().st_size < 400 * len(parts) and b"sizes: 2 403 503 1" in path.read_bytes()
    np.testing.assert_array_equal(kc.load(path).overlap, result.overlap)


def test_parts_that_span_slabs_are_joined(tmp_path, monkeypatch):
    monkeypatch.setattr("napari_kconvex.io.formats.seg_nrrd.PIECE", 200)
    for number, result in enumerate([ragged(), ragged((20, 27))]):
        result.save(tmp_path / f"{number}.seg.nrrd")
        assert_same(kc.load(tmp_path / f"{number}.seg.nrrd"), result)


@pytest.mark.parametrize("suffix", LABEL_IMAGES)
@pytest.mark.parametrize("dtype", [bool, "i1", ">u2", "i8", "f2", "f8"])
def test_any_array_comes_back_with_its_channels(tmp_path, suffix, dtype):
    values = np.random.default_rng(0).integers(0, 100, (2, 4, 5, 3)).astype(dtype)[:, ::-1]
    for number, (array, geometry, axis) in enumerate(
        [(values[0], turned(), None), (values, turned(), 0), (values[0], Geometry((0.5, 0.25), "um"), 2)]
    ):
        write_array(array, geometry, path := tmp_path / f"{number}{suffix}", channel_axis=axis)
        scan = kc.read(path)
        np.testing.assert_array_equal(scan.data, array)
        assert (scan.geometry, scan.channel_axis) == (geometry, axis)


def test_png_takes_colour_and_refuses_fractions(tmp_path):
    colour = np.random.default_rng(0).integers(0, 256, (4, 5, 3), np.uint8)
    write_array(colour, Geometry((1.0, 1.0)), tmp_path / "a.png", channel_axis=-1)
    with Image.open(tmp_path / "a.png") as picture:
        np.testing.assert_array_equal(picture, colour)
    with pytest.raises(kc.InputError, match="whole numbers"):
        write_array(colour[..., 0] / 2, Geometry((1.0, 1.0)), tmp_path / "b.png")


def test_a_nifti_of_the_first_format_still_opens():
    result = kc.load(Path(__file__).parent / "saved" / "version1.nii.gz")
    assert (result.ids, result.geometry, result.part(2).name) == ([1, 2, 7], turned("permuted"), AWKWARD_NAME)
    np.testing.assert_array_equal(result.overlap, ragged((3, 6, 7)).overlap)


def test_a_result_of_format_2_opens_with_its_prompts_and_parents():
    result = kc.load(Path(__file__).parent / "saved" / "version2.seg.nrrd")
    organ, lesion = result.objects
    assert (organ.name, lesion.parent, lesion.settings.smoothness) == ("organ", "organ", 2)
    assert (len(organ.prompts.corrections), list(organ.prompts.erased), list(lesion.prompts.masks)) == (1, [0], [2])
    assert result.object_mask("lesion").sum() == 16
