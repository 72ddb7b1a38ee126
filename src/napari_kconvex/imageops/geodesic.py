"""Shortest paths through an image."""

import numpy as np

from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.imageops.neighbours import neighbour_steps

FAR = np.float32(1e30)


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
    distance = np.array(start, np.float32, order="C")
    steps = neighbour_steps(distance.shape)[1::2]
    lengths = np.linalg.norm(steps * spacing, axis=1).astype(np.float32)
    values = np.ascontiguousarray(values)
    path_cost = np.zeros_like(distance) if path_cost is None else np.ascontiguousarray(path_cost)
    for _ in range(rounds):
        before = distance.copy()
        for way in (1, -1):
            _sweep(distance, values, path_cost, steps * way, lengths, way)
        if np.array_equal(before, distance):
            break
    return distance


@kernel
def _sweep(
    distance: np.ndarray, values: np.ndarray, path_cost: np.ndarray, steps: np.ndarray, lengths: np.ndarray, way: int
) -> None:
    """Relax each plane from the one before it; then each of its rows from the row before it, and along itself.

    A step is taken from a whole plane or row at once, as one flat run, so that the loops are long and vectorised.
    """
    nz, ny, nx = distance.shape
    far, step_cost, flat = distance.reshape(-1), path_cost.reshape(-1), values.reshape(-1)
    cost, one = np.empty(ny * nx, np.float32), np.uint64(1)
    for z in range(nz) if way > 0 else range(nz - 1, -1, -1):
        for stage in range(-1, ny):
            y = stage if way > 0 else ny - 1 - stage
            for k in range(len(steps) - 1, -1, -1):
                dz, dy, dx, length = steps[k, 0], steps[k, 1], steps[k, 2], lengths[k]
                if (dz != 0) != (stage < 0) or not (0 <= z + dz < nz and (dz != 0 or 0 <= y + dy < ny)):
                    continue
                first, rows = (max(0, -dy), ny - abs(dy)) if dz else (y, 1)
                start, count = (z * ny + first) * nx + max(0, -dx), np.uint64(rows * nx - abs(dx))
                p, q = np.uint64(start), np.uint64(start + (dz * ny + dy) * nx + dx)
                for x in range(count):
                    cost[x] = length * length
                for c in range(len(values)):
                    a, b = p + np.uint64(c * len(far)), q + np.uint64(c * len(far))
                    for x in range(count):
                        cost[x] += (flat[a + x] - flat[b + x]) * (flat[a + x] - flat[b + x])
                for row in range(1, rows * abs(dx)):
                    cost[row * nx - 1] = np.inf  # It would wrap round to the next row.
                if dz or dy:
                    for x in range(count):
                        offer = far[q + x] + np.sqrt(cost[x]) + length * step_cost[p + x]
                        far[p + x] = offer if offer < far[p + x] else far[p + x]
                    continue
                for x in range(count):
                    cost[x] = np.sqrt(cost[x])
                p = np.uint64((z * ny + y) * nx)
                least = far[p]
                for x in range(count):
                    offer, least = least + (cost[x] + length * step_cost[p + x + one]), far[p + x + one]
                    far[p + x + one] = least = offer if offer < least else least
                for x in range(count):
                    back = count - one - x
                    offer, least = least + (cost[back] + length * step_cost[p + back]), far[p + back]
                    far[p + back] = least = offer if offer < least else least
