from dataclasses import replace

import numpy as np
import pytest
from skimage.measure import regionprops

import napari_kconvex as kc
from napari_kconvex.imageops import boxes
from napari_kconvex.results.segmentation import Part, Segmentation
from napari_kconvex.scan import Geometry


def result_of(masks, spacing, units, kind):
    parts = []
    for i, mask in enumerate(masks, 1):
        box = boxes.around_mask(mask)
        parts.append(Part(i, box, mask[box], np.argwhere(mask)[[mask.sum() // 2]], "thing"))
    return Segmentation(tuple(parts), masks[0].shape, Geometry(spacing, units), kind)


@pytest.fixture
def discs():
    y, x = np.mgrid[:40, :60]
    return [np.hypot(y - 20, (x - 20) / 1.3) < 9, np.hypot(y - 22, x - 34) < 8, np.hypot(y - 2, x - 52) < 5]


def test_cells_are_measured_whole_as_scikit_image_measures_each_alone(discs):
    image = np.random.default_rng(0).random((40, 60, 2))
    table = result_of(discs, (0.5, 2.0), "um", "cells").measure(image)
    for row, mask in zip(table.itertuples(), discs, strict=True):
        (region,) = regionprops(mask.astype(int), image, spacing=(0.5, 2.0))
        alone = mask & (np.sum(discs, axis=0) == 1)
        assert (row.area_um2, row.area_exclusive_um2) == pytest.approx((region.area, alone.sum()))
        assert row.area_shared_um2 == pytest.approx(region.area - alone.sum())
        assert (row.centroid_y_um, row.centroid_x_um) == pytest.approx(region.centroid)
        assert (row.axis_major_um, row.axis_minor_um) == pytest.approx(
            (region.axis_major_length, region.axis_minor_length)
        )
        assert (row.mean_c0, row.mean_c1) == pytest.approx(region.intensity_mean)
        assert (row.mean_exclusive_c1, row.max_c0) == pytest.approx((image[alone, 1].mean(), image[mask, 0].max()))
    assert table.overlaps.tolist() == ["2", "1", ""]
    assert table.touches_border.tolist() == [False, False, True]


def test_the_volumes_of_an_objects_parts_add_up_to_its_own(discs):
    result = result_of([np.stack([disc] * 4) for disc in discs], (5.0, 1.0, 2.0), "mm", "object")
    table = result.measure()
    assert table.volume_ml.sum() == pytest.approx(result.union.sum() * 10 / 1000)
    assert table.pixels.tolist() == np.bincount(result.labels.ravel())[1:].tolist()


def test_a_hidden_cell_has_no_exclusive_intensity_and_no_cells_give_the_same_columns(discs):
    result, image = result_of([discs[0], discs[0]], (1.0, 1.0), "pixel", "cells"), np.ones((40, 60))
    assert result.measure(image).mean_exclusive.isna().all()
    assert list(replace(result, parts=()).measure(image).columns) == list(result.measure(image).columns)


def test_an_image_of_another_shape_is_refused(discs):
    with pytest.raises(kc.InputError, match="shape"):
        result_of(discs, (1.0, 1.0), "pixel", "cells").measure(np.ones((41, 60)))
