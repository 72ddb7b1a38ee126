"""Solving a cut problem with the chosen engine."""

from collections.abc import Callable
from functools import partial
from importlib import import_module

import numpy as np

from napari_kconvex.solver.cut.flows import Flows
from napari_kconvex.solver.cut.problem import CutProblem

Cutter = Callable[[CutProblem], np.ndarray]
"""Returns, for each node of a problem, whether the smallest best choice takes it."""


def cutter(engine: str = "grid", check_cancelled: Callable[[], None] = lambda: None, repeating: bool = False) -> Cutter:
    """Return the engine of that name. It calls `check_cancelled` now and then, which may raise to cancel.

    `repeating` says that the same nodes will be cut again and again, by one thread.
    """
    solve = import_module(f"{__package__}.{engine}").solve
    if repeating and engine == "grid":
        solve = partial(solve, flows=Flows())
    return lambda problem: solve(problem, check_cancelled) if len(problem.unary) else np.zeros(0, bool)
