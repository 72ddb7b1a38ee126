"""Where the cells of a generated scene lie: layers of touching blobs and tubes, as label images."""

# numba has its own generator, behind the old names.
# ruff: noqa: NPY002

from typing import NamedTuple

import numpy as np
from numba import njit

FINE = 2
"""Cells are drawn on a grid this many times finer than the scene."""


class Form(NamedTuple):
    """What the cells of a scene have in common.

    Attributes
    ----------
    tube
        Whether a cell is a tube round a curve, and not a blob round a point.
    radius, variety
        The typical half width in pixels, and the deviation of its logarithm.
    length
        The typical ratio of length to width.
    rough, spikes
        A blob's waviness, and the length of its processes in radii.
    bend, taper
        A tube's curvature per radius, and how far its ends narrow.
    cover, squeeze
        The share of the scene to fill, and the share of a cell that its neighbours may already hold.
    colony, aligned
        The chance that a cell is put against another, and how far it then takes the same direction. At 1 they pack.
    swell
        The factor by which placed blobs grow until they meet, as in an epithelium.
    """

    tube: bool
    radius: float
    variety: float
    length: float
    rough: float = 0.0
    spikes: float = 0.0
    bend: float = 0.0
    taper: float = 0.0
    cover: float = 0.3
    squeeze: float = 0.1
    colony: float = 0.0
    aligned: float = 0.0
    swell: float = 1.0


@njit(cache=True, fastmath=True)
def _blob(form, y, x, angle, radius, length, side, pixels, levels):
    """List a blob's pixels, and how far out each lies (1 at the outline). Return their number."""
    turns = np.arange(97) * (2 * np.pi / 96)
    reach = np.ones(97)
    for order in range(2, 8):
        reach += form.rough * np.random.randn() / order * np.cos(order * turns + 7 * np.random.rand())
    for spike in range(np.random.randint(2, 7) if form.spikes else 0):
        at = 2 * np.pi * np.random.rand() if spike > 1 else np.pi * spike + 0.3 * np.random.randn()
        away = np.abs((turns - at + np.pi) % (2 * np.pi) - np.pi)
        reach += form.spikes * np.random.rand() * np.exp(-away / np.random.uniform(0.08, 0.35))
    reach = np.maximum(reach, 0.4)
    far, count = reach.max() * form.swell, 0
    cos, sin, bow = np.cos(angle), np.sin(angle), 0.8 * form.rough * np.random.randn()
    high, wide = far * radius * (np.hypot(length * sin, cos) + 0.3), far * radius * (np.hypot(length * cos, sin) + 0.3)
    for row in range(max(int(y - high), 0), min(int(y + high) + 1, side)):
        for column in range(max(int(x - wide), 0), min(int(x + wide) + 1, side)):
            u = ((row - y) * sin + (column - x) * cos) / (radius * length)
            v = ((row - y) * cos - (column - x) * sin) / radius + bow * u * u
            out = np.sqrt(u * u + v * v)
            if out < far:
                turn = (np.arctan2(v, u) + np.pi) * (95.999 / (2 * np.pi))
                out /= reach[int(turn)] * (1 - turn % 1) + reach[int(turn) + 1] * (turn % 1)
                if out < form.swell:
                    pixels[count], levels[count] = row * side + column, out
                    count += 1
    return count


@njit(cache=True, fastmath=True)
def _tube(form, y, x, angle, radius, length, side, pixels, levels, scratch):
    """The same for a tube, whose level is 0 along its axis."""
    steps, count = max(int(2.5 * (length - 1)), 1), 0
    stride = radius * (length - 1) / steps
    curl, wave, phase = form.bend * np.random.randn(), form.bend * np.random.randn(), 7 * np.random.rand()
    for way in (-1, 1):
        row, column, heading = y, x, angle
        for step in range(steps + 1):
            along = step / steps
            width = radius * (1 - form.taper * along ** (3 + way))
            for r in range(max(int(row - width), 0), min(int(row + width) + 2, side)):
                for c in range(max(int(column - width), 0), min(int(column + width) + 2, side)):
                    out, pixel = np.sqrt((r - row) ** 2 + (c - column) ** 2) / width, r * side + c
                    if out < scratch[pixel]:
                        if scratch[pixel] == 1:
                            pixels[count] = pixel
                            count += 1
                        scratch[pixel] = out
            heading += way * stride / radius * (curl + 1.5 * wave * np.sin(3 * way * along + phase))
            row, column = row + way * stride * np.sin(heading), column + way * stride * np.cos(heading)
    for i in range(count):
        levels[i], scratch[pixels[i]] = scratch[pixels[i]], 1
    return count


@njit(cache=True, fastmath=True)
def layer(form, size, seed):
    """Return a label image of side `FINE * size`, and how far out in its cell each pixel lies."""
    np.random.seed(seed)
    side = FINE * size
    labels, level = np.zeros(side * side, np.int32), np.full(side * side, 9, np.float32)
    pixels, levels, scratch = np.empty(side * side, np.int64), np.empty(side * side), np.ones(side * side)
    placed, n, filled, failures = np.empty((1500, 5)), 0, 0, 0
    packed = form.aligned == 1
    while filled < form.cover * side * side and n < len(placed) and failures < (120 if packed else 40) + n // 2:
        radius = FINE * form.radius * np.exp(form.variety * np.random.randn())
        length = 1 + (form.length - 1) * np.exp((0.28 if form.tube else 0.6) * np.random.randn())
        y, x = np.random.uniform(-0.04, 1.04) * side, np.random.uniform(-0.04, 1.04) * side
        angle = 7 * np.random.rand()
        if n and np.random.rand() < form.colony:
            y, x, heading, other, long = placed[np.random.randint(0 if packed else max(n - 40, 0), n)]
            angle = heading + np.random.randn() * (0.07 + 1.5 * (1 - form.aligned))
            u, v = (
                np.random.uniform(-1, 1) * long * other,
                (radius + other) * np.random.uniform(0.85, 0.98 if packed else 1.1),
            )
            if np.random.rand() < 0.3:
                u, v = (long * other + length * radius) * np.random.uniform(0.9, 1), 0.3 * radius * np.random.randn()
            way = 1 - 2 * np.random.randint(2)
            y += way * (u * np.sin(heading) + v * np.cos(heading))
            x += way * (u * np.cos(heading) - v * np.sin(heading))
        if 0 <= y < side and 0 <= x < side and level[int(y) * side + int(x)] < 1:
            failures += np.random.rand() < 0.1
            continue
        if form.tube:
            count = _tube(form, y, x, angle, radius, length, side, pixels, levels, scratch)
        else:
            count = _blob(form, y, x, angle, radius, length, side, pixels, levels)
        own = held = deep = 0
        for i in range(count):
            own += levels[i] < 1
            held += levels[i] < 1 and level[pixels[i]] < 1
            deep += levels[i] < 0.45 and level[pixels[i]] < 0.45
        if own < 12 or held > form.squeeze * own or deep:
            failures += 1
            continue
        placed[n] = y, x, angle, radius, length
        n, filled, failures = n + 1, filled + own - held, 0
        for i in range(count):
            if levels[i] < level[pixels[i]]:
                labels[pixels[i]], level[pixels[i]] = n, levels[i]
    return labels.reshape(side, side), level.reshape(side, side)


@njit(cache=True, fastmath=True)
def to_outline(labels):
    """Return each pixel's chamfer distance to the nearest change of label. The image's border is none."""
    n = len(labels)
    distance = np.full((n, n), 99, np.float32)
    for way in (1, -1):
        for y in np.arange(n)[::way]:
            for i in range(n):
                x = i if way > 0 else n - 1 - i
                for dy, dx, step in ((0, 1, 0.96), (1, -1, 1.36), (1, 0, 0.96), (1, 1, 1.36)):
                    v, u = y - way * dy, x - way * dx
                    if 0 <= v < n and 0 <= u < n:
                        near = distance[v, u] + step if labels[v, u] == labels[y, x] else step / 2
                        distance[y, x] = min(distance[y, x], near)
    return distance


@njit(cache=True)
def greatest(values, labels):
    """Return the greatest value of each label."""
    most = np.full(labels.max() + 1, 1e-3, np.float32)
    for value, label in zip(values.ravel(), labels.ravel()):  # noqa: B905 (numba)
        most[label] = max(most[label], value)
    return most
