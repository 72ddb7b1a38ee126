"""The energy of overlapping cells, in integers:

sum over cells of (the cost of its outline - its own unary terms) - the unary terms of the union of all cells.
"""

from typing import NamedTuple

import numpy as np

from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.imageops.neighbours import neighbour_steps, surface_weights
from napari_kconvex.models.cells.weights import OutlineWeights
from napari_kconvex.solver.moves.contrast import FLOOR

UNIT = 256
"""The integer that stands for an energy of 1."""
_LEVELS = np.arange(-256, 768) / 256
_FALLS = np.arange(-512, 512) / 64
Pairwise = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The `weights`, `rates` and `discount` of a `CellEnergy`."""


class CellEnergy(NamedTuple):
    """The tables that all cells share.

    Attributes
    ----------
    shared
        The unary term of a pixel of the union, at each of the intensities `_LEVELS`.
    steps, weights
        The touching neighbours, and the full cost of an outline between a pixel and each.
    rates, discount
        Such an outline costs `weights[k]` times the `discount` at `rates[k] * fall of intensity / the cell's level`.
    polygon
        The weight of a cell's own unary term, for lying inside its polygon.
    """

    shared: np.ndarray
    steps: np.ndarray
    weights: np.ndarray
    rates: np.ndarray
    discount: np.ndarray
    polygon: float


def cell_energy(
    pixel: np.ndarray, noise: float, shape: tuple[int, ...], smoothness: float, w: OutlineWeights
) -> CellEnergy:
    """Return the tables of the energy for an image of `shape`, whose `pixel` is given in radii of a cell."""
    noise = max(noise, 0.1)
    cell, background = (
        0.95 * np.exp(-0.5 * (away / sigma) ** 2) / (2.507 * sigma) + 0.05 / np.ptp(_LEVELS)
        for away, sigma in ((np.minimum(_LEVELS - 1, 0), 0.5), (np.maximum(_LEVELS, 0), noise))
    )
    shared = w.union * np.clip(_LEVELS / w.union_threshold - 1, 0, 1) + w.log_odds * np.log(cell / background)
    steps = neighbour_steps(shape)
    weights, rates, discount = CONTRASTS[w.contrast](pixel, noise, shape, np.linalg.norm(steps * pixel, axis=1), w)
    # The cap keeps the sum of an edge's two capacities below that of a hard one.
    weights = np.minimum(UNIT * smoothness * weights, 1e8)
    return CellEnergy(np.rint(UNIT * shared).astype(np.int64), steps, weights, rates, discount, float(w.polygon * UNIT))


def _directed(
    pixel: np.ndarray, noise: float, shape: tuple[int, ...], lengths: np.ndarray, w: OutlineWeights
) -> Pairwise:
    """An outline is cheap only where the intensity falls outward."""
    tension = w.outline + w.outline_per_pixel * lengths.min(initial=1)
    volume = np.prod(pixel, where=np.array(shape) > 1)
    weights = tension * surface_weights(shape, tuple(pixel)) / volume
    return weights, 0.5 / lengths, 1 - w.edge * _FALLS / (np.abs(_FALLS) + 1)


def _gaussian(
    pixel: np.ndarray, noise: float, shape: tuple[int, ...], lengths: np.ndarray, w: OutlineWeights
) -> Pairwise:
    """An outline is cheap across any contrast."""
    discount = FLOOR + (1 - FLOOR) * np.exp(-0.5 * _FALLS**2)
    return lengths.min(initial=np.inf) / lengths, np.full(len(lengths), 1 / noise), discount


CONTRASTS = {"directed": _directed, "gaussian": _gaussian}


@kernel
def shared_unary(shared: np.ndarray, intensity: float) -> int:
    return shared[np.uint64(min(max(intensity * 256 + 256.5, 0.0), 1023.0))]


@kernel
def fill_terms(
    energy: CellEnergy,
    pixels: np.ndarray,
    extents: np.ndarray,
    levels: np.ndarray,
    values: np.ndarray,
    own: np.ndarray,
    covered: np.ndarray,
    unary: np.ndarray,
    leave: np.ndarray,
    enter: np.ndarray,
) -> None:
    """Fill in the `Terms` at flat `pixels` of a batch, whose arrays have the shape (cells, z, y, x).

    Cell i fills the corner of its slot up to `extents[i]`. `covered` is where other cells lie.
    """
    steps, weights, rates, discount = energy.steps, energy.weights, energy.rates, energy.discount
    _, nz, ny, nx = values.shape
    for v in range(len(pixels)):
        row, x = divmod(np.uint32(pixels[v]), np.uint32(nx))
        row, y = divmod(row, np.uint32(ny))
        i, z = divmod(row, np.uint32(nz))
        here, scale = values[i, z, y, x], 64 / levels[i]
        unary[v] = own[i, z, y, x] + shared_unary(energy.shared, here) * (not covered[i, z, y, x])
        for k in range(len(steps)):
            c, b, a = np.uint64(z + steps[k, 0]), np.uint64(y + steps[k, 1]), np.uint64(x + steps[k, 2])
            leave[v, k] = enter[v, k] = 0
            if c < extents[i, 0] and b < extents[i, 1] and a < extents[i, 2]:
                fall = int(min(max((here - values[i, c, b, a]) * rates[k] * scale, -511.0), 511.0))
                leave[v, k] = weights[k] * discount[np.uint64(512 + fall)] + 0.5
                enter[v, k] = weights[k] * discount[np.uint64(512 - fall)] + 0.5
