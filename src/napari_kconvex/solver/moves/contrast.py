"""Edge weights from contrast: an outline is cheap where the image changes."""

from typing import NamedTuple

import numpy as np

from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.imageops.threads import in_runs

FLOOR = 0.05
"""The share of its weight that an edge keeps across any contrast."""


class Contrast(NamedTuple):
    """The weight of the edge from p along step k is `weights[k] (FLOOR + (1 - FLOOR) exp(-sharpness[k] |dI|^2))`.

    Attributes
    ----------
    values
        float32, (channels, z, y, x): the image I.
    lorentzian
        Use `weights[k] / (1 + sharpness[k] |dI|^2)`, which keeps telling strong edges from stronger ones.
    """

    values: np.ndarray
    steps: np.ndarray
    weights: np.ndarray
    sharpness: np.ndarray
    lorentzian: bool = False

    def at(self, coordinates: np.ndarray) -> np.ndarray:
        """Return the int32 weights, shape (n, steps), at n pixels; 0 toward neighbours outside the image."""
        weights = np.empty((len(coordinates), len(self.steps)), np.int32)
        in_runs(lambda run: _weigh(self, coordinates[run], _FALLOFF, weights[run]), len(coordinates))
        return weights


_RESOLUTION = 128
_FALLOFF = (FLOOR + (1 - FLOOR) * np.exp(-np.arange(8 * _RESOLUTION) / _RESOLUTION)).astype(np.float32)


@kernel
def _weigh(contrast: Contrast, coordinates: np.ndarray, falloff: np.ndarray, out: np.ndarray) -> None:
    channels, nz, ny, nx = contrast.values.shape
    steps, values = contrast.steps, contrast.values.reshape(channels, -1)
    weights, rates = np.empty(len(steps), np.float32), np.empty(len(steps), np.float32)
    offsets, squares = np.empty(len(steps), np.int64), np.empty(len(steps), np.float32)
    reach = 0
    for k in range(len(steps)):
        offsets[k] = (steps[k, 0] * ny + steps[k, 1]) * nx + steps[k, 2]
        reach = max(reach, abs(offsets[k]))
        weights[k], rates[k] = contrast.weights[k], contrast.sharpness[k] * _RESOLUTION
    last, top = nz * ny * nx - 1, np.float32(len(falloff) - 1)
    scale, around = np.float32(_RESOLUTION), np.empty(len(steps), np.float32)
    for v in range(len(coordinates)):
        z, y, x = coordinates[v, 0], coordinates[v, 1], coordinates[v, 2]
        p = (z * ny + y) * nx + x
        for c in range(channels):
            for k in range(len(steps) * (not reach <= p <= last - reach)):
                around[k] = values[c, np.uint64(min(max(p + offsets[k], 0), last))]
            for k in range(len(steps) * (reach <= p <= last - reach)):
                around[k] = values[c, np.uint64(p + offsets[k])]
            here = values[c, p]
            for k in range(len(steps)):
                squares[k] = (squares[k] if c else np.float32(0)) + (here - around[k]) * (here - around[k])
        if contrast.lorentzian:
            for k in range(len(steps)):
                out[v, k] = weights[k] * scale / (scale + squares[k] * rates[k]) + np.float32(0.5)
        else:
            for k in range(len(steps)):
                out[v, k] = weights[k] * falloff[np.uint32(min(squares[k] * rates[k], top))] + np.float32(0.5)
        if not ((nz == 1 or 0 < z < nz - 1) and 0 < y < ny - 1 and 0 < x < nx - 1):
            for k in range(len(steps)):
                if not (0 <= z + steps[k, 0] < nz and 0 <= y + steps[k, 1] < ny and 0 <= x + steps[k, 2] < nx):
                    out[v, k] = 0
