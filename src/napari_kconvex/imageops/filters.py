"""Filters that respect edges."""

import math
from collections.abc import Sequence

import numpy as np

from napari_kconvex.imageops.kernels import kernel

LEAK = 1e-3
"""The conductance that is left across any edge."""


def diffused(
    values: np.ndarray, guide: np.ndarray, tolerance: float, lengths: Sequence[float], rounds: int = 1
) -> np.ndarray:
    """Return `values` diffused over about `lengths` voxels along each axis, but hardly across edges of `guide`.

    Both have channels first. Two neighbours conduct `1 / (1 + (|change of guide| / tolerance)^2)^2`. Each round is
    one implicit step along each axis, so the time does not depend on the lengths.
    """
    values = np.array(values, np.float32, order="C")
    axes = [axis for axis in (1, 2, 3) if values.shape[axis] > 1]
    links = {}
    for axis in axes:
        lines = _lines(guide, axis)
        links[axis] = np.empty(lines.shape[1:], np.float32)
        _conduct(lines, np.float32(tolerance**-2), np.float32(lengths[axis - 1] ** 2 / rounds), links[axis])
    for axis in axes * rounds:
        lines = _lines(values, axis)
        for channel in lines:
            _diffuse_lines(channel, links[axis])
        if axis == 3:
            values = np.ascontiguousarray(lines.swapaxes(2, 3))
    return values


def sharpened(values: np.ndarray, reach: Sequence[int]) -> np.ndarray:
    """Return `values` with each voxel moved to the nearer of the least and the greatest value within `reach` of it.

    A blurred edge becomes a step at its half-way level, which is where the true outline lies.
    """
    result = np.empty_like(values)
    for channel, out in zip(values, result, strict=True):
        _snap(channel, np.array(reach, np.int64), out)
    return result


def _lines(values: np.ndarray, axis: int) -> np.ndarray:
    """Return (channels, before, along, after) with `after` as long as can be, so that loops over it are vectorised."""
    if axis == 3:
        return np.ascontiguousarray(values.swapaxes(2, 3))
    return values.reshape(len(values), math.prod(values.shape[1:axis]), values.shape[axis], -1)


@kernel
def _conduct(guide: np.ndarray, rate: np.float32, time: np.float32, links: np.ndarray) -> None:
    """`links[a, i, b]` joins voxels i and i + 1 of a line."""
    one = np.float32(1)
    for a in range(links.shape[0]):
        for i in range(links.shape[1]):
            out = links[a, i]
            for b in range(len(out)):
                out[b] = 0
            if i + 1 == links.shape[1]:
                continue
            for c in range(len(guide)):
                here, there = guide[c, a, i], guide[c, a, i + 1]
                for b in range(len(out)):
                    out[b] += (here[b] - there[b]) * (here[b] - there[b])
            for b in range(len(out)):
                resistance = one + rate * out[b]
                out[b] = time * (np.float32(LEAK) + one / (resistance * resistance))


@kernel
def _diffuse_lines(values: np.ndarray, links: np.ndarray) -> None:
    """Solve `(1 + Laplacian) u = values` along the middle axis in place, by tridiagonal elimination."""
    one, count = np.float32(1), values.shape[1]
    ratios = np.empty((count, values.shape[2]), np.float32)
    for a in range(len(values)):
        for i in range(count):
            here, onward, ratio = values[a, i], links[a, i], ratios[i]
            if i == 0:
                for b in range(len(here)):
                    ratio[b] = onward[b] / (one + onward[b])
                    here[b] /= one + onward[b]
                continue
            last, back, last_ratio = values[a, i - 1], links[a, i - 1], ratios[i - 1]
            for b in range(len(here)):
                pivot = one / (one + onward[b] + back[b] * (one - last_ratio[b]))
                ratio[b] = onward[b] * pivot
                here[b] = (here[b] + back[b] * last[b]) * pivot
        for i in range(count - 2, -1, -1):
            here, following, ratio = values[a, i], values[a, i + 1], ratios[i]
            for b in range(len(here)):
                here[b] += ratio[b] * following[b]


@kernel
def _snap(values: np.ndarray, reach: np.ndarray, out: np.ndarray) -> None:
    """The neighbours are those along the axes."""
    nz, ny, nx = values.shape
    least, most = np.empty(nx, np.float32), np.empty(nx, np.float32)
    for z in range(nz):
        for y in range(ny):
            row, snapped = values[z, y], out[z, y]
            for x in range(nx):
                least[x] = most[x] = row[x]
            for axis in range(3):
                for shift in range(-reach[axis], reach[axis] + 1):
                    dz, dy, dx = shift * (axis == 0), shift * (axis == 1), shift * (axis == 2)
                    if shift == 0 or abs(dx) >= nx or not (0 <= z + dz < nz and 0 <= y + dy < ny):
                        continue
                    start, stop = max(0, -dx), min(nx, nx - dx)
                    there, low, high = values[z + dz, y + dy, start + dx :], least[start:], most[start:]
                    for x in range(stop - start):
                        low[x] = there[x] if there[x] < low[x] else low[x]
                        high[x] = there[x] if there[x] > high[x] else high[x]
            for x in range(nx):
                # On a tie the voxel stays, so that an inverted image gives the inverted result.
                lean = (row[x] - least[x]) - (most[x] - row[x])
                snapped[x] = most[x] if lean > 0 else least[x] if lean < 0 else row[x]
