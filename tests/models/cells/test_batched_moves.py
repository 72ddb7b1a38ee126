import itertools

import numpy as np
import pytest

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.grids import Grid
from napari_kconvex.models.cells.normalise import Calibration, density_of
from napari_kconvex.models.cells.outlines import Task, descend, lay_out
from napari_kconvex.models.cells.polygons.polygon import balls
from napari_kconvex.solver.priors.elliptical import EllipseHedgehog
from napari_kconvex.solver.priors.prior import Prior


def sheets_of(rng, shape, paper, engine):
    """Three cells whose boxes are the whole of a tiny random image, so that each has a sheet of its own."""
    pixel = (1.0, 1.0, 1.0)
    density = density_of(rng.random(shape, np.float32), pixel, Calibration((1.0,), 20.0, 0.3, 0.1, 0.4, 0.1, False))
    seeds = [np.array([np.unravel_index(flat, shape)]) for flat in rng.choice(np.prod(shape), 3, replace=False)]
    plain = [Prior(seeds[0], "star"), Prior(seeds[1], "hedgehog", 50), Prior(seeds[2])]
    priors = [*plain[:2], EllipseHedgehog(seeds[2], seeds[2][0] + 0.0, np.diag(rng.uniform(0.5, 1, 3)), 55)]
    sketches = balls(density, np.concatenate(seeds) * density.pixel, np.full(3, 0.3))
    sketches.reach[:] = rng.uniform(0.3, 0.7, (3, 1))
    grid = Grid.native(boxes.whole(shape), pixel)
    task = Task(grid, density, plain, smoothness=rng.uniform(0, 0.4), paper=paper, exact=True, engine=engine)
    layers = lay_out(task, sketches, priors, lambda: None)[0]
    assert all(sheet.extents.tolist() == [list(shape)] for (sheet,) in layers)
    return layers


def energy_of(sheets, masks):
    """The energy as defined, pixel by pixel and pair by pair. A mask may be a stack of flat masks."""
    energy, shape = sheets[0].stage.energy, sheets[0].shape[1:]
    values = sheets[0].values.ravel()
    shared = energy.shared[np.clip(values.astype(float) * 256 + 256.5, 0, 1023).astype(int)]
    total = -((masks[0] | masks[1] | masks[2]) @ shared)
    for sheet, mask in zip(sheets, masks, strict=True):
        total = total - mask @ sheet.own.ravel().astype(np.int64)
        for (p, place), (k, step) in itertools.product(enumerate(np.ndindex(shape)), enumerate(energy.steps)):
            if ((place + step >= 0) & (place + step < shape)).all():
                q = np.ravel_multi_index(place + step, shape)
                fall = int(np.clip((values[p] - values[q]) * energy.rates[k] * (64 / sheet.levels[0]), -511, 511))
                total = total + (mask[..., p] > mask[..., q]) * int(
                    energy.weights[k] * energy.discount[512 + fall] + 0.5
                )
    return total


@pytest.mark.parametrize("paper", [False, True])
@pytest.mark.parametrize("engine", ["grid", "pymaxflow"])
@pytest.mark.parametrize("shape", [(1, 3, 4), (2, 2, 3)])
def test_every_move_reaches_the_brute_force_optimum(shape, engine, paper):
    rng, moved = np.random.default_rng(0), 0
    every = np.array(list(itertools.product([False, True], repeat=12)))
    for _ in range(4):
        sheets = [sheet for (sheet,) in sheets_of(rng, shape, paper, engine)]
        for moving in (0, 1, 2, 0):
            support = sheets[moving].support
            allowed = (every == support.mask.ravel())[:, ~support.movable.ravel()].all(axis=1)
            for p, (k, offset) in itertools.product(range(12), enumerate(support.constraints.offsets)):
                if int(support.constraints.forces.flat[p]) >> k & 1:
                    allowed &= every[:, p] <= every[:, p + offset]
            masks = [sheet.masks.ravel() for sheet in sheets]
            before = energy_of(sheets, masks)
            masks[moving] = every[allowed]
            best = energy_of(sheets, masks).min()
            assert sheets[moving].move() == (best < before)
            assert (every[allowed] == support.mask.ravel()).all(axis=1).any()
            assert energy_of(sheets, [sheet.masks.ravel() for sheet in sheets]) == best
            moved += best < before
    assert moved > 3


@pytest.mark.parametrize("paper", [False, True])
def test_the_sheets_totals_add_up_to_the_energy(paper):
    layers = sheets_of(np.random.default_rng(1), (1, 4, 4), paper, "grid")
    descend(layers)
    sheets = [sheet for (sheet,) in layers]
    assert sum(sheet.total() for sheet in sheets) == pytest.approx(energy_of(sheets, [s.masks.ravel() for s in sheets]))
