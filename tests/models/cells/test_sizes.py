import numpy as np
import pytest
from scipy import ndimage

import napari_kconvex as kc


def discs(radii, seed):
    rng, truth, placed = np.random.default_rng(seed), np.zeros((400, 400), int), []
    y, x = np.ogrid[:400, :400]
    for radius in radii:
        while True:
            centre = rng.uniform(radius + 2, 398 - radius, 2)
            if all(np.hypot(*(centre - other)) > radius + size + 3 for other, size in placed):
                break
        placed.append((centre, radius))
        truth[np.hypot(y - centre[0], x - centre[1]) < radius] = len(placed)
    return ndimage.gaussian_filter(1.0 * (truth > 0), 1.2) + rng.normal(0, 0.08, truth.shape), truth


def test_large_cells_among_small_ones_stay_whole():
    image, truth = discs([20] * 5 + [8] * 40, 0)
    assert kc.instance_scores(kc.segment_cells(image), truth)["f1"] > 0.97


@pytest.mark.parametrize("seed", [0, 1])
def test_many_small_cells_are_not_overlooked_for_a_few_large_ones(seed):
    image, truth = discs([32] * 5 + [8] * 40, seed)
    assert kc.instance_scores(kc.segment_cells(image), truth)["matched"] >= 40
