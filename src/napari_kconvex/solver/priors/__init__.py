"""Shape priors: what one part may look like.

`Settings` reads the names in `PRIORS`, so this file imports nothing that is slow to load.
"""

from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from napari_kconvex.solver.priors.prior import ShapePrior

PRIORS = {
    "hedgehog": "hedgehog:Hedgehog",
    "star": "star:Star",
    "geodesic": "geodesic_star:GeodesicStar",
    "convex": "convex:Convex",
}
"""Each prior that users can choose: its name, and its `module:Class` in this folder."""


@cache
def prior_class(name: str) -> "type[ShapePrior]":
    """Return the class of the prior that `PRIORS` lists under `name`."""
    return resolve_name(f"{__name__}.{PRIORS[name]}")
