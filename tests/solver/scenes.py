"""Small problems for the solver, and oracles that share no logic with its moves."""

import itertools

import numpy as np
from scipy import ndimage

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.grids import Grid, resample
from napari_kconvex.imageops.neighbours import neighbour_steps, surface_weights
from napari_kconvex.progress import silent
from napari_kconvex.solver.moves.coarse_to_fine import solve
from napari_kconvex.solver.moves.contrast import Contrast
from napari_kconvex.solver.moves.energy import UnionEnergy
from napari_kconvex.solver.moves.initialise import initialise_parts
from napari_kconvex.solver.moves.part import PartState
from napari_kconvex.solver.moves.task import Task
from napari_kconvex.solver.priors import prior_class
from napari_kconvex.solver.priors.constraints import Constraints

NOWHERE = np.empty((0, 3), int)


def points(*rows):
    return np.array([(0,) * (3 - len(row)) + tuple(row) for row in rows])


def prior_of(seeds, name="hedgehog", theta=45, **more):
    return prior_class(name)(seeds, theta, **more)


def native(shape, pixel=(1.0, 1.0, 1.0)):
    return Grid.native(boxes.whole(shape), pixel)


def ball(shape, centre, radius, pixel=(1, 1, 1)):
    offsets = (np.moveaxis(np.indices(shape), 0, -1) - points(centre)[0]) * pixel
    return np.linalg.norm(offsets, axis=-1) <= radius


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def task_of(unaries, priors, background=NOWHERE, smoothness=0.3, pixel=(1.0, 1.0, 1.0), models=None, **options):
    """Return the task in which taking a pixel earns `unaries`, of shape ([models], z, y, x), or 1 and -1 for a mask."""
    unaries = np.where(unaries, 1.0, -1.0) if unaries.dtype == bool else unaries
    unaries = unaries.reshape(-1, *unaries.shape[-3:])
    source = native(unaries.shape[1:], pixel)

    def energy_on(grid):
        here, steps = resample(unaries, source, grid), neighbour_steps(grid.shape)
        weights = 100 * smoothness * surface_weights(grid.shape, grid.spacing) / grid.voxel_volume
        contrast = Contrast(here[:1].copy(), steps, weights, np.full(len(steps), 0.3))
        return UnionEnergy(np.rint(100 * here).astype(np.int32), contrast)

    return Task(source.shape, source.ndim, priors, models or [0] * len(priors), background, energy_on, **options)


def solved(task, pixel=(1.0, 1.0, 1.0), coarse=()):
    grid = native(task.shape, pixel)
    return solve(task, [*(grid.coarsened(size) for size in coarse), grid], silent)


def laid(task, pixel=(1.0, 1.0, 1.0)):
    grid = native(task.shape, pixel)
    layout = initialise_parts(task.priors, task.background, task.shape, grid, [grid.box] * len(task.priors))
    return layout, task.energy_on(grid)


def random_task(rng, shape, names, models=None, **options):
    """Return a task with smooth random gains, a seed a part, and a background seed."""
    unaries = ndimage.gaussian_filter(
        rng.normal(size=(max(models or [0]) + 1, *shape)), (0, *[min(shape[1:]) / 12] * 3)
    )
    unaries = unaries / unaries.std() + 0.3
    spots = np.transpose(np.unravel_index(rng.choice(unaries[0].size, len(names) + 1, replace=False), shape))
    guide = native(shape), 1 / (1 + np.exp(-unaries[0]))
    priors = [
        prior_of(spot[None], name, rng.choice([10, 30, 60]), guide=guide)
        for spot, name in zip(spots, names, strict=False)
    ]
    return task_of(unaries, priors, spots[-1:], rng.choice([0.1, 0.6]), models=models, **options)


def pairs(shape, step):
    """Return the flat pixels p and `p + step`, wherever both exist."""
    here = np.argwhere(np.ones(shape, bool))
    here = here[((here + step >= 0) & (here + step < shape)).all(axis=1)]
    return np.ravel_multi_index(tuple(here.T), shape), np.ravel_multi_index(tuple((here + step).T), shape)


def edges_of(constraints):
    """Return the hard edges as two arrays of flat pixels."""
    found = []
    for k, step in enumerate(constraints.steps):
        p, q = pairs(constraints.edge_bits.shape, step)
        found.append(np.stack([p, q])[:, constraints.edge_bits.ravel()[p].astype(np.int64) >> k & 1 > 0])
    return np.concatenate(found, axis=1)


def obeys(constraints, flat):
    """Return whether each flat mask, along the last axis, breaks no edge."""
    p, q = edges_of(constraints)
    return ~(flat[..., p] > flat[..., q]).any(axis=-1)


def energy_of(energy, flats, models):
    """Return the energy from its definition. `flats` has a flat mask a part; leading axes of these are alternatives."""
    shape, steps = energy.unaries.shape[1:], energy.contrast.steps
    alone = PartState(boxes.whole(shape), np.zeros(shape, bool), np.ones(shape, bool), Constraints.none(shape, steps))
    weights = energy.terms(alone, np.arange(alone.mask.size), 0, np.zeros(energy.unaries.shape, bool)).leave
    flats = np.array(np.broadcast_arrays(*flats))
    union = flats.any(axis=0)
    earned = [
        np.where(flat, energy.unaries[model].ravel(), -(10**9)) for flat, model in zip(flats, models, strict=True)
    ]
    total = -(np.max(earned, axis=0).astype(np.int64) * union).sum(axis=-1)
    for k, step in enumerate(steps):
        p, q = pairs(shape, step)
        total = total + (union[..., p] > union[..., q]) @ weights[p, k].astype(np.int64)
    return total


def every_mask(size):
    return (np.arange(2**size)[:, None] >> np.arange(size) & 1).astype(bool)


def count_triples(mask):
    """Count in-out-in triples pixel by pixel, along the wide neighbourhood's directions."""
    total = 0
    for step in neighbour_steps(mask.shape, wide=True)[::2]:
        sides = np.zeros((2, *mask.shape), int)
        for (side, sign), far in itertools.product(enumerate((1, -1)), range(1, max(mask.shape))):
            sides[side] += ndimage.shift(mask, sign * far * step, order=0)
        total += (sides[0] * sides[1])[~mask].sum()
    return total
