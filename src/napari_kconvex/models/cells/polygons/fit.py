"""Fitting a star-convex polygon to each cell, by the likelihoods along rays from its centre.

Belief propagation between neighbouring rays turns their likelihoods into marginals, so where the image shows no edge
the outline is the median of the plausible ones. An ellipse is then fitted to it, and gives the next round's rays. All
cells move at once, each seeing the others' last polygons, so their order and the number of threads do not matter.
"""

from functools import partial

import numpy as np
from scipy.spatial import KDTree

from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.imageops.threads import in_parallel
from napari_kconvex.models.cells.normalise import NormalisedImage
from napari_kconvex.models.cells.polygons.likelihood import (
    BINS,
    RATIO,
    apply_hard_points,
    log_likelihood,
    sample_neighbours,
    sample_rays,
)
from napari_kconvex.models.cells.polygons.polygon import HardPoints, Polygons, rays_of
from napari_kconvex.models.cells.polygons.propagation import propagate
from napari_kconvex.models.cells.polygons.rays import Rays
from napari_kconvex.models.cells.weights import RayWeights
from napari_kconvex.progress import Progress, silent

SETTLED = 0.06
"""The change of an ellipse, in its own radii, below which fitting again changes little."""
NEIGHBOURS = {2: 10, 3: 20}
"""The most other cells that a cell takes into account."""


def fit_polygons(
    image: NormalisedImage,
    polygons: Polygons,
    points: HardPoints,
    weights: RayWeights,
    rounds: int,
    *,
    alone: bool = False,
    progress: Progress = silent,
) -> Polygons:
    """Return the polygons after some rounds. Only those that `points` lists move; `alone` hides them from others."""
    rays, anchors, moving = rays_of(image), polygons.centre, len(points.starts) - 1
    near = np.empty((len(anchors), 0), np.int64)
    if not alone and len(anchors) > 1:
        ranks = list(range(2, min(len(anchors), NEIGHBOURS[rays.ndim] + 1) + 1))
        near = np.ascontiguousarray(KDTree(anchors).query(anchors, ranks, distance_upper_bound=5)[1])

    def fit(done: int, anchors: np.ndarray, old: Polygons, new: Polygons, cells: np.ndarray) -> None:
        progress(done / rounds, "Sketching the cells")
        _fit_rays(image, rays, weights, points, anchors, near, old, new, cells)

    # Only a click says where a cell's middle is. Any other anchor follows its cell.
    follows = np.zeros((len(anchors), 1), bool)
    follows[:moving, 0] = np.diff(np.r_[0, np.cumsum(points.inside)][points.starts]) > 1
    for done in range(rounds):
        anchors = np.where(follows, polygons.centre, anchors)
        old, polygons = polygons, _refitted(polygons, rays, anchors, weights)
        shift = np.linalg.norm(polygons.centre - old.centre, axis=1)
        shift += np.linalg.norm(polygons.axes - old.axes, axis=(1, 2))
        # A solid cell whose ellipse has settled keeps its polygon. Nucleated ones depend too much on their neighbours.
        still = (shift < SETTLED * old.radii(rays)) & (done >= 2 and not image.nucleated)
        still[moving:] = True
        for kept, blank in zip(old, polygons, strict=True):
            blank[still] = kept[still]
        cells = np.flatnonzero(~still)
        batches = np.array_split(cells, max(min(len(cells) // 8, 4), len(cells) // 128, 1))
        in_parallel(partial(fit, done, anchors, old, polygons), batches)
    return polygons


def _refitted(polygons: Polygons, rays: Rays, anchors: np.ndarray, weights: RayWeights) -> Polygons:
    """Return blank polygons on the ellipses of the present outlines, drawn a little toward round and the anchors."""
    centre, covariance, radius = polygons.moments(rays)
    flat = np.diag(~rays.directions.any(axis=0)).astype(float)
    mean = np.trace(covariance, axis1=1, axis2=2)[:, None, None] / rays.ndim
    variances, vectors = np.linalg.eigh(covariance / mean + flat)
    semi_axes = np.maximum(variances, 0.02) ** (0.5 - weights.rounding / 2)
    semi_axes *= (np.clip(radius, 0.1, 3) / semi_axes.prod(axis=1) ** (1 / rays.ndim))[:, None]
    axes, inverse = ((vectors * scale[:, None]) @ vectors.mT for scale in (semi_axes, 1 / semi_axes))
    centre += weights.anchoring * (anchors - centre)
    lengths, iqr, edge_support = (np.empty_like(polygons.lengths) for _ in range(3))
    return Polygons(centre, axes, inverse, lengths, iqr, polygons.level.copy(), edge_support)


@kernel
def _fit_rays(
    image: NormalisedImage,
    rays: Rays,
    weights: RayWeights,
    points: HardPoints,
    anchors: np.ndarray,
    near: np.ndarray,
    old: Polygons,
    new: Polygons,
    cells: np.ndarray,
) -> None:
    """Fill in the ray lengths, levels and edge support of the `cells` of `new`."""
    shape = (len(BINS), len(rays.shares))
    samples, others = np.empty((3, *shape), np.float32), np.zeros((4, *shape), np.float32)
    belief, edges = np.empty(shape), np.empty(shape)
    for i in cells:
        sample_rays(image, rays.directions, new.centre[i], new.axes[i], new.inverse[i], samples)
        if near.shape[1]:
            sample_neighbours(
                rays, weights.neighbour_blur, old, near[i], anchors, i, new.centre[i], new.axes[i], others
            )
        log_likelihood(rays, weights, image.noise, new, i, anchors[i], samples, others, edges, belief)
        if points.starts[i + 1] > points.starts[i]:
            apply_hard_points(rays.table, points, new, i, belief)
        propagate(rays, np.exp(-weights.smoothness), belief)
        _summarise(belief, samples, others, edges, new, i)


@kernel
def _summarise(
    belief: np.ndarray, samples: np.ndarray, others: np.ndarray, edges: np.ndarray, new: Polygons, i: int
) -> None:
    """Store each ray's median and interquartile range, and the cell's intensity where it lies alone."""
    bins, count = belief.shape
    total, support, mass, weight = np.zeros((4, count))
    quartiles = np.empty(3)
    for j in range(bins):
        for k in range(count):
            support[k] += belief[j, k] * edges[j, k]
            total[k] += belief[j, k]
            belief[j, k] = total[k]
    for j in range(bins):
        for k in range(count):
            f, share = samples[0, j, k], 1 / (1.0 + others[0, j, k])
            here = (total[k] - belief[j, k]) * BINS[j] * (samples[2, j, k] >= 0) * share * share * share
            mass[k] += here * max(f - others[1, j, k], f * share)
            weight[k] += here
    all_mass, all_weight = 1e-3 * new.level[i], 1e-3
    for k in range(count):
        j = 0
        for n in range(3):
            wanted = 0.25 * (n + 1) * total[k]
            while belief[j, k] <= wanted and j < bins - 1:
                j += 1
            below = belief[j - 1, k] if j else 0.0
            quartiles[n] = BINS[j] * (1 + (RATIO - 1) * ((wanted - below) / (belief[j, k] - below) - 0.5))
        new.lengths[i, k], new.iqr[i, k] = quartiles[1], quartiles[2] - quartiles[0]
        new.edge_support[i, k] = support[k] / total[k]
        all_mass, all_weight = all_mass + mass[k] / total[k], all_weight + weight[k] / total[k]
    new.level[i] = max(all_mass / all_weight, 0.01)
