import numpy as np
import pandas as pd
import pytest
import tifffile
import zarr
from small_cases import kconvex, refusal

import napari_kconvex as kc
from napari_kconvex.results.scores import instance_scores
from napari_kconvex.workflows.phantom import cell_phantom


@pytest.fixture
def phantom(here):
    phantom = cell_phantom(n_cells=6, shape=(200, 240))
    tifffile.imwrite("a.tif", phantom.scan.data)
    pd.DataFrame(phantom.clicks, columns=["y", "x"]).to_csv("clicks.csv", index=False)
    return phantom


def test_clicks_give_the_cells_that_python_gives(phantom):
    assert kconvex("cells a.tif --seeds clicks.csv --out a.seg.nrrd --table a.csv --preview a.jpg") == 0
    saved = kc.load("a.seg.nrrd")
    assert instance_scores(saved, kc.segment_cells(phantom.scan.data, phantom.clicks), by_order=True)["mean_dice"] == 1
    assert pd.read_csv("a.csv")["pixels"].tolist() == [part.patch.sum() for part in saved.parts]


def test_labels_of_another_tool_keep_their_ids_and_pixels(phantom):
    tifffile.imwrite("labels.tif", labels := 3 * phantom.truth.labels)
    assert kconvex("cells a.tif --labels labels.tif --out a.seg.nrrd") == 0
    saved = kc.load("a.seg.nrrd")
    assert saved.ids == [3, 6, 9, 12, 15, 18]
    assert all(saved.mask(i)[labels == i].all() for i in saved.ids)


def test_a_large_lazy_image_is_tiled_without_being_asked(phantom, monkeypatch):
    from napari_kconvex.workflows import tiles

    wide = np.tile(phantom.scan.data, (1, 3))
    zarr.create_array("a.zarr", data=wide, chunks=(64, 64))
    shapes, solve = [], tiles.segment_cells
    monkeypatch.setattr(tiles, "segment_cells", lambda scan, *a, **k: shapes.append(scan.shape) or solve(scan, *a, **k))
    monkeypatch.setattr(tiles, "LARGE_PIXELS", 100_000)
    monkeypatch.setattr(tiles, "TILE_PIXELS", 40_000)
    assert kconvex("cells a.zarr --out a.seg.nrrd --table a.csv --preview a.png --workers 0") == 0
    assert len(shapes) > 1
    assert instance_scores(kc.load("a.seg.nrrd"), kc.segment_cells(wide))["f1"] > 0.9


def test_an_image_without_cells_says_so(here, capsys):
    tifffile.imwrite("a.tif", np.random.default_rng(0).poisson(20, (96, 96)).astype(np.uint8))
    assert kconvex("cells a.tif --out a.seg.nrrd --table a.csv --preview a.png") == 0
    captured = capsys.readouterr()
    assert "0 cells" in captured.out
    assert "Note:" in captured.err


def test_an_empty_seed_file_is_not_taken_for_no_seeds(phantom, capsys):
    tifffile.imwrite("empty.tif", 0 * phantom.scan.data)
    assert "no cell" in refusal("cells a.tif --seeds empty.tif --out a.seg.nrrd", capsys)


def test_two_sources_of_seeds_are_refused(phantom, capsys):
    assert "only one" in refusal("cells a.tif --seeds clicks.csv --nuclei 0 --out a.seg.nrrd", capsys)
