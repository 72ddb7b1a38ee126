"""Belief propagation between rays against exact marginals, and the whole fit against known outlines."""

import numpy as np
import pytest
from scipy import ndimage

from napari_kconvex.models.cells.normalise import RayCalibration, normalise
from napari_kconvex.models.cells.polygons.initialise import fit_from_seeds
from napari_kconvex.models.cells.polygons.polygon import rays_of
from napari_kconvex.models.cells.polygons.propagation import propagate
from napari_kconvex.models.cells.polygons.rays import rays_along
from napari_kconvex.progress import silent


def ring(count):
    around = np.arange(count)
    turns = 2 * np.pi * around / count
    return rays_along((1, 2))._replace(
        directions=np.c_[0 * turns, np.sin(turns), np.cos(turns)],
        links=np.c_[(around - 1) % count, (around + 1) % count],
        replies=np.tile([1, 0], (count, 1)),
    )


def propagated(rays, log_likelihoods, smoothness):
    belief = log_likelihoods.T.copy()
    propagate(rays, np.exp(-smoothness), belief)
    belief = belief.T
    return belief / belief.sum(axis=1, keepdims=True)


def enumerated(log_likelihoods, smoothness):
    """Return the marginals of a ring by summing over every outline."""
    count, bins = log_likelihoods.shape
    outlines = np.indices((bins,) * count).reshape(count, -1)
    jumps = np.abs(outlines - np.roll(outlines, 1, axis=0)).sum(axis=0)
    weights = np.exp(np.take_along_axis(log_likelihoods, outlines, 1).sum(axis=0) - smoothness * jumps)
    return np.array([np.bincount(ray, weights, bins) for ray in outlines]) / weights.sum()


@pytest.mark.parametrize("smoothness", [0.2, 0.67, 1.4])
@pytest.mark.parametrize("certain", [0, 3])
def test_one_certain_ray_makes_the_ring_a_chain_whose_marginals_are_exact(smoothness, certain):
    log_likelihoods = np.random.default_rng(certain).normal(0, 1.5, (8, 4))
    log_likelihoods[certain] = [-35, 0, -35, -35]
    found = propagated(ring(8), log_likelihoods, smoothness)
    np.testing.assert_allclose(found, enumerated(log_likelihoods, smoothness), atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_on_any_ring_the_marginals_are_close_to_exact_and_far_from_the_likelihoods(seed):
    log_likelihoods = np.random.default_rng(seed).normal(0, 1.5, (8, 4))
    exact = enumerated(log_likelihoods, 0.67)
    assert np.abs(propagated(ring(8), log_likelihoods, 0.67) - exact).max() < 0.02
    assert np.abs(enumerated(log_likelihoods, 0) - exact).max() > 0.15


def test_the_polygon_of_an_off_centre_click_lies_on_the_ellipse():
    y, x = np.indices((90, 90)) - 45.0
    mask = np.hypot(y / 14, x / 22) < 1
    grey = ndimage.gaussian_filter(mask * 1.0, 0.8) + np.random.default_rng(0).normal(0, 0.05, mask.shape)
    image = normalise(
        grey[None].astype(np.float32), (1.0,) * 3, RayCalibration((1.0,), 35.0, 0.6, 0.0, 1.0, 0.03, False)
    )
    polygons = fit_from_seeds(image, [np.array([[0, 47, 41]])], [], None, silent)
    _, y, x = ((polygons.centre + polygons.vertices(rays_of(image))[0]) / image.pixel - 45).T
    assert np.abs(np.hypot(y / 14, x / 22) - 1).max() < 0.08
