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


def test_shapes_and_medians_are_those_of_scikit_image(discs):
    rng = np.random.default_rng(1)
    masks = [disc & (rng.random(disc.shape) < 0.8) for disc in discs] + [np.eye(40, 60, dtype=bool)]
    image = rng.integers(0, 255, (40, 60), np.uint8)
    for row, mask in zip(
        result_of(masks, (1.0, 1.0), "pixel", "cells").measure(image).itertuples(), masks, strict=True
    ):
        (region,) = regionprops(mask.astype(int))
        assert (row.perimeter_px, row.solidity) == pytest.approx((region.perimeter_crofton, region.solidity))
        assert row.median == np.median(image[mask])


def test_a_disc_and_a_ball_on_oblong_pixels_have_their_true_boundaries():
    z, y, x = np.mgrid[-22:23:2, -22:23, -22:23]
    ball = np.sqrt(z**2 + y**2 + x**2) < 19.5
    solid, flat = (result_of([b], s, "um", "cells").measure() for b, s in ((ball, (2, 1, 1)), (ball[..., 22], (2, 1))))
    assert solid.surface_um2[0] == pytest.approx(4 * np.pi * 19.5**2, rel=0.02)
    assert flat.perimeter_um[0] == pytest.approx(2 * np.pi * 19.5, rel=0.02)
    assert min(solid.sphericity[0], flat.circularity[0]) > 0.97
    assert solid.solidity[0] == pytest.approx(regionprops(ball.astype(int))[0].solidity)


@pytest.mark.parametrize("absorbing", [False, True])
def test_overlapping_cells_are_unmixed_to_what_each_shows_alone(absorbing):
    y, x = np.mgrid[:60, :90]
    masks = [np.hypot(y - 30, x - at) < 15 for at in (32, 41, 56)]
    own = [(200 * 0.8 ** (n * mask) if absorbing else 20.0 + 50 * n * mask) for n, mask in enumerate(masks, 1)]
    image = np.prod(own, axis=0) / 200**2 if absorbing else np.sum(own, axis=0) - 40
    table = result_of(masks, (1.0, 1.0), "pixel", "cells").measure(image)
    assert table.shared_fraction.min() > 0.3
    assert table.background.tolist() == pytest.approx([200 if absorbing else 20] * 3)
    assert table.mean_unmixed.tolist() == pytest.approx([a[mask].mean() for a, mask in zip(own, masks, strict=True)])


def test_the_background_is_that_round_each_cell():
    y, x = np.mgrid[:40, :200]
    masks = [np.hypot(y - 20, x - at) < 8 for at in (30, 170)]
    table = result_of(masks, (1.0, 1.0), "pixel", "cells").measure(x + 40.0 * np.any(masks, axis=0))
    assert table.mean_corrected.tolist() == pytest.approx([40, 40], abs=1)


def test_filtered_cells_keep_their_rows_and_come_back_also_from_a_file(discs, tmp_path):
    result = result_of(discs, (1.0, 1.0), "pixel", "cells")
    result = replace(result, scan=kc.Scan(np.sum(discs, axis=0) * 10.0, result.geometry))
    kept = result.filtered({"area_px2": (None, 250), "touches_border": False})
    assert kept.ids == [2]
    assert kept.measure().equals(result.measure().iloc[[1]].reset_index(drop=True))
    kept.save(tmp_path / "kept.seg.nrrd")
    loaded = kc.load(tmp_path / "kept.seg.nrrd")
    assert loaded.ids == [2] and np.array_equal(loaded.filtered({}).overlap, result.overlap)
    with pytest.raises(kc.InputError, match=r"area_um2.*area_px2"):
        result.filtered({"area_um2": (1, None)})
    with pytest.raises(kc.InputError, match="lower limit first"):
        result.filtered({"area_px2": (9, 1)})
