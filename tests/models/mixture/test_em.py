import itertools

import numpy as np
import pytest

from napari_kconvex.models.mixture import em, initialise
from napari_kconvex.models.mixture.histogram import tabulate
from napari_kconvex.models.mixture.laplace import SPREAD
from napari_kconvex.models.mixture.mixture import Mixture


@pytest.mark.parametrize("seed", range(12))
def test_no_step_lowers_the_likelihood(seed):
    rng = np.random.default_rng(seed)
    channels, count = 1 + seed % 3, 2 + seed % 4
    samples = (rng.gamma(2, 8, (3000, channels)) + rng.choice([0, 30, 70], (3000, 1))).clip(5, 100).round()
    histogram = tabulate(samples, 48)
    low, high = (-0.01, 1.01) if seed % 2 else (-np.inf, np.inf)
    limits = np.array([(low, high, 0.6 * axis.step, 4, axis.step) for axis in histogram.axes])
    start = initialise.k_means if seed < 8 else initialise.hierarchical
    estimate = em.from_clusters(histogram, start(histogram.points(), histogram.counts, count), limits, 2)
    recomputed = []
    for reported in itertools.islice(em.iterate(histogram, estimate, limits, True), 40):
        weights, mu, width, r = estimate
        logs = Mixture(weights, mu, width / SPREAD[r], r, *limits.T[:2]).log_density(histogram.points(), limits[:, 4])
        recomputed.append(np.average(logs, weights=histogram.counts))
        assert reported == pytest.approx(recomputed[-1])
    assert np.diff(recomputed).min() > -1e-10
    assert recomputed[-1] > recomputed[0] + 0.002
