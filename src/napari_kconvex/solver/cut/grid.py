"""The default engine: push-relabel on the implicit grid.

A node's loss is excess and its gain a deficit. Excess is pushed toward deficits until none can reach one. The nodes
that can still reach a deficit are then the smallest best choice.
"""

from collections.abc import Callable

import numpy as np

from napari_kconvex.solver.cut.problem import HARD, CutProblem
from napari_kconvex.solver.kernels import kernel

UNREACHED = 2**31 - 2


def solve(problem: CutProblem, pause: Callable[[], None]) -> np.ndarray:
    """Return which nodes are in. `pause` is called between rounds, and may raise to cancel."""
    chosen = _drain(problem, problem.capacity.copy(), pause)
    if _fills_hard_edge(problem, chosen):
        chosen = _drain(problem, np.where(problem.capacity == HARD, np.int64(2**61), problem.capacity), pause)
    return chosen


def _drain(problem: CutProblem, residual: np.ndarray, pause: Callable[[], None]) -> np.ndarray:
    excess = -problem.gain
    height = np.empty(len(excess) + 1, np.int32)
    queue = np.empty(len(excess) + 1, np.int32)
    grid = problem.index, problem.places, problem.offsets
    while active := measure_heights(*grid, residual, excess, height, queue):
        discharge(*grid, residual, excess, height, queue, active)
        pause()
    return height[1:] < UNREACHED


def _fills_hard_edge(problem: CutProblem, chosen: np.ndarray) -> bool:
    """Whether 32 bits were too few: so much flow wanted one hard edge that the cut went through it."""
    if min(problem.gain.clip(min=0).sum(), -problem.gain.clip(max=0).sum()) < HARD:
        return False
    return _cuts_hard_edge(problem, chosen)


@kernel
def _cuts_hard_edge(problem: CutProblem, chosen: np.ndarray) -> bool:
    index, places, offsets, capacity, _ = problem
    for v in range(len(places)):
        if not chosen[v]:
            for k in range(len(offsets)):
                if capacity[v, k] == HARD and chosen[index[places[v] + offsets[k]] - 1]:
                    return True
    return False


@kernel
def measure_heights(
    index: np.ndarray,
    places: np.ndarray,
    offsets: np.ndarray,
    residual: np.ndarray,
    excess: np.ndarray,
    height: np.ndarray,
    queue: np.ndarray,
) -> int:
    """Set `height[v + 1]` to node v's distance from a deficit, and queue the nodes that can send it excess.

    Returns their number. The farthest come first, so that their excess travels together.
    """
    height[0] = UNREACHED + 1
    end = 0
    for v in range(len(excess)):
        height[v + 1] = 0 if excess[v] < 0 else UNREACHED
        queue[end] = v
        end += excess[v] < 0
    done = 0
    while done < end:
        v = np.uint64(queue[done])
        done += 1
        above, place = height[v + np.uint64(1)] + 1, places[v]
        for k in range(len(offsets)):
            u = np.uint64(index[np.uint64(place + offsets[k])])
            if height[u] == UNREACHED and residual[u - np.uint64(1), np.uint64(k ^ 1)] > 0:
                height[u] = above
                queue[end] = u - np.uint64(1)
                end += 1
    active = 0
    for i in range(end):
        queue[active] = queue[i]
        active += excess[queue[i]] > 0
    for i in range(active // 2):
        queue[i], queue[active - 1 - i] = queue[active - 1 - i], queue[i]
    return active


@kernel
def discharge(
    index: np.ndarray,
    places: np.ndarray,
    offsets: np.ndarray,
    residual: np.ndarray,
    excess: np.ndarray,
    height: np.ndarray,
    queue: np.ndarray,
    active: int,
) -> None:
    """Push and relabel, first in first out, until the queue is empty or the heights are worth measuring again.

    Invariant: a residual edge never drops by more than one in height.
    """
    head, tail, room = 0, active, len(queue)
    budget = len(excess) // 2 + 16
    while head != tail and budget > 0:
        v = np.uint64(queue[head])
        head = head + 1 if head + 1 < room else 0
        level, place, left = height[v + np.uint64(1)], places[v], excess[v]
        lowest = UNREACHED
        for k in range(len(offsets)):
            space = residual[v, k]
            u = np.uint64(index[np.uint64(place + offsets[k])])
            there = height[u] if space > 0 else UNREACHED
            if there >= level:
                lowest = min(lowest, there)
                continue
            u -= np.uint64(1)
            flow = min(left, space)
            residual[v, k] -= flow
            residual[u, np.uint64(k ^ 1)] += flow
            if -flow < excess[u] <= 0:
                queue[tail] = u
                tail = tail + 1 if tail + 1 < room else 0
            excess[u] += flow
            left -= flow
            if left == 0:
                break
        excess[v] = left
        if left > 0:
            budget -= 1
            height[v + np.uint64(1)] = min(lowest + 1, UNREACHED)
            if lowest < UNREACHED:
                queue[tail] = v
                tail = tail + 1 if tail + 1 < room else 0
