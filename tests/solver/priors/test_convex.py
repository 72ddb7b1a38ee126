import numpy as np
import pytest
from scipy.spatial import Delaunay
from solver.scenes import ball, count_triples, points

from napari_kconvex.imageops.neighbours import neighbour_steps
from napari_kconvex.solver.priors.constraints import Constraints
from napari_kconvex.solver.priors.convex import filled, gaps, hull_points, is_convex, trimmed, triples

SHAPES = [(1, 1, 1), (1, 1, 9), (1, 9, 1), (1, 2, 2), (1, 7, 8), (6, 1, 5), (5, 4, 1), (2, 2, 2), (4, 5, 6)]


@pytest.mark.parametrize("shape", SHAPES)
def test_the_count_equals_a_direct_one_and_its_gradient_the_effect_of_a_flip(shape):
    rng = np.random.default_rng(0)
    mask = rng.random(shape) < 0.5
    counted = triples(mask)
    assert counted.total == count_triples(mask)
    assert np.array_equal(gaps(mask), (counted.middles > 0) > mask)
    for pixel in np.ndindex(shape):
        flipped = mask.copy()
        flipped[pixel] ^= True
        slope = counted.ends[pixel] - counted.middles[pixel]
        assert triples(flipped).total - counted.total == (-slope if mask[pixel] else slope)


@pytest.mark.parametrize("shape", [(1, 30, 30), (14, 14, 14)])
def test_every_digitised_ellipsoid_is_convex(shape):
    rng = np.random.default_rng(1)
    for _ in range(10):
        offsets = np.moveaxis(np.indices(shape), 0, -1) - rng.uniform(0.4, 0.6, 3) * shape
        assert is_convex(np.linalg.norm(offsets @ rng.normal(size=(3, 3)), axis=-1) < 8)


def test_filling_closes_a_notch_and_trimming_cuts_it_off():
    disc = ball((1, 41, 41), (20, 20), 17)
    notched, seed = disc.copy(), ball(disc.shape, (20, 12), 0)
    notched[0, 19:22, 30:] = False
    whole, rest = filled(notched), trimmed(notched, seed, Constraints.none(disc.shape, neighbour_steps(disc.shape)))
    assert count_triples(whole) == count_triples(rest) == 0
    assert not (whole > disc).any()
    assert (disc > whole).sum() <= 3
    assert not (rest > notched).any()
    assert rest.sum() > 0.6 * disc.sum()


@pytest.mark.parametrize("ndim", [2, 3])
def test_the_hull_of_seeds_is_their_convex_hull_to_a_pixel(ndim):
    rng = np.random.default_rng(2)
    pixels = np.argwhere(np.ones((30,) * ndim))
    for _ in range(5):
        corners = rng.integers(30, size=(6, ndim))
        true = pixels[Delaunay(corners).find_simplex(pixels) >= 0]
        found = hull_points(points(*corners))[:, -ndim:]
        assert len(set(map(tuple, true)) - set(map(tuple, found))) <= 0.02 * len(true)
        slack = corners[:, None] + 2 * np.argwhere(np.ones((2,) * ndim)) - 1
        assert (Delaunay(slack.reshape(-1, ndim)).find_simplex(found) >= 0).all()


def test_the_hull_of_two_pixels_is_an_unbroken_line():
    line = hull_points(points((3, 2), (10, 41)))
    assert line[:, 2].tolist() == list(range(2, 42))
    assert np.abs(line[:, 1] - 3 - (line[:, 2] - 2) * 7 / 39).max() <= 0.5
