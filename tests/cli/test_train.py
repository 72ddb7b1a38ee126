from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from micrographs import two_kinds

import napari_kconvex as kc
from napari_kconvex.cli import main


@pytest.fixture(autouse=True)
def images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("images").mkdir()
    for seed, name in enumerate("ab"):
        image, labels = two_kinds(seed)
        tifffile.imwrite(f"images/{name}.tif", image.astype(np.float32))
        tifffile.imwrite(f"{name}_labels.tif", labels.astype(np.uint8))


def test_a_classifier_trained_in_a_region_runs_on_an_image_and_a_folder():
    tifffile.imwrite("region.tif", (np.indices((160, 160))[0] < 128).astype(np.uint8))
    assert main(["train", "--example", "images/a.tif", "a_labels.tif", "region.tif", "--out", "rings.npz"]) == 0
    assert main(["cells", "images/b.tif", "--classifier", "rings.npz", "--out", "b.tif", "--table", "b.csv"]) == 0
    assert main(["batch", "images", "--classifier", "rings.npz", "--out", "out", "--workers", "0"]) == 0
    table = pd.read_csv("out/table.csv")
    assert table[table.case == "b"].pixels.tolist() == pd.read_csv("b.csv").pixels.tolist()
    assert table.groupby("case").size().tolist() == [13, 13]


def test_each_image_of_a_batch_is_outlined_by_its_own_map():
    for name in "ab":
        tifffile.imwrite(f"images/{name}_prob.tif", np.uint8(250) * (tifffile.imread(f"{name}_labels.tif") > 0))
    assert main(["batch", "images", "--probability", "images/{name}_prob.tif", "--out", "out", "--workers", "0"]) == 0
    assert pd.read_csv("out/status.csv").case.tolist() == ["a", "b"]
    for name in "ab":
        scores = kc.instance_scores(kc.load(f"out/results/{name}.seg.nrrd"), tifffile.imread(f"{name}_labels.tif"))
        assert scores["precision"] == 1 and scores["recall"] > 0.8


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train --example images/a.tif --out c.npz", "IMAGE CELLS"),
        ("batch images --classifier a_labels.tif --out out", "a_labels.tif"),
        ("batch images --probability a_labels.tif --out out", "{name}"),
        ("cells images/a.tif --channels GFP --out a.tif", "no channel 'GFP'"),
    ],
)
def test_bad_input_is_named(capsys, command, cause):
    assert main(command.split()) == 2
    assert cause in capsys.readouterr().err
