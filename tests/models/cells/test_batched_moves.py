import itertools

import numpy as np
import pytest
from solver.scenes import prior_of

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.grids import Grid
from napari_kconvex.models.cells.normalise import RayCalibration, normalise
from napari_kconvex.models.cells.outlines import make_batches, move_until_stable
from napari_kconvex.models.cells.polygons.polygon import balls
from napari_kconvex.models.cells.polygons.sketches import PolygonSketches
from napari_kconvex.models.cells.sketches import CellTask
from napari_kconvex.models.cells.weights import PRESETS
from napari_kconvex.solver.priors.elliptical import EllipticalHedgehog


def batches_of(rng, shape, preset, engine):
    """Three cells whose boxes are the whole of a tiny random image, so that each has a sheet of its own."""
    pixel = (1.0, 1.0, 1.0)
    image = normalise(rng.random(shape, np.float32), pixel, RayCalibration((1.0,), 20.0, 0.3, 0.1, 0.4, 0.1, False))
    seeds = [np.array([np.unravel_index(flat, shape)]) for flat in rng.choice(np.prod(shape), 3, replace=False)]
    plain = [prior_of(seeds[0], "star"), prior_of(seeds[1], "hedgehog", 50), prior_of(seeds[2])]
    priors = [
        *plain[:2],
        EllipticalHedgehog(seeds[2], 55, centre=seeds[2][0] + 0.0, matrix=np.diag(rng.uniform(0.5, 1, 3))),
    ]
    polygons = balls(image, np.concatenate(seeds) * image.pixel, np.full(3, 0.3))
    polygons.lengths[:] = rng.uniform(0.3, 0.7, (3, 1))
    grid = Grid.native(boxes.whole(shape), pixel)
    task = CellTask(grid, plain, smoothness=rng.uniform(0, 0.4), weights=PRESETS[preset], exact=True, engine=engine)
    layers = make_batches(task, PolygonSketches(image, grid, polygons), priors, lambda: None)[0]
    assert all(batch.extents.tolist() == [list(shape)] for (batch,) in layers)
    return layers


def energy_of(batches, masks):
    """The energy as defined, pixel by pixel and pair by pair. A mask may be a stack of flat masks."""
    energy, shape = batches[0].context.energy, batches[0].shape[1:]
    values = batches[0].values.ravel()
    shared = energy.shared[np.clip(values.astype(float) * 256 + 256.5, 0, 1023).astype(int)]
    total = -((masks[0] | masks[1] | masks[2]) @ shared)
    for batch, mask in zip(batches, masks, strict=True):
        total = total - mask @ batch.own.ravel().astype(np.int64)
        for (p, position), (k, step) in itertools.product(enumerate(np.ndindex(shape)), enumerate(energy.steps)):
            if ((position + step >= 0) & (position + step < shape)).all():
                q = np.ravel_multi_index(position + step, shape)
                fall = int(np.clip((values[p] - values[q]) * energy.rates[k] * (64 / batch.levels[0]), -511, 511))
                total = total + (mask[..., p] > mask[..., q]) * int(
                    energy.weights[k] * energy.discount[512 + fall] + 0.5
                )
    return total


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("engine", ["grid", "pymaxflow"])
@pytest.mark.parametrize("shape", [(1, 3, 4), (2, 2, 3)])
def test_every_move_reaches_the_brute_force_optimum(shape, engine, preset):
    rng, moved = np.random.default_rng(0), 0
    every = np.array(list(itertools.product([False, True], repeat=12)))
    for _ in range(4):
        batches = [batch for (batch,) in batches_of(rng, shape, preset, engine)]
        for moving in (0, 1, 2, 0):
            state = batches[moving].state
            allowed = (every == state.mask.ravel())[:, ~state.movable.ravel()].all(axis=1)
            for p, (k, offset) in itertools.product(range(12), enumerate(state.constraints.offsets)):
                if int(state.constraints.edge_bits.flat[p]) >> k & 1:
                    allowed &= every[:, p] <= every[:, p + offset]
            masks = [batch.masks.ravel() for batch in batches]
            before = energy_of(batches, masks)
            masks[moving] = every[allowed]
            best = energy_of(batches, masks).min()
            assert batches[moving].move() == (best < before)
            assert (every[allowed] == state.mask.ravel()).all(axis=1).any()
            assert energy_of(batches, [batch.masks.ravel() for batch in batches]) == best
            moved += best < before
    assert moved > 3


@pytest.mark.parametrize("preset", PRESETS)
def test_the_batches_totals_add_up_to_the_energy(preset):
    layers = batches_of(np.random.default_rng(1), (1, 4, 4), preset, "grid")
    move_until_stable(layers)
    batches = [batch for (batch,) in layers]
    assert sum(batch.total() for batch in batches) == pytest.approx(
        energy_of(batches, [s.masks.ravel() for s in batches])
    )
