from dataclasses import replace

import numpy as np
import pytest

import napari_kconvex as kc
from napari_kconvex.imageops import boxes
from napari_kconvex.solver.priors.relaxed import RelaxedPrior
from napari_kconvex.workflows.phantom import cell_phantom

Y, X = np.indices((70, 100))
DISCS = (np.hypot(Y - 35, X - 32) < 22) | (np.hypot(Y - 33, X - 64) < 17)
IMAGE = DISCS + np.random.default_rng(0).normal(0, 0.1, DISCS.shape)
SEEDS = {2: [[35, 28], [36, 29], [37, 30], [30, 36]], 5: [[33, 66]]}


def segmented(**settings):
    return kc.segment(IMAGE, SEEDS, [[3, 3], [65, 90]], spacing=(1.3, 1), settings=settings)


def painted(result, part_id, where, value):
    mask = result.mask(part_id)
    mask[where] = value
    changed = replace(result.part(part_id), box=boxes.whole(result.shape), patch=mask)
    return replace(result, parts=tuple(changed if part.id == part_id else part for part in result.parts))


@pytest.mark.parametrize("model", ["k-convexity", "k-regions", "k-disjoint"])
@pytest.mark.parametrize("prior", ["hedgehog", "star", "geodesic"])
def test_a_fresh_result_passes(model, prior):
    report = segmented(model=model, prior=prior, theta=20, connected=True).check()
    assert report, report
    assert (report.checked, report.unchecked) == ((2, 5), ())


@pytest.mark.parametrize("prior", ["hedgehog", "star", "geodesic", "convex"])
def test_an_island_is_a_fault_of_its_part_under_every_prior(prior):
    result = segmented(prior=prior)
    assert result.check()
    report = painted(result, 5, np.s_[32:35, 92:95], True).check()
    assert not report
    (fault,) = report.faults
    assert fault.part == 5
    assert fault.pixels[:, 1].max() > 85
    assert "Part 5 is not " in str(report)
    assert "(y, x) = (" in str(report)


def test_a_slit_toward_the_seed_suits_a_star_and_breaks_tighter_priors():
    settings = {"star": {"prior": "star"}, "hedgehog": {"theta": 20}, "convex": {"prior": "convex"}}
    wedge = (X > 72) & (np.abs(Y - 33) < 1)
    reports = {name: painted(segmented(**own), 5, wedge & (X > 78), False).check() for name, own in settings.items()}
    assert {name for name, report in reports.items() if report} == {"star"}


def test_seeds_of_both_kinds_are_checked_even_without_a_prior():
    result = painted(painted(segmented(), 2, (30, 36), False), 5, (65, 90), True)
    report = replace(result, parts=tuple(replace(part, prior=None) for part in result.parts)).check()
    assert [(fault.part, fault.pixels.tolist()) for fault in report.faults] == [(2, [[30, 36]]), (5, [[65, 90]])]
    assert report.unchecked == (2, 5)
    assert "Part 2 lacks seeds of its own: at (y, x) = (30, 36)." in str(report)


def test_overlap_and_loose_pieces_are_faults_where_the_settings_forbid_them():
    assert "Part 5 overlaps part 2" in str(painted(segmented(model="k-disjoint"), 5, (35, 28), True).check())
    assert "Part 2 is apart from" in str(painted(segmented(connected=True), 2, (60, 5), True).check())


def test_a_users_field_and_a_parts_own_prior_are_what_is_checked():
    field = np.stack([1.3 * (Y - 35), X - 32])
    result = segmented(parts={2: {"field": field, "theta": 30}, 5: {"prior": "convex"}})
    assert result.check()
    assert "Part 5 is not convex" in str(painted(result, 5, (33, 70), False).check())
    assert "Part 2 is not a hedgehog" in str(painted(result, 2, (35, 20), False).check())


def test_a_fault_in_3d_is_placed_by_three_coordinates():
    z, y, x = np.indices((14, 30, 30))
    volume = ((2 * z - 14) ** 2 + (y - 15) ** 2 + (x - 15) ** 2 < 100).astype(float)
    result = kc.segment(volume, [[7, 15, 15]], spacing=(2, 1, 1))
    assert result.check()
    assert "at (z, y, x) = (1, 2, 3)" in str(painted(result, 1, (1, 2, 3), True).check())


@pytest.mark.parametrize("prior", ["hedgehog", "star", "geodesic", "convex"])
def test_cells_are_checked(prior):
    phantom = cell_phantom(n_cells=3, shape=(140, 140))
    result = kc.segment_cells(phantom.scan, phantom.clicks, settings={"prior": prior})
    assert result.check(), result.check()
    assert [fault.part for fault in painted(result, 2, np.s_[:2, :2], True).check().faults] == [2]


def test_a_saved_result_is_checked_as_far_as_its_priors_can_be_stored(tmp_path):
    segmented(theta=20, parts={2: {"prior": "geodesic"}}).save(tmp_path / "a.seg.nrrd")
    loaded = kc.load(tmp_path / "a.seg.nrrd")
    assert loaded.check()
    assert (loaded.check().checked, loaded.check().unchecked) == ((5,), (2,))
    assert not painted(loaded, 5, np.s_[33, 79:], False).check()
    phantom = cell_phantom(n_cells=3, shape=(140, 140))
    kc.segment_cells(phantom.scan, phantom.clicks).save(tmp_path / "b.seg.nrrd")
    report = kc.load(tmp_path / "b.seg.nrrd").check()
    assert report
    assert report.checked == (1, 2, 3)


@pytest.mark.parametrize(
    ("prior", "title"), [("star", "a star"), ("geodesic", "a geodesic star"), ("convex", "convex")]
)
def test_a_corrected_part_is_reported_under_its_own_prior(prior, title):
    result = segmented(prior=prior)
    dent = (slice(0, 1), slice(32, 35), slice(76, 82)), np.ones((1, 3, 6), bool)
    parts = result.part(2), replace(result.part(5), prior=RelaxedPrior(result.part(5).prior, removed=(dent,)))
    report = painted(replace(result, parts=parts), 5, np.s_[60:63, 70:73], True).check()
    assert [fault.reason for fault in report.faults] == [f"is not {title}"]
