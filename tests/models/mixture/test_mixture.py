import subprocess
import sys

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, ward

from napari_kconvex.models.mixture.histogram import tabulate
from napari_kconvex.models.mixture.initialise import hierarchical
from napari_kconvex.models.mixture.mixture import fit_histogram, fit_samples


def drawn(rng, count, mu, sigma, r):
    """Sample the density on [0, 255] from its formula, by inverting a table of its integral."""
    x = np.linspace(0, 255, 100_001)
    z = (x - mu) / sigma
    cumulative = np.cumsum((r * r + z * z) ** r * np.exp(-np.abs(z)))
    return np.interp(rng.random(count), cumulative / cumulative[-1], x)


@pytest.mark.parametrize("start", ["k-means", "hierarchical"])
def test_a_known_mixture_is_recovered_with_its_shapes(start):
    rng = np.random.default_rng(0)
    truth = [(60_000, 8, 10, 0), (100_000, 120, 3, 2), (40_000, 240, 6, 1)]
    histogram = tabulate(np.concatenate([drawn(rng, *one) for one in truth])[:, None], 512)
    found = fit_histogram(histogram, 0, 255, start=start, tolerance=1e-6)
    assert found.r.ravel().tolist() == [0, 2, 1]
    assert found.weights == pytest.approx([0.3, 0.5, 0.2], abs=0.003)
    assert found.mu.ravel() == pytest.approx([8, 120, 240], abs=0.5)
    assert found.sigma.ravel() == pytest.approx([10, 3, 6], rel=0.03)


def test_overlapping_classes_of_two_channels_are_recovered():
    rng = np.random.default_rng(1)
    truth = [(30_000, (90, 5, 1), (140, 8, 0)), (20_000, (120, 4, 2), (110, 5, 1))]
    samples = np.concatenate([np.c_[drawn(rng, n, *a), drawn(rng, n, *b)] for n, a, b in truth])
    found = fit_histogram(tabulate(samples, 128), 0, 255, tolerance=1e-6)
    assert found.weights == pytest.approx([0.6, 0.4], abs=0.01)
    assert found.mu == pytest.approx(np.array([[90, 140], [120, 110]]), abs=1)


@pytest.mark.parametrize("channels", [1, 2, 3, 6])
@pytest.mark.parametrize("count", [1, 2, 4])
def test_separate_clusters_are_counted(channels, count):
    rng = np.random.default_rng(count)
    samples = rng.normal(size=(6000, channels)) + 8 * rng.integers(count, size=(6000, 1))
    assert len(fit_samples(samples, -50, 50).weights) == count


@pytest.mark.parametrize("size", [1, 2, 7, 40, 5000])
@pytest.mark.parametrize("channels", [1, 3])
def test_fit_follows_scale_and_offset_and_ignores_order(size, channels):
    rng = np.random.default_rng(size)
    samples = (rng.normal(100, 9, (size, channels)) + rng.choice([0, 70], (size, 1))).round()
    first = fit_samples(samples, 0, 255, min_sigma=2).log_density(samples)
    moved = samples * 0.37 - 11
    second = fit_samples(moved[::-1], -11, 255 * 0.37 - 11, min_sigma=0.74).log_density(moved)
    assert second + channels * np.log(0.37) == pytest.approx(first, abs=1e-6)


@pytest.mark.parametrize(("low", "high"), [(0, 255), (-np.inf, np.inf)])
def test_equal_samples_get_the_least_deviation(low, high):
    found = fit_samples(np.full((50, 1), 80.0), low, high, n_classes=3, min_sigma=4)
    assert found.moments()[:2].ravel() == pytest.approx([80, 4], abs=1e-3)


def test_hierarchical_start_is_wards():
    points = np.random.default_rng(2).normal(size=(60, 2))
    ours, theirs = hierarchical(points, np.ones(60), 5), fcluster(ward(points), 5, "maxclust")
    assert np.array_equal(ours[:, None] == ours, theirs[:, None] == theirs)


def test_fitting_loads_no_heavy_library():
    code = (
        "import sys, numpy; from napari_kconvex.models.mixture.mixture import fit_samples;"
        "fit_samples(numpy.eye(9), 0, 1); print({'sklearn', 'pandas', 'scipy.stats'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
