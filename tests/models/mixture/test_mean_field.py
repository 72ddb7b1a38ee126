import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, shift
from scipy.special import softmax

from napari_kconvex.imageops.neighbours import neighbour_steps, surface_weights
from napari_kconvex.models.mixture import mean_field
from napari_kconvex.models.mixture.potts import cheapest, smooth
from napari_kconvex.solver.cut.engines import cutter

SPACING = (2.0, 0.5, 1.0)


def scene(shape, noise, width=3, seed=0):
    rng = np.random.default_rng(seed)
    field = gaussian_filter(rng.normal(size=shape), width)
    truth = np.digitize(field / field.std(), [-0.5, 0.5])
    image = (truth + rng.normal(0, noise, shape))[None] / noise / 2**0.5
    costs = (image - np.arange(3)[:, None, None, None] / noise / 2**0.5) ** 2
    return np.minimum(costs - costs.min(axis=0), 4).astype(np.float32), image.astype(np.float32), truth + 1


def plain_beliefs(costs, valid, guide, smoothness):
    """The same rounds on whole arrays, with the true exponential."""
    plane = (1, *valid.shape[1:])
    steps = np.vstack([neighbour_steps(plane), [1, 0, 0], [-1, 0, 0]])
    weights = np.r_[surface_weights(plane, SPACING) * 2, 0.5, 0.5] * smoothness / (np.pi / 4 + 1 / 2)
    rates, pull = mean_field._ANNEALING / weights.sum(), 0
    for rate in [*rates, rates[-1]]:
        beliefs, pull = softmax(rate * (pull - costs), axis=0) * valid, 0
        for step, weight in zip(steps, weights, strict=True):
            contrast = 0.05 + 0.95 * np.exp(-np.square(guide - shift(guide, (0, *step), order=0)).sum(axis=0))
            pull = pull + weight * (0.4 + 0.6 * contrast) * shift(beliefs, (0, *step), order=0)
    return beliefs


@pytest.mark.parametrize("shape", [(2, 3, 2), (5, 17, 9), (14, 20, 37)])
def test_the_kernel_agrees_with_plain_arrays_wherever_they_are_decided(shape):
    costs, guide, _ = scene(shape, 0.6)
    guide = np.concatenate([guide, guide[:, ::-1] / 2])
    valid = np.random.default_rng(1).random(shape) > 0.1
    labels = smooth(costs * valid, cheapest(costs) * valid, guide, SPACING, 2.0, cutter())
    beliefs = plain_beliefs(costs * valid, valid, guide, 2.0)
    decided = beliefs.max(axis=0) > 0.8
    assert decided.mean() > 0.5 and np.array_equal(labels > 0, valid)
    assert np.mean(labels[decided] == beliefs.argmax(axis=0)[decided] + 1) > 0.998


@pytest.mark.parametrize("smoothness", [2.5, 8])
def test_smoothing_mends_most_errors_and_mirrors_with_the_volume(smoothness):
    costs, guide, truth = scene((40, 44, 48), 0.6, width=6)
    labels = smooth(costs, cheapest(costs), guide, (1, 1, 1), smoothness, cutter())
    assert np.mean(labels != truth) < np.mean(cheapest(costs) != truth) / 5
    costs, guide = (np.flip(each, (1, 3)).swapaxes(1, 2).copy() for each in (costs, guide))
    turned = smooth(costs, cheapest(costs), guide, (1, 1, 1), smoothness, cutter())
    assert np.mean(np.flip(turned.swapaxes(0, 1), (0, 2)) != labels) < 1e-3


def test_a_clear_sheet_of_one_voxel_stays_and_a_speck_goes():
    image = np.zeros((20, 20, 20), np.float32)
    image[:, 7], image[10, 15, 15] = 1, 1
    costs = np.stack([4 * image, 4 - 4 * image])
    labels = smooth(costs, cheapest(costs), image[None], (1, 1, 1), 2.5, cutter())
    assert (labels[:, 7] == 2).all() and np.count_nonzero(labels == 2) == 400
