"""The geodesic term: what a cell gains for being nearer to the strokes than to the background.

Paths pay for length and for change of intensity, so an organ's far lobe is near and the muscle beside it is far. One
unit of distance is one radius of the object, or one spread of its intensities.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage as ndi

from napari_kconvex.imageops.filters import diffused
from napari_kconvex.imageops.geodesic import FAR, geodesic_distance
from napari_kconvex.imageops.morphology import dilated
from napari_kconvex.imageops.threads import in_parallel
from napari_kconvex.models.appearance.mixture_odds import Odds

REACH = 2.9
"""How far from the strokes an object usually extends."""
STRETCHES = (1, 1.4, 0.7, 2, 0.5, 2.8, 4, 8)
"""The multiples of `REACH` that are tried, in order, until the outline runs along edges."""
FLAT_SHARE = {2: 0.12, 3: 0.35}
"""How much of an outline may cross flat ground, by the number of axes. A surface meets more neighbours than a line."""
NO_EDGE = 0.45
"""An outline with a greater share of flat ground is no outline."""
ALIKE = 2
"""Values within this many standard deviations of the object's are like it."""


def nearness(
    means: np.ndarray, odds: Sequence[Odds], inside: np.ndarray, outside: np.ndarray, cells_a_radius: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the term for the scaled image `means`, with seeds at the masks `inside` and `outside`.

    With it comes the least share of flat ground on the outline of any reach.
    """
    calm = calmed(means, cells_a_radius)
    inside = inside | _standing_out(np.min([own.unlikeness(calm) for own in odds], axis=0), inside, outside)
    calm /= np.float32(math.sqrt(len(means)))

    def distance(seeded: np.ndarray) -> np.ndarray:
        return geodesic_distance(np.where(seeded, np.float32(0), FAR), calm, tuple(1 / cells_a_radius))

    a, b = in_parallel(distance, (inside, outside)) if outside.any() else (distance(inside), None)
    vote, flatness = _vote_ending_at_edges(a, b, calm)
    # Each stretch of even tissue also votes as a whole: that carries thin lobes, and outvotes a leak through a gap.
    agreed = diffused(np.tanh(vote / 2)[None], calm, 0.15, (0.7 * cells_a_radius).tolist(), rounds=2)[0]
    return vote + 6 * agreed - 0.2, flatness


def calmed(means: np.ndarray, cells_a_radius: np.ndarray) -> np.ndarray:
    """Return the scaled image with less noise and the same edges, so that paths pay for edges and not for noise."""
    finest = cells_a_radius[np.array(means.shape[1:]) > 1].max(initial=1e-9)
    return diffused(means, means, 2.5 * math.sqrt(len(means)), (cells_a_radius / finest).tolist())


def _vote(a: np.ndarray, b: np.ndarray | None, stretch: float) -> np.ndarray:
    """Return the gain at distance `a` from the strokes and `b` from the background.

    The first term is their contest. It takes no background as farther than 4.5, or a dab in the air round a patient
    would leave the whole body to the strokes. The second is the usual reach.
    """
    a = a / np.float32(stretch)
    far = np.float32(3) if b is None else np.minimum(b / np.float32(stretch), 4.5)
    return 5 * (far - a) / (a + far + 1e-9) + 8 * np.maximum((REACH - a) / (a + (REACH + 2)), -0.5)


def _vote_ending_at_edges(a: np.ndarray, b: np.ndarray | None, calm: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the vote with the usual reach or, if its outline then crosses flat ground, with a reach that suits."""
    ground = Ground(calm)
    flatness: dict[float, float] = {}

    def doubt(stretch: float) -> float:
        """A long reach always ends at some edge, such as the patient's skin."""
        return flatness[stretch] + 0.08 * abs(math.log2(stretch))

    for stretch in STRETCHES:
        vote = _vote(a, b, stretch)
        flatness[stretch] = ground.flat_share(vote > 0)
        if doubt(stretch) < FLAT_SHARE[3 if min(a.shape) > 1 else 2]:
            return vote, flatness[stretch]
    best = min(flatness, key=doubt)
    # With no edge in sight, the object is larger than this window.
    return _vote(a, b, best if flatness[best] < NO_EDGE else max(STRETCHES)), flatness[best]


def _standing_out(unlikeness: np.ndarray, inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """Return the region round the seeds that is like them, if it ends in clear contrast all round; else nothing.

    That is so if it holds no background seed, and hardly grows when twice as much difference is allowed.
    """

    def region(allowed: float) -> np.ndarray:
        pieces, count = ndi.label((unlikeness < allowed) | inside)
        seeded = np.zeros(count + 1, bool)
        seeded[pieces[inside]] = True
        return seeded[pieces]

    loose = region(2 * ALIKE)
    if not (loose & outside).any():
        tight = region(ALIKE)
        if np.count_nonzero(loose > dilated(tight, 2)) < 0.05 * np.count_nonzero(tight):
            return tight
    return np.zeros_like(inside)


class Ground:
    """The changes between neighbours in a scaled image with little noise, channels first."""

    def __init__(self, calm: np.ndarray) -> None:
        self._squares = [np.square(np.diff(calm, axis=axis + 1)).sum(axis=0) for axis in range(3)]

    def flat_share(self, mask: np.ndarray, beyond: np.ndarray | None = None) -> float:
        """Return the share of the outline of `mask` across which the image changes little more than it does within.

        If `beyond` is given, only the outline toward that mask counts.
        """
        if mask.mean() > 0.95:
            return 1.0  # Its outline is that of a few specks of noise.
        beyond = ~mask if beyond is None else beyond
        across, within = [], []
        for axis, squares in enumerate(self._squares):
            first, second = ((slice(None),) * axis + (ends,) for ends in (slice(None, -1), slice(1, None)))
            across.append(squares[mask[first] & beyond[second] | beyond[first] & mask[second]])
            within.append(squares[mask[first] & mask[second]][::7])
        outline, inner = np.concatenate(across), np.concatenate(within)
        if not len(outline) or not len(inner):
            return 1.0
        return float(np.mean(outline < max(0.7**2, 4**2 * np.median(inner))))
