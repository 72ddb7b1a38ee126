import numpy as np
import pytest

import napari_kconvex as kc
from napari_kconvex.imageops import boxes
from napari_kconvex.workflows.inputs import as_scan
from napari_kconvex.workflows.phantom import cell_phantom
from napari_kconvex.workflows.prior_view import PriorView

Y, X = np.indices((90, 120))
SCAN = as_scan((np.hypot(2 * (Y - 45), X - 60) < 24).astype(float), spacing=(2, 1))


def forced(view, point, shape=SCAN.shape):
    box, patch = view.forced(point)
    return boxes.reframed(patch, box, boxes.whole(shape))


def test_a_smaller_theta_forces_more_and_never_beyond_the_circle_through_the_point():
    regions = [forced(PriorView(SCAN, [[45, 60]], kc.Settings(theta=theta), 1), (45, 100)) for theta in (0, 20, 40, 90)]
    circle = np.hypot(2 * (Y - 45), X - 60) <= 40
    for wider, narrower in zip([circle, *regions], regions, strict=False):
        assert not (narrower > wider).any()
        assert narrower.sum() < wider.sum()
    assert regions[0].sum() > 0.6 * circle.sum()
    assert np.array_equal(regions[-1], (Y == 45) & (X >= 60) & (X <= 100))


def test_the_forced_region_is_the_same_with_a_result_and_after_other_points():
    settings = kc.Settings(theta=5)
    view = PriorView(SCAN, [[45, 60]], settings, 1, kc.segment(SCAN, [[45, 60]], settings=settings))
    for point in [(45, 65), (45, 115), (2, 2), (45, 60)]:
        assert np.array_equal(forced(view, point), forced(PriorView(SCAN, [[45, 60]], settings, 1), point))


def test_a_convex_part_must_hold_the_triangle_of_its_stroke_and_the_point():
    view = PriorView(SCAN, [[40, 50], [50, 50]], kc.Settings(prior="convex"), 1)
    triangle = (X >= 50) & (np.abs(Y - 45) <= (90 - X) / 8)
    region = forced(view, (45, 90))
    assert not (triangle > region).any()
    assert region.sum() < 1.25 * triangle.sum()


@pytest.mark.parametrize("prior", ["hedgehog", "star", "geodesic", "convex"])
def test_arrows_point_away_from_the_seed_and_have_one_physical_length(prior):
    starts, extents = PriorView(SCAN, [[45, 60]], kc.Settings(prior=prior), 1).vectors(count=200).transpose(1, 0, 2)
    arrows, rays = extents * (2, 1), (starts - (45, 60)) * (2, 1)
    lengths = np.linalg.norm(arrows, axis=1)
    assert 120 < len(starts) < 300
    assert np.allclose(lengths, lengths[0])
    assert np.median((arrows * rays).sum(axis=1) / lengths / np.linalg.norm(rays, axis=1)) > 0.97


def test_a_users_field_is_shown_in_the_slice_asked_for():
    scan, field = as_scan(np.zeros((6, 20, 20)), spacing=(3, 1, 1)), np.zeros((3, 6, 20, 20))
    field[2] = 1
    view = PriorView(scan, [[2, 10, 3]], kc.Settings(theta=90, parts={4: {"field": field}}), 4)
    arrows = view.vectors(plane=(0, 4))
    assert set(arrows[:, 0, 0]) == {4}
    assert (np.sign(arrows[:, 1]) == (0, 0, 1)).all()
    assert np.argwhere(forced(view, (2, 10, 8), scan.shape)).tolist() == [[2, 10, x] for x in range(3, 9)]


def test_what_a_pixel_of_a_cell_forces_lies_in_that_cell():
    phantom = cell_phantom(n_cells=3, shape=(140, 140))
    result = kc.segment_cells(phantom.scan, phantom.clicks)
    view, mask = PriorView(phantom.scan, result.part(2).seeds, result.settings, 2, result), result.mask(2)
    region = forced(view, np.argwhere(mask)[0], mask.shape)
    assert not (region > mask).any()
    tighter = PriorView(phantom.scan, result.part(2).seeds, kc.Settings(theta=5), 2, result)
    assert forced(tighter, np.argwhere(mask)[0], mask.shape).sum() > 0.3 * mask.sum() > region.sum() > 10
    assert len(view.vectors()) > 50


def test_missing_seeds_and_a_point_outside_the_image_are_refused():
    with pytest.raises(kc.InputError, match="Part 3 has no seeds"):
        PriorView(SCAN, [], kc.Settings(), 3)
    with pytest.raises(kc.InputError, match="outside the image"):
        PriorView(SCAN, [[45, 60]], kc.Settings(), 1).forced((45, 500))
