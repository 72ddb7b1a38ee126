"""The default engine: push-relabel on the implicit grid.

A negative unary is excess, a positive a deficit. Excess is pushed toward deficits until none can reach one. The nodes
that can still reach a deficit are then the smallest best choice.

Each loop over a node's neighbours first gathers a bit mask without branching, then visits only the set bits: a
branch for each neighbour would be mispredicted about every other time.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from napari_kconvex.imageops.kernels import kernel, lowest_bit, zeros_above
from napari_kconvex.imageops.threads import in_runs
from napari_kconvex.solver.cut.flows import Flows
from napari_kconvex.solver.cut.problem import HARD, CutProblem

UNREACHED = 1
DEFICIT = 2**31 - 1


class Flow(NamedTuple):
    """A preflow.

    Attributes
    ----------
    depth
        Laid out like the problem's `numbers`: `DEFICIT` less a lower bound on the node's distance from a deficit,
        `UNREACHED` if it can reach none, and 0 where there is no node.
    outward, inward
        Bit k is set if the edge to, or from, neighbour k has room.
    queue, passed
        The nodes in the order that a search found them, and the excess that it passed on its way to each.
    active
        A bit a node, 64 a word: set if it has excess that may yet reach a deficit.
    """

    residual: np.ndarray
    excess: np.ndarray
    depth: np.ndarray
    outward: np.ndarray
    inward: np.ndarray
    queue: np.ndarray
    passed: np.ndarray
    active: np.ndarray


def solve(problem: CutProblem, check_cancelled: Callable[[], None], flows: Flows | None = None) -> np.ndarray:
    """Return which nodes are in. `check_cancelled` is called between rounds, and may raise to cancel.

    The search starts from the flow in `flows` that was last found on the same nodes, and leaves its own there.
    """
    rewards, costs = problem.unary.clip(min=0).sum(), -problem.unary.clip(max=0).sum()
    # Excess that lies behind other excess may never be needed, so it is left alone at first.
    some = problem.capacity[::17]
    horizon = 1 + 0.03 * float(max(some.sum(axis=1, where=some < HARD).max(), (rewards + costs) / len(problem.unary)))
    # Where most excess is never needed, depths go stale more slowly.
    effort = 3 if costs > 4 * rewards else 2
    start = problem._replace(capacity=np.empty_like(problem.capacity), unary=problem.unary.copy())
    in_runs(lambda run: np.copyto(start.capacity[run], problem.capacity[run]), len(problem.unary))
    if flows is not None:
        flows.replay(start)
    flow = _drain(start, horizon, effort, check_cancelled)
    if flows is not None:
        flows.keep(problem, flow.residual)
    if min(rewards, costs) >= HARD and _fills_hard_edge(problem.capacity, flow.residual):
        wide = np.where(problem.capacity == HARD, np.int64(2**61), problem.capacity)
        flow = _drain(problem._replace(capacity=wide), horizon, effort, check_cancelled)
    return flow.depth[problem.places] > UNREACHED


def _drain(problem: CutProblem, horizon: float, effort: int, check_cancelled: Callable[[], None]) -> Flow:
    """The problem's capacities become the residuals."""
    flow = _no_flow(problem, np.zeros(len(problem.numbers), np.int32))
    while _advance(problem, flow, horizon, effort):
        horizon *= 1.4
        check_cancelled()
    return flow


@kernel
def _fills_hard_edge(capacity: np.ndarray, residual: np.ndarray) -> bool:
    """Whether 32 bits were too few: so much flow wanted one hard edge that it is full."""
    full = False
    for v in range(len(capacity)):
        for k in range(capacity.shape[1]):
            full |= (capacity[v, k] == HARD) & (residual[v, k] == 0)
    return full


@kernel
def _no_flow(problem: CutProblem, depth: np.ndarray) -> Flow:
    index, places, offsets, residual, unary = problem
    count = len(places)
    excess, outward, inward = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count + 1, np.int64)
    inward[:] = 0
    for v in range(count):
        edges = np.int64(0)
        for k in range(len(offsets)):
            room = np.int64(residual[v, k] > 0)
            edges |= room << k
            inward[np.uint64(index[np.uint64(places[v] + offsets[k])])] |= room << (k ^ 1)
        outward[v], excess[v] = edges, -unary[v]
    queue, passed = np.empty(count + 1, np.int32), np.empty(count + 1, np.float32)
    return Flow(residual, excess, depth, outward, inward[1:], queue, passed, np.empty(count // 64 + 1, np.int64))


@kernel
def _advance(problem: CutProblem, flow: Flow, horizon: float, effort: int) -> bool:
    """Do a round of `effort` discharges a node. Return False, with exact depths, once no excess reaches a deficit."""
    reached = _measure_depths(problem, flow, horizon)
    # A literal False would compile twice.
    budget, forward = effort * reached, reached < 0
    while budget > 0:
        work = _sweep(problem, flow, forward)
        budget, forward = (budget - work - len(flow.active)) * (work > 0), not forward
    return reached > 0


@kernel
def _measure_depths(problem: CutProblem, flow: Flow, horizon: float) -> int:
    """Search outward from the deficits, each path until it has passed more excess than `horizon`.

    Returns the number of nodes found, or 0 if none has excess; then no path was cut short, and the depths are exact.
    """
    index, places, offsets, _, _ = problem
    _, excess, depth, _, inward, queue, passed, active = flow
    active[:], end = 0, 0
    for i in range(len(excess)):
        depth[np.uint64(places[i])] = DEFICIT if excess[i] < 0 else UNREACHED
        queue[end], passed[end] = i, 0
        end += excess[i] < 0
    done, any_active = 0, False
    while done < end:
        v = np.uint64(queue[done])
        so_far = passed[done] + max(excess[v], 0)
        done += 1
        any_active |= excess[v] > 0
        active[v >> np.uint64(6)] |= np.int64(excess[v] > 0) << (np.int64(v) & 63)
        place, edges, found = places[v], inward[v] * (so_far <= horizon), np.int64(0)
        while edges:
            k = lowest_bit(edges)
            edges &= edges - 1
            found |= np.int64(depth[np.uint64(place + offsets[np.uint64(k)])] == UNREACHED) << k
        while found:
            there = np.uint64(place + offsets[np.uint64(lowest_bit(found))])
            found &= found - 1
            depth[there] = depth[np.uint64(place)] - 1
            queue[end], passed[end] = index[there] - 1, so_far
            end += 1
    return end * any_active


@kernel
def _sweep(problem: CutProblem, flow: Flow, forward: bool) -> int:
    """Discharge each active node up to twice, in memory order, which the cache favours over a queue's.

    A discharge puts the node one above its deepest neighbours and pushes to those, so an edge with room never leads
    more than one deeper. Returns the number of discharges.
    """
    index, places, offsets, _, _ = problem
    residual, excess, depth, outward, inward, _, _, active = flow
    work = 0
    for i in range(len(active)):
        word, ahead = np.uint64(i if forward else len(active) - 1 - i), np.int64(-1)
        while active[word] & ahead:
            waiting = active[word] & ahead
            bit = lowest_bit(waiting) if forward else 63 - zeros_above(waiting)
            ahead = np.int64(-2) << bit if forward else ~(np.int64(-1) << bit)
            v = np.uint64(np.int64(word) * 64 + bit)
            left, place, edges, level, stop = excess[v], places[v], outward[v], np.int64(DEFICIT), work + 2
            while left and level > UNREACHED and work < stop:
                work += 1
                unseen, deepest, best = edges, np.int64(0), np.int64(UNREACHED + 1)
                while unseen:
                    k = lowest_bit(unseen)
                    unseen &= unseen - 1
                    there = np.int64(depth[np.uint64(place + offsets[np.uint64(k)])])
                    deepest = (deepest & -np.int64(there <= best)) | np.int64(there >= best) << k
                    best = max(best, there)
                level = best - 1
                while deepest and left:
                    k = lowest_bit(deepest)
                    deepest &= deepest - 1
                    u = np.uint64(index[np.uint64(place + offsets[np.uint64(k)])] - 1)
                    space = residual[v, np.uint64(k)]
                    sent = min(left, space)
                    full = np.int64(sent == space)
                    residual[v, np.uint64(k)] = space - sent
                    residual[u, np.uint64(k ^ 1)] += sent
                    edges &= ~(full << k)
                    inward[u] &= ~(full << (k ^ 1))
                    inward[v] |= 1 << k
                    outward[u] |= 1 << (k ^ 1)
                    excess[u] += sent
                    active[u >> np.uint64(6)] |= np.int64(excess[u] > 0) << (np.int64(u) & 63)
                    left -= sent
            excess[v], outward[v], depth[np.uint64(place)] = left, edges, level
            active[word] &= ~(np.int64((left == 0) | (level == UNREACHED)) << bit)
    return work
