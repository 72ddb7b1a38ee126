"""A part's prior as a few plain values, so that a saved result can still be checked."""

from typing import Any

import numpy as np

from napari_kconvex.imageops.points import as_3d
from napari_kconvex.solver.priors import PRIORS, prior_class
from napari_kconvex.solver.priors.elliptical import EllipticalHedgehog
from napari_kconvex.solver.priors.prior import ShapePrior
from napari_kconvex.solver.priors.relaxed import PartPrior


def prior_to_json(prior: PartPrior | None, seeds: np.ndarray) -> dict[str, Any] | None:
    """Return the record of the prior of a part with `seeds`, or None if it needs an image, a field or corrections."""
    return prior.to_json(as_3d(seeds)) if isinstance(prior, ShapePrior) else None


def prior_from_json(record: dict[str, Any] | None, seeds: np.ndarray) -> ShapePrior | None:
    """Return the prior that a record states, or None if it is not one that this installation can rebuild."""
    if record is None:
        return None
    name, theta = record["name"], float(record["theta"])
    if name == "ellipse":
        centre, matrix = np.reshape(record["centre"], 3), np.reshape(record["matrix"], (3, 3))
        return EllipticalHedgehog(as_3d(seeds), theta, centre=centre, matrix=matrix)
    return prior_class(name)(as_3d(seeds), theta) if name in PRIORS and not prior_class(name).needs_guide else None
