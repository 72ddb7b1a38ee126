"""DTGLMM-K: a mixture of doubly truncated generalised Laplace densities, started by K-means and refined by EM."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from napari_kconvex.models.mixture import em, initialise, laplace
from napari_kconvex.models.mixture.histogram import Histogram, tabulate
from napari_kconvex.models.mixture.n_classes import count_peaks

Start = Literal["k-means", "hierarchical"]

MAX_STEPS = 300
_NARROWEST = 0.6
"""The least standard deviation, in steps of the histogram. At this width a component has about one level's mass."""


@dataclass(frozen=True, eq=False)
class Mixture:
    """A density over samples of shape (n, channels). Within a component the channels are independent.

    Attributes
    ----------
    weights
        One a component; they add up to 1.
    mu, sigma, r
        The location, scale and shape, each of shape (components, channels).
    low, high
        The truncation of each channel; infinite for none. Samples beyond it are clamped to it.
    """

    weights: np.ndarray
    mu: np.ndarray
    sigma: np.ndarray
    r: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def log_components(self, samples: ArrayLike, step: ArrayLike = 0.0) -> np.ndarray:
        """Return each component's log density, without its weight: shape (components, n).

        `step` is the quantisation of the samples, for all channels or for each.
        """
        steps = np.broadcast_to(step, self.low.shape)
        columns = np.array(np.reshape(samples, (-1, len(self.low))).T, float, order="C")
        logs = np.zeros((len(self.weights), columns.shape[1]))
        for k, c in np.ndindex(self.mu.shape):
            laplace.add_log_density(columns[c], *self._parameters(k, c), float(steps[c]), logs[k])
        return logs

    def log_density(self, samples: ArrayLike, step: ArrayLike = 0.0) -> np.ndarray:
        """Return the log density at each sample: shape (n,)."""
        logs = self.log_components(samples, step) + np.log(self.weights)[:, None]
        top = logs.max(axis=0)
        return top if len(logs) == 1 else top + np.log(np.exp(logs - top).sum(axis=0))

    def moments(self) -> np.ndarray:
        """Return the means, standard deviations, skewnesses and kurtoses: shape (4, components, channels)."""
        rows = [laplace.moments(*self._parameters(k, c)) for k, c in np.ndindex(self.mu.shape)]
        return np.transpose(rows).reshape(4, *self.mu.shape)

    def reordered(self, order: np.ndarray) -> "Mixture":
        return Mixture(self.weights[order], self.mu[order], self.sigma[order], self.r[order], self.low, self.high)

    def marginal(self, channel: int) -> "Mixture":
        """Return the density of one channel."""
        mu, sigma, r, low, high = (a[..., [channel]] for a in (self.mu, self.sigma, self.r, self.low, self.high))
        return Mixture(self.weights, mu, sigma, r, low, high)

    def _parameters(self, k: int, c: int) -> tuple[float, float, int, float, float]:
        return float(self.mu[k, c]), float(self.sigma[k, c]), int(self.r[k, c]), float(self.low[c]), float(self.high[c])


def fit_samples(
    samples: np.ndarray, low: ArrayLike, high: ArrayLike, n_classes: int | None = None, min_sigma: ArrayLike = 0.0
) -> Mixture:
    """Fit a mixture to finite samples of shape (n, channels), n >= 1. The components rise in their first channel's mu.

    Parameters
    ----------
    low, high, min_sigma
        The truncation, and a floor on each component's standard deviation before truncation: one number, or one a
        channel.
    n_classes
        The number of components, lowered if the samples cannot tell so many apart. None counts the histogram's peaks.
    """
    histogram = tabulate(samples, 128 if samples.shape[1] == 1 else 32)
    return fit_histogram(histogram, low, high, n_classes, min_sigma, tolerance=1e-3)


def fit_histogram(
    histogram: Histogram,
    low: ArrayLike,
    high: ArrayLike,
    n_classes: int | None = None,
    min_sigma: ArrayLike = 0.0,
    *,
    r: int | None = None,
    start: Start = "k-means",
    same_units: bool = False,
    tolerance: float = 1e-6,
) -> Mixture:
    """Fit as `fit_samples` does.

    `r` fixes the shape, which is otherwise chosen for each component by likelihood. With `same_units` the start
    measures distances in the samples' units, instead of scaling each channel to its range. EM stops when a step
    gains less than `tolerance`, in nats a sample.
    """
    origin, unit, limits = _frame(histogram, low, high, min_sigma)
    n_classes = min(n_classes or count_peaks(histogram, limits[:, 2]), len(histogram.counts))
    cluster = initialise.k_means if start == "k-means" else initialise.hierarchical
    clusters = cluster(histogram.points() * (unit if same_units else 1), histogram.counts, n_classes)
    estimate = em.from_clusters(histogram, clusters, limits, 2 if r is None else r)
    before = -np.inf
    for step, likelihood in enumerate(em.iterate(histogram, estimate, limits, r is None)):
        if likelihood - before < tolerance or step == MAX_STEPS:
            break
        before = likelihood
    weights, mu, width, shapes = estimate
    bounds = origin + limits[:, :2].T * unit
    mixture = Mixture(weights, origin + mu * unit, width * unit / laplace.SPREAD[shapes], shapes, *bounds)
    return mixture.reordered(np.argsort(mu[:, 0], kind="stable"))


def _frame(
    histogram: Histogram, low: ArrayLike, high: ArrayLike, min_sigma: ArrayLike
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each channel's origin and unit, and in those units the limits that EM keeps to."""
    origin, unit, step, extent = np.array([(a.origin, a.unit, a.step, np.ptp(a.levels)) for a in histogram.axes]).T
    low, high, floor = (np.broadcast_to(np.asarray(a, float), origin.shape) for a in (low, high, min_sigma))
    # A constant channel has no scale of its own, so it takes the floor's, or else the truncation's.
    span = np.where(np.isfinite(high - low) & (high > low), high - low, np.maximum(np.abs(origin), 1))
    unit = np.where(step > 0, unit, np.where(floor > 0, floor, span / 256))
    narrowest = np.where(step > 0, np.maximum(_NARROWEST * step, floor / unit), 1.0)
    margin = np.maximum(narrowest - (high - low) / unit / 2, 0)
    widest = np.maximum(narrowest, 4 * extent)
    limits = [(low - origin) / unit - margin, (high - origin) / unit + margin, narrowest, widest, step]
    return origin, unit, np.stack(limits, axis=1)
