import numpy as np
import pytest
from solver.scenes import ball, energy_of, every_mask, laid, obeys, points, prior_of, random_task, solved, task_of

from napari_kconvex.errors import InputError
from napari_kconvex.solver.cut.engines import cutter
from napari_kconvex.solver.moves.disjoint import Disjoint


@pytest.mark.parametrize("models", [[0, 0, 0], [0, 1, 1]])
@pytest.mark.parametrize("shape", [(1, 3, 4), (2, 2, 3), (1, 2, 6)])
def test_every_expansion_reaches_the_brute_force_optimum(shape, models):
    rng, switches, background = np.random.default_rng(0), every_mask(12), 3
    stolen = shrunk = 0
    for _ in range(25):
        layout, energy = laid(random_task(rng, shape, ["hedgehog", "star", "star"], models))
        parts = Disjoint(energy, layout.states, models, cutter())
        greedy = parts.states[0]
        parts.assign(0, greedy.constraints.largest_within(greedy.movable | greedy.mask))
        allowed = switches[~(switches & ~greedy.movable.ravel()).any(axis=1)]
        for label in rng.permutation(4):
            before = [state.mask.ravel() for state in parts.states]
            options = [flat | allowed if part == label else flat > allowed for part, flat in enumerate(before)]
            feasible = np.all([obeys(s.constraints, o) for s, o in zip(parts.states, options, strict=True)], axis=0)
            best = energy_of(energy, [option[feasible] for option in options], models).min()
            if label == background:
                shrunk += parts.expand_background()
            else:
                parts.expand(label, parts.states[label].movable)
                stolen += (before[0] > greedy.mask.ravel()).any()
            after = [state.mask.ravel() for state in parts.states]
            assert energy_of(energy, after, models) == best == parts.total()
            assert all(obeys(state.constraints, flat) for state, flat in zip(parts.states, after, strict=True))
            assert np.sum(after, axis=0).max() == 1
    assert stolen
    assert shrunk


def test_the_result_depends_on_the_order_of_the_parts():
    shape, centres = (1, 70, 100), [(35, 32), (35, 66)]
    truth = ball(shape, centres[0], 26) | ball(shape, centres[1], 26)
    priors = [prior_of(points(centre), theta=0) for centre in centres]
    first, second = (solved(task_of(truth, order, model="k-disjoint")) for order in (priors, priors[::-1]))
    assert first.mask(0).sum() > 1.3 * first.mask(1).sum()
    assert first.union()[:, :, :50].sum() > 1.2 * second.union()[:, :, :50].sum()


def test_seeds_in_one_coarse_cell_end_in_parts_of_their_own():
    shape = (1, 48, 48)
    priors = [prior_of(points((25, 25)), "star"), prior_of(points((25, 26)), "star")]
    solution = solved(task_of(ball(shape, (25, 25), 15), priors, model="k-disjoint"), coarse=(8, 4))
    assert solution.mask(0)[0, 25, 25]
    assert solution.mask(1)[0, 25, 26]
    assert not (solution.mask(0) & solution.mask(1)).any()


@pytest.mark.parametrize("model", ["k-disjoint", "k-regions"])
def test_a_seed_of_two_parts_is_refused_with_its_place(model):
    priors = [prior_of(points((1, 1), (4, 6))), prior_of(points((4, 6), (7, 7)))]
    with pytest.raises(InputError, match=r"Parts 3 and 8 both have a seed at \(y, x\) = \(4, 6\)"):
        solved(task_of(np.ones((1, 9, 9)), priors, model=model, ids=[3, 8]))
