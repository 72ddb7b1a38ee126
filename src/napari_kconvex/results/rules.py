"""A part's prior as a few plain values, so that a saved result can still be checked."""

from typing import Any

import numpy as np

from napari_kconvex.imageops.points import solid
from napari_kconvex.solver.priors.elliptical import EllipseHedgehog
from napari_kconvex.solver.priors.prior import Prior, Rule


def describe_rule(rule: Rule | None, seeds: np.ndarray) -> dict[str, Any] | None:
    """Return, ready for JSON, the rule of a part with `seeds`; None if it needs an image or a field to be stated."""
    if isinstance(rule, EllipseHedgehog):
        return {"name": "ellipse", "theta": rule.theta, "centre": rule.centre.tolist(), "matrix": rule.matrix.tolist()}
    if not isinstance(rule, Prior) or rule.name == "geodesic" or rule.field is not None:
        return None
    return {"name": rule.name, "theta": rule.theta} if np.array_equal(rule.seeds, solid(seeds)) else None


def restore_rule(record: dict[str, Any] | None, seeds: np.ndarray) -> Rule | None:
    """Undo `describe_rule`."""
    if record is None:
        return None
    seeds = solid(seeds)
    if record["name"] == "ellipse":
        centre, matrix = np.reshape(record["centre"], 3), np.reshape(record["matrix"], (3, 3))
        return EllipseHedgehog(seeds, centre, matrix, float(record["theta"]))
    return Prior(seeds, record["name"], float(record["theta"]))
