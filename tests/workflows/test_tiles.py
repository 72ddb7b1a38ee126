from dataclasses import replace

import dask.array as da
import numpy as np
import pandas as pd
import pytest

import napari_kconvex as kc
from napari_kconvex.models.cells import smear
from napari_kconvex.results.scores import instance_scores
from napari_kconvex.workflows import tiles
from napari_kconvex.workflows.tiles import segment_tiled


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(tiles, "TILE_PIXELS", 96**2)
    monkeypatch.setattr(tiles, "WHOLE_PIXELS", 128**2)
    monkeypatch.setattr(tiles, "SAMPLE_PIXELS", {2: 128**2, 3: 2**20})


def balls(shape=(150, 200), spacing=(1, 1), radius=6):
    """Return an image of balls on a jittered lattice, many of them on seams, and their centres."""
    rng = np.random.default_rng(0)
    axes = [np.arange(12, n * step - 11, 19) for n, step in zip(shape, spacing, strict=True)]
    centres = np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, len(shape))
    centres = np.rint((centres + rng.uniform(-2, 2, centres.shape)) / spacing).astype(int)
    grid, image = np.ogrid[tuple(map(slice, shape))], rng.normal(20, 2, shape)
    for centre in centres:
        image += 100 * (sum(((g - c) * s) ** 2 for g, c, s in zip(grid, centre, spacing, strict=True)) < radius**2)
    return image.astype(np.uint8), centres


class Watched:
    """An array that remembers the largest piece that was read of it at once."""

    chunks = None

    def __init__(self, array):
        self.array, self.shape, self.ndim, self.dtype = array, array.shape, array.ndim, array.dtype
        self.largest = self.reads = 0

    def __getitem__(self, index):
        self.largest, self.reads = max(self.largest, self.array[index].size), self.reads + 1
        return self.array[index]


def test_found_cells_are_neither_cut_nor_doubled_and_the_image_is_never_read_whole():
    image, centres = balls((150, 260))
    result = segment_tiled(lazy := Watched(image), tile=70)
    scores = instance_scores(result, kc.segment_cells(image), iou=0.8)
    assert (scores["f1"], scores["found"]) == (1, len(centres))
    assert result.ids == list(range(1, len(centres) + 1))
    assert all(result.mask(part.id)[tuple(part.seeds[0])] for part in result.parts)
    assert lazy.largest < 0.8 * image.size

    lazy.reads = 0
    pd.testing.assert_frame_equal(result.measure(), result.measure(image))
    assert lazy.reads <= 1 + smear.SAMPLE < len(centres)


def test_clicks_keep_their_ids_in_a_lazy_volume_with_channels():
    image, centres = balls((14, 60, 130), (2, 1, 1))
    centres = np.random.default_rng(1).permutation(centres)
    scan = kc.Scan(np.stack([image, image // 2]), kc.scan.Geometry((2, 1, 1)), channel_axis=0)
    result = segment_tiled(replace(scan, data=da.from_array(scan.data, 40)), centres, tile=45)
    assert [part.seeds[0].tolist() for part in result.parts] == centres.tolist()
    assert instance_scores(result, kc.segment_cells(scan, centres), by_order=True)["mean_dice"] > 0.98


def test_a_cell_longer_than_the_halo_comes_out_whole():
    image, centres = balls((60, 300))
    labels = np.zeros(image.shape, np.uint8)
    for number, (y, x) in enumerate(centres[centres[:, 0] < 20], 1):
        labels[y - 4 : y + 5, x - 4 : x + 5] = number
    labels[40:46, 60:230], image[40:46, 60:230] = 99, 120
    result = segment_tiled(image, labels=labels, tile=100, settings={"diameter": 12})
    assert result.ids == np.unique(labels)[1:].tolist()
    assert result.mask(99)[labels == 99].all()


def test_sizes_are_estimated_where_the_cells_are_in_a_mostly_empty_field():
    image = np.random.default_rng(0).normal(20, 2, (192, 384)).astype(np.uint8)
    image[:70, -70:], centres = balls((70, 70))
    assert len(segment_tiled(image).parts) == len(centres)


def test_an_empty_image_gives_no_cells_and_says_so():
    result = segment_tiled(np.random.default_rng(0).poisson(20, (80, 160)), tile=80)
    assert not result.parts
    assert result.notes


def test_a_cancel_stops_between_tiles():
    def progress(share, step):
        if "Tile 2" in step:
            raise kc.Cancelled

    with pytest.raises(kc.Cancelled):
        segment_tiled(balls()[0], tile=100, progress=progress)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"tile": 3}, "tile size"), ({"seeds": [[500, 1]]}, "outside"), ({"labels": np.ones((2, 2), int)}, "shape")],
)
def test_bad_input_is_refused(options, cause):
    with pytest.raises(kc.InputError, match=cause):
        segment_tiled(balls()[0], **options)
