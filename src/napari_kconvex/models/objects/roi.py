"""The region of interest round a found object, and the grids on which it is modelled and solved."""

import math

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.grids import Grid
from napari_kconvex.imageops.points import ball_radius
from napari_kconvex.imageops.sampler import Sampler

VOXELS_PER_RADIUS = {1: 32, 2: 32, 3: 22}
"""The resolution of an object's model, by the number of axes."""
MARGIN = 0.3
"""How many radii the model reaches beyond what the network has found."""
MOST_VOXELS = 1.5e6
"""The size of a model is bounded, which matters where strokes lie many radii apart."""


def radius_of(volume: float, sampler: Sampler) -> float:
    """Return the radius of a ball of this volume or, in a slab too thin for it, of a disc through the slab."""
    spanned = [(n * step, step) for n, step in zip(sampler.shape, sampler.pixel, strict=True) if n > 1] or [(1.0, 1.0)]
    lengths, least = sorted(length for length, _ in spanned), 3 * min(step for _, step in spanned)
    return max(least, *(float(ball_radius(volume / math.prod(lengths[:-n]), n)) for n in range(1, len(lengths) + 1)))


def coarseness(sampler: Sampler, radius: float) -> float:
    """Return a number that nears 1 for an object of few pixels, and 0 for one of many. It is 1/2 at a radius of 16."""
    native = sampler.grid(boxes.whole(sampler.shape))
    return 1 / (1 + (radius / native.side / 16) ** 2)


def model_grid(sampler: Sampler, box: Box, radius: float) -> Grid:
    """Return the grid of the model of an object that lies in `box`."""
    window = sampler.grid(box, MARGIN * radius + 2 * sampler.grid(box).finest)
    size = radius / VOXELS_PER_RADIUS[window.ndim]
    while (grid := window.coarsened(size)).size > MOST_VOXELS:
        size *= 1.1
    return grid


def pyramid(sampler: Sampler, grid: Grid, box: Box, exact: bool = False) -> list[Grid]:
    """Return the grids to solve on, over `box` and a margin.

    They run from voxels twice those of the model's `grid` down to pixels or, if `exact`, are only the pixels.
    """
    size, ndim = grid.finest, grid.ndim
    native = sampler.grid(box, (2 if ndim == 3 else 5) * size)
    if exact:
        return [native]
    # The parts cannot take the outermost voxel of the coarsest grid, or in 2D the outermost three.
    roomy = sampler.grid(box, (4 if ndim == 3 else 9) * size)
    grids = [roomy.coarsened(2 * size), roomy.coarsened(size)]
    # After those two the outline is known to within a voxel, and less margin will do.
    native = native if (grids[-1].stride != 1).any() else roomy
    while (size := size / 2) > 1.5 * min(native.pixel):
        grids.append(native.coarsened(size))
    return [*{grid.shape: grid for grid in grids if (grid.stride != 1).any()}.values(), native]


def extent_of(mask: np.ndarray, grid: Grid, *more: Box | None) -> Box:
    """Return the box of the image that holds a mask on `grid` and `more` boxes; if all are empty, the grid's own."""
    held = [box for box in more if box] + ([grid.pixels(boxes.around_mask(mask))] if mask.any() else [])
    return boxes.enclosing(held or [grid.box])
