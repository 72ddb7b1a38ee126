import numpy as np
import pandas as pd
import pytest
import tifffile
from movies import two_lanes

import napari_kconvex as kc
from napari_kconvex.cli import main


@pytest.fixture
def movie(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scan, truth = two_lanes(frames=6)
    tifffile.imwrite("movie.tif", scan.data, photometric="minisblack")
    return scan, truth


def test_the_command_gives_what_python_does(movie, tmp_path):
    outputs = "--out a.ktracks --out RES --table cells.csv --lineage lineage.csv --plot mean.png --measure mean"
    assert main(["track", "movie.tif", *outputs.split()]) == 0
    tracks = kc.track(movie[0].data)
    assert np.array_equal(kc.load_tracks("a.ktracks").labels, tracks.labels) and len(tracks.ids) == 2
    assert pd.read_csv("lineage.csv").equals(tracks.lineage)
    assert pd.read_csv("cells.csv")["mean"].tolist() == pytest.approx(tracks.measure()["mean"].tolist())
    assert (tmp_path / "RES" / "mask005.tif").exists() and (tmp_path / "mean.png").stat().st_size > 5000


def test_cells_are_found_in_a_named_channel_or_in_a_map(movie):
    scan, truth = movie
    data = np.stack([np.random.default_rng(0).permuted(scan.data), scan.data], axis=1)
    tifffile.imwrite("two.ome.tif", data, metadata={"axes": "TCYX", "Channel": {"Name": ["noise", "GFP"]}})
    tifffile.imwrite("map.tif", (truth.labels > 0) * np.uint8(250), photometric="minisblack")
    for name, options in (("a", "--channels gfp"), ("b", "--probability map.tif")):
        assert main(["track", "two.ome.tif", *options.split(), "--out", f"{name}.ktracks"]) == 0
        tracks = kc.load_tracks(f"{name}.ktracks", "two.ome.tif")
        assert tracks.lineage.values.tolist() == [[1, 0, 5, 0], [2, 0, 5, 0]] and "mean_noise" in tracks.measure()
    assert kc.load_tracks("a.ktracks").options["channels"] == ["gfp"]


def test_a_label_movie_is_linked(movie):
    tifffile.imwrite("masks.tif", movie[1].labels, photometric="minisblack")
    assert main(["track", "movie.tif", "--labels", "masks.tif", "--out", "ids.ome.tif"]) == 0
    assert np.array_equal(tifffile.imread("ids.ome.tif"), movie[1].labels)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("flat.tif --out a.ktracks", "no time axis"),
        ("cut.tif --out a.ktracks", "cut.tif"),
        ("movie.tif --out a.nrrd", ".ktracks"),
        ("movie.tif --out movie.tif --overwrite", "never replaced"),
        ("movie.tif --out a.ktracks --plot a.png --measure colour", "no measure 'colour'"),
    ],
)
def test_bad_input_gets_one_line(movie, tmp_path, capsys, arguments, cause):
    tifffile.imwrite("flat.tif", movie[0].data[0])
    (tmp_path / "cut.tif").write_bytes((tmp_path / "movie.tif").read_bytes()[:9000])
    assert main(["track", *arguments.split()]) == 2
    assert cause in capsys.readouterr().err
