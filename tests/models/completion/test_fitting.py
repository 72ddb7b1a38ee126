import numpy as np
import pytest
from scipy.stats import special_ortho_group

from napari_kconvex.models.completion.ellipse import Ellipse
from napari_kconvex.models.completion.fitting import fit_ellipse


def fit(points, inside, radius, pixel=1):
    points = np.ascontiguousarray(points, float)
    return Ellipse(*fit_ellipse(points, np.ones(len(points)), inside, float(radius), float(pixel)))


def arc(degrees, radii=(40, 20), turn=0.5, count=150):
    t = np.radians(np.linspace(0, degrees, count))
    rotation = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
    return np.c_[radii[0] * np.cos(t), radii[1] * np.sin(t)] @ rotation + (70, 50)


@pytest.mark.parametrize(("degrees", "radii"), [(360, (40, 20)), (200, (40, 20)), (360, (90, 10)), (220, (90, 20))])
def test_an_exact_arc_gives_its_ellipse(degrees, radii):
    points = arc(degrees, radii)
    found = fit(points, points.mean(axis=0), 25)
    assert found.radii == pytest.approx(radii, rel=0.03)
    assert found.centre == pytest.approx((70, 50), abs=1.5)
    assert found.angle == pytest.approx(90 - np.degrees(0.5), abs=2)


def test_an_ellipsoid_is_found_from_two_thirds_of_its_surface():
    rng = np.random.default_rng(0)
    unit = rng.normal(size=(900, 3))
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    axes = special_ortho_group.rvs(3, random_state=1)
    points = (unit[unit[:, 0] > -0.3] * (30, 20, 12)) @ axes + 5
    found = fit(points, points.mean(axis=0), 15)
    assert found.radii == pytest.approx((30, 20, 12), rel=0.02)
    assert np.abs(found.axes @ axes.T) == pytest.approx(np.eye(3), abs=0.02)


def test_stray_points_are_ignored():
    points = np.r_[arc(360), np.random.default_rng(0).uniform(20, 120, (30, 2))]
    assert fit(points, points.mean(axis=0), 25).radii == pytest.approx((40, 20), rel=0.02)


@pytest.mark.parametrize("seed", range(5))
def test_a_short_noisy_arc_neither_collapses_nor_runs_away(seed):
    points = arc(50, (22, 18), count=20) + np.random.default_rng(seed).normal(0, 0.5, (20, 2))
    found = fit(points, np.array([80.0, 60.0]), 16)
    assert 9 < found.radii[1] <= found.radii[0] < 35
    assert found.uncertainty > 5 * fit(arc(360), np.array([70.0, 50.0]), 25).uncertainty


@pytest.mark.parametrize("points", [np.empty((0, 2)), np.zeros((1, 2)), np.ones((9, 2)), np.c_[:50, :50], np.eye(3)])
def test_degenerate_points_still_give_a_true_ellipse(points):
    found = fit(points, np.zeros(points.shape[1]), 10)
    assert np.isfinite(found.centre).all()
    assert ((found.radii > 0) & (found.radii < 1e4)).all()


def test_points_without_weight_do_not_count():
    points = np.r_[arc(360), arc(360, (10, 5))]
    centre, matrix, *_ = fit_ellipse(points, np.repeat([1.0, 0.0], 150), np.array([60.0, 60.0]), 25.0, 1.0)
    assert np.linalg.norm((points[:150] - centre) @ matrix.T, axis=1) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("unit", [1e-9, 1e6])
def test_the_fit_is_the_same_in_any_unit_and_orientation(unit):
    points = arc(150) + np.random.default_rng(0).normal(0, 0.5, (150, 2))
    plain = fit(points, points.mean(axis=0), 25)
    other = fit(points[:, ::-1] * unit, points.mean(axis=0)[::-1] * unit, 25 * unit, unit)
    assert other.radii / unit == pytest.approx(plain.radii)
    assert other.centre[::-1] / unit == pytest.approx(plain.centre)


def test_reach_is_the_box_round_the_ellipse():
    points = arc(360, count=400)
    assert fit(points, points.mean(axis=0), 25).reach == pytest.approx(np.ptp(points, axis=0) / 2, rel=0.005)
