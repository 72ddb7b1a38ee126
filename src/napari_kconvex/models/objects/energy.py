"""The unary and pairwise terms of one object, on any grid.

Lengths are in units of the object's radius R and intensities in standard deviations within the strokes, so the energy
means the same at any resolution, in any unit and at any exposure.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Patch
from napari_kconvex.imageops.filters import sharpened
from napari_kconvex.imageops.grids import Grid, regridded, resample
from napari_kconvex.imageops.morphology import dilated
from napari_kconvex.imageops.neighbours import neighbour_steps, surface_weights
from napari_kconvex.imageops.sampler import Sampler
from napari_kconvex.imageops.scale import Scale, as_samples, measure_scale
from napari_kconvex.models.appearance.protocol import Appearance, FitAppearance
from napari_kconvex.models.objects.geodesic_term import geodesic_term
from napari_kconvex.models.objects.weights import ObjectWeights
from napari_kconvex.solver.moves.contrast import Contrast
from napari_kconvex.solver.moves.energy import UnionEnergy


@dataclass(frozen=True, eq=False)
class ObjectModel:
    """One object's appearance and geodesic term, fitted on `grid`. It gives the energy on any other grid.

    Attributes
    ----------
    radius
        R, the radius of a ball as large as the object.
    scale, means
        The normalisation of intensities, and the normalised image on the grid.
    noise
        The standard deviation of single pixels, in units of that of this grid's voxels.
    n_models
        The number of intensity models in the appearance.
    geodesic, unsupported
        The geodesic term on the grid, and the share of its outline that has no edge under it.
    covered
        Pixels that count as covered whatever the parts do, as a box of the image and a mask over it.
    """

    sampler: Sampler
    grid: Grid
    radius: float
    scale: Scale
    means: np.ndarray
    noise: float
    appearance: Appearance
    n_models: int
    geodesic: np.ndarray
    unsupported: float
    weights: ObjectWeights
    covered: Patch | None = None

    @cached_property
    def unary(self) -> np.ndarray:
        """The unary term on the grid, under the intensity model that suits each voxel best."""
        w = self.weights
        odds = [self.appearance.log_odds(self.means, self.grid, model, w.unseen) for model in range(self.n_models)]
        return w.geodesic * self.geodesic + w.log_odds * np.max(odds, axis=0)

    @cached_property
    def posterior(self) -> np.ndarray:
        return expit(self.unary)

    def energy_on(self, grid: Grid, smoothness: float, weights: ObjectWeights | None = None) -> UnionEnergy:
        """Return the integer energy on `grid`, with the model's own weights unless others are given."""
        w, steps, voxel = weights or self.weights, neighbour_steps(grid.shape), grid.voxel_volume ** (1 / grid.ndim)
        values = self._values_on(grid, voxel, w.blur * self.radius)
        if w.sharpening:
            reach = np.clip(np.round(self.radius / 50 / np.array(grid.spacing)), 1, w.sharpening)
            values = sharpened(values, reach.astype(int).tolist())
        volume = (voxel / self.radius) ** grid.ndim
        areas = surface_weights(grid.shape, grid.spacing)
        edge_weights = smoothness * w.outline[grid.ndim - 1] * areas / self.radius ** (grid.ndim - 1)
        unit = max(volume * 8, edge_weights.max(initial=0)) / 2**16
        factor = np.float32(volume / unit * w.geodesic)
        geodesic = resample(self.geodesic * factor, self.grid, grid) if factor else 0
        unaries = np.empty((self.n_models, *grid.shape), np.int32)
        for model, out in enumerate(unaries):
            unary = self.appearance.log_odds(values, grid, model, w.unseen)
            unary *= np.float32(volume / unit * w.log_odds)
            unary += geodesic
            np.rint(unary, out=out, casting="unsafe")
        features = self.appearance.features(values, grid)
        sharpness = (w.edge * (np.linalg.norm(steps * grid.spacing, axis=1) / voxel) ** w.edge_per_length) ** -2
        contrast = Contrast(features, steps, edge_weights / unit, sharpness / len(features), w.lorentzian)
        if self.covered is None:
            return UnionEnergy(unaries, contrast, unit)
        native = Grid.native(grid.box, grid.pixel)
        covered = regridded(boxes.reframed(*self.covered[::-1], grid.box), native, grid, boxes.whole(grid.shape))
        return UnionEnergy(unaries, contrast, unit, covered)

    def _values_on(self, grid: Grid, voxel: float, least_blur: float) -> np.ndarray:
        """Return the normalised image on `grid`, blurred enough to bring its noise down to about 1."""
        if grid.voxel_volume > 0.8 * self.grid.voxel_volume:
            return resample(self.means, self.grid, grid, least_blur)
        # Noise falls with the root of the number of pixels averaged, and a Gaussian averages over 2 sqrt(pi) widths.
        pixel = Grid.native(grid.box, grid.pixel).voxel_volume ** (1 / grid.ndim)
        span = min(pixel * (self.noise / 1.5) ** (2 / grid.ndim), self.grid.voxel_volume ** (1 / grid.ndim))
        blur = math.sqrt(max(span**2 - voxel**2, 0) / (4 * math.pi))
        return self.sampler.means(grid, self.scale, math.hypot(blur, least_blur))


def model_on_grid(
    sampler: Sampler,
    grid: Grid,
    radius: float,
    strokes: Sequence[np.ndarray],
    models: Sequence[int],
    background: np.ndarray,
    fit_appearance: FitAppearance,
    weights: ObjectWeights,
    samples: int,
) -> ObjectModel:
    """Return the model fitted on `grid`, which holds the strokes.

    `models` numbers each stroke's intensity model. A voxel is the mean of at most `samples` pixels along each axis.
    """
    voxels = [grid.voxels(stroke) for stroke in strokes]
    beside = [_beside(own, grid, radius) for own in voxels]

    def measured(values: np.ndarray, rounding: float) -> Scale:
        on, near = ([as_samples(values[:, *own.T]) for own in group] for group in (voxels, beside))
        everything = values.reshape(len(values), -1)
        return measure_scale(on, near, as_samples(everything[:, :: grid.size // 20011 | 1]), rounding)

    rough = measured(sampler.centres(grid), 0)
    means = sampler.means(grid, rough, samples=samples)
    closer = measured(means, 0.01)
    means, scale = closer.apply(means), rough.then(closer)

    inside = boxes.marked(np.concatenate(voxels), boxes.whole(grid.shape))
    outside = boxes.marked(grid.voxels(background), boxes.whole(grid.shape)) > inside
    groups: list[list[np.ndarray]] = [[] for _ in range(max(models) + 1)]
    for model, own, near in zip(models, voxels, beside, strict=True):
        groups[model].append(_alike(means, own, near))
    appearance = fit_appearance([np.concatenate(group, axis=1) for group in groups], means[:, outside], scale)
    features, noise = appearance.features(means, grid), 1 / closer.spread.mean()
    geodesic = geodesic_term(features, appearance, inside, outside, radius / np.array(grid.spacing), weights)
    return ObjectModel(sampler, grid, radius, scale, means, noise, appearance, len(groups), *geodesic, weights)


def _beside(voxels: np.ndarray, grid: Grid, radius: float) -> np.ndarray:
    """Return the voxels on and beside a stroke: about a hundred round a click, if the object is large enough."""
    wanted = max(1, round(((100 / len(voxels)) ** (1 / grid.ndim) - 1) / 2))
    reach = np.clip(np.round(radius / 4 / np.array(grid.spacing)), 0, wanted).astype(int)
    box = boxes.grown(boxes.around_points(voxels), reach, grid.shape)
    return np.argwhere(dilated(boxes.marked(voxels, box), reach)) + boxes.corner(box)


def _alike(means: np.ndarray, voxels: np.ndarray, beside: np.ndarray) -> np.ndarray:
    """Return the values beside a stroke that are like some value on it."""
    on, near = means[:, *voxels.T], means[:, *beside.T]
    return near[:, ((near > on.min(axis=1)[:, None] - 3) & (near < on.max(axis=1)[:, None] + 3)).all(axis=0)]
