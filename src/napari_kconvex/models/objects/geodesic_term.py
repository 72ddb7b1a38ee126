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
from napari_kconvex.imageops.threads import in_parallel

DENOISING = 2.5
"""Changes of intensity below this are smoothed away before paths are measured."""
SURELY_INSIDE, SURELY_OUTSIDE = 3.0, -4.0
"""The log-odds beyond which a voxel is a source of paths."""
CONTEST_SCALE = 3.0
"""The difference of distances at which the contest is all but won."""
MARKS_APART = 0.5
"""Marks of the two kinds that lie this many radii apart count half between them."""
CONSENSUS_LENGTH, CONSENSUS_EDGE = 0.4, 0.3
"""How far the belief is diffused, and the change of intensity that stops that."""


def geodesic_terms(
    features: np.ndarray, odds: np.ndarray, inside: np.ndarray, outside: np.ndarray, voxels_per_radius: np.ndarray
) -> dict[str, np.ndarray]:
    """Return terms from -1 to 1, for a belief's `odds` and the masks of the marks `inside` and `outside`.

    contest
        Positive where the surely inside is nearer than the surely outside.
    reach
        Positive where the marks are nearer than they are to most of the object.
    marks
        Positive where the marks inside are nearer than those outside. It fades where both are far.
    consensus
        The belief, diffused within even tissue. It carries thin lobes and outvotes leaks.
    """
    denoised = denoise(features, voxels_per_radius, DENOISING) / np.float32(math.sqrt(len(features)))

    def distance(sources: np.ndarray) -> np.ndarray:
        start = np.where(sources, np.float32(0), FAR)
        return np.minimum(geodesic_distance(start, denoised, tuple(1 / voxels_per_radius)), 1e6)

    top = odds.max()
    sure = inside | (odds > min(SURELY_INSIDE, 0.6 * top))
    marked = inside if inside.any() else odds >= top - 0.1 * abs(top)
    lengths = (CONSENSUS_LENGTH * voxels_per_radius).tolist()
    a, b, from_marks, from_outside, consensus = in_parallel(
        lambda job: job(),
        (
            lambda: distance(sure),
            lambda: distance((outside | (odds < SURELY_OUTSIDE)) > sure),
            lambda: distance(marked),
            lambda: distance(outside) if outside.any() else None,
            lambda: diffused(np.tanh(odds / 2)[None], denoised, CONSENSUS_EDGE, lengths, rounds=2)[0],
        ),
    )
    usual = np.float32(np.percentile(from_marks[(odds > 0) | marked][::3], 80) + 1e-3)
    reach = np.maximum((usual - from_marks) / (usual + from_marks), -0.6)
    marks = np.zeros_like(reach)
    if from_outside is not None and inside.any():
        marks = (from_outside - from_marks) / (from_outside + from_marks) * _density(inside, outside, voxels_per_radius)
    contest = np.tanh((b - a) / np.float32(CONTEST_SCALE))
    return {"contest": contest, "reach": reach, "marks": marks, "consensus": consensus}


def _density(inside: np.ndarray, outside: np.ndarray, voxels_per_radius: np.ndarray) -> np.ndarray:
    """Return 1 where marks of both kinds are close by, falling to 0 where either is far."""
    whole, steps = boxes.whole(inside.shape), (1 / voxels_per_radius).tolist()
    a, b = (nearest_point(np.argwhere(own), whole, steps)[0] for own in (inside, outside))
    return 1 / (1 + np.square((a + b) / np.float32(MARKS_APART)))


def denoise(features: np.ndarray, voxels_per_radius: np.ndarray, tolerance: float) -> np.ndarray:
    """Return `features` with less noise and the same edges, so that paths pay for edges and not for noise."""
    finest = voxels_per_radius[np.array(features.shape[1:]) > 1].max(initial=1e-9)
    return diffused(features, features, tolerance * math.sqrt(len(features)), (voxels_per_radius / finest).tolist())
