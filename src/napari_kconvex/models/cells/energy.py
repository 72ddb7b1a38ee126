"""The energy of overlapping cells, in integers:

    sum over cells of (the cost of the cell's own outline - its own gains) - the shared gains of the union.

The paper's has no own gains and an outline that is cheap across any contrast. The tuned one has an outline that is
cheap only where the density falls outward, and own gains that draw a cell to its sketch and to matter of its own level.
"""

from typing import NamedTuple

import numpy as np

from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.imageops.neighbours import neighbour_steps, surface_weights
from napari_kconvex.models.cells.normalise import Density
from napari_kconvex.solver.moves.contrast import FLOOR

UNIT = 256
"""The integer that stands for an energy of 1."""
_LEVELS = np.arange(-256, 768) / 256
_FALLS = np.arange(-512, 512) / 64


class CellEnergy(NamedTuple):
    """The terms that all cells have in common.

    Attributes
    ----------
    shared
        The gain of a pixel of the union, at each of the densities `_LEVELS`.
    steps, weights
        The touching neighbours, and the full cost of an outline between a pixel and each.
    rates, discount
        Such an outline costs `weights[k]` times the `discount` at `rates[k] * fall of density / the cell's level`.
    guidance
        The weights of a cell's own gains: for lying inside its sketch, and against taking background.
    """

    shared: np.ndarray
    steps: np.ndarray
    weights: np.ndarray
    rates: np.ndarray
    discount: np.ndarray
    guidance: tuple[float, float]


def cell_energy(density: Density, shape: tuple[int, ...], smoothness: float, paper: bool) -> CellEnergy:
    steps = neighbour_steps(shape)
    lengths = np.linalg.norm(steps * density.pixel, axis=1)
    if paper:
        spread = max(density.noise, 0.1)
        cell, ground = (
            0.95 * np.exp(-0.5 * (away / sigma) ** 2) / (2.507 * sigma) + 0.05 / np.ptp(_LEVELS)
            for away, sigma in ((np.minimum(_LEVELS - 1, 0), 0.5), (np.maximum(_LEVELS, 0), spread))
        )
        shared, weights = np.log(cell / ground), smoothness * lengths.min(initial=np.inf) / lengths
        rates, discount = np.full(len(steps), 1 / spread), FLOOR + (1 - FLOOR) * np.exp(-0.5 * _FALLS**2)
        guidance = (0.0, 0.0)
    else:
        shared = 0.3 * np.clip(_LEVELS / 0.35 - 1, 0, 1)
        # The second share smooths the steps of pixels, however large the cell.
        tension = smoothness * (0.035 + 0.2 * lengths.min(initial=1))
        volume = np.prod(density.pixel, where=np.array(shape) > 1)
        weights = tension * surface_weights(shape, tuple(density.pixel)) / volume
        rates, discount = 0.5 / lengths, 1 - 0.8 * _FALLS / (np.abs(_FALLS) + 1)
        guidance = (0.7 * UNIT, 0.3 * UNIT)
    # The cap keeps the sum of an edge's two capacities below that of a hard one.
    weights = np.minimum(UNIT * weights, 1e8)
    return CellEnergy(np.rint(UNIT * shared).astype(np.int64), steps, weights, rates, discount, guidance)


@kernel
def shared_gain(shared: np.ndarray, density: float) -> int:
    return shared[np.uint64(min(max(density * 256 + 256.5, 0.0), 1023.0))]


@kernel
def fill_terms(
    energy: CellEnergy,
    pixels: np.ndarray,
    extents: np.ndarray,
    levels: np.ndarray,
    values: np.ndarray,
    own: np.ndarray,
    covered: np.ndarray,
    gain: np.ndarray,
    leave: np.ndarray,
    enter: np.ndarray,
) -> None:
    """Fill in the `Terms` at flat `pixels` of a sheet, whose arrays have the shape (cells, z, y, x).

    Cell i fills the corner of its slot up to `extents[i]`. `covered` is where other cells lie.
    """
    steps, weights, rates, discount = energy.steps, energy.weights, energy.rates, energy.discount
    _, nz, ny, nx = values.shape
    for v in range(len(pixels)):
        row, x = divmod(np.uint32(pixels[v]), np.uint32(nx))
        row, y = divmod(row, np.uint32(ny))
        i, z = divmod(row, np.uint32(nz))
        here, scale = values[i, z, y, x], 64 / levels[i]
        gain[v] = own[i, z, y, x] + shared_gain(energy.shared, here) * (not covered[i, z, y, x])
        for k in range(len(steps)):
            c, b, a = np.uint64(z + steps[k, 0]), np.uint64(y + steps[k, 1]), np.uint64(x + steps[k, 2])
            leave[v, k] = enter[v, k] = 0
            if c < extents[i, 0] and b < extents[i, 1] and a < extents[i, 2]:
                fall = int(min(max((here - values[i, c, b, a]) * rates[k] * scale, -511.0), 511.0))
                leave[v, k] = weights[k] * discount[np.uint64(512 + fall)] + 0.5
                enter[v, k] = weights[k] * discount[np.uint64(512 - fall)] + 0.5
