"""The edge priors against their geometry. The bounds are the grid errors that docs/validation.md states."""

import numpy as np
import pytest
from scipy import ndimage
from solver.scenes import ball, dice, edges_of, native, points, prior_of, solved, task_of

from benchmarks.prior_geometry import GRIDS, edges_on, forced_by, hedgehog_errors, star_error

LEAST_SHARE = {"2D": 0.70, "2D, pixels 2:1": 0.61, "3D": 0.55, "3D, voxels 3:1:1": 0.28}


@pytest.mark.parametrize("grid", GRIDS)
def test_at_theta_0_a_pixel_forces_the_disc_or_ball_through_it_in_every_direction(grid):
    shares, beyond = hedgehog_errors(*GRIDS[grid], 0, count=8)
    assert shares.min() > LEAST_SHARE[grid]
    assert beyond.max() <= 0


@pytest.mark.parametrize(("grid", "least"), [("2D", 0.74), ("2D, pixels 2:1", 0.55), ("3D", 0.03)])
@pytest.mark.parametrize("theta", [20, 45])
def test_a_pixel_forces_the_inside_of_a_logarithmic_spiral(grid, least, theta):
    shares, beyond = hedgehog_errors(*GRIDS[grid], theta, count=8)
    assert shares.min() > least
    assert beyond.max() < 0.5


@pytest.mark.parametrize("grid", GRIDS)
def test_a_star_forces_the_straight_line_and_so_does_a_hedgehog_at_90_degrees(grid):
    shape, pixel = GRIDS[grid]
    assert star_error(shape, pixel, count=15) < 2
    seed = points(np.array(shape) // 2)
    star, hedgehog = (edges_on(prior, shape, pixel) for prior in (prior_of(seed, "star"), prior_of(seed, theta=90)))
    assert np.array_equal(star.edge_bits, hedgehog.edge_bits)


@pytest.mark.parametrize(("shape", "pixel"), [((1, 41, 81), (1.0, 2.0, 1.0)), ((15, 41, 41), (3.0, 1.0, 1.0))])
def test_theta_0_turns_a_ball_with_a_spur_and_a_dent_into_the_ball(shape, pixel):
    centre = np.array(shape) // 2
    truth = ball(shape, centre, 15, pixel)
    seen = truth.copy()
    seen[centre[0], centre[1] - 1 : centre[1] + 2, centre[2] :] = True
    seen[centre[0], centre[1] - 1 : centre[1] + 2, : centre[2] - 6] = False
    found, loose = (
        solved(task_of(seen, [prior_of(centre[None], theta=theta)], smoothness=0, pixel=pixel), pixel).union()
        for theta in (0, 90)
    )
    assert (loose > ball(shape, centre, 18, pixel)).any()
    assert not (found > ball(shape, centre, 18, pixel)).any()
    assert not (ball(shape, centre, 11, pixel) > found).any()
    assert dice(found, truth) > 0.98


@pytest.mark.parametrize("theta", [0, 20, 60])
@pytest.mark.parametrize(("shape", "pixel"), [((1, 40, 40), (1.0, 1.0, 1.5)), ((9, 24, 24), (2.5, 1.0, 1.0))])
def test_every_level_set_round_a_bent_stroke_is_allowed_and_the_stroke_forces_nothing(shape, pixel, theta):
    stroke = np.zeros(shape, bool)
    stroke[shape[0] // 2, 8:17, 8] = stroke[shape[0] // 2, 16, 8:18] = True
    edges = edges_on(prior_of(np.argwhere(stroke), theta=theta), shape, pixel)
    distance = ndimage.distance_transform_edt(~stroke, pixel).ravel()
    p, q = edges_of(edges)
    assert (distance[q] < distance[p]).all()
    assert np.array_equal(np.unique(p), np.flatnonzero(~stroke))


def bent_tube(shape, pixel, turn):
    """Return three quarters of a ring, rotated by `turn` degrees, and a pixel near one end."""
    z, y, x = np.moveaxis((np.moveaxis(np.indices(shape), 0, -1) - np.array(shape) // 2) * pixel, -1, 0)
    angle = (np.degrees(np.arctan2(y, x)) - turn) % 360
    off = np.hypot(np.hypot(y, x) - 22, z)
    seed = np.unravel_index(np.argmin(off + np.abs(angle - 15) / 3), shape)
    return (off < 4.5) & (angle < 270), points(seed)


@pytest.mark.parametrize("turn", [0, 25, 130])
@pytest.mark.parametrize(
    ("shape", "pixel"), [((1, 61, 61), (1.0, 1.0, 1.0)), ((1, 31, 61), (1.0, 2.0, 1.0)), ((7, 41, 41), (2.5, 1.5, 1.5))]
)
def test_a_geodesic_star_follows_a_bent_tube_that_a_star_cannot(shape, pixel, turn):
    tube, seed = bent_tube(shape, pixel, turn)
    guide = native(shape, pixel), tube.astype(np.float32)
    geodesic, star = (
        dice(solved(task_of(tube, [prior_of(seed, name, guide=guide)], pixel=pixel), pixel).union(), tube)
        for name in ("geodesic", "star")
    )
    assert geodesic > 0.98
    assert star < 0.7


@pytest.mark.parametrize("grid", ["2D", "3D"])
def test_on_a_blank_image_a_geodesic_star_is_a_star(grid):
    shape, pixel = GRIDS[grid]
    assert star_error(shape, pixel, 15, name="geodesic", guide=(native(shape), np.ones(shape, np.float32))) < 2


@pytest.mark.parametrize("shape", [(1, 30, 30), (8, 9, 10)])
def test_every_geodesic_path_ends_at_a_seed(shape):
    rng = np.random.default_rng(0)
    seeds = rng.integers(shape, size=(2, 3))
    edges = edges_on(prior_of(seeds, "geodesic", guide=(native(shape), rng.random(shape) ** 8)), shape)
    assert all(forced_by(edges, pixel)[tuple(seeds.T)].sum() == 1 for pixel in np.ndindex(shape))


@pytest.mark.parametrize("grid", ["2D", "2D, pixels 2:1", "3D"])
def test_a_radial_field_of_the_users_gives_the_hedgehog_of_a_point(grid):
    shape, pixel = GRIDS[grid]
    field = np.moveaxis((np.moveaxis(np.indices(shape), 0, -1) - np.array(shape) // 2) * pixel, -1, 0)
    shares, beyond = hedgehog_errors(shape, pixel, 10, count=6, field=field)
    assert shares.min() > 0.5
    assert beyond.max() < 3


def test_a_field_of_ellipses_makes_a_tight_hedgehog_elliptical_at_every_level():
    shape = (1, 61, 121)
    z, y, x = np.indices(shape) - np.reshape((0, 30, 60), (3, 1, 1, 1))
    ellipse = (y / 15) ** 2 + (x / 52) ** 2 < 1
    own, plain = (
        solved(task_of(ellipse, [prior_of(points((30, 60)), theta=10, field=field)]), coarse=(3,)).union()
        for field in (np.stack([z, y / 15**2, x / 52**2]), None)
    )
    assert dice(own, ellipse) > 0.98
    assert dice(plain, ellipse) < 0.85
