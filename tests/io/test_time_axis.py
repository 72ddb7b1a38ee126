import numpy as np
import pytest
import tifffile

import napari_kconvex as kc
from napari_kconvex.cli import main
from napari_kconvex.io.formats import tiff
from napari_kconvex.io.images import time_point


def saved(tmp_path, shape, **options):
    data = np.random.default_rng(0).integers(0, 255, shape).astype(np.uint8)
    tifffile.imwrite(tmp_path / "movie.tif", data, **({"photometric": "minisblack"} | options))
    return tmp_path / "movie.tif", data


@pytest.mark.parametrize(
    ("shape", "axes", "frame"),
    [
        ((3, 40, 50), {"time_axis": 0}, (40, 50)),
        ((6, 5, 40, 50), {"time_axis": 0}, (5, 40, 50)),
        ((6, 5, 40, 50), {"time_axis": 1}, (6, 40, 50)),
        ((6, 2, 40, 50), {"time_axis": 0, "channel_axis": 1}, (40, 50)),
        ((2, 6, 40, 50), {"time_axis": 1, "channel_axis": 0}, (40, 50)),
    ],
)
def test_an_unnamed_axis_can_be_declared_time(tmp_path, shape, axes, frame):
    path, data = saved(tmp_path, shape)
    second = time_point(kc.read(path, **axes), 1)
    assert second.shape == frame and not second.is_z_assumed
    assert np.array_equal(second.data, data.take(1, axes["time_axis"]))


def test_slices_that_are_frames_keep_their_pixel_size_and_need_no_step(tmp_path):
    path, _ = saved(tmp_path, (6, 40, 50), imagej=True, resolution=(2, 2), metadata={"axes": "ZYX", "unit": "um"})
    scan = kc.read(path, time_axis=0)
    assert (scan.time_axis, scan.spacing, scan.units) == (0, (0.5, 0.5), "um")


@pytest.mark.parametrize(
    ("shape", "axes", "cause"),
    [
        ((6, 40, 50), {"time_axis": 3}, "has 3 axes"),
        ((40, 50), {"time_axis": 0}, "y and x"),
        ((6, 5, 40, 50), {"time_axis": 0, "channel_axis": -4}, "both"),
    ],
)
def test_an_impossible_time_axis_is_refused(tmp_path, shape, axes, cause):
    with pytest.raises(kc.InputError, match=cause):
        kc.read(saved(tmp_path, shape)[0], **axes)


def test_a_long_movie_is_read_frame_by_frame(tmp_path, monkeypatch):
    monkeypatch.setattr(tiff, "LAZY_IF_MOVIE", 1000)
    path, data = saved(tmp_path, (6, 40, 50), compression="zlib")
    scan = kc.read(path, time_axis=0)
    assert scan.data.chunksize[0] == 1 and np.array_equal(scan.data[4].compute(), data[4])
    assert isinstance(kc.read(path).data, np.ndarray)


def test_a_batch_runs_each_point_of_a_declared_time_axis(tmp_path):
    y, x = np.mgrid[:48, :48]
    (tmp_path / "in").mkdir()
    movie = np.array([200 * (np.hypot(y - 24, x - at) < 9) for at in (20, 28)], np.uint8)
    tifffile.imwrite(tmp_path / "in" / "movie.tif", movie, photometric="minisblack")
    options = ["--time-axis", "0", "--workers", "0", "--out", str(tmp_path / "out")]
    assert main(["batch", str(tmp_path / "in"), *options]) == 0
    assert kc.load(tmp_path / "out" / "results" / "movie@t001.seg.nrrd").shape == (48, 48)
