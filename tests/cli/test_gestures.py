"""Boxes, loops, regions and maps from files give what the same prompts give in Python."""

import json

import nibabel as nib
import numpy as np
import pytest
import roifile

import napari_kconvex as kc
from napari_kconvex.cli import main

Z, Y, X = np.ogrid[:24, :48, :56]
BALL = (Z - 12) ** 2 + (Y - 22) ** 2 + (X - 30) ** 2 < 8**2
IMAGE = (100 - 40 * BALL + np.random.default_rng(0).normal(0, 4, BALL.shape)).astype(np.float32)
BOX = (Z == 12) & (abs(Y - 22) <= 9) & (abs(X - 30) <= 9)
CORNERS = [(13, 21), (13, 39), (31, 39), (31, 21)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("ct.nii.gz", IMAGE)
    return tmp_path


def write(name, array):
    nib.Nifti1Image(array.T, np.diag([-1.0, -1, 1, 1])).to_filename(name)


def markup(path, **content):
    path.write_text(json.dumps({"markups": [{"coordinateSystem": "LPS", **content}]}))


def run(*words):
    assert main([*words, "--out", "out.seg.nrrd", "--overwrite"]) == 0
    return kc.load("out.seg.nrrd")


def test_a_box_is_the_same_pixels_from_any_file(folder):
    write("mask.nii.gz", BOX.astype(np.uint8))
    rows = "".join(f"0,rectangle,{n},12,{y},{x}\n" for n, (y, x) in enumerate(CORNERS))
    (folder / "shapes.csv").write_text(f"index,shape-type,vertex-index,axis-0,axis-1,axis-2\n{rows}")
    roifile.ImagejRoi(roitype=roifile.ROI_TYPE.RECT, top=13, left=21, bottom=32, right=40, position=13).tofile("a.roi")
    markup(folder / "a.mrk.json", type="ClosedCurve", controlPoints=[{"position": [x, y, 12]} for y, x in CORNERS])
    for name in ("mask.nii.gz", "shapes.csv", "a.roi", "a.mrk.json"):
        assert sorted(kc.read_around(name, kc.read("ct.nii.gz")).tolist()) == np.argwhere(BOX).tolist(), name
    expected = kc.segment(kc.read("ct.nii.gz"), around=BOX)
    assert np.array_equal(run("segment", "ct.nii.gz", "--around", "shapes.csv").union, expected.union)


def test_slicers_box_outlines_the_object_in_it(folder):
    markup(
        folder / "a.mrk.json", type="ROI", center=[30, 22, 12], size=[18] * 3, orientation=np.eye(3).ravel().tolist()
    )
    union = run("segment", "ct.nii.gz", "--around", "a.mrk.json").union
    assert (union & BALL).sum() > 0.8 * (union | BALL).sum()


def test_a_point_is_no_loop_and_something_must_be_drawn(folder, capsys):
    (folder / "point.csv").write_text("index,axis-0,axis-1,axis-2\n0,12,22,30\n")
    assert main(["segment", "ct.nii.gz", "--around", "point.csv", "--out", "a.nii.gz"]) == 2
    assert "closed loop" in capsys.readouterr().err
    assert main(["segment", "ct.nii.gz", "--out", "a.nii.gz"]) == 2
    assert "--seeds or --around" in capsys.readouterr().err


def test_a_batch_takes_loops_regions_and_maps(folder):
    region, chance = np.broadcast_to(X < 33, BALL.shape), np.where(BALL, 0.9, 0.05).astype(np.float32)
    write("box.nii.gz", BOX.astype(np.uint8))
    write("region.nii.gz", region.astype(np.uint8))
    write("map.nii.gz", chance)
    (folder / "cases.csv").write_text(
        "image,around,within,probability\nct.nii.gz,box.nii.gz,region.nii.gz,map.nii.gz\n"
    )
    assert main(["batch", "cases.csv", "--out", "study", "--workers", "0"]) == 0
    expected = kc.segment(kc.read("ct.nii.gz"), around=BOX, within=region, probability=chance).union
    assert expected.any() and not expected[~region].any()
    assert np.array_equal(kc.load("study/results/ct.seg.nrrd").union, expected)


def test_refine_moves_a_mask_as_in_python():
    shifted = np.roll(BALL, 2, axis=2).astype(np.uint8)
    write("rough.nii.gz", shifted)
    union = run("refine", "ct.nii.gz", "rough.nii.gz").union
    assert np.array_equal(union, kc.refine(kc.read("ct.nii.gz"), shifted).union)
    assert (union != BALL).sum() < (shifted != BALL).sum() / 2
