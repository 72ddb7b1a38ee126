"""What the energy of an object asks of a model of its appearance."""

from abc import abstractmethod
from typing import Protocol

import numpy as np

from napari_kconvex.imageops.grids import Grid


class Appearance(Protocol):
    """How much each voxel looks like the object, and where its edges are. A subclass needs only `log_odds`.

    `values` is the image on `grid`: float32, (channels, z, y, x), near 0 in the object and in units of its standard
    deviation. The grid may cover any box of the image at any resolution; `resample` brings another map onto it.
    """

    @abstractmethod
    def log_odds(self, values: np.ndarray, grid: Grid, model: int, unseen: float) -> np.ndarray:
        """Return `log(p(object) / p(background))` as a new float32 array of shape (z, y, x), for the unary term.

        `model` numbers the intensity model, which is 0 unless parts have their own. `unseen` is the share of the
        background that its seeds do not represent. An appearance may ignore both.
        """

    def features(self, values: np.ndarray, grid: Grid) -> np.ndarray:
        """Return the float32 channels whose changes are edges, for the edge weights.

        They should be near 0 in the object, and vary there by about 1.
        """
        return values
