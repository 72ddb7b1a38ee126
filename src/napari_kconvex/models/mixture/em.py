"""Expectation-maximisation on a histogram, in the units of its axes.

Within a component the channels are independent, so the M-step sees only one-dimensional histograms.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from napari_kconvex.imageops.kernels import kernel
from napari_kconvex.models.mixture.histogram import Histogram
from napari_kconvex.models.mixture.initialise import centres_of
from napari_kconvex.models.mixture.laplace import MAX_R, SPREAD, add_log_density, log_normaliser, log_shape

_PROBE = 0.08
"""How far the M-step looks to each side, as a share of the component's width."""
_LEAST_WEIGHT = 1e-12


class Estimate(NamedTuple):
    """The weights, and per component and channel the mode, the untruncated standard deviation and the shape."""

    weights: np.ndarray
    mu: np.ndarray
    width: np.ndarray
    r: np.ndarray


def from_clusters(histogram: Histogram, clusters: np.ndarray, limits: np.ndarray, r: int) -> Estimate:
    """Return the components that have the clusters' moments.

    `limits` has a row a channel: the truncation's low and high, and the least and greatest width, and the step.
    """
    points, counts = histogram.points(), histogram.counts
    mu = centres_of(points, counts, clusters)
    width = np.sqrt(centres_of((points - mu[clusters]) ** 2, counts, clusters))
    low, high, narrowest, widest, _ = limits.T
    weights = np.bincount(clusters, counts) / counts.sum()
    return Estimate(weights, mu.clip(low, high), width.clip(narrowest, widest), np.full(mu.shape, r))


def iterate(histogram: Histogram, estimate: Estimate, limits: np.ndarray, choose_r: bool) -> Iterator[float]:
    """Improve `estimate` in place, without end. Yields its mean log-likelihood, which never falls, before each step."""
    weights, mu, width, r = estimate
    sizes = [len(axis.levels) for axis in histogram.axes]
    starts = np.cumsum([0, *sizes])
    levels = np.concatenate([axis.levels for axis in histogram.axes])
    bin_levels = np.ascontiguousarray(histogram.bin_levels.T + starts[:-1])
    shares = histogram.counts / histogram.counts.sum()
    while True:
        table, claimed = np.zeros((2, len(weights), len(levels)))
        _tabulate(levels, starts, mu, width, r, limits, table)
        yield _expect(bin_levels, shares, np.log(weights), table, claimed)
        weights[:] = np.maximum(claimed[:, : sizes[0]].sum(axis=1), _LEAST_WEIGHT)
        weights /= weights.sum()
        _maximise(levels, starts, mu, width, r, limits, claimed, choose_r)


@kernel
def _tabulate(
    levels: np.ndarray,
    starts: np.ndarray,
    mu: np.ndarray,
    width: np.ndarray,
    r: np.ndarray,
    limits: np.ndarray,
    table: np.ndarray,
) -> None:
    """Fill in each component's log density at each level of each channel."""
    for k in range(len(mu)):
        for c in range(len(limits)):
            a, b, sigma = starts[c], starts[c + 1], width[k, c] / SPREAD[r[k, c]]
            low, high, step = limits[c, 0], limits[c, 1], limits[c, 4]
            add_log_density(levels[a:b], mu[k, c], sigma, r[k, c], low, high, step, table[k, a:b])


@kernel
def _expect(
    bin_levels: np.ndarray, shares: np.ndarray, priors: np.ndarray, table: np.ndarray, claimed: np.ndarray
) -> float:
    """Add to `claimed` the share of the samples that each component takes at each level. Returns the likelihood."""
    likelihood, joint = 0.0, np.empty(len(priors))
    for i in range(len(bin_levels)):
        top, total = -math.inf, 0.0
        for k in range(len(priors)):
            value = priors[k]
            for c in range(bin_levels.shape[1]):
                value += table[k, bin_levels[i, c]]
            joint[k], top = value, max(top, value)
        for k in range(len(priors)):
            joint[k] = math.exp(joint[k] - top) if joint[k] > top - 40 else 0.0
            total += joint[k]
        likelihood += shares[i] * (top + math.log(total))
        scale = shares[i] / total
        for k in range(len(priors)):
            for c in range(bin_levels.shape[1]):
                claimed[k, bin_levels[i, c]] += joint[k] * scale
    return likelihood


@kernel
def _quality(levels: np.ndarray, claimed: np.ndarray, mu: float, width: float, r: int, limits: np.ndarray) -> float:
    """Return one component's term of EM's Q, for one channel."""
    sigma, low, high = width / SPREAD[r], limits[0], limits[1]
    half = limits[4] / sigma / 2
    normaliser, rate, total = log_normaliser(mu, sigma, r, low, high), 1 / sigma, 0.0
    for i in range(len(levels)):
        if claimed[i] > 0:
            total += claimed[i] * (log_shape((min(max(levels[i], low), high) - mu) * rate, r, half) - normaliser)
    return total


@kernel
def _maximise(
    levels: np.ndarray,
    starts: np.ndarray,
    mu: np.ndarray,
    width: np.ndarray,
    r: np.ndarray,
    limits: np.ndarray,
    claimed: np.ndarray,
    choose_r: bool,
) -> None:
    """Raise Q along the mode, the width and r in turn. A trial is kept only if it is better.

    The density has a cusp, so instead of derivatives a trial to each side and the vertex of their parabola are used.
    """
    for k in range(len(mu)):
        for c in range(len(limits)):
            x, mass = levels[starts[c] : starts[c + 1]], claimed[k, starts[c] : starts[c + 1]]
            low, high = limits[c, 0], limits[c, 1]
            best = _quality(x, mass, mu[k, c], width[k, c], r[k, c], limits[c])
            for parameter in range(3 if choose_r else 2):
                old_mu, old_width, old_r = mu[k, c], width[k, c], r[k, c]
                here, slope, bend, move = best, 0.0, 0.0, -1.0
                for trial in range(3 if parameter < 2 else 2):
                    new_mu, new_width, new_r = old_mu, old_width, old_r
                    if parameter == 0:
                        new_mu = min(max(old_mu + move * _PROBE * old_width, low), high)
                    elif parameter == 1:
                        new_width = min(max(old_width * math.exp(move * _PROBE), limits[c, 2]), limits[c, 3])
                    else:
                        new_r = min(max(old_r + int(move), 0), MAX_R)
                    quality = _quality(x, mass, new_mu, new_width, new_r, limits[c])
                    if quality > best + 1e-11:
                        best, mu[k, c], width[k, c], r[k, c] = quality, new_mu, new_width, new_r
                    slope, bend = slope + move * quality / 2, bend + here - quality
                    move = 1.0 if trial == 0 else min(max(slope / max(bend, 1e-12), -6.0), 6.0)
