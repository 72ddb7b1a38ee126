import numpy as np
import pandas as pd
import pytest
import tifffile

import napari_kconvex as kc
from napari_kconvex.cli import main

Y, X = np.indices((50, 80))
OVAL = ((Y - 25) / 9) ** 2 + ((X - 40) / 24) ** 2 < 1


@pytest.fixture
def case(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("image.tif", (OVAL + np.random.default_rng(0).normal(0, 0.1, OVAL.shape)).astype(np.float32))
    tifffile.imwrite("seeds.tif", ((Y == 25) & (X == 40)).astype(np.uint8))
    tifffile.imwrite("truth.tif", (6 * OVAL + 2 * (Y < 4)).astype(np.uint8))
    return ["image.tif", "--seeds", "seeds.tif"]


def test_the_best_settings_are_written_and_give_the_best_score_again(case, capsys):
    grid = ["--truth", "truth.tif", "--label", "6", "--theta", "0", "70", "--smoothness", "0.5", "1"]
    assert main(["sweep", *case, *grid, "--table", "runs.csv", "--plot", "runs.svg", "--best", "best.toml"]) == 0
    assert "The best of 4 runs has theta 70" in capsys.readouterr().out
    assert main(["segment", *case, "--settings", "best.toml", "--out", "oval.seg.nrrd"]) == 0
    union = kc.load("oval.seg.nrrd").union
    assert pd.read_csv("runs.csv").dice.max() == pytest.approx(2 * (union & OVAL).sum() / (union.sum() + OVAL.sum()))


@pytest.mark.parametrize("options", [[], ["--label", "3"], ["--label", "6", "--cells"]])
def test_a_truth_that_does_not_name_one_object_is_refused_in_one_line(case, options, capsys):
    assert main(["sweep", *case, "--truth", "truth.tif", *options]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "label" in line
