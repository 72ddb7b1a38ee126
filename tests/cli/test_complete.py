import numpy as np
import pandas as pd
import pytest
import tifffile

import napari_kconvex as kc
from napari_kconvex.cli import main

Y, X = np.indices((120, 220))
BEHIND = np.hypot(Y - 35, X - 35) < 22


@pytest.fixture
def labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = np.select([np.hypot(Y - 35, X - 62) < 20, BEHIND], [2, 1]).astype(np.uint8)
    for number, x in ((4, 40), (5, 110), (6, 205)):
        labels[np.hypot((Y - 90) * 3, X - x) < 26 + number] = number
    tifffile.imwrite("labels.tif", labels)
    tifffile.imwrite("image.tif", labels * 30, imagej=True, resolution=(2, 2), metadata={"unit": "um"})
    return labels


def complete(options):
    return main(["complete", "labels.tif", *options.split()])


def test_whole_objects_their_table_and_their_pixels_are_written(labels, capsys):
    assert complete("--image image.tif --out whole.seg.nrrd --table table.csv --rebuilt rebuilt.tif") == 0
    whole, table = kc.load("whole.seg.nrrd"), pd.read_csv("table.csv", index_col="id")
    assert np.count_nonzero(whole.mask(1) ^ BEHIND) < 25
    assert whole.spacing == (0.5, 0.5)
    assert table.hidden_by.dropna().to_dict() == {1: "2", 6: "border"}
    assert table.area[1] == pytest.approx(BEHIND.sum() / 4, rel=0.02)
    assert (tifffile.imread("rebuilt.tif")[whole.mask(1)] == 30).all()
    assert "5 objects: 3 whole, 2 completed" in capsys.readouterr().out


def test_a_flat_file_keeps_every_visible_pixel_and_fills_the_occluder(labels, capsys):
    bar = np.abs(X - 115) < 6
    tifffile.imwrite("labels.tif", labels * ~bar)
    tifffile.imwrite("bar.tif", bar.astype(np.uint8))
    assert complete("--occluder bar.tif --out whole.tif --spacing 2 --units mm") == 0
    flat = kc.read("whole.tif")
    assert np.array_equal(flat.data[~bar], labels[~bar])
    assert np.count_nonzero(flat.data != labels) < 15
    assert (flat.spacing, flat.units) == ((2, 2), "mm")
    assert "--content parts" in capsys.readouterr().out


def test_a_tree_is_trained_from_a_table_as_people_save_it_and_applied_again(labels, tmp_path, capsys):
    (tmp_path / "classes.csv").write_text("My cells\n\nLabel;Class\n1;\n2;=disc\n4;rod\n5; Rod \n", "utf-8-sig")
    assert complete("--train classes.csv --save-tree tree.json --out a.zip") == 0
    assert "else:" in capsys.readouterr().out
    assert complete("--tree tree.json --out b.zip --table table.csv") == 0
    assert pd.read_csv("table.csv")["class"].tolist() == ["'=disc"] * 2 + ["rod"] * 3


@pytest.mark.parametrize(
    ("options", "table", "cause"),
    [
        ("--rebuilt r.tif", "", "needs --image"),
        ("--tree classes.csv", "id,class", "decision tree"),
        ("--train classes.csv", "id,class\n1,a\n9,b", "no object 9"),
        ("--train classes.csv", "id,class\n1,a\n1,b", "line 3"),
        ("--train classes.csv", "id,kind\n1,a", "'class'"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(labels, tmp_path, capsys, options, table, cause):
    (tmp_path / "classes.csv").write_text(table)
    assert complete(f"--out whole.seg.nrrd {options}") == 2
    assert cause in capsys.readouterr().err.splitlines()[-1]
    assert not (tmp_path / "whole.seg.nrrd").exists()
