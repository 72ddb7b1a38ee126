"""Keeping a cut's flow for the next cut on the same nodes.

Sending any flow along a problem's edges changes the cost of every choice by the same amount. So an earlier flow
cannot change the result, and if little else has changed it leaves little to do.
"""

import numpy as np

from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.imageops.threads import in_runs
from napari_kconvex.solver.cut.problem import CutProblem

MOST_BYTES = 1e9


class Flows:
    """For each set of nodes, those that carried flow, and how much toward each even-numbered neighbour."""

    def __init__(self) -> None:
        self._kept: dict[tuple[int, ...], tuple[np.ndarray, np.ndarray]] = {}

    def keep(self, problem: CutProblem, residual: np.ndarray) -> None:
        if sum(sent.nbytes for _, sent in self._kept.values()) < MOST_BYTES:
            carrying = np.empty(len(residual), bool)
            in_runs(lambda run: _mark_carrying(problem.capacity[run], residual[run], carrying[run]), len(carrying))
            nodes = np.flatnonzero(carrying)
            sent = np.empty((len(nodes), len(problem.offsets) // 2), np.int32)
            _note(problem.capacity, residual, nodes, sent)
            self._kept[_key(problem)] = nodes, sent

    def replay(self, problem: CutProblem) -> None:
        """Send as much of the kept flow as fits through a problem, changing its capacities and unary terms in place."""
        if kept := self._kept.pop(_key(problem), None):
            _send(problem, *kept)


def _key(problem: CutProblem) -> tuple[int, ...]:
    return *problem.capacity.shape, int(problem.places.sum())


@kernel
def _mark_carrying(capacity: np.ndarray, residual: np.ndarray, carrying: np.ndarray) -> None:
    for v in range(len(capacity)):
        differs = 0
        for k in range(capacity.shape[1]):
            differs |= capacity[v, k] ^ residual[v, k]
        carrying[v] = differs != 0


@kernel
def _note(capacity: np.ndarray, residual: np.ndarray, nodes: np.ndarray, sent: np.ndarray) -> None:
    for row in range(len(nodes)):
        for j in range(sent.shape[1]):
            sent[row, j] = capacity[nodes[row], 2 * j] - residual[nodes[row], 2 * j]


@kernel
def _send(problem: CutProblem, nodes: np.ndarray, sent: np.ndarray) -> None:
    index, places, offsets, capacity, unary = problem
    for row in range(len(nodes)):
        v = nodes[row]
        for k in range(0, len(offsets), 2):
            u = index[places[v] + offsets[k]] - 1
            if u >= 0 and sent[row, k // 2]:
                amount = min(max(sent[row, k // 2], -capacity[u, k + 1]), capacity[v, k])
                capacity[v, k] -= amount
                capacity[u, k + 1] += amount
                unary[v] += amount
                unary[u] -= amount
