"""A binary labelling problem on some pixels of a grid."""

from typing import NamedTuple

import numpy as np

from napari_kconvex.imageops.kernels import kernel

HARD = 2**30 - 1
"""The capacity that stands for a hard constraint. Twice it fits 32 bits, so a residual cannot overflow."""


class CutProblem(NamedTuple):
    """Choose the nodes that are in, so as to minimise

        sum of capacity[v, k] over the nodes v that are out and whose neighbour k is in
        - sum of gain[v] over the nodes that are in.

    Of several best choices the engines return the smallest, which is unique. All in and all out both break no
    constraint, so a problem is always feasible.

    Attributes
    ----------
    numbers, places, offsets
        The implicit grid: node v's neighbour k is node `numbers[places[v] + offsets[k]] - 1`, and -1 means none.
        Offset `k ^ 1` undoes offset `k`.
    capacity
        int32, shape (nodes, offsets), from 0 to `HARD`; 0 wherever there is no neighbour.
    unary
        int64, one a node: the unary potential, which is the net capacity of its terminal edges.
    """

    numbers: np.ndarray
    places: np.ndarray
    offsets: np.ndarray
    capacity: np.ndarray
    unary: np.ndarray


def blank_problem(pixels: np.ndarray, size: int, offsets: np.ndarray, unary: np.ndarray) -> CutProblem:
    """Return the problem, with no edges yet, whose nodes are the flat `pixels` of an array of `size`."""
    margin = int(offsets.max(initial=0))
    index = np.zeros(size + 2 * margin, np.int32)
    places = pixels + margin
    index[places] = np.arange(1, len(pixels) + 1, dtype=np.int32)
    return CutProblem(index, places, offsets, np.zeros((len(pixels), len(offsets)), np.int32), unary)


@kernel
def cost_change(problem: CutProblem, before: np.ndarray, after: np.ndarray) -> int:
    """Return the cost of the choice `after` less that of `before`, reading only the edges of nodes that differ."""
    index, places, offsets, capacity, unary = problem
    change = 0
    for v in range(len(places)):
        if before[v] == after[v]:
            continue
        change += unary[v] if before[v] else -unary[v]
        for k in range(len(offsets)):
            u = index[places[v] + offsets[k]] - 1
            if u < 0:
                continue
            change += capacity[v, k] * (int(after[u] > after[v]) - int(before[u] > before[v]))
            if before[u] == after[u]:
                change += capacity[u, k ^ 1] * (int(after[v] > after[u]) - int(before[v] > before[u]))
    return change
