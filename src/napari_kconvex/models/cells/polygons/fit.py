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
        batches = np.array_split(cells, max(min(len(cells) // 8, 8), len(cells) // 64, 1))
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
        _propagate(rays, np.exp(-weights.smoothness), belief)
        _summarise(belief, samples, others, edges, new, i)


@kernel
def _exponentiate(belief: np.ndarray) -> np.ndarray:
    """Turn log-likelihoods, (bins, rays), into likelihoods whose greatest on each ray is 1. Return each ray's sum."""
    bins, count = belief.shape
    top, total = np.full(count, -np.inf), np.zeros(count)
    for j in range(bins):
        for k in range(count):
            top[k] = max(top[k], belief[j, k])
    for j in range(bins):
        for k in range(count):
            # exp(x) as exp(x / 256)^256, since a call of exp is not vectorised.
            x = max(belief[j, k] - top[k], -40.0) * (1 / 256)
            power = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24))))
            for _ in range(8):
                power *= power
            belief[j, k] = power
            total[k] += power
    return total


@kernel
def _propagate(rays: Rays, decay: float, belief: np.ndarray) -> None:
    """Turn log-likelihoods into marginals. Each bin of difference between neighbouring rays costs a factor `decay`."""
    (bins, count), links, replies = belief.shape, rays.links, rays.replies
    order, ranks = _schedule(rays, _exponentiate(belief))
    messages, product, (rising, falling) = np.ones((count, links.shape[1], bins)), np.empty(bins), np.empty((2, bins))
    # Round a circle, the quarter of a lap more carries the end's message past the start.
    for sweep in range(2 if rays.ndim == 2 else 4):
        way = -1 if sweep % 2 else 1
        for step in range(count + count // 4 * (rays.ndim == 2)):
            k = order[(way * step - sweep % 2 * (rays.ndim == 3)) % count]
            for slot in range(links.shape[1]):
                ahead = way * (ranks[links[k, slot]] - ranks[k])
                if links[k, slot] < 0 or (ahead != 1 and ahead != 1 - count if rays.ndim == 2 else ahead < 0):
                    continue
                for j in range(bins):
                    product[j] = belief[j, k]
                for other in range(links.shape[1]):
                    if other != slot:
                        for j in range(bins):
                            product[j] *= messages[k, other, j]
                up = down = total = 0.0
                for j in range(bins):
                    back = np.uint64(bins - 1 - j)
                    up, down, total = up * decay + product[j], down * decay + product[back], total + product[j]
                    rising[j], falling[back] = up, down
                to, reply, total = links[k, slot], replies[k, slot], 1 / total
                for j in range(bins):
                    messages[to, reply, j] = (rising[j] + falling[j] - product[j]) * total + 1e-20
    for k in range(count):
        for slot in range(links.shape[1]):
            for j in range(bins):
                belief[j, k] *= messages[k, slot, j]


@kernel
def _schedule(rays: Rays, spread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the order in which the rays send, and each one's rank in it.

    A few sweeps do not converge, so the order tells in the outline. It starts where the rays are surest, whatever
    way the image lies: round a circle at that ray, and across a sphere on that side.
    """
    count, u = len(spread), rays.directions
    order, ranks, along = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count)
    first, z, y, x = 0, 0.0, 0.0, 0.0
    for k in range(count):
        first = k if spread[k] < spread[first] else first
        z, y, x = z + u[k, 0] / spread[k], y + u[k, 1] / spread[k], x + u[k, 2] / spread[k]
    for k in range(count):
        along[k] = u[k, 0] * z + u[k, 1] * y + u[k, 2] * x
    for k in range(count):
        ranks[k] = (k - first) % count if rays.ndim == 2 else 0
        for other in range(count * (rays.ndim == 3)):
            ranks[k] += along[other] > along[k] or (along[other] == along[k] and other < k)
        order[ranks[k]] = k
    return order, ranks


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
        j = np.uint64(0)
        for n in range(3):
            wanted = 0.25 * (n + 1) * total[k]
            while belief[j, k] <= wanted and j < bins - 1:
                j += np.uint64(1)
            below = belief[j - np.uint64(1), k] if j else 0.0
            quartiles[n] = BINS[j] * (1 + (RATIO - 1) * ((wanted - below) / (belief[j, k] - below) - 0.5))
        new.lengths[i, k], new.iqr[i, k] = quartiles[1], quartiles[2] - quartiles[0]
        new.edge_support[i, k] = support[k] / total[k]
        all_mass, all_weight = all_mass + mass[k] / total[k], all_weight + weight[k] / total[k]
    new.level[i] = max(all_mass / all_weight, 0.01)
