"""Finding how large an object is and where it lies, so that the rest can scale with it."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from napari_kconvex.solver import boxes
from napari_kconvex.solver.boxes import Box
from napari_kconvex.solver.cut.engines import cutter
from napari_kconvex.solver.grids import Grid
from napari_kconvex.solver.intensity.evidence import gather
from napari_kconvex.solver.intensity.picture import Picture
from napari_kconvex.solver.moves.levels import Task, solve_whole
from napari_kconvex.solver.priors.prior import Prior

CELLS_A_RADIUS = {1: 24, 2: 24, 3: 8}
ROUNDS = 10


def survey(
    picture: Picture, strokes: Sequence[np.ndarray], background: np.ndarray, pause: Callable[[], None]
) -> tuple[float, Box]:
    """Return the radius of a ball as large as the object, and a box of the image that holds the object.

    Both come from k-regions cuts on very coarse copies, repeated until the window holds the result and the radius
    that scaled the energy is about the radius found. They depend on the seeds and the image, and on no setting.
    """
    seeds = np.concatenate(strokes)
    found = seeded = boxes.around_points(seeds)
    radius = _first_guess(picture, seeds, background)
    smallest = 3 * min(picture.pixel)
    for _ in range(ROUNDS):
        window = picture.grid(found, 1.5 * radius)
        size = max(radius / CELLS_A_RADIUS[window.ndim], (window.size * window.cell_volume / 1e5) ** (1 / window.ndim))
        grid = window.coarsened(size)
        evidence = gather(picture, grid, radius, [seeds], background, quick=True)
        priors = [Prior(seeds, "star")] if len(strokes) > 8 else [Prior(stroke, "star") for stroke in strokes]
        task = Task(
            picture.shape, priors, [0] * len(priors), background, lambda g, e=evidence: e.energy_on(g, 0.5), "k-regions"
        )
        union = solve_whole(task, grid, cutter("grid", pause)).union()
        cells = boxes.around_mask(union)
        found = boxes.enclosing([seeded, grid.pixels(cells)])
        before, radius = radius, max(_ball_radius(union.sum() * grid.cell_volume, grid.ndim), smallest)
        if _reaches_side(cells, grid, picture.shape):
            radius = max(radius, 1.5 * before)
        elif 1 / 1.5 < radius / before < 1.5:
            break
        radius = max(radius, before / 3)
    return radius, found


def _first_guess(picture: Picture, seeds: np.ndarray, background: np.ndarray) -> float:
    """Strokes span about an object's radius; round a click, the background seeds hint at it."""
    places = seeds * picture.pixel
    middle = places.mean(axis=0)
    guess = 1.4 * float(np.sqrt(((places - middle) ** 2).sum(axis=1).mean()))
    if len(background):
        guess = max(guess, 0.7 * float(np.percentile(np.linalg.norm(background * picture.pixel - middle, axis=1), 25)))
    return max(guess, 8 * min(picture.pixel))


def _ball_radius(volume: float, ndim: int) -> float:
    return (volume * math.gamma(ndim / 2 + 1) / math.pi ** (ndim / 2)) ** (1 / ndim)


def _reaches_side(cells: Box, grid: Grid, shape: tuple[int, ...]) -> bool:
    """Whether `cells` come up to a side of the grid that has image beyond it."""
    return any(
        (held.start < 2 and window.start > 0) or (held.stop > count - 2 and window.stop < length)
        for held, window, count, length in zip(cells, grid.box, grid.shape, shape, strict=True)
    )
