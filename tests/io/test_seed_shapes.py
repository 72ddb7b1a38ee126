"""Seeds keep the place and the shape that they had in the program that saved them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image, ImageDraw
from scipy import ndimage

import napari_kconvex as kc
from napari_kconvex.io.labels import read_labels
from napari_kconvex.io.seeds import read_seeds
from napari_kconvex.scan import Geometry, Scan

IMAGEJ = Path(__file__).with_name("imagej")
SCAN = Scan(np.zeros((100, 120)), Geometry((0.5, 0.5), "um"))


def test_rois_are_filled_as_imagej_fills_them():
    """ImageJ 1.53t saved and filled these: splines, rounded rectangles, ovals, a polygon, and composites."""
    seeds, filled = read_seeds(IMAGEJ / "RoiSet.zip", SCAN), tifffile.imread(IMAGEJ / "filled.tif")
    for pixels, mask in zip(seeds.values(), filled, strict=True):
        np.testing.assert_array_equal(pixels, np.argwhere(mask))


@pytest.mark.parametrize(
    ("metadata", "row"),
    [
        ({"unit": "um", "xorigin": 12, "yorigin": 7}, "2.25,14.75,12.25"),
        ({"xorigin": 12, "yorigin": 7}, "9,29.5,24.5"),
        ({"unit": "um", "xorigin": 12, "yorigin": 7, "inverty": "true"}, "2.25,14.75,-12.25"),
        ({"unit": "um", "inverty": "true"}, "2.25,20.75,33.75"),
    ],
)
def test_imagej_results_count_from_the_images_origin(tmp_path, metadata, row):
    """The rows are what ImageJ 1.53t measures on 3 x 3 pixels round x = 41, y = 31."""
    scale = {"resolution": (2, 2)} if "unit" in metadata else {}
    tifffile.imwrite(tmp_path / "a.tif", np.zeros(SCAN.shape, np.uint8), imagej=True, metadata=metadata, **scale)
    (tmp_path / "a.csv").write_text(f" ,Area,X,Y\n1,{row}\n")
    seeds = read_seeds(tmp_path / "a.csv", kc.read(tmp_path / "a.tif"), units="physical" if scale else None)
    assert seeds[1].tolist() == [[31, 41]]


@pytest.mark.parametrize(("names", "index"), [("xy", [1, 2]), ("xy", [3, 7]), ("XY", [3, 7])])
def test_a_filtered_pandas_table_is_in_pixels(tmp_path, names, index):
    pd.DataFrame([[10.6, 20.0], [30.0, 5.7]], index, list(names)).to_csv(tmp_path / "a.csv")
    assert [pixels.tolist() for pixels in read_seeds(tmp_path / "a.csv", SCAN).values()] == [[[20, 11]], [[6, 30]]]


def painted(mode, paper, inks, width=5, ends=((10, 15, 100, 40), (20, 85, 110, 60)), resample=Image.Resampling.BOX):
    large = Image.new(mode, (960, 800), paper)
    for ink, line in zip(inks, ends, strict=True):
        ImageDraw.Draw(large).line([8 * end for end in line], ink, 8 * width)
    return large.resize((120, 100), resample)


@pytest.mark.parametrize("resample", [Image.Resampling.BOX, Image.Resampling.LANCZOS])
@pytest.mark.parametrize("width", [2, 5])
@pytest.mark.parametrize(
    ("mode", "paper", "inks"),
    [
        ("L", 0, (255, 255)),
        ("L", 0, (128, 255)),
        ("L", 255, (0, 0)),
        ("RGB", "black", ("blue", "red")),
        ("RGB", "white", ("red", "red")),
        ("RGB", "white", ("red", "orange")),
        ("RGBA", (0, 0, 0, 0), ("black", "red")),
        ("P", "white", ("green", "red")),
    ],
)
def test_smoothed_strokes_are_one_part_each(tmp_path, mode, paper, inks, width, resample):
    picture = painted(mode.replace("P", "RGB"), paper, inks, width, resample=resample)
    (picture.quantize() if mode == "P" else picture).save(tmp_path / "a.png")
    seeds = sorted(read_seeds(tmp_path / "a.png", SCAN).values(), key=lambda pixels: pixels[:, 0].mean())
    assert [len(pixels) for pixels in seeds] == [pytest.approx(93.4 * width, rel=0.1)] * 2
    assert seeds[0][:, 0].max() < 50 < seeds[1][:, 0].min()


def test_smoothed_strokes_that_cross_keep_their_colours(tmp_path):
    painted("RGB", "black", ("blue", "red"), ends=((10, 15, 100, 80), (20, 85, 110, 20))).save(tmp_path / "a.png")
    labels = read_labels(tmp_path / "a.png")
    assert (labels.max(), labels[15, 11], labels[79, 98], labels[84, 21]) == (2, 1, 1, 2)


@pytest.mark.parametrize("radius", [1, 2, 4, 9])
def test_a_label_image_of_small_touching_cells_is_not_taken_for_strokes(tmp_path, radius):
    centres = np.zeros(SCAN.shape, np.uint8)
    centres[tuple(np.random.default_rng(0).integers(30, 70, (2, 200)))] = np.arange(1, 201)
    distance, nearest = ndimage.distance_transform_edt(centres == 0, return_indices=True)
    Image.fromarray(labels := centres[tuple(nearest)] * (distance <= radius)).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_labels(tmp_path / "a.png"), labels)
