"""What the image and the seeds say about one object, as an energy on any grid.

Lengths are in units of the object's radius R and intensities in units of the spread within the strokes, so the energy
means the same at any resolution, in any unit and at any exposure.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Patch
from napari_kconvex.imageops.filters import sharpened
from napari_kconvex.imageops.grids import Grid, regridded, resample
from napari_kconvex.imageops.morphology import dilated
from napari_kconvex.imageops.neighbours import neighbour_steps, surface_weights
from napari_kconvex.imageops.sampler import Picture
from napari_kconvex.imageops.scale import Scale, as_samples, measure_scale
from napari_kconvex.models.appearance.mixture_odds import UNIFORM, Odds
from napari_kconvex.models.objects.geodesic_term import nearness
from napari_kconvex.solver.moves.contrast import Contrast
from napari_kconvex.solver.moves.energy import UnionEnergy

EDGE = 0.9
"""A change of this many spreads from one cell to the next halves the cost of an outline between them."""
OUTLINE = 1.5
"""The cost of an outline of area R^2 across even ground, at a smoothness of 1."""
GRAIN = 0.012
"""The image is blurred by at least this many radii, or an outline would follow every jag that noise makes."""
PAPER_OUTLINE = {1: 0.1, 2: 0.1, 3: 0.25}
"""By the number of axes, the smoothness that equals the paper's lambda of 1 at pixels of R / 24."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """The terms of one object's energy, gathered on `grid`.

    Attributes
    ----------
    radius
        R, the radius of a ball as large as the object.
    noise
        The spread of single pixels, in units of the spread of this grid's cells.
    means
        The scaled image on the grid.
    odds
        One for each intensity model.
    nearness
        What a cell gains for being nearer to the strokes than to the background, along paths through the image.
    flatness
        The share of flat ground on the outline that the nearness suggests.
    trust
        The weight of the odds beside the nearness.
    covered
        Pixels that count as covered whatever the parts do, as a box of the image and a mask over it.
    """

    picture: Picture
    grid: Grid
    radius: float
    scale: Scale
    noise: float
    means: np.ndarray
    odds: Sequence[Odds]
    nearness: np.ndarray
    flatness: float
    trust: float = 0.35
    covered: Patch | None = None

    @cached_property
    def gain(self) -> np.ndarray:
        """What each cell of the grid gains under the model that suits it best."""
        return self.nearness + self.trust * np.max([odds.log_ratio(self.means) for odds in self.odds], axis=0)

    @cached_property
    def posterior(self) -> np.ndarray:
        return expit(self.gain)

    def energy_on(self, grid: Grid, smoothness: float, plain: bool = False) -> UnionEnergy:
        """Return the energy on `grid`. The `plain` one is the paper's: the mixtures, and Gaussian contrast weights."""
        steps, cell = neighbour_steps(grid.shape), grid.cell_volume ** (1 / grid.ndim)
        values = self._values_on(grid, cell, 0 if plain else GRAIN * self.radius)
        if plain:
            sharpness = np.full(len(steps), 0.5 / 1.5**2)
            smoothness *= PAPER_OUTLINE[grid.ndim]
        else:
            smoothness *= OUTLINE
            reach = np.clip(np.round(self.radius / 50 / np.array(grid.spacing)), 1, 3)
            values = sharpened(values, reach.astype(int).tolist())
            sharpness = (EDGE * np.linalg.norm(steps * grid.spacing, axis=1) / cell) ** -2
        volume = (cell / self.radius) ** grid.ndim
        weights = smoothness * surface_weights(grid.shape, grid.spacing) / self.radius ** (grid.ndim - 1)
        unit = max(volume * 8, weights.max(initial=0)) / 2**16
        gains = np.empty((len(self.odds), *grid.shape), np.int32)
        near = 0 if plain else resample(self.nearness * np.float32(volume / unit), self.grid, grid)
        for odds, out in zip(self.odds, gains, strict=True):
            gain = (replace(odds, unseen=UNIFORM) if plain else odds).log_ratio(values)
            gain *= np.float32(volume / unit * (1 if plain else self.trust))
            gain += near
            np.rint(gain, out=out, casting="unsafe")
        contrast = Contrast(values, steps, weights / unit, sharpness / len(values), not plain)
        if self.covered is None:
            return UnionEnergy(gains, contrast, unit)
        native = Grid.native(grid.box, grid.pixel)
        covered = regridded(boxes.reframed(*self.covered[::-1], grid.box), native, grid, boxes.whole(grid.shape))
        return UnionEnergy(gains, contrast, unit, covered)

    def _values_on(self, grid: Grid, cell: float, least_blur: float) -> np.ndarray:
        """Return the scaled image, blurred enough to bring its noise down to about the spread."""
        if grid.cell_volume > 0.8 * self.grid.cell_volume:
            return resample(self.means, self.grid, grid, least_blur)
        # Noise falls with the root of the number of pixels averaged, and a Gaussian averages over 2 sqrt(pi) widths.
        pixel = Grid.native(grid.box, grid.pixel).cell_volume ** (1 / grid.ndim)
        span = min(pixel * (self.noise / 1.5) ** (2 / grid.ndim), self.grid.cell_volume ** (1 / grid.ndim))
        blur = math.sqrt(max(span**2 - cell**2, 0) / (4 * math.pi))
        return self.picture.means(grid, self.scale, math.hypot(blur, least_blur))


def gather(
    picture: Picture,
    grid: Grid,
    radius: float,
    strokes: Sequence[np.ndarray],
    models: Sequence[int],
    background: np.ndarray,
    samples: int = 4,
) -> Evidence:
    """Return the evidence on `grid`, which holds the strokes. `models` numbers each stroke's intensity model."""
    cells = [grid.cells(stroke) for stroke in strokes]
    beside = [_beside(own, grid, radius) for own in cells]

    def measured(values: np.ndarray, rounding: float) -> Scale:
        on, near = ([as_samples(values[:, *own.T]) for own in group] for group in (cells, beside))
        everything = values.reshape(len(values), -1)
        return measure_scale(on, near, as_samples(everything[:, :: grid.size // 20011 | 1]), rounding)

    rough = measured(picture.centres(grid), 0)
    means = picture.means(grid, rough, samples=samples)
    closer = measured(means, 0.01)
    means, scale = closer.apply(means), rough.then(closer)

    inside = boxes.marked(np.concatenate(cells), boxes.whole(grid.shape))
    outside = boxes.marked(grid.cells(background), boxes.whole(grid.shape)) > inside
    behind = Odds.model(means[:, outside], scale) if outside.any() else None
    odds = []
    for model in range(max(models) + 1):
        own = [_alike(means, cells[n], beside[n]) for n in range(len(cells)) if models[n] == model]
        odds.append(Odds(Odds.model(np.concatenate(own, axis=1), scale), behind, scale, unseen=0.4))
    near, flatness = nearness(means, odds, inside, outside, radius / np.array(grid.spacing))
    return Evidence(picture, grid, radius, scale, 1 / closer.spread.mean(), means, odds, near, flatness)


def _beside(cells: np.ndarray, grid: Grid, radius: float) -> np.ndarray:
    """Return the cells on and beside a stroke: about a hundred round a click, if the object is large enough."""
    wanted = max(1, round(((100 / len(cells)) ** (1 / grid.ndim) - 1) / 2))
    reach = np.clip(np.round(radius / 4 / np.array(grid.spacing)), 0, wanted).astype(int)
    box = boxes.grown(boxes.around_points(cells), reach, grid.shape)
    return np.argwhere(dilated(boxes.marked(cells, box), reach)) + boxes.corner(box)


def _alike(means: np.ndarray, cells: np.ndarray, beside: np.ndarray) -> np.ndarray:
    """Return the values beside a stroke that are like some value on it."""
    on, near = means[:, *cells.T], means[:, *beside.T]
    return near[:, ((near > on.min(axis=1)[:, None] - 3) & (near < on.max(axis=1)[:, None] + 3)).all(axis=0)]
