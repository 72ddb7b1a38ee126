"""Smoothing classes: alpha-expansion of a contrast-weighted Potts energy, from coarse to fine.

    E = sum_p cost_p(class of p) + smoothness * sum of w_pq over the neighbours whose classes differ

The coarsest grid is solved whole. On each finer one a class may take the voxels near it, and those that it suits best.
A volume has too many voxels for cuts to be quick, and is left to `mean_field.py`.
"""

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.grids import Grid, regridded, resample
from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.imageops.morphology import dilated
from napari_kconvex.imageops.neighbours import flat_offsets, neighbour_steps, surface_weights
from napari_kconvex.models.mixture.mean_field import anneal
from napari_kconvex.solver.cut.engines import Cutter
from napari_kconvex.solver.cut.problem import CutProblem, blank_problem
from napari_kconvex.solver.moves.contrast import Contrast

_COARSEST = 4000
"""A grid of up to this many voxels is solved whole."""
_RESOLUTION = 2000
"""The integer capacity that stands for the weight of a voxel's heaviest edge."""
_PLAIN_SHARE, _PLAIN_MOST = 0.4, 1.6
"""This share of the smoothness, up to this many nats, ignores contrast; or a speck of noise would outline itself."""
_SWEEPS = 4
_REACH = 2
"""How many voxels an outline may move on each finer grid."""


def smooth(
    costs: np.ndarray,
    best: np.ndarray,
    guide: np.ndarray,
    spacing: tuple[float, ...],
    smoothness: float,
    cut: Cutter,
) -> np.ndarray:
    """Return uint8 classes, from 1, of low energy.

    Parameters
    ----------
    costs
        float32, (classes, z, y, x), in nats; 0 at pixels that have no class.
    best
        uint8, (z, y, x): the cheapest class of each pixel. Where it is 0 the pixel has no class and no edges.
    guide
        float32, (channels, z, y, x): the image, scaled so that the contrast factor is exp(-|step|^2).
    smoothness
        The cost, in nats, of outline as large as a side of a square or cube of one pixel's size.
    """
    if best.min() == best.max():
        return best
    used = [step for step, n in zip(spacing, best.shape, strict=True) if n > 1]
    side = np.prod(used) ** (1 / len(used))
    pixel = tuple(step / side if n > 1 else max(used) / side for step, n in zip(spacing, best.shape, strict=True))
    grid = Grid.native(boxes.whole(best.shape), pixel)
    if grid.ndim == 3:
        return anneal(grid, costs, best, guide, smoothness, _plain_share(smoothness))
    return _solve(grid, min(pixel), costs, best, guide, smoothness, cut)


def _plain_share(smoothness: float) -> float:
    return min(_PLAIN_SHARE, _PLAIN_MOST / smoothness)


def _solve(
    grid: Grid, size: float, costs: np.ndarray, best: np.ndarray, guide: np.ndarray, smoothness: float, cut: Cutter
) -> np.ndarray:
    """Solve on one grid, whose voxels measure about `size` and have their pixels' mean costs."""
    whole = grid.size <= _COARSEST
    if whole:
        labels = best.copy()
    else:
        coarse = grid.coarsened(2 * size)
        coarse_costs, coarse_guide = resample(costs, grid, coarse), resample(guide, grid, coarse)
        coarse_best = cheapest(coarse_costs)
        if not best.all():
            coarse_best *= resample(best > 0, grid, coarse) > 0
        labels = _solve(coarse, 2 * size, coarse_costs, coarse_best, coarse_guide, smoothness, cut)
        labels = regridded(labels, coarse, grid, boxes.whole(grid.shape)) * (best > 0)
    steps, areas = neighbour_steps(grid.shape), surface_weights(grid.shape, grid.spacing)
    weights = areas * smoothness / grid.voxel_volume
    scale = _RESOLUTION / weights.max()
    plain = _plain_share(smoothness)
    contrast = Contrast(guide, steps, weights * scale * (1 - plain), np.ones(len(steps)))
    extra = np.rint(weights * scale * plain).astype(np.int32)
    offsets = flat_offsets(steps, grid.shape)
    flat = labels.reshape(-1)
    for _ in range(_SWEEPS if whole else 1):
        before = labels.copy() if whole else labels
        for alpha in range(1, len(costs) + 1):
            near = np.True_ if whole else dilated(labels == alpha, _REACH) | (best == alpha)
            voxels = np.flatnonzero(near & (labels != alpha) & (labels > 0))
            unary, coordinates = _unaries(costs, labels, voxels, alpha, 2 * scale)
            problem = blank_problem(voxels, grid.size, offsets, unary)._replace(capacity=contrast.at(coordinates))
            _pose_expansion(problem, extra, voxels, flat, alpha)
            count = _settle(problem, voxels, flat, alpha)
            rest = problem._replace(
                places=problem.places[:count], capacity=problem.capacity[:count], unary=unary[:count]
            )
            flat[voxels[:count][cut(rest)]] = alpha
        if np.array_equal(before, labels):
            break
    return labels


def cheapest(costs: np.ndarray) -> np.ndarray:
    """Return, as uint8, the number from 1 of the first plane of `costs` that is least at each place."""
    best, least = np.ones(costs.shape[1:], np.uint8), costs[0].copy()
    for number, plane in enumerate(costs[1:], 2):
        np.maximum(best, (plane < least) * np.uint8(number), out=best)
        np.minimum(least, plane, out=least)
    return best


@kernel
def _unaries(
    costs: np.ndarray, labels: np.ndarray, voxels: np.ndarray, alpha: int, scale: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the cost that each of the flat `voxels` saves by taking alpha, times `scale`, and its coordinates."""
    unaries, coordinates = np.empty(len(voxels), np.int64), np.empty((len(voxels), 3), np.int64)
    for v in range(len(voxels)):
        row, x = divmod(voxels[v], labels.shape[2])
        z, y = divmod(row, labels.shape[1])
        coordinates[v, 0], coordinates[v, 1], coordinates[v, 2] = z, y, x
        unaries[v] = np.rint(scale * (costs[labels[z, y, x] - 1, z, y, x] - costs[alpha - 1, z, y, x]))
    return unaries, coordinates


@kernel
def _pose_expansion(problem: CutProblem, extra: np.ndarray, voxels: np.ndarray, labels: np.ndarray, alpha: int) -> None:
    """Turn the nodes' Potts weights, `capacity + extra`, into twice the energy of the move in which they take alpha.

    Two nodes of different classes pay w unless both move: that is w / 2 for each that stays, and w / 2 if they part.
    """
    index, places, offsets, capacity, unary = problem
    for v in range(len(voxels)):
        own = labels[voxels[v]]
        for k in range(len(offsets)):
            if capacity[v, k] == 0:
                continue
            weight, other = capacity[v, k] + extra[k], labels[voxels[v] + offsets[k]]
            if index[places[v] + offsets[k]] == 0:
                unary[v] += 2 * weight * ((other == alpha) - (other == own))
                capacity[v, k] = 0
            elif other == own:
                capacity[v, k] = 2 * weight
            else:
                capacity[v, k] = weight
                unary[v] += weight


@kernel
def _settle(problem: CutProblem, voxels: np.ndarray, labels: np.ndarray, alpha: int) -> int:
    """Decide the nodes that need no cut, move the others to the front of `problem` and `voxels`, and count those.

    A node whose unary outweighs all its edges takes alpha, and one whose loss outweighs them does not. Its edges then
    become its neighbours' unary terms, which may decide them too.
    """
    index, places, offsets, capacity, unary = problem
    pull, stack, top = np.zeros(len(unary), np.int64), np.empty(len(unary), np.int64), 0
    for v in range(len(unary)):
        for k in range(len(offsets)):
            pull[v] += capacity[v, k]
        if not -pull[v] < unary[v] <= pull[v]:
            stack[top], index[places[v]] = v, 0
            top += 1
    while top:
        top -= 1
        v = stack[top]
        if unary[v] > 0:
            labels[voxels[v]] = alpha
        for k in range(len(offsets)):
            u = index[places[v] + offsets[k]] - 1
            if u >= 0 and capacity[v, k]:
                unary[u] += capacity[v, k] if unary[v] > 0 else -capacity[v, k]
                pull[u], capacity[u, k ^ 1] = pull[u] - capacity[v, k], 0
                if not -pull[u] < unary[u] <= pull[u]:
                    stack[top], index[places[u]] = u, 0
                    top += 1
    count = 0
    for v in range(len(unary)):
        if index[places[v]]:
            places[count], unary[count], voxels[count] = places[v], unary[v], voxels[v]
            for k in range(len(offsets)):
                capacity[count, k] = capacity[v, k]
            count += 1
            index[places[v]] = count
    return count
