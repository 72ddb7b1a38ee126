"""Smoothing the classes of a volume: annealed mean-field inference under the Potts energy of `potts.py`.

Each round sets every voxel's beliefs from its costs and its neighbours' last beliefs, so the order of the voxels does
not matter. A voxel has ten neighbours: the eight in its slice, and one to each side.
"""

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.grids import Grid, resample
from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.imageops.lanes import load, store
from napari_kconvex.imageops.neighbours import neighbour_steps, surface_weights
from napari_kconvex.solver.moves.contrast import FLOOR

_ANNEALING = np.array([2.6, 3.1, 3.7, 4.6, 6.0, 8.5, 12.0], np.float32)
"""Each round's inverse temperature, times the weight of all edges of a voxel. Order sets in from about 3."""
_HEAVY = 20.0
"""Where a voxel's edges weigh more nats than this, a few rounds reach too little way, so a coarser grid goes first."""
_BLOCK = 16


def anneal(
    grid: Grid, costs: np.ndarray, best: np.ndarray, guide: np.ndarray, smoothness: float, plain: float
) -> np.ndarray:
    """Return the classes. The arguments are those of `potts.smooth`; the share `plain` of an edge ignores contrast."""
    across = _slice_axis(grid, best)
    order = (across, *(axis for axis in range(3) if axis != across))
    costs, guide = (np.ascontiguousarray(np.moveaxis(each, across + 1, 1)) for each in (costs, guide))
    valid = np.ascontiguousarray(best.transpose(order) > 0)
    turned = Grid.native(boxes.whole(valid.shape), tuple(grid.pixel[axis] for axis in order))
    return np.moveaxis(_classes(turned, costs, valid, guide, smoothness, plain), 0, across)


def _slice_axis(grid: Grid, best: np.ndarray) -> int:
    """Of equally coarse axes, that along which the classes change most often runs across the slices."""
    first, *tied = (axis for axis in range(3) if grid.spacing[axis] == max(grid.spacing))
    return max(first, *tied, key=lambda axis: np.count_nonzero(np.diff(best, axis=axis))) if tied else first


def _classes(
    grid: Grid, costs: np.ndarray, valid: np.ndarray, guide: np.ndarray, smoothness: float, plain: float
) -> np.ndarray:
    thickness, plane = grid.spacing[0], (1, *grid.shape[1:])
    steps = np.vstack([neighbour_steps(plane)[::2], [1, 0, 0]])
    areas = np.r_[surface_weights(plane, grid.spacing)[::2] * thickness, grid.voxel_volume / thickness]
    # Averaged over a surface's directions, these edges count pi / 4 + 1 / 2 times its area.
    weights = areas / (np.pi / 4 + 1 / 2) * smoothness / grid.voxel_volume
    total, coarse = 2 * weights.sum(), grid.coarsened(2 * grid.finest)
    start, rounds = costs, _ANNEALING / total
    if total > _HEAVY and coarse.size < grid.size:
        held = resample(valid, grid, coarse) > 0
        found = _classes(coarse, resample(costs, grid, coarse), held, resample(guide, grid, coarse), smoothness, plain)
        others = found != np.arange(1, len(costs) + 1, dtype=np.uint8)[:, None, None, None]
        start, rounds = resample(others, coarse, grid) * np.float32(total), rounds[len(rounds) // 2 :]
    labels, fixed = np.empty(grid.shape, np.uint8), plain + (1 - plain) * FLOOR
    rounds = np.minimum(rounds, _ANNEALING[-1] / max(float(costs.max()), 1e-9) * 2).astype(np.float32)
    _run(costs, start, valid, guide, steps, np.outer(weights, (fixed, 1 - fixed)).astype(np.float32), rounds, labels)
    return labels


@kernel
def _run(
    costs: np.ndarray,
    start: np.ndarray,
    valid: np.ndarray,
    guide: np.ndarray,
    steps: np.ndarray,
    weights: np.ndarray,
    rounds: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Fill in `labels`, from beliefs that `start` gives as costs. Each round follows the last, one slice behind it.

    So only a few slices are held, each flat and with a rim of zeros, in arrays that are used in rotation.
    """
    (count, nz, ny, nx), last = costs.shape, len(rounds)
    size, kept = ((ny + 2) * (nx + 2) // _BLOCK + 3) * _BLOCK, last + 2
    offsets = steps[:, 1] * (nx + 2) + steps[:, 2]
    own, first = np.zeros((kept, count + 1, size), np.float32), np.zeros((count + 1, size), np.float32)
    edges, none = np.zeros((kept, len(steps), size), np.float32), np.zeros((len(steps), size), np.float32)
    beliefs, nobody = np.zeros((last + 1, 3, count * size), np.float32), np.zeros(count * size, np.float32)
    seen = np.zeros((2, len(guide), size), np.float32)
    for front in range(nz + last):
        if front < nz:
            _lay_out(costs, valid, front, own[front % kept])
            _lay_out(start, valid, front, first)
            _believe(first, rounds[0], none, none, nobody, nobody, nobody, offsets, beliefs[0, front % 3])
            for z in range(front + (front > 0), min(front + 2, nz)):
                _lay_out(guide, valid, z, seen[z % 2])
            _weigh(seen[front % 2], seen[(front + 1) % 2], offsets, weights, edges[front % kept])
        for done in range(max(1, front - nz + 1), min(last, front) + 1):
            z, old = front - done, beliefs[done - 1]
            below, above = old[(z + 2) % 3] if z else nobody, old[(z + 1) % 3] if z + 1 < nz else nobody
            here, under, rate = edges[z % kept], edges[(z + kept - 1) % kept], rounds[min(done, last - 1)]
            _believe(own[z % kept], rate, here, under, below, old[z % 3], above, offsets, beliefs[done, z % 3])
        if front >= last:
            _choose(beliefs[last, (front - last) % 3].reshape(count, size), labels[front - last])


@kernel
def _lay_out(values: np.ndarray, valid: np.ndarray, z: int, flat: np.ndarray) -> None:
    """Copy slice z of each channel inside the rim of a row of `flat`. A row that is left over gets `valid`."""
    channels, _, ny, nx = values.shape
    for c in range(len(flat)):
        for y in range(ny):
            place = np.uint64((y + 1) * (nx + 2) + 1)
            for x in range(np.uint64(nx * (c < channels))):
                flat[c, place + x] = values[c, z, y, x]
            for x in range(np.uint64(nx * (c == channels))):
                flat[c, place + x] = valid[z, y, x]


@kernel
def _weigh(here: np.ndarray, above: np.ndarray, offsets: np.ndarray, weights: np.ndarray, edges: np.ndarray) -> None:
    """Fill in `weights[k, 0] + weights[k, 1] exp(-|change|^2)` along each offset; the last leads to the slice above."""
    one = np.float32(1)
    for k in range(len(offsets)):
        there, shift, fixed, varying = (
            above if offsets[k] == 0 else here,
            np.uint64(offsets[k]),
            weights[k, 0],
            weights[k, 1],
        )
        edges[k] = 0
        for c in range(len(here)):
            for i in range(np.uint64(here.shape[1] - offsets[k])):
                edges[k, i] += (here[c, i] - there[c, i + shift]) * (here[c, i] - there[c, i + shift])
        for i in range(edges.shape[1]):
            # exp(-x) as 1 / exp(x / 4)^4, since a call of exp is not vectorised.
            x = min(edges[k, i], np.float32(40)) * np.float32(0.25)
            power = one + x * (one + x * (np.float32(1 / 2) + x * np.float32(1 / 6)))
            edges[k, i] = fixed + varying / ((power * power) * (power * power))


@kernel
def _believe(
    own: np.ndarray,
    rate: np.float32,
    edges: np.ndarray,
    under: np.ndarray,
    below: np.ndarray,
    here: np.ndarray,
    above: np.ndarray,
    offsets: np.ndarray,
    new: np.ndarray,
) -> None:
    """Set a slice's `new` beliefs in proportion to `exp(rate * (the neighbours' weighted beliefs - the own cost))`."""
    count, size, costs, w, one = len(own) - 1, own.shape[1], own.reshape(-1), edges.reshape(-1), np.float32(1)
    a, b, c, d, down = offsets[0], offsets[1], offsets[2], offsets[3], under[4]
    rim = max(a, b, c, d)
    for p in range(rim, size - rim - _BLOCK + 1, _BLOCK):
        a0, a1 = load(w, p, _BLOCK), load(w, p - a, _BLOCK)
        b0, b1 = load(w, size + p, _BLOCK), load(w, size + p - b, _BLOCK)
        c0, c1 = load(w, 2 * size + p, _BLOCK), load(w, 2 * size + p - c, _BLOCK)
        d0, d1 = load(w, 3 * size + p, _BLOCK), load(w, 3 * size + p - d, _BLOCK)
        up, back, total = load(w, 4 * size + p, _BLOCK), load(down, p, _BLOCK), a0 * np.float32(0)
        for q in range(p, count * size, size):
            x = a0 * load(here, q + a, _BLOCK) + a1 * load(here, q - a, _BLOCK) - load(costs, q, _BLOCK)
            y = b0 * load(here, q + b, _BLOCK) + b1 * load(here, q - b, _BLOCK) + up * load(above, q, _BLOCK)
            x = x + c0 * load(here, q + c, _BLOCK) + c1 * load(here, q - c, _BLOCK) + back * load(below, q, _BLOCK)
            y = y + d0 * load(here, q + d, _BLOCK) + d1 * load(here, q - d, _BLOCK)
            # exp(x) as exp(x / 32)^32.
            x = (x + y) * (rate * np.float32(1 / 32))
            x = (x * np.float32(0.5) + one) * x + one
            for _ in range(5):
                x = x * x
            store(new, q, x)
            total = total + x
        share = load(costs, count * size + p, _BLOCK) / total
        for q in range(p, count * size, size):
            store(new, q, load(new, q, _BLOCK) * share)


@kernel
def _choose(beliefs: np.ndarray, labels: np.ndarray) -> None:
    """Fill in the first class that is most believed, or 0 where none is."""
    ny, nx = labels.shape
    most, best = np.zeros(beliefs.shape[1], np.float32), np.zeros(beliefs.shape[1], np.int32)
    for c in range(len(beliefs)):
        for i in range(len(most)):
            best[i] = c + 1 if beliefs[c, i] > most[i] else best[i]
            most[i] = max(most[i], beliefs[c, i])
    for y in range(ny):
        for x in range(nx):
            labels[y, x] = best[np.uint64((y + 1) * (nx + 2) + 1 + x)]
