"""The geodesic term: what a cell gains for being nearer to the strokes than to the background.

Paths pay for length and for change of intensity, so an organ's far lobe is near and the muscle beside it is far.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage as ndi

from napari_kconvex.solver.geodesic import FAR, geodesic_distance
from napari_kconvex.solver.grids import dilated
from napari_kconvex.solver.intensity.appearance import Odds
from napari_kconvex.solver.intensity.filters import diffused
from napari_kconvex.solver.threads import in_parallel

K = dict(dk=2.5, dl=0.7, l=1.0, cap=9, a0=2.7, wrel=5, wa=8, ts=0.5, rk=0.15, rL=0.7, wrw=3, wlr=0.2, bias=0.1, sig=1.6,
         noise=1.5, reach=50, rounds=2, rn=4, b0=3.0, loose=4.0, flat=0.35, flat2=0.12, edge=0.7, log=0)  # fmt: skip


def nearness(
    means: np.ndarray, odds: Sequence[Odds], inside: np.ndarray, outside: np.ndarray, cells_a_radius: np.ndarray
) -> np.ndarray:
    """Return the term for the scaled image `means`, with seeds at the masks `inside` and `outside`."""
    calm = calmed(means, cells_a_radius)
    inside = inside | _standing_out(np.min([own.unlikeness(calm) for own in odds], axis=0), inside, outside)
    calm /= np.float32(math.sqrt(len(means)))
    lengths = tuple(K["l"] / cells_a_radius)

    def distance(seeded: np.ndarray) -> np.ndarray:
        return geodesic_distance(np.where(seeded, np.float32(0), FAR), calm, lengths, rounds=K["rounds"])

    a, b = in_parallel(distance, (inside, outside)) if outside.any() else (distance(inside), None)
    vote = _vote_ending_at_edges(a, b, calm)
    agreed = diffused(np.tanh(K["ts"] * vote)[None], calm, K["rk"], (K["rL"] * cells_a_radius).tolist(), K["rn"])[0]
    return vote + K["wrw"] * agreed + K["bias"]


def calmed(means: np.ndarray, cells_a_radius: np.ndarray) -> np.ndarray:
    """Return the scaled image with less noise and the same edges, so that paths pay for edges and not for noise."""
    finest = cells_a_radius[np.array(means.shape[1:]) > 1].max(initial=1e-9)
    return diffused(means, means, K["dk"] * math.sqrt(len(means)), (K["dl"] * cells_a_radius / finest).tolist())


def _vote(a: np.ndarray, b: np.ndarray | None, stretch: float) -> np.ndarray:
    """Return the gain at distance `a` from the strokes and `b` from the background."""
    far = np.float32(K["b0"] * stretch) if b is None else np.minimum(b, K["cap"] * stretch)
    reach = K["a0"] * stretch
    return K["wrel"] * (far - a) / (a + far + 1e-9) + K["wa"] * np.maximum(
        (reach - a) / (a + (reach + 2 * stretch)), -0.5
    )


def _vote_ending_at_edges(a: np.ndarray, b: np.ndarray | None, calm: np.ndarray) -> np.ndarray:
    """Return the vote with the usual reach or, if its outline then crosses flat ground, with a reach that suits."""
    changes = [np.square(np.diff(calm, axis=axis + 1)).sum(axis=0) for axis in range(3)]
    enough = K["flat"] if min(a.shape) > 1 else K["flat2"]
    flatness = {}
    for stretch in (1, 1.4, 0.7, 2, 0.5, 2.8, 4, 8):
        vote = _vote(a, b, stretch)
        flatness[stretch] = _flat_share(vote > 0, changes)
        if K["log"]:
            print(a.shape, stretch, round(flatness[stretch], 2), round((vote > 0).mean(), 3))
        if flatness[stretch] < enough:
            return vote
    best = min(flatness, key=lambda stretch: flatness[stretch] + 0.05 * abs(math.log2(stretch)))
    # With no edge in sight, the object is larger than this window.
    return vote if flatness[best] > 0.7 else _vote(a, b, best)


def _flat_share(mask: np.ndarray, changes: Sequence[np.ndarray]) -> float:
    """Return the share of the outline of `mask` across which the image changes little more than it does within."""
    across, within = [], []
    for axis, squares in enumerate(changes):
        first, second = (mask[(slice(None),) * axis + (ends,)] for ends in (slice(None, -1), slice(1, None)))
        across.append(squares[first != second])
        within.append(squares[first & second][::7])
    outline, inner = np.concatenate(across), np.concatenate(within)
    if not len(outline) or not len(inner):
        return 1.0
    return float(np.mean(outline < max(K["edge"] ** 2, 16 * np.median(inner))))


def _standing_out(unlikeness: np.ndarray, inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """Return the region round the seeds that is like them, if it ends in clear contrast all round; else nothing.

    That is so if it holds no background seed, and hardly grows when twice as much difference is allowed.
    """

    def region(allowed: float) -> np.ndarray:
        pieces, count = ndi.label((unlikeness < allowed) | inside)
        seeded = np.zeros(count + 1, bool)
        seeded[pieces[inside]] = True
        return seeded[pieces]

    loose = region(K["loose"])
    if not (loose & outside).any():
        tight = region(K["loose"] / 2)
        if np.count_nonzero(loose > dilated(tight, 2)) < 0.05 * np.count_nonzero(tight):
            return tight
    return np.zeros_like(inside)
