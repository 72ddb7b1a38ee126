import numpy as np
import pytest
from solver.scenes import (
    ball,
    dice,
    edges_of,
    energy_of,
    every_mask,
    laid,
    points,
    prior_of,
    random_task,
    solved,
    task_of,
)


def voronoi_cells(task):
    pixels = np.argwhere(np.ones(task.shape))
    return np.argmin([np.square(pixels - prior.seeds[0]).sum(axis=1) for prior in task.priors], axis=0)


@pytest.mark.parametrize("models", [[0, 0], [0, 1]])
@pytest.mark.parametrize("shape", [(1, 3, 4), (2, 2, 3)])
def test_k_regions_equals_brute_force(shape, models):
    rng, unions = np.random.default_rng(0), every_mask(12)
    for _ in range(15):
        task = random_task(rng, shape, ["hedgehog", "star"], models, model="k-regions")
        (layout, energy), voxel = laid(task), voronoi_cells(task)
        allowed = ~unions[:, np.ravel_multi_index(task.background[0], shape)]
        for part, (state, prior) in enumerate(zip(layout.states, task.priors, strict=True)):
            p, q = edges_of(state.constraints)
            allowed &= ~((unions[:, p] > unions[:, q]) & (voxel[p] == part)).any(axis=1)
            allowed &= unions[:, np.ravel_multi_index(prior.seeds[0], shape)]
        best = energy_of(energy, [unions[allowed] & (voxel == part) for part in range(2)], models).min()
        solution = solved(task)
        assert energy_of(energy, [solution.mask(part).ravel() for part in range(2)], models) == best == solution.energy
        assert (unions[allowed] == solution.union().ravel()).all(axis=1).any()


def test_finer_levels_keep_to_the_voronoi_cells_and_match_the_exact_cut():
    shape = (1, 90, 130)
    truth = ball(shape, (45, 45), 35) | ball(shape, (40, 95), 22)
    task = task_of(truth, [prior_of(points((45, 45))), prior_of(points((40, 95)))], model="k-regions")
    solution = solved(task, coarse=(6, 3))
    for part in range(2):
        assert (voronoi_cells(task)[solution.mask(part).ravel()] == part).all()
    assert dice(solution.union(), solved(task).union()) > 0.995
