"""A prior that corrections have lifted in places."""

from dataclasses import dataclass

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.boxes import Box, Patch
from napari_kconvex.solver.priors.prior import Prior


@dataclass(frozen=True, eq=False)
class Loosened:
    """The rule of a part that obeyed `prior` until the pixels in `added` and `removed` were corrected."""

    prior: Prior
    added: tuple[Patch, ...] = ()
    removed: tuple[Patch, ...] = ()

    @property
    def seeds(self) -> np.ndarray:
        return self.prior.seeds

    def faults(self, mask: np.ndarray, box: Box, pixel: tuple[float, ...]) -> np.ndarray:
        """See `Rule`. The mask is judged with its corrections undone."""
        frame = boxes.enclosing([box, *(own for own, _ in self.removed)])
        added, removed = boxes.painted(self.added, frame), boxes.painted(self.removed, frame)
        faults = self.prior.faults((boxes.reframed(mask, box, frame) | removed) > added, frame, pixel)
        return (faults > (added | removed))[boxes.inside(box, frame)]
