import itertools

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from napari_kconvex.imageops.neighbours import neighbour_steps, surface_weights
from napari_kconvex.models.mixture import potts
from napari_kconvex.models.mixture.potts import cheapest, smooth
from napari_kconvex.solver.cut.engines import cutter


def energies(labellings, costs, guide, smoothness):
    """The energy of each labelling of one slice, written out pair by pair."""
    shape = costs.shape[1:]
    total = np.zeros(len(labellings))
    plain = min(0.4 * smoothness, 1.6)
    for p in np.ndindex(shape):
        total += costs[labellings[:, *p] - 1, *p]
        for step, length in zip(neighbour_steps(shape), surface_weights(shape, (1, 1, 1)), strict=True):
            q = tuple(p + step)
            if p < q and all(0 <= i < n for i, n in zip(q, shape, strict=True)):
                contrast = 0.05 + 0.95 * np.exp(-((guide[0][p] - guide[0][q]) ** 2))
                total += length * (plain + (smoothness - plain) * contrast) * (labellings[:, *p] != labellings[:, *q])
    return total


@pytest.mark.parametrize("seed", range(16))
def test_no_expansion_found_by_brute_force_is_better(seed):
    rng = np.random.default_rng(seed)
    count, smoothness = 2 + seed % 3, 0.5 + seed / 6
    costs = rng.uniform(0, 4, (count, 1, 3, 4)).astype(np.float32)
    guide = rng.normal(size=(1, 1, 3, 4)).astype(np.float32)
    labels = smooth(costs, cheapest(costs), guide, (1, 1, 1), smoothness, cutter())
    moves = np.array(list(itertools.product([False, True], repeat=12))).reshape(-1, 1, 3, 4)
    rivals = np.concatenate([np.where(moves, alpha, labels) for alpha in range(1, count + 1)])
    found = energies(rivals, costs, guide, smoothness)
    assert found[0] <= found.min() + 0.03


def test_deciding_pixels_before_the_cut_changes_nothing(monkeypatch):
    rng, shape = np.random.default_rng(0), (1, 90, 80)
    guide = (8 * gaussian_filter(rng.normal(size=shape), 2) + rng.normal(0, 0.4, shape)).astype(np.float32)[None]
    costs = np.minimum(3 * (guide - np.float32([-1, 0, 1])[:, None, None, None]) ** 2, 4)
    settled = smooth(costs, cheapest(costs), guide, (1, 1, 1), 1.5, cutter())
    monkeypatch.setattr(potts, "_settle", lambda problem, *_: len(problem.unary))
    plain = smooth(costs, cheapest(costs), guide, (1, 1, 1), 1.5, cutter())
    assert np.array_equal(settled, plain) and np.mean(plain != cheapest(costs)) > 0.1


def test_first_of_equal_costs_is_cheapest():
    costs = np.random.default_rng(0).integers(3, size=(5, 40)).astype(float)
    assert np.array_equal(cheapest(costs), costs.argmin(axis=0) + 1)
