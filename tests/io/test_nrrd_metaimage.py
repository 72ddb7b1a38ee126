"""NRRD and MetaImage, against SimpleITK and the formats' own rules."""

import gzip
import json
import subprocess
import sys

import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
from file_samples import itk_image, lps_matrix, turned

import napari_kconvex as kc
from napari_kconvex.io.arrays import write_array
from napari_kconvex.io.seeds import read_seeds

PIXELS = np.random.default_rng(0).integers(0, 3000, (4, 5, 6)).astype(np.int16)
MICRONS = {"space": "LPS", "space directions": np.diag([0.5, 0.25, 2]), "space units": ["microns"] * 3}
NHDR = "NRRD0004\ntype: short\ndimension: 3\nsizes: 6 5 4\nendian: big\nspacings: 1 2 3\n"
MHD = "NDims = 3\nDimSize = 6 5 4\nElementType = MET_SHORT\nElementByteOrderMSB = True\nElementSize = 1 2 3\n"


@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr", "a.mha", "a.mhd"])
@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize(
    ("shape", "vector"), [((5, 6), False), ((5, 6, 2), True), ((4, 5, 6, 3), True), ((2, 4, 5, 6), False)]
)
def test_what_itk_writes_is_read_as_itk_reads_it(tmp_path, name, compressed, shape, vector):
    image = sitk.GetImageFromArray(pixels := np.random.default_rng(0).random(shape, np.float32), vector)
    direction = np.eye(ndim := image.GetDimension())
    direction[:2, :2] = [[0.6, -0.8], [0.8, 0.6]]
    image.SetSpacing([0.5, 0.25, 2, 7][:ndim])
    image.SetOrigin([3, -4, 5, 0][:ndim])
    image.SetDirection(direction.ravel())
    sitk.WriteImage(image, tmp_path / name, compressed)
    scan = kc.read(tmp_path / name)
    np.testing.assert_array_equal(scan.data, pixels)
    assert (scan.time_axis, scan.channel_axis) == (0 if ndim == 4 else None, len(shape) - 1 if vector else None)
    assert scan.spacing == pytest.approx((2, 0.25, 0.5)[-ndim:])
    assert scan.geometry.origin[:2] == (3, -4) and scan.geometry.direction[:2] == pytest.approx((0.6, -0.8))


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
def test_itk_reads_metaimage_of_every_type(tmp_path, dtype):
    write_array(PIXELS.astype(dtype), turned(), tmp_path / "a.mha")
    np.testing.assert_array_equal(
        sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "a.mha")), PIXELS.astype(dtype), strict=True
    )


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("a.nhdr", NHDR + "encoding: raw\ndata file: LIST\nz01\nz02\nz03\nz04\n"),
        ("a.nhdr", NHDR + "encoding: raw\ndata file: z%02d 1 4 1\n"),
        ("a.nhdr", NHDR + "encoding: raw\nbyte skip: 3\ndata file: p\u00e4dded\n"),
        ("a.nhdr", NHDR + "encoding: gzip\nbyte skip: 3\ndata file: packed.gz\n"),
        ("a.mhd", MHD + "ElementDataFile = LIST 2D\nz01\nz02\nz03\nz04\n"),
        ("a.mhd", MHD + "ElementDataFile = z%02d 1 4 1\n"),
        ("a.mhd", MHD + "HeaderSize = 3\nElementDataFile = p\u00e4dded\n"),
    ],
)
def test_detached_pixels_are_found(tmp_path, name, header):
    for number, plane in enumerate(stored := PIXELS.astype(">i2"), 1):
        plane.tofile(tmp_path / f"z{number:02}")
    (tmp_path / "p\u00e4dded").write_bytes(b"abc" + stored.tobytes() + b"trailer")
    (tmp_path / "packed.gz").write_bytes(gzip.compress(b"abc" + stored.tobytes()))
    (tmp_path / name).write_text(header, "utf-8")
    scan = kc.read(tmp_path / name)
    np.testing.assert_array_equal(scan.data, PIXELS, strict=True)
    assert scan.spacing == pytest.approx((3, 2, 1)) and len(scan.sources) in (2, 5)


def test_a_nrrd_in_ras_is_placed_in_lps(tmp_path):
    ras = np.diag([-1, -1, 1, 1]) @ lps_matrix(turned())
    header = {"space": "right-anterior-superior", "space directions": ras[:3, :3].T, "space origin": ras[:3, 3]}
    nrrd.write(str(tmp_path / "a.nrrd"), PIXELS.T, header)
    np.testing.assert_allclose(lps_matrix(kc.read(tmp_path / "a.nrrd").geometry), lps_matrix(turned()))


def test_a_nrrd_without_a_pixel_size_is_in_pixels(tmp_path):
    nrrd.write(str(tmp_path / "a.nrrd"), PIXELS.T)
    assert kc.read(tmp_path / "a.nrrd").units == "pixel"


@pytest.mark.parametrize("axis", [0, 3])
@pytest.mark.parametrize(("name", "indexed"), [("a.seq.nrrd", False), ("renamed.nrrd", True)])
def test_a_slicer_sequence_is_time(tmp_path, axis, name, indexed):
    frames = np.stack([PIXELS, PIXELS + 1, PIXELS + 2])
    header = {
        "space": "LPS",
        "kinds": np.insert(["domain"] * 3, axis, "list").tolist(),
        "space directions": np.insert(np.diag([0.5, 0.25, 2]), axis, np.nan, 0),
        **({f"axis {axis} index type": "numeric"} if indexed else {}),
    }
    nrrd.write(str(tmp_path / name), np.moveaxis(frames.T, 3, axis), header)
    scan = kc.read(tmp_path / name)
    assert (scan.time_axis, scan.channel_axis, scan.spacing) == (0, None, (2, 0.25, 0.5))
    np.testing.assert_array_equal(scan.data, frames)


@pytest.mark.parametrize(("units", "scale"), [("mm", 1), ("um", 1), ("mm", 1e-3)])
def test_markups_lie_on_a_nrrd_in_microns_whether_or_not_slicer_converted_it(tmp_path, units, scale):
    nrrd.write(str(tmp_path / "a.nrrd"), PIXELS.T, dict(MICRONS))
    point = {"position": [2 * scale, 0.75 * scale, 4 * scale]}
    markup = {"type": "Fiducial", "coordinateUnits": units, "controlPoints": [point]}
    (tmp_path / "a.mrk.json").write_text(json.dumps({"markups": [markup]}))
    assert read_seeds(tmp_path / "a.mrk.json", kc.read(tmp_path / "a.nrrd"))[1].tolist() == [[2, 3, 4]]


def test_a_segmentation_that_lost_the_images_unit_lies_on_it(tmp_path):
    nrrd.write(str(tmp_path / "a.nrrd"), PIXELS.T, dict(MICRONS))
    header = {"space": "LPS", "space directions": MICRONS["space directions"], "space origin": [2, 0.75, 4]}
    nrrd.write(str(tmp_path / "a.seg.nrrd"), np.ones((1, 1, 1), np.uint8), header)
    assert read_seeds(tmp_path / "a.seg.nrrd", kc.read(tmp_path / "a.nrrd"))[1].tolist() == [[2, 3, 4]]


def test_any_name_is_read_and_written_without_simpleitk_or_touching_standard_error(tmp_path):
    sitk.WriteImage(itk_image(PIXELS, turned()), tmp_path / "a.mha")
    script = r"""
import os, sys
import napari_kconvex as kc
from napari_kconvex.io.arrays import write_array
sys.modules["SimpleITK"] = os.dup2 = None
scan = kc.read("a.mha")
for name in ("\u809d\u00e4.mha", "\u809d\u00e4.nrrd"):
    write_array(scan.data, scan.geometry, name)
    assert (kc.read(name).data == scan.data).all()
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
