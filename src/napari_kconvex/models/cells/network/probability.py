"""Another tool's probability of foreground in place of the network's, which then only divides it into cells."""

import numpy as np
from scipy.special import logit

from napari_kconvex.imageops.morphology import connected_components
from napari_kconvex.models.cells.network.examples import border_map, half_widths
from napari_kconvex.models.cells.network.maps import Maps
from napari_kconvex.models.cells.network.territories import to_outline

DOUBT = 0.02
"""A probability is kept this far from 0 and 1."""
SPECK = 2.0
"""A piece of foreground whose half width is less than this many of the network's pixels is no cell by itself."""


def with_foreground(maps: Maps, probability: np.ndarray) -> Maps:
    """Return `maps` with the foreground `probability`, on their grid. A piece without a core is one cell."""
    given = _odds(probability)
    pieces = connected_components(given > 0)[0]
    distance = to_outline(pieces, maps.steps)
    widths = half_widths(pieces, distance)
    cored = np.bincount(pieces[maps.depth > 0], minlength=len(widths)) > 0
    missed = (~cored & (widths >= SPECK))[pieces] & (pieces > 0)
    depth = np.where(missed, _odds(distance / widths[pieces]), maps.depth)
    outline = _odds(border_map(pieces, distance, probability))
    border = np.where(missed, outline, np.maximum(maps.border, outline))
    # The network still says which seed a pixel goes with, but not whether it is foreground.
    seeded = given + np.minimum(maps.seeded - np.minimum(maps.foreground, given), 0)
    return Maps(maps.grid, given, depth, border, maps.overlap, seeded)


def _odds(probability: np.ndarray) -> np.ndarray:
    return logit(probability.clip(DOUBT, 1 - DOUBT)).astype(np.float32)
