import json

import numpy as np
import pandas as pd
import pytest
import tifffile

import napari_kconvex as kc
from napari_kconvex.cli import main


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    y, x = np.mgrid[:50, :70]
    ring = (np.hypot(y - 25, x - 20) < 14) > (np.hypot(y - 25, x - 27) < 3)
    labels = (7 * ring + 3 * (np.hypot(y - 4, x - 55) < 9)).astype(np.uint16)
    image = np.random.default_rng(0).integers(0, 200, labels.shape, np.uint8)
    for name, data in (("image", image), ("labels", labels), ("nuclei", 255 * (np.hypot(y - 25, x - 14) < 4))):
        tifffile.imwrite(f"{name}.tif", data.astype(np.uint16))
    return image, labels


def test_labels_rois_and_geojson_give_the_same_table(files):
    image, labels = files
    tables = []
    for given, out in (("labels.tif", "a.zip"), ("a.zip", "b.geojson"), ("b.geojson", "c.seg.nrrd")):
        assert main(["measure", "image.tif", given, "--out", out, "--table", f"{out}.csv"]) == 0
        tables.append(pd.read_csv(f"{out}.csv"))
        assert tables[-1].pixels.tolist() == [(labels == i).sum() for i in (3, 7)]
        assert tables[-1]["mean"].tolist() == pytest.approx([image[labels == i].mean() for i in (3, 7)])
    assert tables[0].id.tolist() == [3, 7]


def test_geojson_carries_the_measurements_and_nuclei_of_the_cells_that_are_kept(files, tmp_path):
    command = "measure image.tif labels.tif --nucleus-labels nuclei.tif --keep touches_border=no --out a.geojson"
    assert main(command.split()) == 0
    (feature,) = json.loads((tmp_path / "a.geojson").read_text())["features"]
    assert feature["properties"]["measurements"]["area_px2"] == (files[1] == 7).sum()
    assert feature["properties"]["measurements"]["nucleus_area_px2"] == 45
    assert kc.read_cells("a.geojson", kc.read("image.tif")).measure().nucleus_area_px2.tolist() == [45]


def test_a_region_round_qupaths_detections_is_no_cell(files, tmp_path):
    def square(side, kind):
        ring = [[2, 3], [2 + side, 3], [2 + side, 3 + side], [2, 3 + side], [2, 3]]
        return {"geometry": {"type": "Polygon", "coordinates": [ring]}, "properties": {"objectType": kind}}

    (tmp_path / "q.geojson").write_text(json.dumps([square(40, "annotation"), square(5, "detection")]))
    (cell,) = kc.read_cells("q.geojson", kc.read("image.tif")).parts
    assert kc.from_labels("q.geojson", files[0]).union.sum() == 25
    assert cell.box == (slice(3, 8), slice(2, 7)) and cell.patch.all()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("labels.tif", "no output"),
        ("labels.tif --table t.csv --keep area>3", "is no filter"),
        ("labels.tif --table t.csv --keep area=3:", "area_px2"),
        ("labels.tif --table t.csv --nuclei DAPI", "no channel"),
        ("bad.geojson --table t.csv", "bad.geojson"),
    ],
)
def test_bad_input_is_named(files, tmp_path, capsys, words, cause):
    (tmp_path / "bad.geojson").write_text('{"type": "FeatureCollection", "features": [3]}')
    assert main(["measure", "image.tif", *words.split()]) == 2
    assert cause in capsys.readouterr().err
