import numpy as np
import pytest
from scipy import ndimage
from solver.scenes import ball, native, points, prior_of, solved, task_of

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes

SHAPE = (1, 60, 110)
CENTRES = [(30, 18), (26, 55), (34, 92)]
DISCS = np.any([ball(SHAPE, centre, 12) for centre in CENTRES], axis=0)


def count(mask):
    return ndimage.label(mask, np.ones((3, 3, 3)))[1]


@pytest.mark.parametrize(
    ("model", "name"),
    [("k-convexity", name) for name in ("hedgehog", "star", "geodesic", "convex")]
    + [("k-regions", "hedgehog"), ("k-disjoint", "hedgehog"), ("k-disjoint", "star")],
)
def test_bridges_join_the_pieces_and_keep_each_part_within_its_prior(model, name):
    priors = [prior_of(points(centre), name, guide=(native(SHAPE), DISCS.astype(np.float32))) for centre in CENTRES]
    background = points((28, 36), (30, 74))
    apart, joined = (solved(task_of(DISCS, priors, background, model=model, connected=c), coarse=(3,)) for c in (0, 1))
    assert count(apart.union()) > count(joined.union()) == 1
    assert (len(apart.notes), len(joined.notes)) == (0, count(apart.union()) - 1)
    assert not (apart.union() > joined.union()).any()
    assert not joined.union()[tuple(background.T)].any()
    assert joined.union().sum() < 1.3 * DISCS.sum()
    assert joined.energy > apart.energy
    masks = [joined.mask(part) for part in range(3)]
    assert model == "k-convexity" or np.sum(masks, axis=0).max() == 1
    for prior, mask in zip(priors, masks, strict=True):
        assert model == "k-regions" or not prior.violations(mask, boxes.whole(SHAPE), (1.0,) * 3).any()


def test_the_bridge_follows_the_image_where_it_can():
    unaries = np.where(DISCS, 1.0, -1.0)
    unaries[0, 35:38, 18:55] = np.maximum(unaries[0, 35:38, 18:55], -0.05)
    priors = [prior_of(points((36, 18)), "star"), prior_of(points((36, 55)), "star")]
    added = solved(task_of(unaries, priors, connected=True)).union() > DISCS
    assert set(np.nonzero(added[:, :, 32:44])[1]) <= {35, 36, 37}


def test_two_dabs_of_one_part_are_joined_in_3d():
    shape = (16, 16, 40)
    balls = ball(shape, (8, 8, 8), 5) | ball(shape, (7, 9, 30), 5)
    solution = solved(task_of(balls, [prior_of(points((8, 8, 8), (7, 9, 30)))], connected=True))
    assert count(solution.union()) == 1
    assert "(z, y, x) = (" in solution.notes[0]


def test_a_wall_of_background_seeds_is_reported_with_the_piece_that_it_cuts_off():
    wall = points(*[(y, x) for y in range(60) for x in (74, 75)])
    with pytest.raises(InputError, match=r"piece at \(y, x\) = \(34, 92\) cannot be joined"):
        solved(task_of(DISCS, [prior_of(points(centre)) for centre in CENTRES], wall, connected=True))
