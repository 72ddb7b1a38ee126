"""Another tool's probability map as the appearance."""

import numpy as np
from scipy.special import logit

from napari_kconvex.imageops.grids import Grid
from napari_kconvex.imageops.sampler import Sampler
from napari_kconvex.imageops.scale import Scale
from napari_kconvex.models.appearance.protocol import Appearance

LEAST = 1e-3
"""No probability is taken as nearer to 0 or 1 than this, so that one pixel cannot outweigh everything."""
_AS_GIVEN = Scale(*np.array([[0.0], [1.0], [LEAST], [1 - LEAST]]))


class ProbabilityMap(Appearance):
    """The log-odds are those of the map that `sampler` reads, and the edges are the map's too."""

    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler

    def odds_on(self, grid: Grid) -> np.ndarray:
        return logit(self._sampler.means(grid, _AS_GIVEN)[0])

    def log_odds(self, values: np.ndarray, grid: Grid, model: int, unseen: float) -> np.ndarray:
        return self.odds_on(grid)

    def features(self, values: np.ndarray, grid: Grid) -> np.ndarray:
        return self.odds_on(grid)[None]
