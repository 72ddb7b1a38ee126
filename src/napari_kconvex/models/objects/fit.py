"""Fitting one object's model to the network's belief: its scale, its mixtures and its geodesic terms."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.grids import Grid
from napari_kconvex.imageops.morphology import dilated
from napari_kconvex.imageops.sampler import Sampler
from napari_kconvex.imageops.scale import Scale, as_samples, measure_scale
from napari_kconvex.models.appearance.mixture_odds import MixtureOdds as DefaultAppearance
from napari_kconvex.models.appearance.protocol import Appearance
from napari_kconvex.models.objects.cues import SURE, Belief
from napari_kconvex.models.objects.energy import ObjectModel
from napari_kconvex.models.objects.geodesic_term import geodesic_terms
from napari_kconvex.models.objects.marks import Marks
from napari_kconvex.models.objects.roi import coarseness, extent_of, model_grid, radius_of
from napari_kconvex.models.objects.weights import ObjectWeights

MOST_SAMPLES = 4000
CORE, RING = 2.0, -7.0
"""The object's spread is measured where the log-odds exceed the first. Its surroundings reach down to the second."""


def fit_object_model(
    sampler: Sampler,
    marks: Marks,
    belief: Belief,
    weights: ObjectWeights,
    strokes: Sequence[Sequence[np.ndarray]] = ((),),
    given: Appearance | None = None,
    region: tuple[Grid, float] | None = None,
) -> ObjectModel:
    """Return the model of the object in `belief`.

    Parameters
    ----------
    strokes
        For each intensity model, the strokes that it is fitted to. With none, it is fitted to the belief.
    given
        An appearance to use alone, in place of the mixtures and the network's terms.
    region
        The grid and the radius, where these are not to follow from the belief.
    """
    whole_object = region is None
    if region is None:
        radius = radius_of(belief.volume, sampler)
        region = model_grid(sampler, extent_of(belief.odds > 0, belief.grid, marks.box), radius), radius
    (grid, radius), odds = region, belief.on(region[0], -SURE)
    inside, outside = (boxes.marked(grid.voxels(own), boxes.whole(grid.shape)) for own in (marks.inside, marks.outside))
    outside &= ~inside
    drawn = [[grid.voxels(stroke) for stroke in own] for own in strokes]
    beside = [[_beside(voxels, grid, radius) for voxels in own] for own in drawn]
    if all(drawn):
        scale, means, noise = _normalised(sampler, grid, list(chain(*drawn)), list(chain(*beside)))
    else:
        core = [_some(inside | (odds >= min(CORE, odds.max() / 2, odds.max())))]
        scale, means, noise = _normalised(sampler, grid, core, core)

    if given is not None:
        terms: dict[str, Any] = {"network": np.where(dilated(odds > 0, 2), np.float32(0), np.minimum(odds, 0))}
        weights = weights._replace(log_odds=1.0, learnt=1.0)
        return ObjectModel(sampler, marks, grid, radius, scale, means, noise, given, 1, terms, weights)
    likely = means[:, *_some(inside | (odds >= min(0, odds.max()))).T]
    samples = [
        np.concatenate([_alike(means, *pair) for pair in zip(own, near, strict=True)], axis=1) if own else likely
        for own, near in zip(drawn, beside, strict=True)
    ]
    around = outside | ((odds < 0) & (odds > min(RING, odds.max() - SURE))) if weights.learnt else outside
    mixtures = DefaultAppearance(samples, means[:, *_some(around > inside).T], scale)
    terms = {"network": odds}
    if weights.learnt:
        # People draw small objects generously, and their few pixels say less about where the edge lies.
        coarse = np.float32(coarseness(sampler, radius))
        geodesic = geodesic_terms(means, odds, inside, outside, radius / np.array(grid.spacing), whole_object)
        terms |= {"bias": np.float32(1), "bias if coarse": coarse, **geodesic}
        terms |= {f"{name} if coarse": coarse * geodesic[name] for name in ("contest", "reach")}
    return ObjectModel(sampler, marks, grid, radius, scale, means, noise, mixtures, len(samples), terms, weights)


def _normalised(
    sampler: Sampler, grid: Grid, on: Sequence[np.ndarray], near: Sequence[np.ndarray]
) -> tuple[Scale, np.ndarray, float]:
    """Return the scale of the voxels `on` and `near` the object, the image on it, and the noise of single pixels."""

    def measured(values: np.ndarray, rounding: float) -> Scale:
        first, second = ([as_samples(values[:, *own.T]) for own in group] for group in (on, near))
        everything = values.reshape(len(values), -1)
        return measure_scale(first, second, as_samples(everything[:, :: grid.size // 20011 | 1]), rounding)

    rough = measured(sampler.centres(grid), 0)
    means = sampler.means(grid, rough)
    closer = measured(means, 0.01)
    return rough.then(closer), closer.apply(means), 1 / closer.spread.mean()


def _some(mask: np.ndarray) -> np.ndarray:
    """Return the voxels of a mask, (n, 3), or an even sample of them."""
    voxels = np.flatnonzero(mask)
    return np.stack(np.unravel_index(voxels[:: len(voxels) // MOST_SAMPLES | 1], mask.shape), axis=1)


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
