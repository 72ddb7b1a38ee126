from dataclasses import replace

import numpy as np
import pytest

from napari_kconvex import InputError, Scan, Segmentation
from napari_kconvex.imageops import boxes
from napari_kconvex.results.blocks import label_blocks
from napari_kconvex.results.preview import preview
from napari_kconvex.results.segmentation import Part
from napari_kconvex.results.summary import summary
from napari_kconvex.scan import Geometry
from napari_kconvex.workflows.phantom import cell_phantom


def result_of(mask, image, geometry=None, kind="object", channel_axis=None):
    geometry = geometry or Geometry((1.0,) * mask.ndim)
    box = boxes.around_mask(mask)
    part = Part(1, box, mask[box], np.empty((0, mask.ndim), int), "a")
    return Segmentation((part,), mask.shape, geometry, kind, scan=Scan(image, geometry, channel_axis))


def coloured(picture):
    return np.ptp(picture, axis=2) > 0


@pytest.mark.parametrize("kind", ["object", "cells"])
def test_the_outline_lies_on_the_object_in_true_proportions(kind):
    mask = np.zeros((20, 100), bool)
    mask[5:10, 20:70] = True
    picture = preview(result_of(mask, 100 * mask, Geometry((4.0, 1.0)), kind), size=200)
    assert picture.shape == (160, 200, 3)
    assert boxes.around_mask(coloured(picture)) == (slice(40, 80), slice(40, 140))
    assert coloured(picture)[60, 90] == (kind == "object")


def test_a_scan_is_hung_the_same_way_however_it_is_stored():
    mask = np.zeros((12, 16, 20), bool)
    mask[8:11, 2:7, 3:6] = mask[9, 4, 2:9] = mask[7:12, 4, 4] = True
    image = np.random.default_rng(0).normal(size=mask.shape) + 5 * mask
    plain = preview(result_of(mask, image, Geometry((1.0,) * 3, "mm", (0, 0, 0), (1, 0, 0, 0, 1, 0, 0, 0, 1))))
    # RawImage with z and x exchanged, and y running forwards.
    turned = Geometry((1.0,) * 3, "mm", (0, 0, 0), (0, 0, 1, 0, -1, 0, 1, 0, 0))
    assert np.abs(preview(result_of(mask.T[:, ::-1], image.T[:, ::-1], turned)) - plain.astype(int)).mean() < 0.1
    coronal = coloured(plain[:, 86:166])
    assert np.argwhere(coronal)[:, 0].mean() < len(plain) / 2, "the head is up"


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (3000, 2), (1, 8, 9), (5, 1, 7), (1, 1, 6), (4, 5, 6)])
@pytest.mark.parametrize("dtype", [bool, "u1", ">i2", "f8"])
@pytest.mark.parametrize("channels", [0, 3, 5])
def test_any_image_gives_a_picture_that_shows_the_result(shape, dtype, channels):
    image = np.random.default_rng(0).uniform(0, 200, shape + (channels,) * bool(channels)).astype(dtype)
    if dtype == "f8":
        image.flat[0] = np.nan
    result = result_of(np.ones(shape, bool), image, channel_axis=len(shape) if channels else None)
    picture = preview(result, size=300)
    assert (picture.dtype, picture.shape[2]) == (np.uint8, 3)
    assert max(picture.shape) <= 300
    assert (picture != preview(replace(result, parts=()), size=300)).any()


def test_cells_smaller_than_a_pixel_of_the_picture_still_show():
    truth = cell_phantom().truth
    assert coloured(preview(truth, size=24)).sum() >= 20


def test_a_result_without_its_image_is_refused():
    with pytest.raises(InputError, match="pass it as scan"):
        preview(replace(cell_phantom(n_cells=1).truth, scan=None))


def test_blocks_add_up_to_the_label_image():
    truth = cell_phantom().truth
    joined = np.full(truth.shape, -1)
    for box, labels in label_blocks(truth, 50):
        joined[box] = labels
    assert (joined == truth.labels).all()


def test_the_summary_gives_a_volume_in_millilitres():
    mask = np.ones((10, 10, 10), bool)
    assert summary(result_of(mask, mask, Geometry((30.0, 10.0, 5.0), "mm"))) == "1 part, 1,500 ml"
