"""Finding how large an object is and where it lies, so that the rest can scale with it."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.grids import Grid
from napari_kconvex.imageops.sampler import Picture
from napari_kconvex.models.objects.energy import Evidence, gather

ROUNDS = 12
ROUGH = {1: 16, 2: 16, 3: 10}
FINE = {1: 32, 2: 32, 3: 24}
"""Cells a radius while the object is being measured, and for its evidence, by the number of axes."""
UNCLEAR = {1: 0.25, 2: 0.25, 3: 0.45}
"""With this share of flat ground on an outline, larger cells are tried, which average more of the noise."""


def survey(
    picture: Picture,
    strokes: Sequence[np.ndarray],
    models: Sequence[int],
    background: np.ndarray,
    pause: Callable[[], None],
) -> Evidence:
    """Return the evidence over a window that holds the object, scaled to the object's radius.

    Both are found on very coarse copies, which grow until the window holds all that looks like the object and the
    radius assumed is about the radius found. They depend on the seeds and the image, and on no setting.
    """
    seeds = np.concatenate(strokes)
    found, radius = boxes.around_points(seeds), _first_guess(picture, seeds, background)

    def clearest(grid: Grid, samples: int) -> Evidence:
        """Return the evidence on `grid` or, if noise hides the outline there, on larger cells that show it."""
        best = gather(picture, grid, radius, strokes, models, background, samples)
        size = grid.finest
        while best.flatness > UNCLEAR[grid.ndim] and (size := 1.6 * size) < radius / 2.5:
            pause()
            other = gather(picture, grid.coarsened(size), radius, strokes, models, background, samples=8)
            if other.flatness < min(best.flatness - 0.1, 0.3):
                best = other
        return best

    for _ in range(ROUNDS):
        pause()
        evidence = clearest(_coarsened(picture.grid(found, 1.5 * radius), radius, ROUGH, 1e5), samples=2)
        grid, likely = evidence.grid, evidence.gain > 0
        found = boxes.enclosing([boxes.around_points(seeds), _extent(likely, grid)])
        assumed, radius = radius, _radius(likely.sum() * grid.cell_volume, picture)
        radius = max(radius, assumed / 3, 3 * min(picture.pixel))
        if _reaches_side(likely, grid, picture.shape):
            radius = max(radius, 1.5 * assumed)
        elif 1 / 1.5 < radius / assumed < 1.5:
            break
    for attempt in range(1, ROUNDS):
        pause()
        # Thin lobes do not show on the coarse copies.
        evidence = clearest(_coarsened(picture.grid(found, 0.5 * attempt * radius), radius, FINE, 2e6), samples=4)
        grid, likely = evidence.grid, evidence.gain > 0
        if not _reaches_side(likely, grid, picture.shape):
            break
        found = boxes.enclosing([found, _extent(likely, grid)])
    if not np.ptp(evidence.means, axis=(1, 2, 3)).any():
        raise InputError("The image is constant round the seeds, so there is no outline to find; check the image.")
    return evidence


def ladder(evidence: Evidence, seeds: np.ndarray, whole: bool = False, exact: bool = False) -> list[Grid]:
    """Return the grids to solve on, from cells twice the evidence's down to pixels, or if `exact` only the pixels.

    They cover the seeds, all that can gain anything (or the `whole` window), and a margin.
    """
    box, ndim = evidence.grid.box, evidence.grid.ndim
    if not whole:
        box = boxes.enclosing([_extent(evidence.gain > 0, evidence.grid), boxes.around_points(seeds)])
    size = evidence.grid.finest
    if exact:
        return [evidence.picture.grid(box, (2 if ndim == 3 else 5) * size)]
    # The parts cannot take the outermost cell of the coarsest grid, or in 2D the outermost three.
    native = evidence.picture.grid(box, (4 if ndim == 3 else 9) * size)
    grids = [native.coarsened(2 * size), native.coarsened(size)]
    while (size := size / 2) > 1.5 * min(native.pixel):
        grids.append(native.coarsened(size))
    return list({grid.shape: grid for grid in (*grids, native)}.values())


def _extent(mask: np.ndarray, grid: Grid) -> Box:
    """Return the box of the image that holds a mask on `grid`, or the grid's middle pixel if the mask is empty."""
    if mask.any():
        return grid.pixels(boxes.around_mask(mask))
    return boxes.around_points(boxes.corner(grid.box)[None] + np.array(boxes.extent(grid.box)) // 2)


def _first_guess(picture: Picture, seeds: np.ndarray, background: np.ndarray) -> float:
    """Strokes span about an object's radius; round a click, the background seeds hint at it."""
    places = seeds * picture.pixel
    middle = places.mean(axis=0)
    spanned = 1.2 * float(np.sqrt(((places - middle) ** 2).sum(axis=1).mean()))
    hint = np.percentile(np.linalg.norm(background * picture.pixel - middle, axis=1), 25) if len(background) else 0
    return max(spanned, float(np.clip(0.7 * hint / min(picture.pixel), 8, 24)) * min(picture.pixel))


def _coarsened(window: Grid, radius: float, cells_a_radius: dict[int, int], most: float) -> Grid:
    """The bound on the number of cells holds where strokes lie many radii apart."""
    size = radius / cells_a_radius[window.ndim]
    while (grid := window.coarsened(size)).size > most:
        size *= 1.1
    return grid


def _radius(volume: float, picture: Picture) -> float:
    """Return the radius of a ball of this volume or, in a slab too thin for it, of a disc through the slab."""
    lengths = sorted(n * step for n, step in zip(picture.shape, picture.pixel, strict=True) if n > 1) or [1.0]
    return max(
        (volume / math.prod(lengths[:-ndim]) * math.gamma(ndim / 2 + 1) / math.pi ** (ndim / 2)) ** (1 / ndim)
        for ndim in range(1, len(lengths) + 1)
    )


def _reaches_side(mask: np.ndarray, grid: Grid, shape: tuple[int, ...]) -> bool:
    """Whether `mask` comes up to a side of the grid that has image beyond it."""
    return bool(mask.any()) and any(
        (held.start < 1 and window.start > 0) or (held.stop == count and window.stop < length)
        for held, window, count, length in zip(boxes.around_mask(mask), grid.box, grid.shape, shape, strict=True)
    )
