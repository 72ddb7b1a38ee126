"""The geodesic unary terms, which move the network's soft outline to the edges of the image.

Paths pay for length and for change of intensity, so an organ's far lobe is near and the muscle beside it is far. One
unit of distance is one radius of the object, or one standard deviation of its intensities.
"""

import math

import numpy as np

from napari_kconvex.imageops import boxes
from napari_kconvex.imageops.distance import nearest_point
from napari_kconvex.imageops.filters import diffused
from napari_kconvex.imageops.geodesic import FAR, geodesic_distance
from napari_kconvex.imageops.quantiles import quantile
from napari_kconvex.imageops.threads import in_parallel, side_by_side

DENOISING = 2.5
"""Changes of intensity below this are smoothed away before paths are measured."""
SURELY_INSIDE, SURELY_OUTSIDE = 3.0, -4.0
"""The log-odds beyond which a voxel is a source of paths."""
CONTEST_SCALE = 3.0
"""The difference of distances at which the contest is all but won."""
MARKS_APART = 0.5
"""Marks of the two kinds that lie this many radii apart count half between them."""
CONSENSUS, REACH_CONSENSUS = (0.4, 0.3), (0.7, 0.15)
"""How far the belief and the reach are diffused, and the change of intensity that stops that."""
SPREAD = (0.15, 0.35)
"""The deviation of marks across their main direction at which they begin to count as spread, and count fully."""
REACH = 2.0
"""Spread marks reach this many times as far as they are from three fifths of the object."""


def geodesic_terms(
    features: np.ndarray,
    odds: np.ndarray,
    inside: np.ndarray,
    outside: np.ndarray,
    voxels_per_radius: np.ndarray,
    whole_object: bool = True,
) -> dict[str, np.ndarray]:
    """Return terms from -1 to 1, for a belief's `odds` and the masks of the marks `inside` and `outside`.

    contest
        Positive where the surely inside is nearer than the surely outside.
    marks
        Positive where the marks inside are nearer than those outside. It fades where both are far.
    consensus
        The belief, diffused within even tissue. It carries thin lobes and outvotes leaks.
    reach, reach consensus
        Negative far from the marks, if these are spread through the `whole_object`; and that, diffused likewise.
    """
    denoised = denoise(features, voxels_per_radius, DENOISING) / np.float32(math.sqrt(len(features)))

    def distance(sources: np.ndarray) -> np.ndarray:
        start = np.where(sources, np.float32(0), FAR)
        return np.minimum(geodesic_distance(start, denoised, tuple(1 / voxels_per_radius)), 1e6)

    def agreed(term: np.ndarray, length: float, edge: float) -> np.ndarray:
        return diffused(np.tanh(term)[None], denoised, edge, (length * voxels_per_radius).tolist(), rounds=2)[0]

    def from_belief() -> dict[str, np.ndarray]:
        sure = inside | (odds > min(SURELY_INSIDE, 0.6 * odds.max()))
        a, b = in_parallel(distance, (sure, (outside | (odds < SURELY_OUTSIDE)) > sure))
        return {"contest": np.tanh((b - a) / np.float32(CONTEST_SCALE)), "consensus": agreed(odds / 2, *CONSENSUS)}

    def from_marks() -> dict[str, np.ndarray]:
        terms = dict.fromkeys(("marks", "reach", "reach consensus"), np.zeros_like(odds))
        spread = _spread(inside, voxels_per_radius) * whole_object
        if not inside.any() or not (spread or outside.any()):
            return terms
        a = distance(inside)
        if outside.any():
            b = distance(outside)
            terms["marks"] = (b - a) / (a + b) * _density(inside, outside, voxels_per_radius)
        if spread:
            usual = np.float32(REACH * quantile(a[(odds > 0) | inside][::3], 0.6) + 0.1)
            reach = np.maximum((usual - a) / (usual + a), -0.6)
            terms |= {
                "reach": spread * np.minimum(reach, 0),
                "reach consensus": spread * agreed(5 * reach, *REACH_CONSENSUS),
            }
        return terms

    first, second = side_by_side(from_belief, from_marks)
    return first | second


def _spread(inside: np.ndarray, voxels_per_radius: np.ndarray) -> float:
    """Return 0 for marks that lie along one line, rising to 1 for marks that are spread through the object."""
    places = np.argwhere(inside) / voxels_per_radius
    if len(places) < 3:
        return 0.0
    return float(np.interp(np.linalg.eigvalsh(np.cov(places.T))[1], np.square(SPREAD), (0, 1)))


def _density(inside: np.ndarray, outside: np.ndarray, voxels_per_radius: np.ndarray) -> np.ndarray:
    """Return 1 where marks of both kinds are close by, falling to 0 where either is far."""
    whole, steps = boxes.whole(inside.shape), (1 / voxels_per_radius).tolist()
    a, b = (nearest_point(np.argwhere(own), whole, steps)[0] for own in (inside, outside))
    return 1 / (1 + np.square((a + b) / np.float32(MARKS_APART)))


def denoise(features: np.ndarray, voxels_per_radius: np.ndarray, tolerance: float) -> np.ndarray:
    """Return `features` with less noise and the same edges, so that paths pay for edges and not for noise."""
    finest = voxels_per_radius[np.array(features.shape[1:]) > 1].max(initial=1e-9)
    return diffused(features, features, tolerance * math.sqrt(len(features)), (voxels_per_radius / finest).tolist())
