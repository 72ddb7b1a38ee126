import itertools
import sys

import numpy as np
import pytest

from napari_kconvex import InputError
from napari_kconvex.errors import Cancelled
from napari_kconvex.imageops.neighbours import flat_offsets, neighbour_steps
from napari_kconvex.solver.cut.engines import cutter
from napari_kconvex.solver.cut.problem import HARD, blank_problem, cost_change


def random_problem(rng, shape, wide=False, scale=6):
    """Small capacities make many ties, so that the tie rule is tested too."""
    steps = neighbour_steps(shape, wide)
    nodes = rng.random(shape) < 0.9
    pixels = np.flatnonzero(nodes)
    unary = rng.integers(-4 * scale, 4 * scale, len(pixels))
    problem = blank_problem(pixels, nodes.size, flat_offsets(steps, shape), unary)
    number = {tuple(p): v for v, p in enumerate(np.argwhere(nodes))}
    edges = []
    for (p, v), (k, step) in itertools.product(number.items(), enumerate(steps)):
        if (u := number.get(tuple(p + step))) is not None and rng.random() < 8 / len(steps):
            problem.capacity[v, k] = HARD if rng.random() < 0.03 else rng.integers(scale)
            edges.append((v, u, int(problem.capacity[v, k])))
    return problem, edges


def cost(problem, edges, choices):
    return sum(w * (choices[..., u] > choices[..., v]) for v, u, w in edges) - choices @ problem.unary


@pytest.mark.parametrize("engine", ["grid", "pymaxflow"])
@pytest.mark.parametrize("shape", [(1, 1, 9), (1, 3, 4), (2, 2, 3)])
def test_an_engine_returns_the_smallest_of_the_best_choices(engine, shape):
    rng = np.random.default_rng(1)
    for _ in range(15):
        problem, edges = random_problem(rng, shape)
        choices = np.array(list(itertools.product((0, 1), repeat=len(problem.unary))))
        costs = cost(problem, edges, choices)
        assert np.array_equal(cutter(engine)(problem), choices[costs == costs.min()].all(axis=0))


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("shape", [(1, 24, 21), (7, 8, 9)])
def test_the_engines_agree(shape, wide):
    rng = np.random.default_rng(2)
    for scale in (3, 10, 1000):
        problem, _ = random_problem(rng, shape, wide, scale)
        if scale == 10:
            # Mostly losses, as when a part may take a whole image.
            problem.unary[len(problem.unary) // 4 :] -= 40
        expected = cutter("pymaxflow")(problem)
        assert 0 < expected.sum() < len(expected)
        assert np.array_equal(cutter("grid")(problem), expected)


@pytest.mark.parametrize("engine", ["grid", "pymaxflow"])
def test_a_hard_edge_holds_against_more_flow_than_32_bits_carry(engine):
    problem = blank_problem(np.arange(2), 2, np.array([1, -1]), np.array([-(2**41), 2**40]))
    problem.capacity[0, 0] = HARD
    assert not cutter(engine)(problem).any()


def test_the_change_in_cost_equals_the_difference_of_costs():
    rng = np.random.default_rng(3)
    problem, edges = random_problem(rng, (3, 4, 5))
    before, after = rng.random((2, len(problem.unary))) < 0.5
    assert cost_change(problem, before, after) == cost(problem, edges, after) - cost(problem, edges, before)


@pytest.mark.parametrize("engine", ["grid", "pymaxflow"])
def test_a_cut_can_be_cancelled(engine):
    def cancel():
        raise Cancelled

    with pytest.raises(Cancelled):
        cutter(engine, cancel)(random_problem(np.random.default_rng(4), (1, 9, 9))[0])


@pytest.mark.parametrize("shape", [(1, 24, 21), (7, 8, 9)])
def test_a_kept_flow_changes_no_cut_and_saves_rounds(shape):
    rng, rounds = np.random.default_rng(5), []
    problem, _ = random_problem(rng, shape, scale=1000)
    cut = cutter("grid", lambda: rounds.append(1), repeating=True)
    for _ in range(6):
        assert np.array_equal(cut(problem), cutter("pymaxflow")(problem))
        done = len(rounds)
        cut(problem)
        assert len(rounds) == done > 0
        problem.capacity[rng.random(problem.capacity.shape) < 0.2] //= 3
        problem.unary[:] += rng.integers(-1000, 1000, len(problem.unary))


def test_without_pymaxflow_its_engine_is_refused_by_name(monkeypatch):
    monkeypatch.setitem(sys.modules, "maxflow", None)
    monkeypatch.delitem(sys.modules, "napari_kconvex.solver.cut.pymaxflow", raising=False)
    with pytest.raises(InputError, match="pip install PyMaxflow"):
        cutter("pymaxflow")
