import numpy as np
import pytest
from solver.scenes import energy_of, every_mask, laid, obeys, random_task

from napari_kconvex.solver.cut.engines import cutter
from napari_kconvex.solver.moves.expand_contract import Overlapping


@pytest.mark.parametrize("models", [[0, 0, 0], [0, 1, 0]])
@pytest.mark.parametrize("engine", ["grid", "pymaxflow"])
@pytest.mark.parametrize("shape", [(1, 3, 4), (2, 2, 3), (1, 1, 10)])
def test_every_move_reaches_the_brute_force_optimum(shape, engine, models):
    rng, masks, moved = np.random.default_rng(0), every_mask(np.prod(shape)), 0
    for _ in range(6):
        layout, energy = laid(random_task(rng, shape, ["hedgehog", "star", "geodesic"], models))
        parts = Overlapping(energy, layout.states, models, cutter(engine))
        for part in rng.integers(3, size=5):
            state = parts.states[part]
            free = state.movable & (rng.random(shape) < rng.choice([0.7, 1]))
            stays = (masks == state.mask.ravel())[:, ~free.ravel()].all(axis=1)
            flats = [other.mask.ravel() for other in parts.states]
            before = energy_of(energy, flats, models)
            flats[part] = masks[stays & obeys(state.constraints, masks)]
            best = energy_of(energy, flats, models).min()
            assert parts.move(part, free) == (best < before)
            assert (flats[part] == state.mask.ravel()).all(axis=1).any()
            assert energy_of(energy, [other.mask.ravel() for other in parts.states], models) == best == parts.total()
            moved += best < before
    assert moved > 5


def test_a_part_can_shrink_from_where_it_alone_lies():
    layout, energy = laid(random_task(np.random.default_rng(1), (1, 9, 9), ["star"]))
    energy.unaries[...] = -1000
    parts = Overlapping(energy, layout.states, [0], cutter())
    state = parts.states[0]
    parts.assign(0, state.constraints.largest_within(state.movable | state.mask))
    assert state.mask.sum() > 20
    assert parts.move(0, state.movable)
    assert state.mask.sum() == 1
