"""The geodesic unary term, which is positive where the strokes are nearer than the background seeds.

Paths pay for length and for change of intensity, so an organ's far lobe is near and the muscle beside it is far. One
unit of distance is one radius of the object, or one standard deviation of its intensities.
"""

import math

import numpy as np
from scipy import ndimage as ndi

from napari_kconvex.imageops.filters import diffused
from napari_kconvex.imageops.geodesic import FAR, geodesic_distance
from napari_kconvex.imageops.morphology import dilated
from napari_kconvex.imageops.threads import in_parallel
from napari_kconvex.models.appearance.protocol import Appearance
from napari_kconvex.models.objects.weights import ObjectWeights

EDGE_FLOOR, EDGE_RATIO = 0.7, 4
"""A change between neighbours is an edge if it exceeds this many deviations, and this many times the median inside."""


def geodesic_term(
    features: np.ndarray,
    appearance: Appearance,
    inside: np.ndarray,
    outside: np.ndarray,
    voxels_per_radius: np.ndarray,
    weights: ObjectWeights,
) -> tuple[np.ndarray, float]:
    """Return the term for seeds at the masks `inside` and `outside`, and the share of its outline that has no edge."""
    denoised = denoise(features, voxels_per_radius, weights.denoising)
    inside = inside | _distinct_region(appearance.deviation(denoised), inside, outside, weights.similar)
    denoised /= np.float32(math.sqrt(len(features)))

    def distance(seeded: np.ndarray) -> np.ndarray:
        return geodesic_distance(np.where(seeded, np.float32(0), FAR), denoised, tuple(1 / voxels_per_radius))

    a, b = in_parallel(distance, (inside, outside)) if outside.any() else (distance(inside), None)
    term, unsupported = _term_ending_at_edges(a, b, EdgeSupport(denoised), weights)
    lengths = (weights.consensus_length * voxels_per_radius).tolist()
    consensus = diffused(np.tanh(term / 2)[None], denoised, weights.consensus_edge, lengths, rounds=2)[0]
    return term + weights.consensus * consensus - weights.bias, unsupported


def denoise(features: np.ndarray, voxels_per_radius: np.ndarray, tolerance: float) -> np.ndarray:
    """Return `features` with less noise and the same edges, so that paths pay for edges and not for noise."""
    finest = voxels_per_radius[np.array(features.shape[1:]) > 1].max(initial=1e-9)
    return diffused(features, features, tolerance * math.sqrt(len(features)), (voxels_per_radius / finest).tolist())


class EdgeSupport:
    """Tells an outline that runs along the edges of a denoised image, channels first, from one that does not."""

    def __init__(self, denoised: np.ndarray) -> None:
        self._squares = [np.square(np.diff(denoised, axis=axis + 1)).sum(axis=0) for axis in range(3)]

    def unsupported(self, mask: np.ndarray, beyond: np.ndarray | None = None) -> float:
        """Return the share of the outline of `mask` with no edge under it; only toward the mask `beyond`, if given."""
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
        return float(np.mean(outline < max(EDGE_FLOOR**2, EDGE_RATIO**2 * np.median(inner))))


def _ratio_and_size(a: np.ndarray, b: np.ndarray | None, stretch: float, w: ObjectWeights) -> np.ndarray:
    """Return the distance ratio plus the size prior, at distances `a` from the strokes and `b` from the background."""
    a, (absent, cap) = a / np.float32(stretch), w.background_distance
    far = np.float32(absent) if b is None else np.minimum(b / np.float32(stretch), cap)
    return w.ratio * (far - a) / (a + far + 1e-9) + w.size * np.maximum((w.extent - a) / (a + (w.extent + 2)), -0.5)


def _term_ending_at_edges(
    a: np.ndarray, b: np.ndarray | None, edges: EdgeSupport, w: ObjectWeights
) -> tuple[np.ndarray, float]:
    """Return `_ratio_and_size` at the first stretch whose outline follows edges, and the share of it that does not."""
    unsupported: dict[float, float] = {}

    def cost(stretch: float) -> float:
        return unsupported[stretch] + w.stretch_cost * abs(math.log2(stretch))

    for stretch in w.stretches:
        term = _ratio_and_size(a, b, stretch, w)
        unsupported[stretch] = edges.unsupported(term > 0)
        if cost(stretch) < w.unsupported[max(a.squeeze().ndim, 1) - 1]:
            return term, unsupported[stretch]
    best = min(unsupported, key=cost)
    return _ratio_and_size(a, b, best if unsupported[best] < w.no_outline else max(w.stretches), w), unsupported[best]


def _distinct_region(deviation: np.ndarray, inside: np.ndarray, outside: np.ndarray, similar: float) -> np.ndarray:
    """Return the region round the seeds that is `similar` to them if it has clear contrast all round, or an empty mask.

    It has if it holds no background seed, and hardly grows when twice the deviation is allowed.
    """

    def region(allowed: float) -> np.ndarray:
        labels, count = ndi.label((deviation < allowed) | inside)
        seeded = np.zeros(count + 1, bool)
        seeded[labels[inside]] = True
        return seeded[labels]

    loose = region(2 * similar)
    if not (loose & outside).any():
        tight = region(similar)
        if np.count_nonzero(loose > dilated(tight, 2)) < 0.05 * np.count_nonzero(tight):
            return tight
    return np.zeros_like(inside)
