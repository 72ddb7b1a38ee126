"""Selecting the set of candidates with a high total score, less the penalties of its pairs, by local search."""

import numpy as np
from scipy.sparse import csr_array

from napari_kconvex.imageops.kernels import kernel


def select(scores: np.ndarray, pairs: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Return which candidates to keep. Keeping both of `pairs[n]` costs `penalties[n]`."""
    a, b = pairs.T
    costs = csr_array((np.r_[penalties, penalties], (np.r_[a, b], np.r_[b, a])), shape=(len(scores),) * 2)
    chosen = np.zeros(len(scores), bool)
    starts, rivals = costs.indptr.astype(np.int64), costs.indices.astype(np.int64)
    _search(np.argsort(-scores, kind="stable"), starts, rivals, costs.data.astype(float), scores.astype(float), chosen)
    return chosen


@kernel
def _search(
    order: np.ndarray, starts: np.ndarray, rivals: np.ndarray, costs: np.ndarray, margin: np.ndarray, chosen: np.ndarray
) -> None:
    """Force each candidate in or out, let its rivals reply, best first, and keep the outcome if it is better.

    With no reply the move adds or deletes a cell. Forcing one in over two merges them, and forcing one out for two
    splits it. Invariant: `margin[i]` is i's score less its penalties with the chosen.
    """
    flipped = np.empty(8, np.int64)
    improved = True
    while improved:
        improved = False
        for forced in order:
            count, total, best = 0, 0.0, forced
            while best >= 0 and count < len(flipped):
                total += _flip(best, starts, rivals, costs, margin, chosen)
                flipped[count] = best
                count += 1
                best, most = -1, 1e-9
                for n in range(count):
                    for row in range(starts[flipped[n]], starts[flipped[n] + 1]):
                        rival = rivals[row]
                        change = -margin[rival] if chosen[rival] else margin[rival]
                        if change > most and rival != forced:
                            best, most = rival, change
            if total > 1e-9:
                improved = True
                continue
            for n in range(count):
                _flip(flipped[n], starts, rivals, costs, margin, chosen)


@kernel
def _flip(
    i: int, starts: np.ndarray, rivals: np.ndarray, costs: np.ndarray, margin: np.ndarray, chosen: np.ndarray
) -> float:
    """Add candidate i to the chosen or remove it, and return the change of the total score."""
    sign = -1.0 if chosen[i] else 1.0
    chosen[i] = not chosen[i]
    for row in range(starts[i], starts[i + 1]):
        margin[rivals[row]] -= sign * costs[row]
    return sign * margin[i]
