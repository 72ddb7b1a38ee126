import itertools

import numpy as np
import pytest

from napari_kconvex.models.cells.detection.selection import select

WHOLE_AND_HALVES = np.array([[0, 1], [0, 2]])


@pytest.mark.parametrize(("whole", "kept"), [(1.5, [False, True, True]), (2.5, [True, False, False])])
def test_a_cell_is_split_or_two_are_merged_whichever_is_worth_more(whole, kept):
    assert select(np.array([whole, 1, 1]), WHOLE_AND_HALVES, np.full(2, 9.0)).tolist() == kept


def test_small_random_problems_come_close_to_the_brute_force_optimum():
    rng, every = np.random.default_rng(0), np.array(list(itertools.product([0, 1], repeat=9)))
    reached = 0
    for _ in range(50):
        worth = rng.normal(0.5, 1, 9)
        pairs = np.argwhere(np.triu(rng.random((9, 9)) < 0.4, 1))
        clashes = rng.uniform(0, 2, len(pairs))
        totals = every @ worth - (every[:, pairs[:, 0]] & every[:, pairs[:, 1]]) @ clashes
        reached += (every[totals.argmax()] == select(worth, pairs, clashes)).all()
    assert reached >= 47
