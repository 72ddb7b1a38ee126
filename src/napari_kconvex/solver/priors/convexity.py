"""Regular convexity (Gorelick et al. 2014): no line of the wide neighbourhood's directions runs in, out and in again."""

from typing import NamedTuple

import numpy as np

from napari_kconvex.solver import boxes
from napari_kconvex.solver.kernels import kernel
from napari_kconvex.solver.priors.constraints import Constraints
from napari_kconvex.solver.stencil import neighbour_steps


class Triples(NamedTuple):
    """The in-out-in triples of a mask.

    Attributes
    ----------
    ends, middles
        The number of triples that each pixel would end if it were in, and be the middle of if it were out. Their
        difference is the gradient of `total`.
    """

    ends: np.ndarray
    middles: np.ndarray
    total: float


def triples(mask: np.ndarray) -> Triples:
    """Count the triples along 16 directions in 2D and 25 in 3D, in time proportional to the size of the array."""
    ends, middles = np.zeros(mask.shape, np.float32), np.zeros(mask.shape, np.float32)
    _count(mask.astype(np.float32, order="C"), neighbour_steps(mask.shape, wide=True)[::2].copy(), ends, middles)
    return Triples(ends, middles, float((middles * ~mask).sum(dtype=np.float64)))


def gaps(mask: np.ndarray) -> np.ndarray:
    """Return the pixels outside `mask` that lie between two of its pixels."""
    found, box = np.zeros(mask.shape, bool), boxes.around_mask(mask)
    if mask[box].size:
        found[box] = (triples(mask[box]).middles > 0) > mask[box]
    return found


def is_convex(mask: np.ndarray) -> bool:
    return not gaps(mask).any()


def filled(mask: np.ndarray, constraints: Constraints | None = None) -> np.ndarray:
    """Return the smallest mask that holds `mask`, has no triple, and obeys the edges of `constraints`."""
    while True:
        mask = mask if constraints is None else constraints.closure(mask)
        missing = gaps(mask)
        if not missing.any():
            return mask
        mask = mask | missing


def trimmed(mask: np.ndarray, held: np.ndarray, constraints: Constraints) -> np.ndarray:
    """Return `mask` without the pixels that end the most triples, until none is left.

    `held`, which must have no triple and obey the edges, stays in.
    """
    while True:
        mask = constraints.largest_within(mask | held)
        box = boxes.around_mask(mask)
        blame = triples(mask[box]).ends * (mask[box] > held[box])
        if not blame.any():
            return mask
        mask[box] &= blame < 0.5 * blame.max()


def hull_points(points: np.ndarray) -> np.ndarray:
    """Return the pixels of the convex hull of the pixels `points`, (n, 3), which may all lie in one plane or line."""
    if len(points) < 2:
        return points
    box = boxes.around_points(points)
    mask, local = boxes.marked(points, box), points - boxes.corner(box)
    if mask.size > 1:
        # Two lone pixels seldom share one of the directions, so lines join the outermost ones first.
        corners = local[np.unique([np.argmax(local @ step) for step in neighbour_steps(mask.shape, wide=True)])]
        for number, corner in enumerate(corners[1:], 1):
            spans = corners[:number] - corner
            lengths = np.abs(spans).max(axis=1, keepdims=True)
            along = np.minimum(np.arange(lengths.max())[:, None, None], lengths)
            mask[tuple((corner + (2 * along * spans + lengths) // (2 * lengths)).T)] = True
    return np.argwhere(filled(mask)) + boxes.corner(box)


@kernel
def _count(inside: np.ndarray, steps: np.ndarray, ends: np.ndarray, middles: np.ndarray) -> None:
    """Scan each line from both ends. `seen` counts the pixels in so far, and `pairs` the in-out pairs so far."""
    nz, ny, nx = inside.shape
    seen, pairs = np.empty((2, nz, ny, nx), np.float32), np.empty((nz, ny, nx), np.float32)
    one = np.float32(1)
    for k in range(len(steps)):
        for side in range(2):
            way = 1 - 2 * side
            dz, dy, dx = way * steps[k, 0], way * steps[k, 1], way * steps[k, 2]
            low, high = min(nx, max(0, dx)), max(0, min(nx, nx + dx))
            for row in range(nz * ny):
                z, y = divmod(row if way > 0 else nz * ny - 1 - row, ny)
                count, paired = seen[side, z, y], pairs[z, y]
                count[:] = 0
                paired[:] = 0
                if dz == 0 and dy == 0:
                    line = inside[z, y]
                    for i in range(1, nx):
                        x = i if way > 0 else nx - 1 - i
                        count[x] = count[x - way] + line[x - way]
                        paired[x] = paired[x - way] + (one - line[x - way]) * count[x - way]
                elif 0 <= z - dz < nz and 0 <= y - dy < ny and low < high:
                    line = inside[z - dz, y - dy, low - dx : high - dx]
                    last_count = seen[side, z - dz, y - dy, low - dx : high - dx]
                    last_paired = pairs[z - dz, y - dy, low - dx : high - dx]
                    new_count, new_paired = count[low:high], paired[low:high]
                    for x in range(high - low):
                        new_count[x] = last_count[x] + line[x]
                    for x in range(high - low):
                        new_paired[x] = last_paired[x] + (one - line[x]) * last_count[x]
                out = ends[z, y]
                for x in range(nx):
                    out[x] += paired[x]
                if side:
                    out, other = middles[z, y], seen[0, z, y]
                    for x in range(nx):
                        out[x] += count[x] * other[x]
