import numpy as np
import pytest
from solver.scenes import ball, count_triples, dice, energy_of, laid, points, prior_of, random_task, solved, task_of

from napari_kconvex.errors import InputError
from napari_kconvex.solver.cut.engines import cutter
from napari_kconvex.solver.moves.expand_contract import Overlapping
from napari_kconvex.solver.priors.convex import is_convex


def notched(shape, pixel, turn):
    """Return a box rotated by `turn` degrees, and the same with a notch toward its centre and a spur."""
    z, y, x = np.moveaxis((np.moveaxis(np.indices(shape), 0, -1) - np.array(shape) // 2) * pixel, -1, 0)
    angle, size = np.radians(turn), shape[2] * pixel[2] / 60
    u, v = (y * np.cos(angle) + x * np.sin(angle)) / size, (x * np.cos(angle) - y * np.sin(angle)) / size
    truth = (np.abs(u) < 13) & (np.abs(v) < 19) & (np.abs(z) < 12 * size)
    notch, spur = (np.abs(u) < 2) & (v > 6), (np.hypot(v, z / size) < 2) & (u > 0) & (u < 26)
    return truth, (truth > notch) | spur


@pytest.mark.parametrize("turn", [0, 20, 45, 105])
@pytest.mark.parametrize(
    ("shape", "pixel"),
    [((1, 60, 60), (1.0, 1.0, 1.0)), ((1, 36, 72), (1.0, 2.0, 1.0)), ((11, 36, 36), (2.0, 1.0, 1.0))],
)
def test_a_convex_part_closes_a_notch_drops_a_spur_and_leaves_no_triple(shape, pixel, turn):
    truth, seen = notched(shape, pixel, turn)
    prior = prior_of(points(np.array(shape) // 2), "convex")
    found = solved(task_of(seen, [prior], smoothness=0.05, pixel=pixel), pixel).union()
    assert count_triples(found) == 0
    assert found[truth > seen].mean() > 0.8
    assert found[seen > truth].mean() < 0.3
    assert dice(found, truth) > 0.97


def test_two_convex_parts_overlap_to_make_a_cross():
    cross = np.zeros((1, 70, 70), bool)
    cross[0, 27:43, 5:65] = cross[0, 5:65, 27:43] = True
    priors = [prior_of(points((35, 12), (35, 58)), "convex"), prior_of(points((12, 35), (58, 35)), "convex")]
    solution = solved(task_of(cross, priors), coarse=(2,))
    assert dice(solution.union(), cross) > 0.99
    assert count_triples(solution.mask(0)) == count_triples(solution.mask(1)) == 0


def test_a_background_seed_in_a_notch_is_cut_off_and_not_filled_over():
    disc = ball((1, 50, 50), (25, 25), 20)
    found = solved(task_of(disc, [prior_of(points((25, 20)), "convex")], points((25, 37))), coarse=(2,)).union()
    assert not found[0, 25, 37]
    assert count_triples(found) == 0
    assert dice(found, disc & (np.arange(50) < 37)) > 0.93


@pytest.mark.parametrize("shape", [(1, 26, 30), (9, 10, 11)])
def test_a_move_keeps_the_part_convex_and_changes_it_only_for_a_lower_energy(shape):
    rng, moves = np.random.default_rng(0), 0
    for _ in range(4):
        layout, energy = laid(random_task(rng, shape, ["convex", "convex"]))
        parts = Overlapping(energy, layout.states, [0, 0], cutter())
        for part in (0, 1, 0, 1):
            before = [state.mask.ravel() for state in parts.states]
            free = rng.random(shape) < rng.choice([0.97, 1])
            moved = parts.move(part, free)
            after = [state.mask.ravel() for state in parts.states]
            assert is_convex(parts.states[part].mask)
            assert not ((before[part] != after[part]) > free.ravel()).any()
            assert np.sign(energy_of(energy, after, [0, 0]) - energy_of(energy, before, [0, 0])) == -moved
            moves += moved
    assert moves > 6


@pytest.mark.parametrize(
    ("shape", "dabs", "between", "place"),
    [
        ((1, 30, 40), [(5, 3), (19, 33)], (12, 18), r"\(y, x\) = \(12, 18\)"),
        ((1, 30, 40), [(2, 2), (27, 5), (11, 36)], (13, 15), r"\(y, x\) = \(13, 15\)"),
        ((12, 20, 20), [(1, 2, 3), (9, 16, 13)], (5, 9, 8), r"\(z, y, x\) = \(5, 9, 8\)"),
    ],
)
def test_a_background_seed_between_the_dabs_of_a_convex_part_is_refused_with_its_place(shape, dabs, between, place):
    priors = [prior_of(points(*dabs), "convex")]
    with pytest.raises(InputError, match=rf"Part 7 must be convex, but the background seed at {place}"):
        solved(task_of(np.ones(shape), priors, points(between, (0, 0, 19)), ids=[7]))
