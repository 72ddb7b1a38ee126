import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from skimage import data

import napari_kconvex as kc
from napari_kconvex.cli import main
from napari_kconvex.io.arrays import write_array
from napari_kconvex.scan import Geometry

TRUTH = np.broadcast_to(np.arange(45) // 15 + 1, (8, 20, 45)).astype(np.uint8)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, geometry = np.random.default_rng(0), Geometry((2.5, 1, 1), "mm", (4, 5, 6), (1, 0, 0, 0, 1, 0, 0, 0, 1))
    write_array((TRUTH * 100.0 + rng.normal(-300, 8, TRUTH.shape)).astype(np.int16), geometry, "ct.nii.gz")
    write_array(TRUTH > 1, geometry, "mask.nii.gz")
    colours = np.array([(0, 0, 0), (40, 40, 120), (180, 60, 60), (90, 200, 90)])[TRUTH[0]]
    write_array(
        (colours + rng.normal(0, 4, colours.shape)).astype(np.uint8), Geometry((1, 1)), "rgb.png", channel_axis=2
    )


def run(words):
    return main(words.split())


def test_every_output_lies_on_the_scan(capsys):
    extras = "--probabilities p.nii.gz --rebuilt r.nii.gz --table t.csv --plot h.svg --save-model m.json"
    marks = "--save-seeds s.nii.gz --seeds-class 3 --save-background b.nii.gz --background-class 1"
    assert run(f"classes ct.nii.gz --out c.nii.gz {extras} {marks}") == 0
    assert "3 classes, smoothness 2.5." in capsys.readouterr().out
    labels = kc.read("c.nii.gz")
    assert np.array_equal(labels.data, TRUTH)
    assert labels.geometry == kc.read("ct.nii.gz").geometry == kc.read("p.nii.gz").geometry
    assert np.array_equal(kc.read("p.nii.gz").channels().argmax(axis=0) + 1, TRUTH)
    assert np.unique(kc.read("r.nii.gz").data) == pytest.approx([-200, -100, 0], abs=1)
    assert pd.read_csv("t.csv")["volume"].tolist() == [6000] * 3
    assert "<svg" in Path("h.svg").read_text()
    assert [set(TRUTH[kc.read(name).data > 0]) for name in ("s.nii.gz", "b.nii.gz")] == [{3}, {1}]


def test_a_saved_mixture_keeps_its_numbers_on_part_of_an_image():
    assert run("classes ct.nii.gz --out all.tif --save-model m.json") == 0
    assert run("classes ct.nii.gz --mask mask.nii.gz --model m.json --out applied.seg.nrrd") == 0
    assert run("classes ct.nii.gz --mask mask.nii.gz --out fitted.tif") == 0
    assert np.array_equal(kc.load("applied.seg.nrrd").labels, TRUTH * (TRUTH > 1))
    assert np.array_equal(tifffile.imread("fitted.tif"), TRUTH - 1)


def test_colour_classes_and_their_rebuilt_image_can_be_scored(capsys):
    tifffile.imwrite("truth.tif", np.stack([TRUTH[0], 4 - TRUTH[0]]))
    assert run("classes rgb.png --classes 3 --smoothness 0 --out c.png --rebuilt r.png --probabilities p.tif -q") == 0
    assert run("score c.png truth.tif --json") == run("score r.png rgb.png --as image --json") == 0
    partition, image = map(json.loads, capsys.readouterr().out.splitlines())
    assert (partition["pri"], partition["voi"], image["mse"]) == pytest.approx((1, 0, 16), rel=0.1)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("ct.nii.gz --out c.png", "PNG"),
        ("ct.nii.gz --out c.xyz", "format"),
        ("ct.nii.gz --out c.tif --classes 0", "from 1 to 32"),
        ("ct.nii.gz --out c.tif --smoothness -1", "smoothness"),
        ("ct.nii.gz --out c.tif --model m.json --classes 2", "already fitted"),
        ("ct.nii.gz --out c.tif --model mask.nii.gz", "mixture"),
        ("ct.nii.gz --out c.tif --save-seeds s.tif", "go together"),
        ("ct.nii.gz --out c.tif --save-seeds s.tif --seeds-class 4", "from 1 to 3"),
        ("ct.nii.gz --out ct.nii.gz --overwrite", "input"),
        ("mask.nii.gz --out c.tif --classes 3", "only 2 distinct"),
        ("rgb.png --out c.tif --probabilities p.png", "PNG"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(words, cause, capsys):
    before = set(Path().iterdir())
    assert run(f"classes {words} -q") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert set(Path().iterdir()) == before


def test_regions_and_joined_classes_are_those_of_python():
    photograph = data.astronaut()[::4, ::4]
    tifffile.imwrite("photo.tif", photograph)
    assert run("classes photo.tif --regions --out regions.tif") == 0
    assert np.array_equal(tifffile.imread("regions.tif"), kc.fit_mixture(photograph, regions=True).predict(photograph))
    assert run("classes ct.nii.gz --out a.tif --save-background b.tif --background-class 2 --background-class 3") == 0
    assert tifffile.imread("b.tif")[4, 10].nonzero()[0].tolist() == list(range(17, 45))
