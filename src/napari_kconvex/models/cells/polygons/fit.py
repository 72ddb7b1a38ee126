"""Improving sketches by casting their rays again.

Belief propagation between neighbouring rays turns their likelihoods into marginals, so where the image is silent the
outline is the median of the plausible ones, not one guess. Then an ellipse is fitted to the outline, to cast from in
the next round. All cells move at once, each seeing the others' last sketch, so the result depends on neither their
order nor the number of threads.
"""

from functools import partial

import numpy as np
from scipy.spatial import KDTree

from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.imageops.threads import in_parallel
from napari_kconvex.models.cells.normalise import Density
from napari_kconvex.models.cells.polygons.likelihood import RATIO, STOPS, pin, sample, survey, weigh
from napari_kconvex.models.cells.polygons.polygon import Pins, Sketches, rays_of
from napari_kconvex.models.cells.polygons.rays import Rays
from napari_kconvex.models.cells.weights import Model
from napari_kconvex.progress import Progress, silent

SETTLED = 0.06
"""The change of an ellipse, in its own radii, below which casting again changes little."""
NEIGHBOURS = {2: 10, 3: 20}
"""The most other cells that a cell takes into account."""


def refined(
    density: Density,
    sketches: Sketches,
    pins: Pins,
    model: Model,
    rounds: int,
    *,
    alone: bool = False,
    progress: Progress = silent,
) -> Sketches:
    """Return the sketches after some rounds. Only those that `pins` lists move. `alone` hides them from each other."""
    rays, anchors, moving = rays_of(density), sketches.centre, len(pins.starts) - 1
    near = np.empty((len(anchors), 0), np.int64)
    if not alone and len(anchors) > 1:
        ranks = list(range(2, min(len(anchors), NEIGHBOURS[rays.ndim] + 1) + 1))
        near = np.ascontiguousarray(KDTree(anchors).query(anchors, ranks, distance_upper_bound=5)[1])

    def cast(done: int, anchors: np.ndarray, old: Sketches, new: Sketches, cells: np.ndarray) -> None:
        progress(done / rounds, "Sketching the cells")
        _cast(density, rays, model, pins, anchors, near, old, new, cells)

    # Only a click says where a cell's middle is. Any other anchor follows its cell.
    follows = np.zeros((len(anchors), 1), bool)
    follows[:moving, 0] = np.diff(np.r_[0, np.cumsum(pins.inside)][pins.starts]) > 1
    for done in range(rounds):
        anchors = np.where(follows, sketches.centre, anchors)
        old, sketches = sketches, _refitted(sketches, rays, anchors, model)
        shift = np.linalg.norm(sketches.centre - old.centre, axis=1)
        shift += np.linalg.norm(sketches.axes - old.axes, axis=(1, 2))
        # A solid cell whose ellipse has settled keeps its sketch. Sheets depend on their neighbours too much for that.
        still = (shift < SETTLED * old.radii(rays)) & (done >= 2 and not density.nucleated)
        still[moving:] = True
        for kept, blank in zip(old, sketches, strict=True):
            blank[still] = kept[still]
        cells = np.flatnonzero(~still)
        batches = np.array_split(cells, max(min(len(cells) // 8, 8), len(cells) // 64, 1))
        in_parallel(partial(cast, done, anchors, old, sketches), batches)
    return sketches


def _refitted(sketches: Sketches, rays: Rays, anchors: np.ndarray, model: Model) -> Sketches:
    """Return blank sketches on the ellipses of the present outlines, drawn a little toward round and the anchors."""
    centre, covariance, radius = sketches.moments(rays)
    flat = np.diag(~rays.directions.any(axis=0)).astype(float)
    mean = np.trace(covariance, axis1=1, axis2=2)[:, None, None] / rays.ndim
    variances, vectors = np.linalg.eigh(covariance / mean + flat)
    lengths = np.maximum(variances, 0.02) ** (0.5 - model.rounding / 2)
    lengths *= (np.clip(radius, 0.1, 3) / lengths.prod(axis=1) ** (1 / rays.ndim))[:, None]
    axes, inverse = ((vectors * scale[:, None]) @ vectors.mT for scale in (lengths, 1 / lengths))
    centre += model.tether * (anchors - centre)
    reach, doubt, support = (np.empty_like(sketches.reach) for _ in range(3))
    return Sketches(centre, axes, inverse, reach, doubt, sketches.level.copy(), support)


@kernel
def _cast(
    density: Density,
    rays: Rays,
    model: Model,
    pins: Pins,
    anchors: np.ndarray,
    near: np.ndarray,
    old: Sketches,
    new: Sketches,
    cells: np.ndarray,
) -> None:
    """Fill in the `cells` of `new`."""
    shape = (len(rays.shares), len(STOPS))
    seen, others = np.empty((3, *shape)), np.empty((4, *shape))
    belief, edges = np.empty(shape), np.empty(shape)
    messages = np.empty((shape[0], rays.links.shape[1], shape[1]))
    for i in cells:
        sample(density, rays.directions, new.centre[i], new.axes[i], new.inverse[i], seen)
        survey(rays, model.vague, old, near[i], anchors, i, new.centre[i], new.axes[i], others)
        weigh(rays, model, density.noise, new, i, anchors[i], seen, others, edges, belief)
        pin(rays.table, pins, new, i, belief)
        _propagate(rays, np.exp(-model.stiffness), belief, messages)
        _summarise(belief, seen, others, edges, new, i)


@kernel
def _propagate(rays: Rays, decay: float, belief: np.ndarray, messages: np.ndarray) -> None:
    """Turn log-likelihoods into marginals. Each stop of difference between neighbouring rays costs a factor `decay`."""
    count, stops = belief.shape
    links, replies = rays.links, rays.replies
    spread = np.empty(count)
    for k in range(count):
        top, spread[k] = -np.inf, 0
        for j in range(stops):
            top = max(top, belief[k, j])
        for j in range(stops):
            belief[k, j] = np.exp(np.float32(max(belief[k, j] - top, -40.0)))
            spread[k] += belief[k, j]
    order, ranks = _schedule(rays, spread)
    messages[:] = 1
    product = np.empty(stops)
    # Round a circle, the quarter of a lap more carries the end's message past the start.
    for sweep in range(2 if rays.ndim == 2 else 4):
        way = -1 if sweep % 2 else 1
        for step in range(count + count // 4 * (rays.ndim == 2)):
            k = order[(way * step - sweep % 2 * (rays.ndim == 3)) % count]
            for slot in range(links.shape[1]):
                ahead = way * (ranks[links[k, slot]] - ranks[k])
                if links[k, slot] < 0 or (ahead % count != 1 if rays.ndim == 2 else ahead < 0):
                    continue
                for j in range(stops):
                    product[j] = belief[k, j]
                for other in range(links.shape[1]):
                    if other != slot:
                        for j in range(stops):
                            product[j] *= messages[k, other, j]
                to, reply = links[k, slot], replies[k, slot]
                up = down = total = 0.0
                for j in range(stops):
                    up = up * decay + product[j]
                    messages[to, reply, j] = up
                    total += product[j]
                total = 1 / total
                for j in range(stops - 1, -1, -1):
                    messages[to, reply, j] = (messages[to, reply, j] + down) * total + 1e-20
                    down = (down + product[j]) * decay
    for k in range(count):
        for slot in range(links.shape[1]):
            for j in range(stops):
                belief[k, j] *= messages[k, slot, j]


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
    belief: np.ndarray, seen: np.ndarray, others: np.ndarray, edges: np.ndarray, new: Sketches, i: int
) -> None:
    """Store each ray's median and doubt, and the cell's density where it lies alone."""
    quartiles = np.empty(3)
    mass, weight = 1e-3 * new.level[i], 1e-3
    for k in range(len(belief)):
        total = 0.0
        for j in range(len(STOPS)):
            total += belief[k, j]
        below, found, support = 0.0, 0, 0.0
        for j in range(len(STOPS)):
            share = belief[k, j] / total
            while found < 3 and below + share > 0.25 * (found + 1):
                quartiles[found] = STOPS[j] * (1 + (RATIO - 1) * ((0.25 * (found + 1) - below) / share - 0.5))
                found += 1
            below += share
            support += share * edges[k, j]
            count = 1 + others[0, k, j]
            here = (1 - below) * STOPS[j] * (seen[2, k, j] >= 0) / count**3
            mass += here * max(seen[0, k, j] - others[1, k, j], seen[0, k, j] / count)
            weight += here
        new.reach[i, k], new.doubt[i, k], new.support[i, k] = quartiles[1], quartiles[2] - quartiles[0], support
    new.level[i] = max(mass / weight, 0.01)
