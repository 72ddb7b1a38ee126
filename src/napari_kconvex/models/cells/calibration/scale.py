"""Choosing the scale at which the network looks: each octave is tried on a window, and the best supported is kept."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from napari_kconvex.imageops.points import ball_radius
from napari_kconvex.imageops.quantiles import weighted_median
from napari_kconvex.models.cells.network.inputs import View
from napari_kconvex.models.cells.network.instances import Instances
from napari_kconvex.models.cells.network.weights import SCALE

SIZE = 8.7
"""The size at which the network sees cells best, in its pixels: the geometric mean of their half width and radius."""
WINDOW, GLANCE = 288, 144
"""The side of the window on which a scale is tried, in the network's pixels, and of that for a first glance."""
ENOUGH_CLICKS = 4
"""A window with this many clicks need not be moved to where there are more."""
SMALLEST = 24
"""No scale is tried at which the whole image is smaller than this."""
FINEST = 0.5
"""An image is enlarged until the network's pixel is this share of its own, at most."""


@dataclass(frozen=True, eq=False)
class Trial:
    """The cells that the network finds in one view of a window, and the clicks, (n, 3), that lie in the window."""

    view: View
    cells: Instances
    clicks: np.ndarray

    @cached_property
    def _hits(self) -> np.ndarray:
        """The number of clicks on the background, then in each cell."""
        labels = self.cells.owners[0][*self.cells.maps.grid.containing(self.clicks).T]
        return np.bincount(labels, minlength=self.cells.count + 1)

    @cached_property
    def _weights(self) -> np.ndarray:
        """How much each cell says about the typical one: clicked, sure and larger cells say more."""
        clicked = np.where(self._hits[1:] > 0, 1, 0.02)
        return clicked * self.cells.confidence**2 * np.sqrt(self.cells.volume) + 1e-12

    def typical(self, values: np.ndarray) -> float:
        """Return the weighted median of a measure of the cells, or 1 if there are none."""
        return weighted_median(values, self._weights) if len(values) else 1.0

    @cached_property
    def radius(self) -> float:
        """That of the disc of a typical cell's area, in the network's pixels."""
        return self.typical(ball_radius(self.cells.volume, 2))

    @cached_property
    def size(self) -> float:
        return self.typical(np.sqrt(ball_radius(self.cells.volume, 2) * self.cells.half_width))

    @cached_property
    def fit(self) -> float:
        """The mean confidence over the foreground."""
        return float(self.cells.confidence @ self.cells.volume / max(self.cells.volume.sum(), 1))

    @cached_property
    def sure_cells(self) -> float:
        """The number of cells, in which doubtful ones hardly count."""
        return float((self.cells.confidence**3).sum())

    def sure_cells_below(self, diameter: float) -> float:
        """Return the number of those that are smaller than a diameter, in the image's units."""
        return float(self.cells.confidence**3 @ (2 * ball_radius(self.cells.volume, 2) * self.view.step < diameter))

    @cached_property
    def features(self) -> dict[str, float]:
        cells, hits, clicks = self.cells, self._hits[1:], len(self.clicks)
        sure = cells.confidence**3
        return {
            "fit": self.fit,
            "cover": math.log(sure @ cells.volume / cells.inside.size + 1e-3),
            "few": 1 / (1 + self.sure_cells),
            "small": max(math.log(SIZE / self.size), 0) ** 2,
            "large": max(math.log(self.size / SIZE), 0) ** 2,
            "explained": float(cells.confidence @ (hits == 1)) / max(clicks, 1),
            "clicked": float(cells.volume @ (hits == 1)) / max(cells.volume.sum(), 1),
        }

    @cached_property
    def score(self) -> float:
        return sum(weight * self.features[name] for name, weight in SCALE.items())

    def refined(self, pixel: float) -> View:
        """Return the view in which these cells have the best size, unless that is nearly this one or the image's."""
        step = self.view.step * np.clip(self.size / SIZE, 0.5, 2) if self.cells.count else self.view.step
        step = max(float(step), FINEST * pixel)
        return replace(self.view, step=pixel if 0.8 < step / pixel < 1.15 else step)


def octaves(shape: tuple[int, ...], pixel: tuple[float, ...]) -> list[float]:
    """Return the steps to try on a plane: from its own pixel up."""
    sides = sorted(n * step for n, step in zip(shape, pixel, strict=True) if n > 1)[-2:] or [pixel[-1]]
    finest = min((step for n, step in zip(shape, pixel, strict=True) if n > 1), default=pixel[-1])
    room = math.prod(sides) ** (1 / len(sides)) / finest / SMALLEST
    return [finest * 2**octave for octave in range(1 + max(math.floor(math.log2(room)), 0))]
