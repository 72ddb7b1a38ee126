"""How far a colour picture is from being a few flat colours.

A stained smear or a fluorescence picture has about one colour a class. In a photograph most colours lie between the
histogram's peaks, and classes mean something only as regions.
"""

import numpy as np

from napari_kconvex.solver.intensity.histogram import Histogram
from napari_kconvex.solver.intensity.starts import centres_of, k_means, nearest

_FLAT, _VARIED = 3.0, 5.0
"""The colour differences (CIE 1976) between which variety rises from 0 to 1."""


def variety(lab: np.ndarray, valid: np.ndarray, histogram: Histogram, n_colours: int) -> float:
    """Return the variety, from 0 to 1, of the valid pixels of a picture of shape (y, x, 3).

    Each pixel takes the nearest of `n_colours`. Variety follows the median error that a pixel then shares with its
    neighbour, which neither noise nor outlines raise.
    """
    points = histogram.values()
    centres = centres_of(points, histogram.counts, k_means(points, histogram.counts, n_colours))
    errors = lab - centres[nearest(lab, centres)]
    ways = (errors, valid), (errors.swapaxes(0, 1), valid.T)
    shared = np.concatenate([(way[1:] * way[:-1]).sum(axis=-1)[known[1:] & known[:-1]] for way, known in ways])
    error = np.sqrt(max(np.median(shared), 0)) if len(shared) else 0
    return float(np.interp(error, (_FLAT, _VARIED), (0, 1)))
