"""Shortest paths through an image."""

from itertools import product

import numpy as np

from napari_kconvex.imageops.kernels import kernel

FAR = np.float32(1e30)
_STEPS = np.array([(0, 0, -1), (0, 0, 1), *((0, -1, dx) for dx in (-1, 0, 1)), *product([-1], *[(-1, 0, 1)] * 2)])
"""The neighbours that a forward sweep reads: in the row, in the row before, and in the plane before."""


def geodesic_distance(
    start: np.ndarray,
    values: np.ndarray,
    spacing: tuple[float, ...],
    path_cost: np.ndarray | None = None,
    rounds: int = 2,
) -> np.ndarray:
    """Return each pixel's least `start[q]` plus cost of a path from q; `start` is `FAR` where no path may begin.

    A step e costs `sqrt(|e|^2 + |change of values|^2)`, and `|e|` times the `path_cost` of the pixel that it enters.
    `values` has channels first. Each of the `rounds` is a raster sweep in every direction, and lets a path turn back
    on itself about twice; the sweeps stop early once nothing changes.
    """
    distance, values = np.array(start, np.float32, order="C"), np.ascontiguousarray(values)
    lengths = np.linalg.norm(_STEPS * spacing, axis=1).astype(np.float32)
    path_cost = np.empty((0, 0, 0), np.float32) if path_cost is None else np.ascontiguousarray(path_cost)
    for _ in range(rounds):
        before = distance.copy()
        for way in (1, -1):
            _sweep(distance, values, path_cost, lengths, way)
        if np.array_equal(before, distance):
            break
    return distance


@kernel
def _step_costs(values: np.ndarray, z: int, step: np.ndarray, length: np.float32, cost: np.ndarray) -> None:
    """Fill in the cost of a `step` from each pixel of plane z, flat. It is infinite where the step leaves the image."""
    channels, nz, ny, nx = values.shape
    flat, within = values.reshape(-1), step[1] * nx + step[2]
    first, count = np.uint64(max(0, -within)), np.uint64(max(ny * nx - abs(within), 0))
    for c in range(channels):
        start = (c * nz + z) * ny * nx + max(0, -within)
        p, q = np.uint64(start), np.uint64(start + step[0] * ny * nx + within)
        for i in range(count):
            change = flat[p + i] - flat[q + i]
            total = (cost[first + i] if c else length * length) + change * change
            cost[first + i] = np.sqrt(total) if c == channels - 1 else total
    for y in range(ny * abs(step[2])):
        cost[y * nx + (nx - 1) * (step[2] > 0)] = np.inf


@kernel
def _sweep(distance: np.ndarray, values: np.ndarray, path_cost: np.ndarray, lengths: np.ndarray, way: int) -> None:
    """Relax each plane from the one before it; then each of its rows from the row before it, and along itself.

    A step is taken from a whole plane or row at once, as one flat run, so that the loops are long and vectorised.
    """
    nz, ny, nx = distance.shape
    far, steps, area, one = distance.reshape(-1), _STEPS * way, ny * nx, np.uint64(1)
    costs, tolls, back = np.empty((6, area), np.float32), path_cost.reshape(-1), np.empty(nx, np.float32)
    for z in range(nz) if way > 0 else range(nz - 1, -1, -1):
        for k in range(len(steps) - 1, -1, -1):
            dz, within = steps[k, 0], steps[k, 1] * nx + steps[k, 2]
            if not 0 <= z + dz < nz:
                continue
            cost = costs[min(k, 5)]
            _step_costs(values, z, steps[k], lengths[k], cost)
            for i in range(np.uint64(area * (len(tolls) > 0))):
                cost[i] += lengths[k] * tolls[np.uint64(z * area) + i]
            first = max(0, -within)
            here, p, q = np.uint64(first), np.uint64(z * area + first), np.uint64((z + dz) * area + first + within)
            for i in range(np.uint64(max(area - abs(within), 0) * abs(dz))):
                far[p + i] = min(far[p + i], far[q + i] + cost[here + i])
        for y in range(ny) if way > 0 else range(ny - 1, -1, -1):
            row, p = np.uint64(y * nx), np.uint64(z * area + y * nx)
            for k in range(2, 5 * (0 <= y - way < ny)):
                dx = steps[k, 2]
                first, q = np.uint64(max(0, -dx)), np.uint64(z * area + (y - way) * nx + max(0, dx))
                for i in range(np.uint64(nx - abs(dx))):
                    far[p + first + i] = min(far[p + first + i], far[q + i] + costs[k, row + first + i])
            # The scans from both ends do not wait for each other.
            left, right, last = far[p], far[p + np.uint64(nx - 1)], np.uint64(nx - 1)
            back[last] = right
            for i in range(one, np.uint64(nx)):
                left = min(far[p + i], left + costs[int(way < 0), row + i])
                right = min(far[p + last - i], right + costs[int(way > 0), row + last - i])
                far[p + i], back[last - i] = left, right
            for i in range(np.uint64(nx)):
                far[p + i] = min(far[p + i], back[i])
