"""Solving a cut problem with the chosen engine."""

from collections.abc import Callable
from importlib import import_module

import numpy as np

from napari_kconvex.solver.cut.problem import CutProblem

Cutter = Callable[[CutProblem], np.ndarray]
"""Returns, for each node of a problem, whether the smallest best choice takes it."""


def cutter(engine: str = "grid", pause: Callable[[], None] = lambda: None) -> Cutter:
    """Return the engine of that name. It calls `pause` now and then, which may raise to cancel."""
    solve = import_module(f"{__package__}.{engine}").solve
    return lambda problem: solve(problem, pause) if len(problem.gain) else np.zeros(0, bool)
