"""A prior that corrections have lifted in places."""

from dataclasses import dataclass

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box, Patch
from napari_kconvex.solver.priors.prior import ShapePrior


@dataclass(frozen=True, eq=False)
class RelaxedPrior:
    """The prior of a part that obeyed `prior` until the pixels in `added` and `removed` were corrected."""

    prior: ShapePrior
    added: tuple[Patch, ...] = ()
    removed: tuple[Patch, ...] = ()

    @property
    def seeds(self) -> np.ndarray:
        return self.prior.seeds

    @property
    def title(self) -> str:
        return self.prior.title

    def violations(self, mask: np.ndarray, box: Box, pixel: tuple[float, ...]) -> np.ndarray:
        """Return the prior's violations by `mask` with its corrections undone."""
        frame = boxes.enclosing([box, *(own for own, _ in self.removed)])
        added, removed = boxes.painted(self.added, frame), boxes.painted(self.removed, frame)
        violations = self.prior.violations((boxes.reframed(mask, box, frame) | removed) > added, frame, pixel)
        return (violations > (added | removed))[boxes.inside(box, frame)]


PartPrior = ShapePrior | RelaxedPrior
"""What a part of a result can be checked against."""
