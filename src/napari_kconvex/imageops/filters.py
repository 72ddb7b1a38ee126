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
    values = np.ascontiguousarray(values)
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
    flat, snapped, area = values.reshape(-1), out.reshape(-1), np.uint64(ny * nx)
    least, most = np.empty(ny * nx, np.float32), np.empty(ny * nx, np.float32)
    for z in range(nz):
        plane = np.uint64(z * ny * nx)
        for i in range(area):
            least[i] = most[i] = flat[plane + i]
        for axis in range(3):
            for shift in range(-reach[axis], reach[axis] + 1):
                dz, dy, dx = shift * (axis == 0), shift * (axis == 1), shift * (axis == 2)
                if shift == 0 or abs(dx) >= nx or abs(dy) >= ny or not 0 <= z + dz < nz:
                    continue
                # A step across rows or planes is one flat run; one along rows is a run for each.
                runs, count = (ny, nx - abs(dx)) if dx else (1, (ny - abs(dy)) * nx)
                for run in range(runs):
                    start = run * nx + max(0, -dy * nx - dx)
                    p, q = np.uint64(start), np.uint64((z + dz) * ny * nx + start + dy * nx + dx)
                    for i in range(np.uint64(count)):
                        least[p + i], most[p + i] = min(least[p + i], flat[q + i]), max(most[p + i], flat[q + i])
        for i in range(area):
            # On a tie the voxel stays, so that an inverted image gives the inverted result.
            value = flat[plane + i]
            lean = (value - least[i]) - (most[i] - value)
            snapped[plane + i] = most[i] if lean > 0 else least[i] if lean < 0 else value
