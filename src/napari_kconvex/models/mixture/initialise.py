"""The clusters that EM starts from. Both methods are deterministic, and give each weighted point a cluster."""

import numpy as np

_LEAVES = 96


def k_means(points: np.ndarray, counts: np.ndarray, n_clusters: int) -> np.ndarray:
    """Return Lloyd's clusters, started from the best splits along single channels."""
    clusters = _split(points, counts, n_clusters)
    for _ in range(20 if n_clusters > 1 else 0):
        moved = nearest(points, centres_of(points, counts, clusters))
        if np.array_equal(moved, clusters) or not np.bincount(moved, minlength=n_clusters).all():
            break
        clusters = moved
    return clusters


def hierarchical(points: np.ndarray, counts: np.ndarray, n_clusters: int) -> np.ndarray:
    """Return the clusters left by Ward's merging, which starts from many small ones."""
    clusters = _split(points, counts, min(len(points), max(_LEAVES, n_clusters)))
    centres, sizes = centres_of(points, counts, clusters), np.bincount(clusters, counts)
    while len(sizes) > n_clusters:
        cost = ((centres[:, None] - centres) ** 2).sum(axis=2) / (1 / sizes[:, None] + 1 / sizes)
        np.fill_diagonal(cost, np.inf)
        kept, lost = sorted(divmod(int(cost.argmin()), len(sizes)))
        centres[kept] = np.average(centres[[kept, lost]], axis=0, weights=sizes[[kept, lost]])
        sizes[kept] += sizes[lost]
        centres, sizes = np.delete(centres, lost, axis=0), np.delete(sizes, lost)
        clusters = np.where(clusters == lost, kept, clusters - (clusters > lost))
    return clusters


def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=-1)


def centres_of(points: np.ndarray, counts: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Return each cluster's weighted mean, shape (clusters, channels)."""
    sums = np.stack([np.bincount(clusters, counts * column) for column in points.T], axis=1)
    return sums / np.bincount(clusters, counts)[:, None]


def _split(points: np.ndarray, counts: np.ndarray, n_clusters: int) -> np.ndarray:
    """Start from one cluster, and make the split that removes the most squared error until there are enough."""
    clusters = np.zeros(len(points), np.int64)
    offers: dict[int, tuple[float, np.ndarray]] = {}
    changed = [0]
    for new in range(1, n_clusters):
        offers |= {i: _best_split(points, counts, np.flatnonzero(clusters == i)) for i in changed}
        chosen = max(offers, key=lambda i: offers[i][0])
        clusters[offers[chosen][1]] = new
        changed = [chosen, new]
    return clusters


def _best_split(points: np.ndarray, counts: np.ndarray, members: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the squared error that a cluster's best split removes, and the members above the split."""
    best = -1.0, members[:0]
    for column in points.T if len(members) > 1 else ():
        order = members[np.argsort(column[members], kind="stable")]
        sizes, sums = np.cumsum(counts[order]), np.cumsum(points[order] * counts[order, None], axis=0)
        lower, upper = sizes[:-1, None], sizes[-1] - sizes[:-1, None]
        separations = (lower * upper * (sums[:-1] / lower - (sums[-1] - sums[:-1]) / upper) ** 2).sum(axis=1) / sizes[
            -1
        ]
        # Of splits that tie but for rounding, the first is taken.
        place = int(np.argmax(separations >= separations.max() * (1 - 1e-6)))
        if separations[place] > best[0] * (1 + 1e-6):
            best = float(separations[place]), order[place + 1 :]
    return best
