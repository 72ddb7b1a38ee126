"""The second engine: Boykov and Kolmogorov's algorithm, through PyMaxflow."""

from collections.abc import Callable

import numpy as np

from napari_kconvex.errors import InputError, require_memory
from napari_kconvex.solver.cut.problem import HARD, CutProblem

try:
    import maxflow
except ImportError as error:
    raise InputError(
        "The pymaxflow engine needs PyMaxflow, which is not installed; use the grid engine, which gives the same "
        "result, or run `pip install PyMaxflow`, which may need a C++ compiler."
    ) from error


def solve(problem: CutProblem, check_cancelled: Callable[[], None]) -> np.ndarray:
    """Return which nodes are in. The library holds the GIL, so `check_cancelled` is called only before it starts."""
    index, places, offsets, capacity, unary = problem
    edges = int(np.count_nonzero(capacity[:, ::2])) + int(np.count_nonzero(capacity[:, 1::2]))
    edges = min(edges, capacity.size // 2)
    # PyMaxflow ends the process when an allocation fails.
    require_memory(64 * edges + 120 * len(unary), "The pymaxflow engine", "use the grid engine")
    graph = maxflow.Graph[float](len(unary), edges)
    nodes = graph.add_grid_nodes(len(unary))
    # Finite, since it hangs on infinite paths, and more than any cut. Doubles hold these integers exactly.
    unbreakable = float(np.abs(unary).sum()) + 1
    for k in range(0, len(offsets), 2):
        neighbours = index[places + offsets[k]] - 1
        forward, backward = capacity[:, k], capacity[neighbours, k + 1]
        linked = np.flatnonzero((neighbours >= 0) & ((forward | backward) > 0))
        both = (np.where(way[linked] == HARD, unbreakable, way[linked]) for way in (forward, backward))
        if len(linked):
            graph.add_edges(linked, neighbours[linked], *both)
    graph.add_grid_tedges(nodes, np.maximum(-unary, 0), np.maximum(unary, 0))
    check_cancelled()
    graph.maxflow()
    # The sink's side is the nodes that can still reach it: the smallest choice.
    return graph.get_grid_segments(nodes)
