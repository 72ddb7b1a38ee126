"""Seeds for the parts that the user did not draw: the first in a loop, and more where the others fall short."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import ndimage as ndi

from napari_kconvex.imageops import boxes, patches
from napari_kconvex.imageops.grids import resample
from napari_kconvex.imageops.neighbours import neighbour_steps
from napari_kconvex.models.objects.energy import ObjectModel
from napari_kconvex.models.objects.marks import Loop
from napari_kconvex.solver.priors.prior import ShapePrior

MOST_ADDED = 12
WORTH_A_PART = 0.015
"""A part is added for a piece that holds this share of the object, and that no part can reach."""
BRIDGED = -2.5
"""A part is taken to reach across voxels whose unary term is above this, as the cut will if there is gain beyond."""


def central_seed(model: ObjectModel, loop: Loop | None = None) -> np.ndarray:
    """Return one pixel, (1, 3), deep in the object, and inside the loop if one is given."""
    grid = model.grid
    depth = resample(np.tanh(model.unary / 4), grid, grid, 0.25 * model.radius) + np.minimum(model.unary, 0)
    if loop is not None:
        pixels = patches.pixels((loop.box, loop.mask))
        pixels = pixels[:: len(pixels) // 20011 | 1]
        return _best(pixels, depth[*grid.containing(pixels).T], model)
    deepest = depth >= depth.max() - 0.05
    return _best(grid.middles(np.argwhere(deepest)), depth[deepest], model)


def added_seeds(
    model: ObjectModel, priors: Sequence[ShapePrior], prior_at: Callable[[np.ndarray], ShapePrior]
) -> list[np.ndarray]:
    """Return a pixel, (1, 3), for each further part that the object needs. `prior_at` gives its prior."""
    grid = model.sampler.grid(model.grid.box).coarsened(max(model.grid.finest, model.radius / 12))
    whole, unary = boxes.whole(grid.shape), resample(model.unary, model.grid, grid)
    covered = model.covered_on(grid)
    wanted = (unary > 0) > covered
    room = ndi.binary_fill_holes(np.atleast_1d(((unary > BRIDGED) | covered).squeeze())).reshape(grid.shape)
    least, seeds = max(WORTH_A_PART * np.count_nonzero(wanted), 2.0**grid.ndim), list[np.ndarray]()

    def held(prior: ShapePrior) -> np.ndarray:
        constraints = prior.constraints(grid, whole, neighbour_steps(grid.shape, prior.wide(grid)))[0]
        return constraints.largest_within(room | boxes.marked(prior.required(grid), whole))

    for prior in priors:
        wanted &= ~held(prior)
    while len(seeds) < MOST_ADDED and np.count_nonzero(wanted) >= least:
        labels = ndi.label(wanted)[0]
        piece = labels == 1 + np.bincount(labels[wanted] - 1).argmax()
        if np.count_nonzero(piece) < least:
            break
        depth = resample(piece * np.tanh(unary / 4), grid, grid, 1.5 * grid.finest)
        seed = _best(grid.middles(np.argwhere(piece)), depth[piece], model)
        if not model.marks.allows(seed).all():
            break
        seeds.append(seed)
        wanted &= ~(held(prior_at(seed)) | boxes.marked(grid.voxels(seed), whole))
    return seeds


def _best(pixels: np.ndarray, scores: np.ndarray, model: ObjectModel) -> np.ndarray:
    """Return the pixel of the highest score, among those that the marks allow if there are any."""
    return pixels[[np.lexsort((scores, model.marks.allows(pixels)))[-1]]]
