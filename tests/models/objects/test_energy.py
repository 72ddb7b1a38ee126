"""The terms of an object's energy against their formulas, and against Dijkstra's shortest paths."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage as ndi
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.sampler import Sampler
from napari_kconvex.models.objects.cues import Belief
from napari_kconvex.models.objects.fit import fit_object_model
from napari_kconvex.models.objects.geodesic_term import DENOISING, denoise, geodesic_terms
from napari_kconvex.models.objects.marks import Marks
from napari_kconvex.models.objects.weights import PRESETS

TUNED = PRESETS["tuned"]


def shortest_paths(image, spacing, seeds):
    pixels, graph = np.arange(image.size).reshape(image.shape), sparse.lil_array((image.size, image.size))
    for p, step in itertools.product(np.ndindex(image.shape), itertools.product((-1, 0, 1), repeat=3)):
        q = tuple(np.add(p, step))
        if any(step) and all(0 <= i < n for i, n in zip(q, image.shape, strict=True)):
            graph[pixels[p], pixels[q]] = np.hypot(np.linalg.norm(np.multiply(step, spacing)), image[p] - image[q])
    return dijkstra(graph.tocsr(), indices=pixels[seeds], min_only=True).reshape(image.shape)


@pytest.mark.parametrize("shape", [(1, 17, 21), (6, 8, 9)])
def test_the_geodesic_terms_compare_shortest_paths(shape):
    _, y, x = np.indices(shape)
    image = (6.0 * (x + y / 3 > 0.6 * shape[2]) + 0.05 * y).astype(np.float32)[None]
    odds = np.linspace(6, -7, shape[2], dtype=np.float32) + np.zeros(shape, np.float32)
    inside, outside, per_radius = np.zeros(shape, bool), np.zeros(shape, bool), np.array([3.0, 4.0, 5.0])
    inside[0, 3, 3] = outside[-1, -2, shape[2] // 2] = True
    terms = geodesic_terms(image, odds, inside, outside, per_radius)

    smooth = denoise(image, per_radius, DENOISING)[0]
    sources = inside | (odds > 3), outside | (odds < -4), inside, outside
    a, b, c, d = (shortest_paths(smooth, 1 / per_radius, own) for own in sources)
    np.testing.assert_allclose(terms["contest"], np.tanh((b - a) / 3), atol=0.01)
    apart = sum(ndi.distance_transform_edt(~own, 1 / per_radius) for own in (inside, outside))
    np.testing.assert_allclose(terms["marks"], (d - c) / (d + c) / (1 + (apart / 0.5) ** 2), atol=1e-3)
    assert terms["contest"].min() < 0 < terms["contest"].max()


def model_of(image, pixel, radius):
    sampler = Sampler(lambda box: image[:, *box], image.shape[1:], pixel)
    grid = sampler.grid(boxes.whole(sampler.shape))
    stroke = np.array([[0, 2, x] for x in range(1, 5)])
    belief = Belief(grid, np.where(np.indices(grid.shape)[1] < 4, 4, -4).astype(np.float32))
    return fit_object_model(sampler, Marks(stroke, np.array([[0, 5, 6]])), belief, TUNED, region=(grid, radius))


@pytest.mark.parametrize(
    ("shape", "pixel"), [((1, 1, 7, 8), (1, 1, 1)), ((3, 1, 7, 8), (1, 2, 1)), ((1, 4, 7, 8), (3, 1, 1))]
)
def test_the_default_edge_weights_are_a_lorentzian_of_the_slope(shape, pixel):
    model = model_of(np.random.default_rng(0).normal(size=shape), pixel, 5.0)
    contrast = model.energy_on(model.grid, 1.0).contrast
    voxels = np.argwhere(np.ones(shape[1:], bool)).astype(np.int32)
    side = np.prod(pixel) ** (1 / model.grid.ndim)
    for p, found in zip(voxels, contrast.at(voxels), strict=True):
        for step, full, weight in zip(contrast.steps, contrast.weights, found, strict=True):
            expected = 0
            if ((p + step >= 0) & (p + step < shape[1:])).all():
                change = contrast.values[:, *p] - contrast.values[:, *(p + step)]
                slope = np.sqrt(np.mean(change**2)) / (np.linalg.norm(step * pixel) / side)
                expected = full / (1 + (slope / TUNED.edge) ** 2)
            assert weight == pytest.approx(expected, abs=0.51)


@pytest.mark.parametrize(("shape", "area"), [((1, 50, 50), 2 * np.pi), ((50, 50, 50), 4 * np.pi)])
def test_in_an_even_image_a_ball_of_the_objects_radius_costs_its_area(shape, area):
    model = model_of(np.zeros((1, *shape)), (1, 1, 1), 20.0)
    energy = replace(model, weights=TUNED._replace(log_odds=0, learnt=0)).energy_on(model.grid, 2.0)
    ball = np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) - np.array(shape) // 2, axis=-1) < 20
    assert energy.total(ball[None]) * energy.unit == pytest.approx(2.0 * TUNED.outline[-1] * area, rel=0.02)


def test_the_log_odds_from_the_table_are_those_of_the_mixtures():
    model = model_of(np.random.default_rng(1).normal(size=(1, 1, 7, 8)), (1, 1, 1), 5.0)
    odds, samples = model.appearance, model.means.reshape(-1, 1).astype(float)
    uniform = 1 / (model.scale.high - model.scale.low)[0]
    inside = 0.95 * np.exp(odds.inside[0].log_density(samples)) + 0.05 * uniform
    outside = 0.6 * np.exp(odds.outside.log_density(samples)) + 0.4 * uniform
    found = odds.log_odds(model.means, model.grid, 0, 0.4)
    errors = np.abs(found.ravel() - np.log(inside / outside))
    assert np.median(errors) < 0.01
    assert errors.max() < 0.15  # The table's steps show at a density's cusp.
