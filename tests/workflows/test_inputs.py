"""What an array is taken for, alike in every workflow."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import napari_kconvex as kc
from napari_kconvex.cli import main
from napari_kconvex.io.seeds import read_seeds

CENTRES = [(16, 16), (16, 48), (48, 16), (48, 48)]
DISTANCE = np.min([np.hypot(*(np.mgrid[:64, :64].T - centre).T) for centre in CENTRES], axis=0)
IMAGE = 100.0 * (DISTANCE < 9) + np.random.default_rng(0).normal(20, 3, (64, 64))


@pytest.mark.parametrize("on", [True, np.uint8(1), np.uint8(255), np.uint16(65535)])
def test_each_piece_of_a_binary_mask_is_a_cell(on):
    for result in (kc.segment_cells(IMAGE, (DISTANCE < 2) * on), kc.segment_cells(IMAGE, labels=(DISTANCE < 9) * on)):
        assert [result.labels[centre] for centre in CENTRES] == [1, 2, 3, 4]


def test_a_mask_in_a_file_has_a_cell_a_piece(tmp_path):
    for name, pixels in {"image": IMAGE, "seeds": 255 * (DISTANCE < 2), "labels": 255 * (DISTANCE < 9)}.items():
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / f"{name}.png")
    scan = kc.read(tmp_path / "image.png")
    seeds = read_seeds(tmp_path / "seeds.png", scan)
    assert len(kc.segment_cells(scan, seeds).parts) == len(kc.Session(scan, seeds, cells=True).result.parts) == 4
    for name in ("seeds", "labels"):
        for tile in ([], ["--tile", "64", "--workers", "0"]):
            files = [str(tmp_path / one) for one in ("image.png", f"{name}.png", "out.csv")]
            assert main(["cells", files[0], f"--{name}", files[1], "--out", files[2], "--overwrite", *tile]) == 0
            assert len(pd.read_csv(files[2])) == 4


def test_strokes_with_an_id_stay_one_cell():
    strokes = np.zeros(IMAGE.shape, np.uint8)
    strokes[13, 13:19] = strokes[19, 13:19] = 7
    assert kc.segment_cells(IMAGE, strokes).ids == [7]
    assert kc.segment_cells(IMAGE, {1: np.argwhere(strokes)}).ids == [1]


def test_dark_dots_on_white_are_refused():
    with pytest.raises(kc.InputError, match="invert"):
        kc.segment_cells(IMAGE, 255 * (DISTANCE > 2))


@pytest.mark.parametrize("count", [2, 3, 4])
def test_a_short_last_axis_holds_channels(count):
    image = np.dstack([IMAGE] * count)
    assert kc.segment_cells(image).shape == kc.segment(image, CENTRES[:1]).shape == IMAGE.shape
    assert kc.fit_mixture(image, 2).predict(image).shape == IMAGE.shape
    assert kc.fit_mixture(image, 2, spacing=(1, 1, 1)).predict(image).shape == image.shape


def test_a_short_first_axis_is_asked_about_unless_the_seeds_tell():
    image = np.stack([IMAGE, IMAGE[::-1]])
    for workflow in (kc.segment_cells, kc.fit_mixture):
        with pytest.raises(kc.InputError, match="channel_axis=0 for channels"):
            workflow(image)
    for seeds in (CENTRES, {1: CENTRES[0]}, DISTANCE < 2):
        assert kc.segment_cells(image, seeds).shape == IMAGE.shape
    assert kc.segment(image, [(0, 16, 16)]).shape == image.shape
