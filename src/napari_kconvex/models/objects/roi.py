"""Estimating an object's radius and region of interest, to which its model is then scaled."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from napari_kconvex.errors import InputError
from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box
from napari_kconvex.imageops.grids import Grid
from napari_kconvex.imageops.points import ball_radius
from napari_kconvex.imageops.sampler import Sampler
from napari_kconvex.models.appearance.mixture_odds import MixtureOdds as DefaultAppearance
from napari_kconvex.models.appearance.protocol import FitAppearance
from napari_kconvex.models.objects.energy import ObjectModel, model_on_grid
from napari_kconvex.models.objects.weights import PRESETS

ROUNDS = 12
ROUGH = {1: 16, 2: 16, 3: 10}
FINE = {1: 32, 2: 32, 3: 24}
"""Voxels per radius while the object is being measured, and for its final model, by the number of axes."""
UNCLEAR = {1: 0.25, 2: 0.25, 3: 0.45}
"""If this share of an outline has no edge under it, larger voxels are tried, which average more of the noise."""


def fit_object_model(
    sampler: Sampler,
    strokes: Sequence[np.ndarray],
    models: Sequence[int],
    background: np.ndarray,
    check_cancelled: Callable[[], None],
    fit_appearance: FitAppearance = DefaultAppearance,
) -> ObjectModel:
    """Return the model over a window that holds the object, scaled to the object's radius.

    Both are found on very coarse copies, which grow until the window holds all that looks like the object and the
    radius assumed is about the radius found. They depend on the seeds and the image, and on no setting.
    """
    seeds = np.concatenate(strokes)
    found, radius = boxes.around_points(seeds), _first_guess(sampler, seeds, background)

    def fitted(grid: Grid, samples: int) -> ObjectModel:
        return model_on_grid(
            sampler, grid, radius, strokes, models, background, fit_appearance, PRESETS["tuned"], samples
        )

    def clearest(grid: Grid, samples: int) -> ObjectModel:
        """Return the model on `grid` or, if noise hides the outline there, on larger voxels that show it."""
        best = fitted(grid, samples)
        size = grid.finest
        while best.unsupported > UNCLEAR[grid.ndim] and (size := 1.6 * size) < radius / 2.5:
            check_cancelled()
            other = fitted(grid.coarsened(size), samples=8)
            if other.unsupported < min(best.unsupported - 0.1, 0.3):
                best = other
        return best

    for _ in range(ROUNDS):
        check_cancelled()
        model = clearest(_coarsened(sampler.grid(found, 1.5 * radius), radius, ROUGH, 1e5), samples=2)
        grid, likely = model.grid, model.unary > 0
        found = boxes.enclosing([boxes.around_points(seeds), _extent(likely, grid)])
        assumed, radius = radius, _radius(likely.sum() * grid.voxel_volume, sampler)
        radius = max(radius, assumed / 3, 3 * min(sampler.pixel))
        if _reaches_side(likely, grid, sampler.shape):
            radius = max(radius, 1.5 * assumed)
        elif 1 / 1.5 < radius / assumed < 1.5:
            break
    for attempt in range(1, ROUNDS):
        check_cancelled()
        # Thin lobes do not show on the coarse copies.
        model = clearest(_coarsened(sampler.grid(found, 0.5 * attempt * radius), radius, FINE, 2e6), samples=4)
        grid, likely = model.grid, model.unary > 0
        if not _reaches_side(likely, grid, sampler.shape):
            break
        found = boxes.enclosing([found, _extent(likely, grid)])
    if not np.ptp(model.means, axis=(1, 2, 3)).any():
        raise InputError("The image is constant round the seeds, so there is no outline to find; check the image.")
    return model


def pyramid(model: ObjectModel, seeds: np.ndarray, whole: bool = False, exact: bool = False) -> list[Grid]:
    """Return the grids to solve on, from voxels twice the model's down to pixels, or if `exact` only the pixels.

    They cover the seeds, all voxels with a positive unary term (or the `whole` window), and a margin.
    """
    box, ndim = model.grid.box, model.grid.ndim
    if not whole:
        box = boxes.enclosing([_extent(model.unary > 0, model.grid), boxes.around_points(seeds)])
    size = model.grid.finest
    if exact:
        return [model.sampler.grid(box, (2 if ndim == 3 else 5) * size)]
    # The parts cannot take the outermost voxel of the coarsest grid, or in 2D the outermost three.
    native = model.sampler.grid(box, (4 if ndim == 3 else 9) * size)
    grids = [native.coarsened(2 * size), native.coarsened(size)]
    while (size := size / 2) > 1.5 * min(native.pixel):
        grids.append(native.coarsened(size))
    return list({grid.shape: grid for grid in (*grids, native)}.values())


def _extent(mask: np.ndarray, grid: Grid) -> Box:
    """Return the box of the image that holds a mask on `grid`, or the grid's middle pixel if the mask is empty."""
    if mask.any():
        return grid.pixels(boxes.around_mask(mask))
    return boxes.around_points(boxes.corner(grid.box)[None] + np.array(boxes.extent(grid.box)) // 2)


def _first_guess(sampler: Sampler, seeds: np.ndarray, background: np.ndarray) -> float:
    """Return a first radius. Strokes span about one; round a click, the background seeds hint at it."""
    positions = seeds * sampler.pixel
    middle = positions.mean(axis=0)
    spanned = 1.2 * float(np.sqrt(((positions - middle) ** 2).sum(axis=1).mean()))
    hint = np.percentile(np.linalg.norm(background * sampler.pixel - middle, axis=1), 25) if len(background) else 0
    return max(spanned, float(np.clip(0.7 * hint / min(sampler.pixel), 8, 24)) * min(sampler.pixel))


def _coarsened(window: Grid, radius: float, voxels_per_radius: dict[int, int], most: float) -> Grid:
    """Return a grid over `window` at that resolution, or coarser if it would have over `most` voxels."""
    size = radius / voxels_per_radius[window.ndim]
    while (grid := window.coarsened(size)).size > most:
        size *= 1.1
    return grid


def _radius(volume: float, sampler: Sampler) -> float:
    """Return the radius of a ball of this volume or, in a slab too thin for it, of a disc through the slab."""
    lengths = sorted(n * step for n, step in zip(sampler.shape, sampler.pixel, strict=True) if n > 1) or [1.0]
    return max(float(ball_radius(volume / math.prod(lengths[:-n]), n)) for n in range(1, len(lengths) + 1))


def _reaches_side(mask: np.ndarray, grid: Grid, shape: tuple[int, ...]) -> bool:
    """Whether `mask` comes up to a side of the grid that has image beyond it."""
    return bool(mask.any()) and any(
        (held.start < 1 and window.start > 0) or (held.stop == count and window.stop < length)
        for held, window, count, length in zip(boxes.around_mask(mask), grid.box, grid.shape, shape, strict=True)
    )
