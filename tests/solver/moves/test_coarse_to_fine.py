import numpy as np
import pytest
from solver.scenes import ball, dice, energy_of, laid, obeys, points, prior_of, random_task, solved, task_of

from napari_kconvex.imageops import boxes
from napari_kconvex.solver.moves.expand_contract import Overlapping

EDGE_PRIORS = ["hedgehog", "star", "geodesic"]
CASES = [
    ("k-convexity", EDGE_PRIORS),
    ("k-convexity", ["convex", "hedgehog", "convex"]),
    ("k-disjoint", EDGE_PRIORS),
    ("k-regions", EDGE_PRIORS),
]


@pytest.mark.parametrize("coarse", [(), (3,)])
@pytest.mark.parametrize("shape", [(1, 40, 46), (12, 14, 15)])
@pytest.mark.parametrize(("model", "names"), CASES)
def test_final_parts_hold_their_seeds_obey_their_priors_and_have_the_stated_energy(model, names, shape, coarse):
    rng = np.random.default_rng(3)
    for models in ([0, 0, 0], [0, 0, 0], [1, 0, 1]):
        task = random_task(rng, shape, names, models, model=model)
        solution, (layout, energy) = solved(task, coarse=coarse), laid(task)
        masks = [solution.mask(part) for part in range(3)]
        assert solution.energy == energy_of(energy, [mask.ravel() for mask in masks], models) < 0
        assert not solution.union()[tuple(task.background.T)].any()
        assert model == "k-convexity" or np.sum(masks, axis=0).max() == 1
        for prior, state, mask in zip(task.priors, layout.states, masks, strict=True):
            assert mask[tuple(prior.seeds.T)].all()
            if model != "k-regions":
                assert not prior.violations(mask, boxes.whole(shape), (1.0,) * 3).any()
                assert (prior.name == "geodesic" and coarse) or obeys(state.constraints, mask.ravel())


@pytest.mark.parametrize("shape", [(1, 30, 34), (9, 10, 11)])
@pytest.mark.parametrize("model", ["k-convexity", "k-disjoint"])
def test_the_energy_recomputed_after_each_move_never_rises(model, shape, monkeypatch):
    move, changes = Overlapping.move, []

    def recomputed(parts):
        frame = boxes.whole(parts.cover.shape[1:])
        flats = [boxes.reframed(state.mask, state.box, frame).ravel() for state in parts.states]
        return energy_of(parts.energy, flats, parts.models)

    def watched(parts, part, free):
        before, moved = recomputed(parts), move(parts, part, free)
        changes.append(recomputed(parts) - before)
        assert (changes[-1] < 0) == moved
        return moved

    monkeypatch.setattr(Overlapping, "move", watched)
    rng = np.random.default_rng(4)
    for models in ([0, 0, 0], [0, 1, 0]):
        solved(random_task(rng, shape, EDGE_PRIORS, models, model=model), coarse=(2,))
    assert min(changes) < 0 == max(changes)


@pytest.mark.parametrize(("model", "names"), CASES)
def test_both_engines_give_the_same_parts(model, names):
    grid, other = (
        solved(random_task(np.random.default_rng(5), (1, 30, 30), names, model=model, engine=engine), coarse=(2,))
        for engine in ("grid", "pymaxflow")
    )
    assert all(np.array_equal(grid.mask(part), other.mask(part)) for part in range(3))


def test_only_k_convexity_recovers_overlapping_discs():
    shape, discs = (1, 90, 130), [((45, 45), 36), ((45, 88), 20)]
    truth = np.any([ball(shape, *disc) for disc in discs], axis=0)
    priors = [prior_of(points(centre), theta=0) for centre, _ in discs]
    scores = {
        model: dice(solved(task_of(truth, priors, model=model)).union(), truth)
        for model in ("k-convexity", "k-regions", "k-disjoint")
    }
    assert scores["k-convexity"] > 0.995
    assert max(scores["k-regions"], scores["k-disjoint"]) < 0.97


@pytest.mark.parametrize("model", ["k-convexity", "k-regions", "k-disjoint"])
def test_a_part_with_its_own_intensity_model_takes_what_that_model_likes(model):
    shape = (1, 40, 80)
    discs = [ball(shape, (20, 24), 15), ball(shape, (20, 54), 14)]
    priors = [prior_of(points((20, 24)), "star"), prior_of(points((20, 54)), "star")]
    solution = solved(task_of(np.where(discs, 1.0, -1.0), priors, models=[0, 1], model=model), coarse=(3,))
    assert all(dice(solution.mask(part), disc) > 0.98 for part, disc in enumerate(discs))
