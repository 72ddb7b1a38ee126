"""Shortest paths through an image."""

import numpy as np

from napari_kconvex.solver.kernels import kernel
from napari_kconvex.solver.stencil import neighbour_steps

FAR = np.float32(1e30)


def geodesic_distance(
    start: np.ndarray, values: np.ndarray, spacing: tuple[float, ...], toll: np.ndarray | None = None, rounds: int = 2
) -> np.ndarray:
    """Return each pixel's least `start[q]` plus cost of a path from q; `start` is `FAR` where no path may begin.

    A step e costs `sqrt(|e|^2 + |change of values|^2)`, and `|e|` times the `toll` of the pixel that it enters.
    `values` has channels first. Each of the `rounds` is a raster sweep in every direction, and lets a path turn back
    on itself about twice; the sweeps stop early once nothing changes.
    """
    distance = np.array(start, np.float32, order="C")
    steps = neighbour_steps(distance.shape)[1::2]
    lengths = np.linalg.norm(steps * spacing, axis=1).astype(np.float32)
    toll = np.zeros_like(distance) if toll is None else toll
    for _ in range(rounds):
        before = distance.copy()
        for way in (1, -1):
            _sweep(distance, values, toll, steps * way, lengths, way)
        if np.array_equal(before, distance):
            break
    return distance


@kernel
def _sweep(
    distance: np.ndarray, values: np.ndarray, toll: np.ndarray, steps: np.ndarray, lengths: np.ndarray, way: int
) -> None:
    """Relax each row from the rows that the sweep has passed, then along itself in both directions."""
    nz, ny, nx = distance.shape
    cost = np.empty(nx, np.float32)
    for z in range(nz) if way > 0 else range(nz - 1, -1, -1):
        for y in range(ny) if way > 0 else range(ny - 1, -1, -1):
            for k in range(len(steps) - 1, -1, -1):
                dz, dy, dx = steps[k, 0], steps[k, 1], steps[k, 2]
                if not (0 <= z + dz < nz and 0 <= y + dy < ny):
                    continue
                low, high, length = max(0, -dx), min(nx, nx - dx), lengths[k]
                cost[:] = length * length
                for c in range(len(values)):
                    here, there = values[c, z, y, low:high], values[c, z + dz, y + dy, low + dx : high + dx]
                    for x in range(high - low):
                        cost[x] += (here[x] - there[x]) * (here[x] - there[x])
                for x in range(high - low):
                    cost[x] = np.sqrt(cost[x])
                if dz or dy:
                    out, source = distance[z, y, low:high], distance[z + dz, y + dy, low + dx : high + dx]
                    fee = toll[z, y, low:high]
                    for x in range(high - low):
                        offer = source[x] + cost[x] + length * fee[x]
                        out[x] = offer if offer < out[x] else out[x]
                    continue
                out, fee = distance[z, y], toll[z, y]
                for x in range(nx - 1):
                    out[x + 1] = min(out[x + 1], out[x] + (cost[x] + length * fee[x + 1]))
                for x in range(nx - 2, -1, -1):
                    out[x] = min(out[x], out[x + 1] + (cost[x] + length * fee[x]))
