"""The default engine: push-relabel on the implicit grid.

A node's loss is excess and its gain a deficit. Excess is pushed toward deficits until none can reach one. The nodes
that can still reach a deficit are then the smallest best choice.

Each loop over a node's neighbours first gathers a bit mask without branching, then visits only the set bits: a
branch for each neighbour would be mispredicted about every other time.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from napari_kconvex.solver.cut.problem import HARD, CutProblem
from napari_kconvex.solver.kernels import kernel, lowest_bit

UNREACHED = 1
DEFICIT = 2**31 - 1


class Flow(NamedTuple):
    """A preflow.

    Attributes
    ----------
    depth
        Laid out like the problem's `index`: `DEFICIT` less a lower bound on the node's distance from a deficit,
        `UNREACHED` if it can reach none, and 0 where there is no node.
    outward, inward
        Bit k is set if the edge to, or from, neighbour k has room.
    """

    residual: np.ndarray
    excess: np.ndarray
    depth: np.ndarray
    outward: np.ndarray
    inward: np.ndarray
    queue: np.ndarray


def solve(problem: CutProblem, pause: Callable[[], None]) -> np.ndarray:
    """Return which nodes are in. `pause` is called between rounds, and may raise to cancel."""
    chosen = _drain(problem, problem.capacity.copy(), pause)
    if _fills_hard_edge(problem, chosen):
        chosen = _drain(problem, np.where(problem.capacity == HARD, np.int64(2**61), problem.capacity), pause)
    return chosen


@kernel
def smallest_cut(problem: CutProblem) -> np.ndarray:
    """`solve` for use inside a kernel. The gains or the losses must add up to less than `HARD`."""
    flow = _no_flow(problem, problem.capacity.copy(), np.zeros_like(problem.index))
    while _advance(problem, flow):
        pass
    return flow.depth[problem.places] > UNREACHED


def _drain(problem: CutProblem, residual: np.ndarray, pause: Callable[[], None]) -> np.ndarray:
    flow = _no_flow(problem, residual, np.zeros(len(problem.index), np.int32))
    while _advance(problem, flow):
        pause()
    return flow.depth[problem.places] > UNREACHED


def _fills_hard_edge(problem: CutProblem, chosen: np.ndarray) -> bool:
    """Whether 32 bits were too few: so much flow wanted one hard edge that the cut went through it."""
    if min(problem.gain.clip(min=0).sum(), -problem.gain.clip(max=0).sum()) < HARD:
        return False
    index, places, offsets, capacity, _ = problem
    out = np.flatnonzero(~chosen)
    nodes, steps = np.nonzero(capacity[out] == HARD)
    return bool(chosen[index[places[out[nodes]] + offsets[steps]] - 1].any())


@kernel
def _no_flow(problem: CutProblem, residual: np.ndarray, depth: np.ndarray) -> Flow:
    index, places, offsets, _, gain = problem
    count = len(places)
    excess, outward, inward = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count + 1, np.int64)
    inward[:] = 0
    for v in range(count):
        edges = 0
        for k in range(len(offsets)):
            room = np.int64(residual[v, k] > 0)
            edges |= room << k
            inward[np.uint64(index[np.uint64(places[v] + offsets[k])])] |= room << (k ^ 1)
        outward[v], excess[v] = edges, -gain[v]
    return Flow(residual, excess, depth, outward, inward[1:], np.empty(count + 1, np.int32))


@kernel
def _advance(problem: CutProblem, flow: Flow) -> bool:
    """Do one round. Return False, with exact depths, once no excess can reach a deficit."""
    active = _measure_depths(problem, flow)
    _discharge(problem, flow, active)
    return active > 0


@kernel
def _measure_depths(problem: CutProblem, flow: Flow) -> int:
    """Search outward from the deficits, and queue the nodes that can send them excess. Returns their number.

    The farthest come first, so that their excess travels together.
    """
    index, places, offsets, _, _ = problem
    _, excess, depth, _, inward, queue = flow
    end = 0
    for v in range(len(excess)):
        depth[np.uint64(places[v])] = DEFICIT if excess[v] < 0 else UNREACHED
        queue[end] = v
        end += excess[v] < 0
    done = 0
    while done < end:
        v = np.uint64(queue[done])
        done += 1
        place, found = places[v], 0
        for k in range(len(offsets)):
            found |= np.int64(depth[np.uint64(place + offsets[k])] == UNREACHED) << k
        found &= inward[v]
        while found:
            there = np.uint64(place + offsets[np.uint64(lowest_bit(found))])
            found &= found - 1
            depth[there] = depth[np.uint64(place)] - 1
            queue[end] = index[there] - 1
            end += 1
    active = 0
    for i in range(end):
        queue[active] = queue[i]
        active += excess[np.uint64(queue[i])] > 0
    for i in range(active // 2):
        queue[i], queue[active - 1 - i] = queue[active - 1 - i], queue[i]
    return active


@kernel
def _discharge(problem: CutProblem, flow: Flow, active: int) -> None:
    """Push and relabel, first in first out, until the queue is empty or the depths are worth measuring again.

    Invariant: an edge with room never leads more than one deeper.
    """
    index, places, offsets, _, _ = problem
    residual, excess, depth, outward, inward, queue = flow
    head, tail, room = 0, active, len(queue)
    budget = len(excess) + 16
    while head != tail and budget > 0:
        v = np.uint64(queue[head])
        head = head + 1 if head + 1 < room else 0
        place, left, edges = places[v], excess[v], outward[v]
        level, deeper, best = depth[np.uint64(place)], 0, 0
        for k in range(len(offsets)):
            there = np.int64(depth[np.uint64(place + offsets[k])]) & -(edges >> k & 1)
            deeper |= np.int64(there > level) << k
            best = max(best, there * (there <= level))
        while deeper and left:
            k = lowest_bit(deeper)
            deeper &= deeper - 1
            u = np.uint64(index[np.uint64(place + offsets[np.uint64(k)])] - 1)
            space, held = residual[v, np.uint64(k)], excess[u]
            sent = min(left, space)
            full = np.int64(sent == space)
            residual[v, np.uint64(k)] = space - sent
            residual[u, np.uint64(k ^ 1)] += sent
            edges &= ~(full << k)
            inward[u] &= ~(full << (k ^ 1))
            inward[v] |= 1 << k
            outward[u] |= 1 << (k ^ 1)
            queue[tail] = u
            tail += (held <= 0) & (held + sent > 0)
            tail = tail if tail < room else 0
            excess[u] = held + sent
            left -= sent
        excess[v], outward[v] = left, edges
        if left:
            budget -= 1
            depth[np.uint64(place)] = max(best - 1, UNREACHED)
            if best > UNREACHED:
                queue[tail] = v
                tail = tail + 1 if tail + 1 < room else 0
