"""The unary and pairwise terms of one object, on any grid.

Lengths are in units of the object's radius R and intensities in standard deviations within the object, so the energy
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
from napari_kconvex.imageops.grids import BLUR_REACH, Grid, resample
from napari_kconvex.imageops.neighbours import neighbour_steps, surface_weights
from napari_kconvex.imageops.sampler import Sampler
from napari_kconvex.imageops.scale import Scale
from napari_kconvex.imageops.slabs import Slab, in_slabs
from napari_kconvex.models.appearance.protocol import Appearance
from napari_kconvex.models.objects.cues import SURE
from napari_kconvex.models.objects.marks import Marks, mask_on
from napari_kconvex.models.objects.roi import extent_of, pyramid
from napari_kconvex.models.objects.weights import ObjectWeights, fitted_sum
from napari_kconvex.solver.moves.contrast import Contrast
from napari_kconvex.solver.moves.energy import UnionEnergy
from napari_kconvex.solver.priors.prior import ShapePrior

FORBIDDEN = -200.0
"""The unary term of a voxel that the object may not take."""


@dataclass(frozen=True, eq=False)
class ObjectModel:
    """One object's appearance and learnt terms, fitted on `grid`. It gives the energy on any other grid.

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
    terms
        On the grid, by name: the log-odds of the `network`, and the other terms that have a fitted weight.
    covered
        Pixels that count as covered whatever the parts do, as a box of the image and a mask over it.
    """

    sampler: Sampler
    marks: Marks
    grid: Grid
    radius: float
    scale: Scale
    means: np.ndarray
    noise: float
    appearance: Appearance
    n_models: int
    terms: dict[str, np.ndarray]
    weights: ObjectWeights
    covered: Patch | None = None

    @cached_property
    def learnt(self) -> np.ndarray:
        """The weighted sum of the terms."""
        others = {name: term for name, term in self.terms.items() if name != "network"}
        return self.terms["network"] + fitted_sum("unary", others)

    @cached_property
    def unary(self) -> np.ndarray:
        """The unary term on the grid, under the intensity model that suits each voxel best."""
        w = self.weights
        odds = [self.appearance.log_odds(self.means, self.grid, model, w.unseen) for model in range(self.n_models)]
        unary = w.learnt * self.learnt + w.log_odds * np.max(odds, axis=0)
        return np.where(self.marks.forbidden(self.grid), np.float32(-SURE), unary)

    @cached_property
    def posterior(self) -> np.ndarray:
        return expit(self.unary)

    def energy_on(self, grid: Grid, smoothness: float) -> UnionEnergy:
        """Return the integer energy on `grid`."""
        w, steps, voxel = self.weights, neighbour_steps(grid.shape), grid.side
        volume = (voxel / self.radius) ** grid.ndim
        areas = surface_weights(grid.shape, grid.spacing)
        edge_weights = smoothness * w.outline[grid.ndim - 1] * areas / self.radius ** (grid.ndim - 1)
        unit = max(volume * 8, edge_weights.max(initial=0)) / 2**16
        learnt = self.learnt * np.float32(volume / unit * w.learnt) if w.learnt else None
        blur, unaries = self._blur_on(grid), np.empty((self.n_models, *grid.shape), np.int32)
        reach = np.minimum(np.maximum(np.round(self.radius / 50 / np.array(grid.spacing)), 1), w.sharpening).astype(int)

        def fill(slab: Slab) -> np.ndarray:
            values = self._values_on(slab.seen, blur)
            values = (sharpened(values, reach.tolist()) if w.sharpening else values)[:, *slab.kept]
            fixed = 0 if learnt is None else resample(learnt, self.grid, slab.grid)
            for model, out in enumerate(unaries[:, *slab.place]):
                unary = self.appearance.log_odds(values, slab.grid, model, w.unseen)
                unary *= np.float32(volume / unit * w.log_odds)
                unary += fixed
                if self.marks.within or self.marks.others:
                    unary[self.marks.forbidden(slab.grid)] = volume / unit * FORBIDDEN
                np.rint(unary, out=out, casting="unsafe")
            return self.appearance.features(values, slab.grid)

        features = in_slabs(fill, grid, reach + np.ceil(BLUR_REACH * blur / np.array(grid.spacing)).astype(int))
        sharpness = (w.edge * (np.linalg.norm(steps * grid.spacing, axis=1) / voxel) ** w.edge_per_length) ** -2
        contrast = Contrast(features, steps, edge_weights / unit, sharpness / len(features), w.lorentzian)
        return UnionEnergy(unaries, contrast, unit, None if self.covered is None else self.covered_on(grid))

    def pyramid(self, priors: Sequence[ShapePrior], exact: bool = False) -> list[Grid]:
        """Return the grids to solve on. They hold the seeds and all that can gain."""
        seeds = boxes.around_points(np.concatenate([prior.seeds for prior in priors]))
        box = extent_of(self.unary > 0, self.grid, seeds) if self.weights.learnt else self.grid.box
        return pyramid(self.sampler, self.grid, box, exact)

    def covered_on(self, grid: Grid) -> np.ndarray:
        """Return the voxels that count as covered whatever the parts do."""
        return np.zeros(grid.shape, bool) if self.covered is None else mask_on(self.covered, grid)

    def _resolves(self, grid: Grid) -> bool:
        """Whether `grid` is so much finer than the model's that the image must be read again."""
        return grid.voxel_volume <= 0.8 * self.grid.voxel_volume

    def _blur_on(self, grid: Grid) -> float:
        """Return the blur that brings the noise of the normalised image on `grid` down to about 1."""
        least, voxel = self.weights.blur * self.radius, grid.side
        if not self._resolves(grid):
            return least
        # Noise falls with the root of the number of pixels averaged, and a Gaussian averages over 2 sqrt(pi) widths.
        pixel = Grid.native(grid.box, grid.pixel).side
        span = min(pixel * (self.noise / 1.5) ** (2 / grid.ndim), self.grid.side)
        return math.hypot(math.sqrt(max(span**2 - voxel**2, 0) / (4 * math.pi)), least)

    def _values_on(self, grid: Grid, blur: float) -> np.ndarray:
        """Return the normalised image on `grid`."""
        if self._resolves(grid):
            return self.sampler.means(grid, self.scale, blur)
        return resample(self.means, self.grid, grid, blur)
