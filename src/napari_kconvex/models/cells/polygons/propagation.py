"""Belief propagation between the rays of one polygon."""

from typing import Any

import numpy as np

from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.imageops.lanes import load, slid, store, summed
from napari_kconvex.models.cells.polygons.rays import Rays

LANES = 64
"""A message has room for this many bins."""
_HEADROOM, _FLOOR = 1e30, np.float32(1e-20)
"""Likelihoods are scaled by the first and messages raised by the second, so that their products fit float32."""


@kernel
def _exponentiate(belief: np.ndarray) -> np.ndarray:
    """Turn log-likelihoods, (bins, rays), into likelihoods whose greatest on each ray is 1. Return each ray's sum."""
    bins, count = belief.shape
    top, total = np.full(count, -np.inf), np.zeros(count)
    for j in range(bins):
        for k in range(count):
            top[k] = max(top[k], belief[j, k])
    for j in range(bins):
        for k in range(count):
            # exp(x) as exp(x / 256)^256, since a call of exp is not vectorised.
            x = max(belief[j, k] - top[k], -40.0) * (1 / 256)
            power = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24))))
            for _ in range(8):
                power *= power
            belief[j, k] = power
            total[k] += power
    return total


@kernel
def propagate(rays: Rays, decay: float, belief: np.ndarray) -> None:
    """Turn log-likelihoods, (bins, rays), into multiples of the marginals.

    Each bin of difference between neighbouring rays costs a factor `decay`.
    """
    (bins, count), links, replies, slots = belief.shape, rays.links, rays.replies, rays.links.shape[1]
    order, ranks = _schedule(rays, _exponentiate(belief))
    own, messages = np.zeros(count * LANES, np.float32), np.ones(count * slots * LANES, np.float32)
    powers = (decay**2.0 ** np.arange(6)).astype(np.float32)
    for j in range(bins):
        for k in range(count):
            own[np.uint64(k * LANES + j)] = _HEADROOM * belief[j, k]
    # Round a circle, the quarter of a lap more carries the end's message past the start. The two ways round are
    # independent, so they take turns, and neither waits for its last message.
    ring = rays.ndim == 2
    for turn in range(2 * (count + count // 4) if ring else 4 * count):
        step, sweep = (turn >> 1, turn & 1) if ring else (turn % count, turn // count)
        way = -1 if sweep % 2 else 1
        k = order[(way * step - sweep % 2 * (not ring)) % count]
        for slot in range(slots):
            ahead = way * (ranks[links[k, slot]] - ranks[k])
            if links[k, slot] < 0 or (ahead != 1 and ahead != 1 - count if ring else ahead < 0):
                continue
            lanes = load(own, k * LANES, LANES)
            for other in range(slots):
                if other != slot:
                    lanes = lanes * load(messages, (k * slots + other) * LANES, LANES)
            lanes = lanes * (np.float32(1) / summed(lanes)) + _FLOOR
            store(messages, (links[k, slot] * slots + replies[k, slot]) * LANES, _smeared(lanes, powers))
    for k in range(count):
        lanes = load(own, k * LANES, LANES)
        for slot in range(slots):
            lanes = lanes * load(messages, (k * slots + slot) * LANES, LANES)
        store(own, k * LANES, lanes)
    for j in range(bins):
        for k in range(count):
            belief[j, k] = own[np.uint64(k * LANES + j)]


@kernel
def _smeared(lanes: Any, powers: np.ndarray) -> Any:
    """Return, for each lane i, the sum of `lanes[j] * decay^|i - j|`. `powers` are decay to the 1, 2, 4, ... 32."""
    up, down = lanes + slid(lanes, 1) * powers[0], lanes + slid(lanes, -1) * powers[0]
    up, down = up + slid(up, 2) * powers[1], down + slid(down, -2) * powers[1]
    up, down = up + slid(up, 4) * powers[2], down + slid(down, -4) * powers[2]
    up, down = up + slid(up, 8) * powers[3], down + slid(down, -8) * powers[3]
    up, down = up + slid(up, 16) * powers[4], down + slid(down, -16) * powers[4]
    return up + slid(up, 32) * powers[5] + down + slid(down, -32) * powers[5] - lanes


@kernel
def _schedule(rays: Rays, spread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the order in which the rays send, and each one's rank in it.

    A few sweeps do not converge, so the order tells in the outline. It starts where the rays are surest, whatever
    way the image lies: round a circle at that ray, and across a sphere on that side.
    """
    count, u = len(spread), rays.directions
    order, ranks, along = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count)
    first, z, y, x = 0, 0.0, 0.0, 0.0
    for k in range(count):
        first = k if spread[k] < spread[first] else first
        z, y, x = z + u[k, 0] / spread[k], y + u[k, 1] / spread[k], x + u[k, 2] / spread[k]
    for k in range(count):
        along[k] = u[k, 0] * z + u[k, 1] * y + u[k, 2] * x
    for k in range(count):
        ranks[k] = (k - first) % count if rays.ndim == 2 else 0
        for other in range(count * (rays.ndim == 3)):
            ranks[k] += along[other] > along[k] or (along[other] == along[k] and other < k)
        order[ranks[k]] = k
    return order, ranks
